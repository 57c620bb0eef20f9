"""Gathers a study's parts into the tables that describe its cases. No training reads these."""

from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes
from lesionflow.cohorts.audit import audit, refuse_mixed_depths
from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.jobs import Cataloguing
from lesionflow.files import write_csv, write_json, write_parquet
from lesionflow.sources import Sources


def read_parts(row_files: list[Path], pair_files: list[Path]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row of the study once, and every duplicate pair."""
    rows, pairs = (
        pd.concat(map(pd.read_parquet, f), ignore_index=True) for f in (row_files, pair_files)
    )
    # Parts that share a hospital each carry its excluded rows.
    return rows.drop_duplicates([*CASE, "row", "view", "image", "excluded"]), pairs


def equipment(images: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """Cases by hospital, device and class. A case counts under each of its devices."""
    images = images.assign(device=pool_rare(images["device"], images["person"]))
    cases = images.drop_duplicates([*CASE, "device"])
    counts = pd.crosstab([cases["hospital"], cases["device"]], cases["label"])
    counts = counts.reindex(columns=classes, fill_value=0).rename_axis(columns=None)
    return counts.assign(cases=counts.sum(axis=1)).reset_index()


def case_flow(rows: pd.DataFrame) -> pd.DataFrame:
    """Where each hospital's rows and cases went. A reason's details, after its colon, stay out."""
    is_used = rows["excluded"] == ""
    fate = rows["cohort"].where(is_used, "excluded: " + rows["excluded"].str.partition(":")[0])
    # A case was lost to what befell the images that it needed, not those that never belonged.
    beside_the_point = rows["excluded"].str.startswith(("inclusion criteria", "view not in"))
    ranked = rows.assign(fate=fate, unused=~is_used, aside=beside_the_point)
    ranked = ranked.sort_values(["unused", "aside"], kind="stable")
    ranked["cases"] = ~ranked.duplicated(CASE)
    flow = ranked.groupby(["hospital", "unused", "fate"]).agg(
        rows=("fate", "size"), cases=("cases", "sum")
    )
    return flow.reset_index().drop(columns="unused")


def exclusion_list(rows: pd.DataFrame) -> pd.DataFrame:
    left_out = rows[rows["excluded"] != ""]
    place = left_out["image"].mask(left_out["image"] == "", "row " + left_out["row"].astype(str))
    suffix = (" [" + place + "]").mask(place == "row 0", "")
    return left_out[CASE].assign(reason=left_out["excluded"] + suffix)


def summarise_cohorts(
    settings: Cataloguing, sources: Sources, rows: list[Path], duplicates: list[Path], folder: Path
) -> None:
    """Write a study's cohorts, exclusions, equipment table and audit."""
    table, pairs = read_parts(rows, duplicates)
    images = used(table)
    cases = images.drop_duplicates(CASE)
    refuse_mixed_depths(images)
    described = cases[[*CASE, "side", "unit", "label", "cohort"]].merge(
        attributes(images, settings, sources)
    )
    devices = equipment(images, settings.classes)
    findings = audit(table, pairs, described, settings, sources)
    write_parquet(folder / "cohorts.parquet", cases[[*CASE, "label", "cohort"]])
    write_csv(folder / "exclusions.csv", exclusion_list(table))
    write_csv(folder / "equipment.csv", devices)
    write_parquet(folder / "private" / "cases.parquet", described)
    tables = {"equipment": devices, "flow": case_flow(table)}
    write_json(
        folder / "audit.json", findings | {k: t.to_dict("records") for k, t in tables.items()}
    )
    for warning in findings["warnings"]:
        print(f"Warning: {warning}")
