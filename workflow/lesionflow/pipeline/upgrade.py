"""Migrates a results folder of format 1, from release 0.1.0, which had no versions."""

from datetime import datetime
from pathlib import Path

import yaml

from lesionflow.archive import STUDIES, all_versions, with_siblings
from lesionflow.config.study import RESERVED_NAMES
from lesionflow.files import Json, digest, read_json
from lesionflow.pipeline.keeping import KEPT, keep
from lesionflow.pipeline.versions import next_version

FORMAT_1_SIGN = "runs/*/seed*/progress.json"
PAGES = ("private/check.html", "private/gradcam.html")
PREAMBLE = """\
# lesionflow 0.1.0 did not record its config. These are the settings that the runs recorded;
# the methods in report.html give the rest.
"""


def _recorded_config(study: Path, runs: list[Json]) -> str:
    settings = {
        "models": list(dict.fromkeys(run["model"] for run in runs)),
        "seeds": list(dict.fromkeys(run["seed"] for run in runs)),
    }
    weights = {run["weights"] for run in runs}
    for record in map(read_json, study.glob("runs/*/seed*/run.json")):
        if record["weights"] in weights:
            trained = record["settings"]
            settings |= {key: trained[key] for key in ("views", "training")}
    return PREAMBLE + str(yaml.safe_dump({"studies": {study.name: settings}}, sort_keys=False))


def _keep_as_first_version(study: Path) -> None:
    evaluation = study / "evaluation.json"
    results = read_json(evaluation)
    version = next_version(
        study,
        results,
        data=digest(results["characteristics"]),
        external={name: f"{name}/" for name in results["cohorts"] if name not in RESERVED_NAMES},
        runs=[],
        parts={},
        settings={},
        date=datetime.fromtimestamp(evaluation.stat().st_mtime),
    )
    config = _recorded_config(study, results["runs"])
    keep(study, with_siblings(study)[1:], version, config, (*KEPT, *PAGES))
    print(f"The result of {study.name} from lesionflow 0.1.0 is kept as version 1.")


def keep_unversioned_results() -> None:
    old = [study for study in sorted(STUDIES.glob("*")) if any(study.glob(FORMAT_1_SIGN))]
    for study in old:
        if (study / "evaluation.json").exists() and not all_versions(study):
            _keep_as_first_version(study)
    for study in old:
        for sign in list(study.glob(FORMAT_1_SIGN)):
            sign.unlink()
