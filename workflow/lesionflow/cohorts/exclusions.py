"""A row is used until it is given a reason; these count and act on the reasons."""

import re
from collections import defaultdict

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.base import View
from lesionflow.config.hospital import Hospital
from lesionflow.errors import UserError, examples, refuse
from lesionflow.images.lesions import is_drawn_by_hand
from lesionflow.schema.reasons import Reason, exclude, in_words

MOST_FAULT_LINES = 30
FEWEST_OUTLINES = 5
REMEDIES: dict[str, str] = {
    Reason.NO_LESION: "Give these images a `mask` or `box`, or set `crop: none`.",
    Reason.NO_LABEL: "Check `target.column`, and `columns` and `missing` of the hospital.",
    Reason.NOT_A_CLASS: "List the sheet's labels under `target.classes`, or translate them for "
    "the hospital, as in `words: {diagnosis: {B: benign, M: malignant}}`.",
    Reason.CRITERIA_UNMET: "Check `where`.",
    Reason.VIEW_UNKNOWN: "Map the sheet's `view` under `columns`.",
    Reason.OTHER_VIEW: "Check the study's `views`, or say what the sheet's views mean, "
    "as in `words: {view: {sagittal: US}}`.",
    Reason.CASE_INCOMPLETE: "A case needs each of the study's `views`, "
    "unless the study has `missing_views: keep`.",
}


def used(images: pd.DataFrame) -> pd.DataFrame:
    return images[images["excluded"] == ""]


def _examples_of_each_fault(bad: pd.DataFrame, has_rows: bool) -> list[str]:
    """A thousand missing files must not hide one that is damaged."""
    by_fault = defaultdict(list)
    for r in bad.itertuples():
        fault = re.sub(r"\S*[\d/.]\S*", "", r.problem_detail.replace(r.path, ""))
        by_fault[fault].append(f"row {r.row}: " * bool(r.row and has_rows) + r.problem_detail)
    return [line for lines in by_fault.values() for line in examples(lines)]


def handle_bad_images(images: pd.DataFrame, hospital: Hospital, sheet: str) -> pd.DataFrame:
    if hospital.bad_images == "stop":
        bad = used(images).query("problem != ''")
        refuse(
            f"{sheet} has {len(bad)} images that cannot be used",
            _examples_of_each_fault(bad, bool(hospital.sheet)),
            "Correct them (paths in a sheet are relative to the sheet), or set "
            "`bad_images: exclude` for this hospital to leave them out and list them.",
            most=MOST_FAULT_LINES,
        )
    return exclude(images, images["problem"] != "", images["problem"], images["problem_detail"])


def exclusion_counts(images: pd.DataFrame) -> list[str]:
    """A line per kind of reason, with its commonest details, so that a misspelling shows."""
    left_out = images[images["excluded"] != ""]
    lines = []
    for category, group in left_out.groupby(in_words(left_out["excluded"])):
        details = group["excluded_detail"].value_counts()
        shown = [f"{detail} ({count})" for detail, count in details[:3].items() if detail]
        more = ["..."] * (len(details) > 3)
        lines.append(f"Left out {len(group)} rows, {category}: {', '.join(shown + more)}")
    return [line.removesuffix(": ") for line in lines]


def _remedies(left_out: pd.DataFrame) -> list[str]:
    reasons = left_out["excluded"].value_counts().index
    return [REMEDIES[reason] for reason in reasons if reason in REMEDIES]


def require_cases(images: pd.DataFrame, hospital: str) -> None:
    """Stop when a whole hospital is left out, and show where its rows went."""
    if used(images).empty:
        remedy = "\n".join(_remedies(images)) or "Correct this, or take it out of the study."
        refuse(f"{hospital} has no usable case", exclusion_counts(images), remedy, most=None)


def require_training_material(images: pd.DataFrame, views: list[View], crop: str) -> None:
    train = used(images).query("cohort == 'train'")
    refuse(
        "No training case has one of the study's `views`",
        [view for view in views if view not in set(train["view"])],
        "Remove it from `views`.",
    )
    if crop == "found" and (outlined := is_drawn_by_hand(train).sum()) < FEWEST_OUTLINES:
        raise UserError(
            f"`crop: found` learns from the training pictures' outlines, and only {outlined} have "
            f"one that a person drew or confirmed. Give at least {FEWEST_OUTLINES} a `mask` or "
            "`box` (hundreds are better), or set `crop: none`."
        )


def require_classes(images: pd.DataFrame, cohorts: list[str], classes: list[str]) -> None:
    """Stop when a cohort lacks a class, and show where the rows went."""
    present = set(map(tuple, used(images)[["cohort", "label"]].drop_duplicates().values))
    counts = used(images).drop_duplicates(CASE)["label"].value_counts().to_dict()
    lost = images[images["label"].isin(set(classes) - set(counts))]
    causes = {
        name: ", as its rows were left out: " + "; ".join(in_words(rows["excluded"]).unique())
        for name, rows in lost.groupby("label")
    }
    remedies = _remedies(lost) or ["Check `target`, `where` and `split`, or add cases."]
    refuse(
        "A cohort lacks a class",
        [
            f"{cohort} has no case of {name!r}{causes.get(name, '')}"
            for cohort in cohorts
            for name in classes
            if (cohort, name) not in present
        ],
        "\n".join([f"Usable cases: {counts}", *exclusion_counts(images), *remedies]),
    )
