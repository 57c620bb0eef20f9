"""Builds one hospital's cases. Jobs, the checks before them and `predict` all come through here."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.exclusions import handle_bad_images, used
from lesionflow.cohorts.grouping import keep_complete_cases, pick_exams, place_in_cases, varies
from lesionflow.cohorts.labels import label_rows
from lesionflow.config.jobs import Eligibility
from lesionflow.config.target import Markers, Target
from lesionflow.errors import Problems, UserError, refuse
from lesionflow.images.admission import exclude_overlays
from lesionflow.images.lesions import is_drawn
from lesionflow.schema.columns import CASES
from lesionflow.schema.reasons import Reason, exclude
from lesionflow.sheets.hospital import HospitalSheets
from lesionflow.sheets.ids import plain_ids
from lesionflow.sheets.text import plain


@dataclass(frozen=True)
class CaseRules:
    """What makes a case. Without a `target`, cases have no label and need none."""

    views: list[str]
    needs_lesion: bool
    target: Target | None = None
    markers: Markers = field(default_factory=Markers)
    where: dict[str, list[str]] = field(default_factory=dict)
    missing_views: str = "exclude"

    @classmethod
    def of(cls, study: Eligibility) -> Self:
        views, needs_lesion = list[str](study.views), study.crop == "lesion"
        return cls(
            views, needs_lesion, study.target, study.markers, study.where, study.missing_views
        )


def build_cases(images: pd.DataFrame, sheets: HospitalSheets, rules: CaseRules) -> pd.DataFrame:
    """Give each row of an index, decoded or not, its case and label, or the reason it has none."""
    sheets.require_joins(images)
    images, stated = _apply_row_rules(images, sheets, rules)
    problems = Problems()
    with problems.gather():
        _refuse_contradictions(stated, sheets.name, is_labelled=rules.target is not None)
    with problems.gather():
        images = handle_bad_images(images, sheets.hospital, sheets.name)
    with problems.gather():
        images = pick_exams(images, sheets.hospital, sheets.name)
    problems.raise_any()
    required = rules.views if rules.missing_views == "exclude" else []
    return CASES.check(keep_complete_cases(images, required))


def check_rows(images: pd.DataFrame, sheets: HospitalSheets, rules: CaseRules) -> None:
    """Raise those errors of `build_cases` that no side or view in a DICOM header could mend."""
    if sheets.hospital.folder or sheets.hospital.annotations:  # outlines may join by a header
        rules = replace(rules, needs_lesion=False)
    handle_bad_images(_apply_row_rules(images, sheets, rules)[0], sheets.hospital, sheets.name)


def _apply_row_rules(
    images: pd.DataFrame, sheets: HospitalSheets, rules: CaseRules
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows after the rules on single rows, and the labels as stated, classes or not."""
    images = sheets.exclude_unmet(CASES.fill(images), rules.where, rules.markers)
    shared = sheets.hospital.shared_ids
    images = images.assign(
        person=f"{shared}/" + plain_ids(images["patient_id"])
        if shared
        else images["hospital"] + "/" + images["patient_id"]
    )
    placed = exclude_overlays(place_in_cases(images, rules.views))
    stated = used(placed)
    if rules.target:
        labels = label_rows(images, sheets, rules.target, rules.markers)
        split = sheets.column(images, "split", rules.markers) if sheets.has("split") else ""
        placed = placed.assign(raw_label=labels["raw_label"], label=labels["label"], split=split)
        other_class = labels["excluded"] == Reason.NOT_A_CLASS
        as_written = labels["label"].mask(other_class, labels["raw_label"].map(plain))
        stated = used(placed.assign(label=as_written))
        unlabelled = (labels["excluded"] != "") & (placed["row"] > 0)
        placed = exclude(placed, unlabelled, labels["excluded"], labels["excluded_detail"])
    if rules.needs_lesion:
        if rules.target and not is_drawn(placed).any():
            places = "Map its `mask` or `box` under `columns`, or name its `annotations`."
            if sheets.hospital.is_export:
                places = "Name its `annotations`: a box needs a sheet with an `image` column."
            raise UserError(
                f"{sheets.name} gives no lesion mask or box, which `crop: lesion` needs. {places} "
                "A study with `crop: found` needs them only for training, and `crop: none` never."
            )
        placed = exclude(placed, (placed["problem"] == "") & ~is_drawn(placed), Reason.NO_LESION)
    return placed, stated


def _refuse_contradictions(images: pd.DataFrame, sheet: str, is_labelled: bool) -> None:
    problems = Problems()
    with problems.gather():
        refuse(
            f"{sheet} has rows of one case that disagree on the label",
            varies(images, CASE, "label"),
            "Correct the label, or tell the lesions apart with a `case_id` or `side` column.",
        )
    with problems.gather():
        refuse(
            f"{sheet} has cases with images of both breasts",
            varies(images, CASE, "side"),
            "Give each breast its own `case_id`.",
        )
    if is_labelled:  # only cohorts and intervals suffer if one patient counts as two
        with problems.gather():
            refuse(
                f"{sheet} has ids that differ only in case or spacing",
                varies(
                    images.assign(plain_id=plain_ids(images["patient_id"])),
                    ["plain_id"],
                    "patient_id",
                ),
                "Spell each patient's id one way, or make the ids clearly different.",
            )
    problems.raise_any()
