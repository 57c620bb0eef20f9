"""A row is used until it is given a reason; these count and act on the reasons."""

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.hospital import Hospital
from lesionflow.errors import refuse
from lesionflow.schema.reasons import exclude, in_words


def used(images: pd.DataFrame) -> pd.DataFrame:
    return images[images["excluded"] == ""]


def handle_bad_images(images: pd.DataFrame, hospital: Hospital, sheet: str) -> pd.DataFrame:
    if hospital.bad_images == "stop":
        bad = used(images).query("problem != ''")
        refuse(
            f"{sheet} has {len(bad)} images that cannot be used",
            [
                f"row {r.row}: " * bool(r.row and hospital.sheet) + r.problem_detail
                for r in bad.itertuples()
            ],
            "Correct them (paths in a sheet are relative to the sheet), or set "
            "`bad_images: exclude` for this hospital to leave them out and list them.",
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


def require_classes(images: pd.DataFrame, cohorts: list[str], classes: list[str]) -> None:
    """Stop when a cohort lacks a class, and show where the rows went."""
    present = set(map(tuple, used(images)[["cohort", "label"]].drop_duplicates().values))
    lacking = [
        f"{c} has no case of {k!r}" for c in cohorts for k in classes if (c, k) not in present
    ]
    counts = used(images).drop_duplicates(CASE)["label"].value_counts().to_dict()
    remedy = "Check `target`, `where` and `split`, or add cases."
    refuse(
        "A cohort lacks a class",
        lacking,
        "\n".join([f"Usable cases: {counts}", *exclusion_counts(images), remedy]),
    )
