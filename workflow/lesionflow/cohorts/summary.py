"""Gathers a study's parts into the tables that describe its cases. No training reads these."""

from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes
from lesionflow.cohorts.audit import audit, refuse_mixed_depths
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.precision import precision_lines
from lesionflow.config.jobs import Cataloguing
from lesionflow.files import write_csv, write_json, write_parquet
from lesionflow.schema.columns import CASE_FACTS
from lesionflow.schema.reasons import why_excluded
from lesionflow.sources import Sources


def read_parts(row_files: list[Path], pair_files: list[Path]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row of the study once, and every duplicate pair."""
    rows, pairs = (
        pd.concat(map(pd.read_parquet, f), ignore_index=True) for f in (row_files, pair_files)
    )
    # Parts that share a hospital each carry its excluded rows.
    return rows.drop_duplicates(
        [*CASE, "row", "view", "image", "excluded", "excluded_detail"]
    ), pairs


def exclusion_list(rows: pd.DataFrame) -> pd.DataFrame:
    left_out = rows[rows["excluded"] != ""]
    place = left_out["image"].mask(left_out["image"] == "", "row " + left_out["row"].astype(str))
    suffix = (" [" + place + "]").mask(place == "row 0", "")
    return left_out[CASE].assign(reason=why_excluded(left_out) + suffix)


def summarise_cohorts(
    settings: Cataloguing,
    sources: Sources,
    rows: list[Path],
    duplicates: list[Path],
    folder: Path,
    is_sibling: bool = False,
) -> None:
    """Write a study's cohorts, exclusions, equipment table and audit."""
    table, pairs = read_parts(rows, duplicates)
    images = used(table)
    cases = images.drop_duplicates(CASE)
    refuse_mixed_depths(images)
    described = cases[CASE_FACTS.names].merge(attributes(images, settings, sources))
    findings = audit(table, pairs, described, settings, sources)
    write_parquet(folder / "cohorts.parquet", cases[[*CASE, "label", "cohort"]])
    write_csv(folder / "exclusions.csv", exclusion_list(table))
    write_csv(folder / "equipment.csv", pd.DataFrame(findings["equipment"]))
    write_parquet(folder / "private" / "cases.parquet", described)
    write_json(folder / "audit.json", findings)
    for warning in findings["warnings"]:
        print(f"Warning: {warning}")
    if not is_sibling:
        print(*precision_lines(folder.name, findings["precision"]), sep="\n")
