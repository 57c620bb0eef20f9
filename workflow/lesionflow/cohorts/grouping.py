"""Groups image rows into cases, for studies and for `lesionflow predict` alike."""

import pandas as pd

from lesionflow.catalog import CASE, MODALITY
from lesionflow.cohorts.exclusions import exclude, used
from lesionflow.config.hospital import Hospital
from lesionflow.errors import refuse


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


def form_cases(images: pd.DataFrame, views: list[str]) -> None:
    """Name each row's case, and leave out rows whose view or side does not place them in one."""
    unnamed = images["case_id"] == ""
    images["case_id"] = name_cases(images)
    if len(views) == 1:
        images["view"] = images["view"].replace("", views[0])
    exclude(images, (images["problem"] == "") & (images["view"] == ""), "view unknown")
    exclude(images, ~images["view"].isin([*views, ""]), "view not in the study: " + images["view"])
    sided = images["patient_id"].isin(used(images).query("side != ''")["patient_id"])
    adrift = unnamed & sided & (images["side"] == "") & (images["problem"] == "")
    exclude(images, adrift, "side unknown, though the patient's other images have one")


def keep_complete_cases(images: pd.DataFrame, views: list[str]) -> None:
    shown = images["view"].where(images["excluded"] == "")
    for view in views:
        exclude(images, ~in_same_case(images, shown == view), f"case lacks a view: {view}")


def pick_exams(images: pd.DataFrame, hospital: Hospital, sheet: str) -> None:
    dated = used(images).query("exam_date != ''")
    if hospital.exam:
        # Mammography and ultrasound are often done on different days.
        groups = dated.groupby([*CASE, dated["view"].map(MODALITY)])["exam_date"]
        other = dated["exam_date"] != groups.transform(
            {"first": "min", "last": "max"}[hospital.exam]
        )
        exclude(images, other.reindex(images.index, fill_value=False), "from another exam date")
    elif hospital.folder:  # files that a sheet lists were chosen by hand
        refuse(
            f"{sheet} has cases whose images span several exam dates",
            varies(dated, CASE, "exam_date"),
            "Set `exam: first` or `exam: last` for this hospital.",
        )
