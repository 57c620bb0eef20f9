"""The state of the user's files at the start of a call. Slow checks rerun only when it changes."""

import hashlib
import json
import os
import subprocess
import sys

from lesionflow.catalog import TIMM_PREFIX, architecture
from lesionflow.config.root import SYNTHETIC, Config
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.files import digest, read_json
from lesionflow.folders import RESULTS, files_at, fingerprint
from lesionflow.pipeline.code import PACKAGE, behaviour
from lesionflow.schema.survey import Files, Survey
from lesionflow.sources import Sources

SURVEY = RESULTS / "survey.json"


def launcher(python: str = sys.executable) -> list[str]:
    return [python, "-P", "-u", str(PACKAGE / "__main__.py")]


def weights_path(config: Config, backbone: str) -> str:
    return os.path.join(config.weights_folder or "resources/weights", f"{backbone}.safetensors")


def needed_backbones(config: Config) -> list[str]:
    networks = [network for study in config.studies.values() for network in study.networks]
    return sorted({architecture(m).backbone for m, training in networks if training.pretrained})


def _read_sources(config: Config, sources: Sources, problems: Problems) -> dict[str, str]:
    made = tuple(f"{SYNTHETIC}/{name}/" for name, h in config.hospitals.items() if h.synthetic)
    sheets = {f"studies.{name}: ": study.sheets for name, study in config.studies.items()}
    for name in config.hospitals_in_use:
        sheets[f"hospitals.{name}: "] = config.hospitals[name].sheets
        if folder := config.hospitals[name].folder:
            with problems.gather(f"hospitals.{name}: "):
                sources.listing(folder)
    for place, names in sheets.items():
        with problems.gather(place):
            for name in names:
                if not os.path.normpath(name).startswith(made):
                    sources.sheet(name)
    return {name: hashlib.sha256(data).hexdigest() for name, data in sources.contents.items()}


def _files(config: Config, sources: Sources, listed: dict[str, list[str]]) -> dict[str, Files]:
    states = {}
    for name in config.hospitals_in_use:
        hospital = config.hospitals[name]
        if phantoms := hospital.synthetic:
            states[name] = Files(state="", count=phantoms.patients * len(phantoms.views), size=0)
            continue
        root = hospital.folder
        found = (
            [os.path.normpath(f"{root}/{file}") for file in sources.listing(root)] if root else []
        )
        files = list(
            dict.fromkeys([*found, *listed.get(name, []), *files_at(hospital.annotations)])
        )
        size = sum(map(os.path.getsize, filter(os.path.isfile, files)))
        states[name] = Files(state=fingerprint(files), count=len(files), size=size)
    return states


def take_survey(config: Config, sources: Sources) -> Survey:
    """Read each sheet into `sources`, and check everything that can be checked before a job."""
    _require_weights(config)
    unread = Problems()
    hashes = _read_sources(config, sources, unread)
    checks = behaviour("lesionflow.pipeline.preflight:rehearse")
    checked = digest(config.model_dump_json(), hashes, checks)
    last: Survey | None = read_json(SURVEY) if SURVEY.exists() else None
    if (
        last
        and last["checked"] == checked
        and last["files"] == _files(config, sources, last["listed"])
    ):
        return last

    from lesionflow.pipeline.preflight import rehearse  # pandas, which a dry run can do without

    problems = Problems()
    with problems.gather():
        found = rehearse(config, sources)
        unread.raise_any()
    backbones = _timm_backbones(config)
    if backbones and not (last and backbones.items() <= last["backbones"].items()):
        with problems.gather():
            _check_backbones(backbones)
    problems.raise_any()
    files = _files(config, sources, found["listed"])
    return {**found, "checked": checked, "sources": hashes, "files": files, "backbones": backbones}


def _require_weights(config: Config) -> None:
    paths = [weights_path(config, backbone) for backbone in needed_backbones(config)]
    refuse(
        "`weights_folder` lacks pretrained weights",
        [path for path in paths if config.weights_folder and not os.path.isfile(path)],
        "On a machine with internet, run `snakemake weights --cores 1` without `weights_folder`, "
        "and copy resources/weights there.",
    )


def _timm_backbones(config: Config) -> dict[str, bool]:
    named = [model for study in config.studies.values() for model, _ in study.networks]
    models = [model for model in named if model.startswith(TIMM_PREFIX)]
    downloaded = [] if config.weights_folder else needed_backbones(config)
    return {(name := architecture(model).backbone): name in downloaded for model in models}


def _check_backbones(backbones: dict[str, bool]) -> None:
    """In a process of its own, since timm imports torch and the Snakefile must not."""
    command = [*launcher(), "check-backbones", "--settings", json.dumps(backbones)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    # Under conda, timm may be in the jobs' environment only; the job then reports a wrong name.
    if result.returncode and "ModuleNotFoundError" not in result.stderr:
        raise UserError(result.stderr.rpartition("\nError: ")[2].strip())
