"""Where each hospital's patients, cases and rows went. A reason's details stay out."""

import pandas as pd

from lesionflow.catalog import CASE, INTERNAL_COHORTS
from lesionflow.cohorts.grouping import name_cases
from lesionflow.schema.audit import Count, Enrolment
from lesionflow.schema.reasons import Reason, in_words

PATIENT = ["hospital", "patient_id"]
# A case was lost to what befell the images that it needed, not those that never belonged.
BESIDE_THE_POINT = [Reason.CRITERIA_UNMET, Reason.OTHER_VIEW, Reason.SIDE_UNKNOWN]
# These befall a case that was whole, whatever pictures it had lost before.
FINAL = [
    Reason.OTHER_DEVICE,
    Reason.NOT_IN_SHARED_SPLIT,
    Reason.PATIENT_ELSEWHERE,
    Reason.PICTURE_ELSEWHERE,
    Reason.CONFLICTING_DUPLICATES,
    Reason.NOT_IN_SUBSET,
]
NO_PICTURE = [Reason.NOT_AN_IMAGE, Reason.NO_PIXELS, Reason.STRAY_MASK]


def _marked(rows: pd.DataFrame) -> pd.DataFrame:
    """Mark the row that tells each case's fate in `cases`, and each patient's in `patients`."""
    ranks = {"": 0} | dict.fromkeys(FINAL, 1) | dict.fromkeys(BESIDE_THE_POINT, 3)
    rows = rows.assign(rank=rows["excluded"].map(ranks).fillna(2), unused=rows["excluded"] != "")
    rows = rows.sort_values("rank", kind="stable", ignore_index=True)
    is_a_file = (rows["patient_id"] == rows["image"]) & rows["excluded"].isin(NO_PICTURE)
    known = (rows["patient_id"] != "") & ~is_a_file

    # A left-out picture that only its side or view sets apart is no case of its own.
    best = rows.groupby(PATIENT)[["case_id", "side"]].transform("first")
    is_unnamed = rows["case_id"] == name_cases(rows.assign(case_id=""))
    is_apart = (rows["excluded"] == Reason.OTHER_VIEW) | (rows["side"].eq("") ^ best["side"].eq(""))
    is_loose = rows["unused"] & is_unnamed & is_apart
    rows["case_id"] = rows["case_id"].mask(is_loose, best["case_id"])
    return rows.assign(
        known=known,
        cases=known & ~rows.duplicated(CASE),
        patients=known & ~rows.duplicated(PATIENT),
    )


def case_flow(rows: pd.DataFrame) -> pd.DataFrame:
    rows = _marked(rows)
    rows["fate"] = rows["cohort"].mask(rows["unused"], "excluded: " + in_words(rows["excluded"]))
    flow = rows.groupby(["hospital", "unused", "fate"]).agg(
        rows=("fate", "size"), cases=("cases", "sum")
    )
    return flow.reset_index().drop(columns="unused")


def _count(rows: pd.DataFrame) -> Count:
    return {"patients": int(rows["patients"].sum()), "cases": int(rows["cases"].sum())}


def _enrolment(hospital: str, rows: pd.DataFrame, classes: list[str]) -> Enrolment:
    lost, kept = (rows[rows["cases"] & (rows["unused"] == unused)] for unused in (True, False))
    reasons = in_words(lost["excluded"])
    cohorts = dict(list(kept.groupby("cohort")))
    in_kept_case = ~rows["unused"].groupby([rows[key] for key in CASE]).transform("all")
    return {
        "hospital": hospital,
        "assessed": _count(rows),
        "excluded": [
            {"reason": reason, **_count(lost[reasons == reason])}
            for reason in reasons.value_counts().index
        ],
        "cohorts": [
            {
                "cohort": name,
                **_count(cohorts[name]),
                "classes": {c: int((cohorts[name]["label"] == c).sum()) for c in classes},
            }
            for name in dict.fromkeys([*INTERNAL_COHORTS, *cohorts])
            if name in cohorts
        ],
        "withholds_exclusions": False,
        "images_left_out": int((rows["unused"] & in_kept_case & (rows["image"] != "")).sum()),
        "unattributed": int((~rows["known"]).sum()),
    }


def enrolment(rows: pd.DataFrame, hospitals: list[str], classes: list[str]) -> list[Enrolment]:
    rows = _marked(rows)
    return [_enrolment(name, rows[rows["hospital"] == name], classes) for name in hospitals]
