"""Reads what a command is given: options, and a sheet, a folder or rows in memory."""

from functools import partial
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import ValidationError

from lesionflow.config.base import Settings
from lesionflow.config.hospital import Hospital
from lesionflow.config.root import explain
from lesionflow.config.typed import parse_keys, read_config
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.images.index import build_index
from lesionflow.images.inspection import inspect_files
from lesionflow.schema.model import ModelFile
from lesionflow.sheets.hospital import HospitalSheets, main_table
from lesionflow.sheets.tables import SheetTable
from lesionflow.sources import Sources

Indexed = tuple[pd.DataFrame, HospitalSheets]
Checked = TypeVar("Checked", bound=Settings)
READING = "a YAML file of a hospital's keys, or the keys as in '{columns: {patient_id: MRN}}'"


def option_keys(option: str, given: str) -> Json:
    """An option's keys, typed between braces or saved in a file."""
    if given.lstrip().startswith("{"):
        return parse_keys(given.replace("\t", " "), option)
    return read_config(Path(given)) if given else {}


def checked(kind: type[Checked], keys: Json, option: str) -> Checked:
    try:
        return kind.model_validate(keys)
    except ValidationError as error:
        raise UserError(f"{option}: " + "; ".join(map(explain, error.errors()))) from None


def require_new_folder(folder: Path | None, but_for: str = "") -> None:
    if not (folder and folder.exists()):
        return
    if not folder.is_dir() or any(path.name != but_for for path in folder.iterdir()):
        raise UserError(f"{folder} exists. Name a new folder, or delete it first.")


def _hospital(model: ModelFile, reading: Json) -> Hospital:
    hospital = checked(Hospital, {"device_crops": model["device_crops"]} | reading, "--reading")
    # With no cohorts to keep apart, one woman may be scored under several ids.
    return hospital.model_copy(update={"trust_sheet": [*{*hospital.trust_sheet, "patient_id"}]})


def _index(hospital: Hospital, table: SheetTable, sources: Sources, threads: int) -> Indexed:
    sheets = HospitalSheets(hospital, table, sources, "The input")
    probe = partial(inspect_files, threads=threads)
    return build_index("new", sheets, probe, any_depth=True), sheets


def index_files(model: ModelFile, reading: Json, threads: int) -> Indexed:
    """`reading` holds a hospital's config keys, with its `sheet` or `folder`."""
    hospital, sources = _hospital(model, reading), Sources()
    # Several views can only be joined through their DICOM headers. One view needs no joining.
    if not hospital.sheet and not hospital.maps("patient_id") and len(model["views"]) == 1:
        hospital = hospital.mapping({"patient_id": "image"})
    return _index(hospital, main_table(hospital, sources), sources, threads)


def index_rows(model: ModelFile, reading: Json, rows: pd.DataFrame) -> Indexed:
    """`rows` take the place of a sheet in the working directory."""
    id_column = "patient_id" if "patient_id" in rows else "image"
    source = {"sheet": "the input", "folder": None}
    hospital = _hospital(model, reading | source).mapping({"patient_id": id_column})
    text = rows.astype(str).fillna("").to_numpy()
    cells = pd.DataFrame(text, range(1, len(rows) + 1), dtype=str)
    table = SheetTable(hospital, "the input", list(rows), cells)
    return _index(hospital, table, Sources(), threads=1)
