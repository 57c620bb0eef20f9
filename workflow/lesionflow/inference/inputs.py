"""Indexes what `lesionflow predict` is given: a sheet, a folder, or rows in memory."""

from functools import partial

import pandas as pd
from pydantic import ValidationError

from lesionflow.config.hospital import Hospital
from lesionflow.config.root import explain
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.images.index import build_index, inspect_files
from lesionflow.images.listing import main_table, open_clinical
from lesionflow.sheets.joins import Clinical
from lesionflow.sheets.tables import SheetTable
from lesionflow.sources import Sources


def _hospital(model: Json, reading: Json) -> Hospital:
    try:
        return Hospital.model_validate({"device_crops": model["device_crops"]} | reading)
    except ValidationError as error:
        raise UserError("--reading: " + "; ".join(map(explain, error.errors()))) from None


def _index(clinical: Clinical, threads: int) -> tuple[pd.DataFrame, Hospital]:
    return build_index("new", clinical, partial(inspect_files, threads=threads)), clinical.hospital


def index_files(model: Json, reading: Json, threads: int) -> tuple[pd.DataFrame, Hospital]:
    """`reading` holds a hospital's config keys, with its `sheet` or `folder`."""
    hospital, sources = _hospital(model, reading), Sources()
    if hospital.sheet or hospital.maps("patient_id"):
        return _index(open_clinical(hospital, sources), threads)
    by_image = hospital.mapping({"patient_id": "image"})
    # Several views can only be joined through their DICOM headers. One view needs no joining.
    joins_views = len(model["views"]) > 1
    return _index(
        Clinical(hospital if joins_views else by_image, main_table(by_image, sources), sources),
        threads,
    )


def index_rows(model: Json, reading: Json, rows: pd.DataFrame) -> tuple[pd.DataFrame, Hospital]:
    """`rows` take the place of a sheet in the working directory."""
    id_column = "patient_id" if "patient_id" in rows else "image"
    source = {"sheet": "the input", "folder": None}
    hospital = _hospital(model, reading | source).mapping({"patient_id": id_column})
    text = rows.astype(str).fillna("").to_numpy()
    cells = pd.DataFrame(text, range(1, len(rows) + 1), dtype=str)
    return _index(
        Clinical(hospital, SheetTable(hospital, "the input", list(rows), cells), Sources()),
        threads=1,
    )
