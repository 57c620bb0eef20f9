"""Makes each `validation.json` an external cohort of the study whose model it scored."""

from pathlib import Path
from typing import Any, TypeVar

from lesionflow.archive import kept_versions, version_folder
from lesionflow.config.design import Remote
from lesionflow.config.study import Study
from lesionflow.errors import UserError, refuse
from lesionflow.evaluation.clinical import ALONE, COMBINED, clinical_hash
from lesionflow.evaluation.rows import extend
from lesionflow.evaluation.validation_file import REMEDY, contradictions, parse
from lesionflow.files import read_json
from lesionflow.schema.results import Results
from lesionflow.schema.tuning import Fitted
from lesionflow.schema.validation import Validation
from lesionflow.sources import Sources

Value = TypeVar("Value")
SEND_AGAIN = "send today's model to be validated again"


def open_validation(entry: Remote, study: Study, sources: Sources) -> Validation:
    """Reads the file, and checks all that can be checked before training."""
    name = entry.validation
    file = parse(name, sources.sheet(name))
    if file["is_recalibrated"]:
        raise UserError(
            f"{name} is of a recalibrated model, not of the study's own. "
            "Ask the hospital to validate the folder that you sent."
        )
    if file["target_hash"] != study.target_hash:
        raise UserError(
            f"{name} was labelled by other rules than this study's `target` and `markers`. "
            f"Restore them, or {SEND_AGAIN}."
        )
    refuse(f"{name} is malformed", contradictions(file, study.target.names), REMEDY)
    rows = file["tables"]["metrics"]
    used = next(row["threshold"] for row in rows if row["operating_point"] == "default")
    if used not in (None, study.evaluation.threshold):
        raise UserError(
            f"{name} was made with a threshold of {used}, and this study's is "
            f"{study.evaluation.threshold}. Restore `evaluation.threshold`, or {SEND_AGAIN}."
        )
    return file


def _require_weights(name: str, file: Validation, hashes: dict[str, str], folder: Path) -> None:
    sent, own = file["weights_sha256"], hashes.get(file["model"])
    if sent == own:
        return
    earlier = [
        version["number"]
        for version in kept_versions(folder)
        for model in version_folder(folder, version).glob("models/*/model.json")
        if read_json(model)["weights_sha256"] == sent
    ]
    raise UserError(
        f"{name} is from other weights: it names {file['model']} {sent[:12]}, and this study's "
        f"models are {', '.join(f'{model} {value[:12]}' for model, value in hashes.items())}.\n"
        + (
            f"They are those of version {earlier[-1]}. Restore that version's data and settings"
            if earlier
            else "Name the file in the study that exported that model"
        )
        + f", or {SEND_AGAIN}."
    )


def _renamed(value: Value, cohort: str) -> Value:
    """The partner did not know what the study would call it."""
    renamed: Any = value
    if isinstance(value, list):
        renamed = [_renamed(item, cohort) for item in value]
    elif isinstance(value, dict):
        renamed = {
            key: cohort if key in ("cohort", "hospital") and isinstance(item, str) else item
            for key, item in ((key, _renamed(item, cohort)) for key, item in value.items())
        }
    result: Value = renamed
    return result


def _still_asked_for(file: Validation, study: Study, fitted: Fitted) -> Validation:
    """The file less the subgroups, thresholds and clinical models that have changed since."""
    tables = file["tables"]
    columns = [group.column for group in study.subgroups + study.partner_subgroups]
    is_same_clinical = file["clinical_hash"] == clinical_hash(fitted["clinical"])
    if not is_same_clinical:
        tables["derived_metrics"], file["added_value"] = [], []
        file["curves"] = {file["model"]: file["curves"][file["model"]]}
    for table in ("metrics", "derived_metrics", "recalibration"):
        tables[table] = [
            row
            for row in tables[table]
            if (limit := fitted["tuned"][row["model"]]["thresholds"].get(row["operating_point"]))
            and (row["threshold"] is None or abs(row["threshold"] - limit) < 1e-9)
            and f"{row['subgroup']}=".startswith(tuple(f"{c}=" for c in ["all", *columns]))
        ]
    file["interactions"] = [row for row in file["interactions"] if row["subgroup"] in columns]
    return file


def received(
    study: Study, sources: Sources, fitted: Fitted, hashes: dict[str, str], folder: Path
) -> dict[str, Validation]:
    """Each remote cohort's file. `hashes` are those of the study's reported models."""
    files = {}
    for entry in study.remote:
        file = open_validation(entry, study, sources)
        _require_weights(entry.validation, file, hashes, folder)
        if file["model"] != fitted["headline"]:
            raise UserError(
                f"{entry.validation} is of {file['model']}, but the report is about "
                f"{fitted['headline']}. Set `primary: {file['model']}`; nothing is trained again."
            )
        file = _renamed(_still_asked_for(file, study, fitted), entry.name)
        file["cohort"]["characteristics"]["columns"] = [entry.name]
        files[entry.name] = file
    return files


def check_validations(study: Study, sources: Sources) -> None:
    """Open each file. One hospital under two names would count twice in the pooled AUC."""
    seen: dict[str, str] = {}
    for entry in study.remote:
        numbers = repr(open_validation(entry, study, sources)["tables"]["metrics"])
        if (first := seen.setdefault(numbers, entry.name)) != entry.name:
            raise UserError(f"{first} and {entry.name} have the same validation.json. Remove one.")


def include(results: Results, cohort: str, file: Validation, place: int) -> None:
    """Add a remote cohort to the results, at this place among their cohorts."""
    model = file["model"]
    results["cohorts"].insert(place, cohort)
    results["remote"][cohort] = file["cohort"]
    extend(results["tables"], file["tables"])
    curves = results["curves"] | {cohort: {model: file["curves"][model]}}
    results["curves"] = {name: curves[name] for name in results["cohorts"]}
    results["interactions"] += file["interactions"]
    if (clinical := results["clinical"]) and ALONE in file["curves"]:
        clinical["curves"][cohort] = {name: file["curves"][name] for name in (ALONE, COMBINED)}
        clinical["added_value"] += file["added_value"]
