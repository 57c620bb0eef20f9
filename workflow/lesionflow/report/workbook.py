"""Writes every table, at full precision, into one workbook."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.xml.constants import ARC_CORE, COREPROPS_NS

from lesionflow.files import Json, atomic
from lesionflow.schema.results import Results

Sheets = dict[str, Sequence[Mapping[str, object]]]
NO_PROPERTIES = f'<coreProperties xmlns="{COREPROPS_NS}"/>'


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value))
    cell.data_type = "s"  # or text that starts with = would run as a formula
    return cell


def workbook_tables(results: Results, audit: Json) -> Sheets:
    described, classes = results["characteristics"], results["classes"]
    studies = results["readers"].items()
    tables: Json = {
        **results["tables"],
        "characteristics": [
            {"variable": row["variable"], "level": row["level"]}
            | dict(zip(described["cohorts"], row["cells"], strict=True))
            for row in described["rows"]
        ],
        "confusion": [
            {"cohort": cohort, "model": model, "true": truth, "called": call, "cases": count}
            | {"share_of_true": count / sum(counts) if sum(counts) else None}
            for cohort, models in results["curves"].items()
            for model, curves in models.items()
            for truth, counts in zip(classes, curves["confusion"], strict=True)
            for call, count in zip(classes, counts, strict=True)
        ],
        "case_flow": audit["flow"],
        "equipment": audit["equipment"],
        "reader_metrics": [{"cohort": c, **row} for c, s in studies for row in s["metrics"]],
        "reader_comparisons": [
            {"cohort": c, **row} for c, s in studies for row in s["comparisons"]
        ],
    }
    if results["synthetic"]:
        tables["synthetic_data"] = [{"note": "These results come from synthetic phantoms."}]
    return {name: rows for name, rows in tables.items() if rows}


def _save_undated(workbook: Workbook, path: Path) -> None:
    """Equal tables give equal bytes. openpyxl dates its properties and each part of the archive."""
    saved = io.BytesIO()
    workbook.save(saved)
    with ZipFile(saved) as dated, ZipFile(path, "w") as undated:
        for name in dated.namelist():
            contents = NO_PROPERTIES if name == ARC_CORE else dated.read(name)
            undated.writestr(ZipInfo(name), contents, ZIP_DEFLATED)


def write_workbook(path: Path, tables: Sheets) -> None:
    workbook = Workbook(write_only=True)
    for name, rows in tables.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        sheet.append([_cell(sheet, column) for column in rows[0]])
        for row in rows:
            sheet.append([_cell(sheet, value) for value in row.values()])
    with atomic(path) as partial:
        _save_undated(workbook, partial)
