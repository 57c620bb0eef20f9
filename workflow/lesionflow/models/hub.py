"""Looks backbones up in timm and fetches their pretrained weights."""

from difflib import get_close_matches
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download

from lesionflow.catalog import REVISIONS
from lesionflow.errors import UserError, refuse
from lesionflow.files import Json, copy


def _problem(backbone: str, pretrained: bool) -> str:
    published = timm.list_pretrained()
    if backbone not in published and backbone not in timm.list_models():
        close = get_close_matches(backbone, [*timm.list_models(), *published])
        return f"timm has no model {backbone!r}" + (f" (close: {', '.join(close)})" * bool(close))
    if pretrained and not timm.get_pretrained_cfg_value(backbone, "hf_hub_id"):
        return f"timm has no pretrained weights for {backbone!r}"
    return ""


def check_backbones(settings: Json) -> None:
    """Check timm model names, given as {name: whether weights are needed}."""
    problems = [_problem(backbone, pretrained) for backbone, pretrained in settings.items()]
    remedy = "Correct the name under `models`; https://huggingface.co/timm lists them."
    refuse("Unknown models", filter(None, problems), remedy)


def fetch_weights(backbone: str, weights: Path) -> None:
    """Download one backbone's pretrained weights."""
    repository = str(timm.get_pretrained_cfg_value(backbone, "hf_hub_id"))
    revision = REVISIONS.get(backbone, "main")
    try:
        downloaded = hf_hub_download(repository, "model.safetensors", revision=revision)
    except Exception as error:  # the hub client passes on its HTTP library's errors
        raise UserError(
            f"Could not download the weights of {backbone}: {error}\n"
            f"On a machine with internet, save https://huggingface.co/{repository}/resolve/"
            f"{revision}/model.safetensors as {weights.name}, "
            "then name its folder as `weights_folder`."
        ) from error
    copy(Path(downloaded), weights)
