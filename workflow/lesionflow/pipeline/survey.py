"""The state of the user's files, taken before each run. Slow checks rerun only when it changes."""

import json
import os
import subprocess
import sys
from pathlib import Path

from lesionflow.catalog import TIMM_PREFIX, architecture
from lesionflow.config.root import Config
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.files import Json, digest, file_hash, read_json, write_json
from lesionflow.folders import fingerprint, walk
from lesionflow.pipeline.code import PACKAGE, module_code
from lesionflow.sources import Sources

SURVEY = Path(".snakemake/lesionflow/survey.json")


def launcher(python: str = sys.executable) -> list[str]:
    return [python, "-P", "-u", str(PACKAGE / "__main__.py")]


def weights_path(config: Config, backbone: str) -> str:
    return os.path.join(config.weights_folder or "resources/weights", f"{backbone}.safetensors")


def needed_backbones(config: Config) -> list[str]:
    studies = [study for study in config.studies.values() if study.training.pretrained]
    return sorted({architecture(model).backbone for study in studies for model in study.models})


def content_state(paths: list[str | None]) -> str:
    """By content, so that saving a sheet unchanged reruns nothing."""
    return digest([file_hash(path) if os.path.isfile(path) else None for path in paths if path])


def last_survey() -> Json:
    return (
        dict(read_json(SURVEY))
        if SURVEY.exists()
        else {"listed": {}, "devices": {}, "hospitals": {}}
    )


def _hospital_states(config: Config, listed: dict[str, list[str]]) -> Json:
    states, problems = {}, Problems()
    for name in {hospital for study in config.studies.values() for hospital in study.hospitals}:
        hospital = config.hospitals[name]
        if hospital.synthetic:
            states[name] = {
                "state": "",
                "files": hospital.synthetic.patients * len(hospital.synthetic.views),
            }
            continue
        with problems.gather(f"hospitals.{name}: "):
            root = hospital.folder
            found = (
                [os.path.normpath(os.path.join(root, file)) for file in walk(root)] if root else []
            )
            files = list(dict.fromkeys([*found, *listed.get(name, [])]))
            states[name] = {
                "state": digest(content_state([*hospital.sheets]), fingerprint(files)),
                "files": len(files),
            }
    problems.raise_any()
    return states


def side_files(config: Config, name: str) -> list[str | None]:
    """The files beside the hospitals' that a study reads, unless a rule makes them."""
    study = config.all_studies()[name]
    readers = study.readers
    is_made = readers and config.hospitals[readers.hospital].synthetic
    return [study.split.frozen, readers.sheet if readers and not is_made else None]


def take_survey(config: Config) -> Json:
    """Check everything, and return each hospital's state and number of files."""
    refuse(
        "`weights_folder` lacks pretrained weights",
        [
            p
            for b in needed_backbones(config)
            if config.weights_folder and not os.path.isfile(p := weights_path(config, b))
        ],
        "On a machine with internet, run `snakemake weights --cores 1` without `weights_folder`, "
        "and copy resources/weights there.",
    )
    survey = last_survey()
    others = content_state([path for name in config.studies for path in side_files(config, name)])
    key = digest(config.model_dump(), others, module_code("lesionflow.pipeline.preflight"))
    is_same_config = survey.get("key") == key
    if is_same_config and survey["hospitals"] == _hospital_states(config, survey["listed"]):
        return survey

    from lesionflow.pipeline.preflight import rehearse  # pandas, which a dry run can do without

    problems, found = Problems(), {}
    with problems.gather():
        found = rehearse(config, Sources())
    backbones = _timm_backbones(config)
    if backbones and backbones != survey.get("backbones"):
        with problems.gather():
            _check_backbones(backbones)
    problems.raise_any()
    states = _hospital_states(config, found["listed"])
    survey = found | {"key": key, "backbones": backbones, "hospitals": states}
    SURVEY.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_json(SURVEY, survey)
    return survey


def _timm_backbones(config: Config) -> dict[str, bool]:
    models = [
        m for study in config.studies.values() for m in study.models if m.startswith(TIMM_PREFIX)
    ]
    downloaded = [] if config.weights_folder else needed_backbones(config)
    return {(name := architecture(model).backbone): name in downloaded for model in models}


def _check_backbones(backbones: dict[str, bool]) -> None:
    """In a process of its own, since timm imports torch and the Snakefile must not."""
    command = [*launcher(), "check-backbones", "--settings", json.dumps(backbones)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    # Under conda, timm may be in the jobs' environment only; the job then reports a wrong name.
    if result.returncode and "ModuleNotFoundError" not in result.stderr:
        raise UserError(result.stderr.rpartition("\nError: ")[2].strip())
