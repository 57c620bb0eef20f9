"""Indexes what `lesionflow predict` is given: a sheet, a folder, or rows in memory."""

from functools import partial

import pandas as pd
from pydantic import ValidationError

from lesionflow.config.hospital import Hospital
from lesionflow.config.root import explain
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.images.index import build_index
from lesionflow.images.inspection import inspect_files
from lesionflow.sheets.hospital import HospitalSheets, main_table
from lesionflow.sheets.tables import SheetTable
from lesionflow.sources import Sources

Indexed = tuple[pd.DataFrame, HospitalSheets]


def _hospital(model: Json, reading: Json) -> Hospital:
    try:
        hospital = Hospital.model_validate({"device_crops": model["device_crops"]} | reading)
    except ValidationError as error:
        raise UserError("--reading: " + "; ".join(map(explain, error.errors()))) from None
    # With no cohorts to keep apart, one woman may be scored under several ids.
    return hospital.model_copy(update={"trust_sheet": [*{*hospital.trust_sheet, "patient_id"}]})


def _index(hospital: Hospital, table: SheetTable, sources: Sources, threads: int) -> Indexed:
    sheets = HospitalSheets(hospital, table, sources, "The input")
    probe = partial(inspect_files, threads=threads)
    return build_index("new", sheets, probe, any_depth=True), sheets


def index_files(model: Json, reading: Json, threads: int) -> Indexed:
    """`reading` holds a hospital's config keys, with its `sheet` or `folder`."""
    hospital, sources = _hospital(model, reading), Sources()
    # Several views can only be joined through their DICOM headers. One view needs no joining.
    if not hospital.sheet and not hospital.maps("patient_id") and len(model["views"]) == 1:
        hospital = hospital.mapping({"patient_id": "image"})
    return _index(hospital, main_table(hospital, sources), sources, threads)


def index_rows(model: Json, reading: Json, rows: pd.DataFrame) -> Indexed:
    """`rows` take the place of a sheet in the working directory."""
    id_column = "patient_id" if "patient_id" in rows else "image"
    source = {"sheet": "the input", "folder": None}
    hospital = _hospital(model, reading | source).mapping({"patient_id": id_column})
    text = rows.astype(str).fillna("").to_numpy()
    cells = pd.DataFrame(text, range(1, len(rows) + 1), dtype=str)
    table = SheetTable(hospital, "the input", list(rows), cells)
    return _index(hospital, table, Sources(), threads=1)
