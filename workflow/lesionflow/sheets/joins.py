"""Joins sheets to images: by row, or by patient and side."""

import pandas as pd

from lesionflow.config.hospital import Hospital
from lesionflow.errors import refuse
from lesionflow.schema.reasons import Reason, mark
from lesionflow.sheets.ids import repaired, require_match
from lesionflow.sheets.tables import SheetTable
from lesionflow.sheets.text import read_sides


def keyed_rows(table: SheetTable, columns: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table's rows, and the columns that say whose each row is."""
    rows = table.read(["patient_id", *columns], ["side", "case_id"])
    rows["side"] = read_sides(rows, table.name)
    return rows, ["patient_id", *(key for key in ("side", "case_id") if rows[key].any())]


def join_export(images: pd.DataFrame, table: SheetTable, hospital: Hospital) -> pd.DataFrame:
    """Give each exported file its clinical row, and add the rows that have no file."""
    rows, keys = keyed_rows(table, [])
    keys = [key for key in keys if key != "case_id"]
    named = rows[rows["patient_id"] != ""]
    refuse(
        f"{table.name} has several rows for one {' and '.join(keys)}",
        [
            f"row {r.row}: {r.patient_id}"
            for r in named[named.duplicated(keys, keep=False)].itertuples()
        ],
        "Keep one row each, add a `side` column, or list the images in an `image` column.",
    )
    patients = repaired(images["header_patient_id"])
    require_match(named["patient_id"], table.name, patients, f"the headers in {hospital.folder}")
    images = images.assign(patient_id=patients).drop(columns=["row", "case_id"])
    if "side" in keys and hospital.unknown_side == "only_row":
        only_side = named.drop_duplicates("patient_id", keep=False).set_index("patient_id")["side"]
        sides = images["patient_id"].map(only_side).fillna("")
        images = images.assign(side=images["side"].mask(images["side"] == "", sides))
    joined = images.merge(named[[*keys, "case_id", "row"]], on=keys, how="left")
    lost = joined["row"].isna() & (joined["problem"] == "")
    sideless = (joined["side"] == "") & joined["patient_id"].isin(named["patient_id"])
    joined = mark(joined, "excluded", lost, Reason.FILE_WITHOUT_ROW)
    joined = mark(
        joined, "excluded", lost & sideless, Reason.FILE_WITHOUT_SIDE, "see `unknown_side`"
    )
    spare = rows[~rows["row"].isin(joined["row"])].assign(excluded=Reason.ROW_WITHOUT_FILE)
    return pd.concat([joined, spare], ignore_index=True)
