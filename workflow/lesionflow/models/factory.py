"""Builds any model in the catalog, or any timm model, from a run's settings."""

from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError, safe_open

from lesionflow.catalog import architecture
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.models.classifier import Classifier
from lesionflow.models.finder import FinderNetwork
from lesionflow.models.fusion import FusionNetwork
from lesionflow.models.network import Network
from lesionflow.schema.runs import RunSettings


def build_trunk(backbone: str, image_size: int, pretrained: Path | None) -> Any:
    published = timm.get_pretrained_cfg(backbone)
    options: Json = {"img_size": image_size} if published and published.fixed_input_size else {}
    if pretrained is None:
        return timm.create_model(backbone, num_classes=0, **options)
    source = {"file": str(pretrained), "custom_load": False}
    try:
        trunk = timm.create_model(
            backbone, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, **options
        )
        # Without its classifier, timm leaves whatever the file lacks at random, in silence.
        with safe_open(pretrained, "pt") as file:
            if absent := sorted(dict(trunk.named_parameters()).keys() - set(file.keys())):
                raise RuntimeError(f"it lacks {absent[0]}")
    except (OSError, RuntimeError, KeyError, SafetensorError) as error:
        raise UserError(
            f"{pretrained} does not hold the weights of {backbone} ({str(error)[:200]}).\n"
            "Delete it and fetch it again with `snakemake weights --cores 1`."
        ) from error
    return trunk


def build_finder(settings: RunSettings, pretrained: Path | None = None) -> Network:
    backbone, size = architecture(settings["model"]).backbone, settings["training"]["image_size"]
    return _scaled(FinderNetwork(lambda: build_trunk(backbone, size, pretrained)), settings)


def _scaled(network: Network, settings: RunSettings) -> Network:
    if settings["training"]["backbone_scaling"]:
        network.scale_as_pretrained()
    return network


def build(settings: RunSettings, pretrained: Path | None = None) -> Network:
    """A network for `model`, `views`, `classes` and `training.image_size`."""
    design = architecture(settings["model"])
    views, class_count = settings["views"], len(settings["classes"])

    def make_trunk() -> Any:
        return build_trunk(design.backbone, settings["training"]["image_size"], pretrained)

    network: Network
    if design.fusion:
        network = FusionNetwork(views, design.views(views), class_count, make_trunk, design.fusion)
    else:
        network = Classifier(views, class_count, make_trunk, design.cbam)
    return _scaled(network, settings)
