"""The rules that group image rows into cases: by side, view and exam."""

import pandas as pd

from lesionflow.catalog import CASE, MODALITY
from lesionflow.cohorts.exclusions import used
from lesionflow.config.hospital import Hospital
from lesionflow.errors import refuse
from lesionflow.schema.reasons import Reason, exclude


def name_cases(images: pd.DataFrame) -> pd.Series:
    """A case is the sheet's `case_id`, else the patient and side, else the patient."""
    by_side = (images["patient_id"] + "-" + images["side"]).mask(
        images["side"] == "", images["patient_id"]
    )
    return images["case_id"].mask(images["case_id"] == "", by_side)


def in_same_case(images: pd.DataFrame, condition: pd.Series) -> pd.Series:
    return condition.groupby([images[key] for key in CASE]).transform("any")


def varies(images: pd.DataFrame, keys: list[str], column: str) -> list[str]:
    """Describe each group whose rows hold different values in a column."""
    filled = images[images[column] != ""]
    mixed = filled[filled.groupby(keys)[column].transform("nunique") > 1]
    return [
        f"patient {rows['patient_id'].iloc[0]}: "
        + ", ".join(
            f"{value!r} in row {row}"
            for row, value in rows[["row", column]].drop_duplicates().values
        )
        for _, rows in mixed.groupby(keys)
    ]


def with_default_view(images: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    """Where only one view is wanted, an image that names none is of that view."""
    return images.assign(view=images["view"].replace("", views[0])) if len(views) == 1 else images


def place_in_cases(images: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    """Name each row's case, and leave out rows whose view or side does not place them in one."""
    unnamed, sound = images["case_id"] == "", images["problem"] == ""
    images = with_default_view(images, views).assign(case_id=name_cases(images))
    images = exclude(images, sound & (images["view"] == ""), Reason.VIEW_UNKNOWN)
    images = exclude(images, ~images["view"].isin([*views, ""]), Reason.OTHER_VIEW, images["view"])
    sided = images["patient_id"].isin(used(images).query("side != ''")["patient_id"])
    return exclude(images, unnamed & sound & sided & (images["side"] == ""), Reason.SIDE_UNKNOWN)


def keep_complete_cases(images: pd.DataFrame, views: list[str]) -> pd.DataFrame:
    shown = images["view"].where(images["excluded"] == "")
    for view in views:
        images = exclude(images, ~in_same_case(images, shown == view), Reason.CASE_INCOMPLETE, view)
    return images


def pick_exams(images: pd.DataFrame, hospital: Hospital, sheet: str) -> pd.DataFrame:
    dated = used(images).query("exam_date != ''")
    if hospital.exam:
        # Mammography and ultrasound are often done on different days.
        groups = dated.groupby([*CASE, dated["view"].map(MODALITY)])["exam_date"]
        other = dated["exam_date"] != groups.transform(
            {"first": "min", "last": "max"}[hospital.exam]
        )
        return exclude(images, other.reindex(images.index, fill_value=False), Reason.OTHER_EXAM)
    if hospital.folder:  # files that a sheet lists were chosen by hand
        refuse(
            f"{sheet} has cases whose images span several exam dates",
            varies(dated, CASE, "exam_date"),
            "Set `exam: first` or `exam: last` for this hospital.",
        )
    return images
