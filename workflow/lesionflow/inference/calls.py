"""An exported model's scores, calls and notes for new cases."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE, probability_columns
from lesionflow.cohorts.attributes import case_attributes
from lesionflow.cohorts.cases import CaseRules, build_cases
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.grouping import in_same_case
from lesionflow.config.hospital import KINDS
from lesionflow.config.protocol import Protocol
from lesionflow.errors import refuse
from lesionflow.images.decode import decode_as_drawn
from lesionflow.images.grain import is_unfamiliar
from lesionflow.inference.model import ExportedModel
from lesionflow.metrics import decide, scale_temperature
from lesionflow.schema.model import ModelFile
from lesionflow.schema.reasons import Reason, in_words, why_excluded
from lesionflow.schema.results import Tuned
from lesionflow.sheets.hospital import HospitalSheets, views_present

UNFAMILIAR = "unlike the pictures that the model was trained on"
Columns = dict[str, np.ndarray]


def _refuse_unscorable(images: pd.DataFrame, model: ModelFile) -> None:
    refuse(
        "This model was trained on lesion crops, and these images have no mask or box",
        images["image"][images["excluded"] == Reason.NO_LESION],
        "Give --mask or --box, or a sheet with a `mask` or `box` column.",
    )
    if used(images).empty:
        joiner = " or " if model["missing_views"] == "keep" else ", "
        kinds = sorted(set(images["excluded"]).intersection(KINDS))
        refuse(
            f"No case can be scored; the model needs {joiner.join(model['views'])}",
            why_excluded(images),
            f"To score such pictures anyway, add --reading '{json.dumps({'keep': kinds})}'."
            if kinds
            else "Give a sheet with the columns patient_id, view and image.",
        )


def _notes(images: pd.DataFrame, model: ModelFile) -> pd.Series:
    uncropped = (images["region"].map(len) == 0) & bool(model["device_crops"])
    notes = in_words(images["doubt"])
    notes = notes.mask(uncropped, "not cropped, as the model knows no crop for its device")
    notes = notes.mask(is_unfamiliar(images, model["grain"]), UNFAMILIAR)
    notes = notes.mask(images["excluded"] != "", "left out, " + why_excluded(images))
    noted = images.assign(note=images["image"] + ": " + notes)[notes != ""]
    partial = used(images).assign(views=views_present).drop_duplicates(CASE)
    partial = partial[partial["views"].str.count(r"\+") + 1 < len(model["views"])]
    noted = pd.concat([partial.assign(note="has only " + partial["views"]), noted])
    return noted.groupby(CASE)["note"].agg("; ".join)


def score_columns(probabilities: np.ndarray, classes: list[str], tuned: Tuned) -> Columns:
    columns = dict(zip(probability_columns(classes), probabilities.T, strict=True))
    for point, threshold in tuned["thresholds"].items():
        name = "call" if point == "default" else f"call_{point}"
        columns[name] = np.array(classes)[decide(probabilities, threshold)]
    if temperature := tuned["temperature"]:
        scaled = scale_temperature(probabilities, temperature)
        columns |= {f"calibrated_{name}": scaled[:, k] for k, name in enumerate(classes)}
    return columns


def _combined_columns(
    images: pd.DataFrame, probabilities: np.ndarray, sheets: HospitalSheets, model: ModelFile
) -> Columns:
    """Of the image's score and the covariates together, if the model has any."""
    if not (clinical := model["clinical"]):
        return {}
    from lesionflow.evaluation.clinical import COMBINED, clinical_scores

    protocol = Protocol.model_validate(model["protocol"])
    if absent := [name for name in protocol.covariates if not sheets.provides(name)]:
        print(
            f"Note: these scores are of the images alone. For the combined score, give "
            f"{', '.join(absent)} in the sheet, or with --covariates for one image.",
            file=sys.stderr,
        )
        return {}
    numeric, by_name = list(clinical["covariates"]["medians"]), {images["hospital"].iloc[0]: sheets}
    cases = case_attributes(images, by_name, protocol.covariates, numeric, protocol.markers)
    scores = clinical_scores(clinical, cases, probabilities)[COMBINED]
    columns = score_columns(scores, model["classes"], clinical["tuned"][COMBINED])
    return {f"combined_{name}": values for name, values in columns.items()}


def call_cases(
    model: ExportedModel,
    index: pd.DataFrame,
    sheets: HospitalSheets,
    scratch: Path,
    threads: int = 1,
    score_unfamiliar: bool = False,
    outlines: Path | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per case of an index, and one per crop that the network saw.

    A case that is not scored has a `note` and no scores.
    """
    file, decoded = model.file, scratch / "decoded"
    rules = CaseRules(file["views"], model.crop == "lesion", missing_views=file["missing_views"])
    images, _ = decode_as_drawn(index, model.decoding, threads, decoded)
    images = build_cases(images, sheets, rules)
    _refuse_unscorable(images, file)
    is_held_back = in_same_case(
        images, is_unfamiliar(images, file["grain"]) & (not score_unfamiliar)
    )
    seen = wanted = used(images[~is_held_back])
    nothing = np.empty((0, len(file["classes"])))
    scored = wanted[CASE].iloc[:0].assign(**score_columns(nothing, file["classes"], file))
    if len(wanted):
        seen = model.prepare(wanted, decoded, scratch, threads, outlines)
        cases, probabilities = model.score(seen, scratch)
        scored = cases[CASE].assign(
            **score_columns(probabilities, file["classes"], file),
            **_combined_columns(wanted, probabilities, sheets, file),
        )
    table = images[CASE].drop_duplicates().merge(scored, how="left")
    return table.join(_notes(images, file), on=CASE), seen
