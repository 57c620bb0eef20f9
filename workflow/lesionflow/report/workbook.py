"""Writes every table, at full precision, into one workbook."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from lesionflow.files import Json, flatten
from lesionflow.report.office import save_undated
from lesionflow.report.wrapping import storable
from lesionflow.schema.analyses import Characteristics
from lesionflow.schema.audit import Audit
from lesionflow.schema.results import Results

Sheets = dict[str, Sequence[Mapping[str, object]]]


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    cell = WriteOnlyCell(sheet, storable(value))
    cell.data_type = "s"  # or text that starts with = would run as a formula
    return cell


def _characteristics(table: Characteristics) -> list[Json]:
    columns, lines = table["columns"], []
    for row in table["rows"]:
        line: Json = {"variable": row["variable"], "level": row["level"]}
        line |= zip(columns, row["cells"], strict=True)
        for column, contrast in zip(columns[1:], row["contrasts"], strict=False):
            line |= {f"{key} ({column})": value for key, value in contrast.items()}
        lines.append(line)
    return lines


def _analyses(results: Results) -> Json:
    clinical, finding = results["clinical"], results["finding"]
    return {
        "finder": finding and list(map(flatten, finding["cohorts"])),
        "drawn_against_found": finding and finding["crops"],
        "added_value": clinical and clinical["added_value"],
        "clinical_coefficients": clinical and clinical["terms"],
        "pooled_auc": [
            flatten({"model": model, **row}) for model, row in results["pooled"].items()
        ],
        "interactions": results["interactions"],
        "learning_curve": [
            {**row, "seeds": ", ".join(map(str, row["seeds"]))} for row in results["learning_curve"]
        ],
    }


def workbook_tables(results: Results, audit: Audit) -> Sheets:
    classes, studies = results["classes"], results["readers"].items()
    tables: Json = {
        **results["tables"],
        **_analyses(results),
        "characteristics": _characteristics(results["characteristics"]),
        "characteristics_by_class": [
            {"cohort": cohort, **line}
            for cohort, table in results["characteristics_by_class"].items()
            for line in _characteristics(table)
        ],
        "confusion": [
            {"cohort": cohort, "model": model, "true": truth, "called": call, "cases": count}
            | {"share_of_true": count / sum(counts) if sum(counts) else None}
            for cohort, models in results["curves"].items()
            for model, curves in models.items()
            for truth, counts in zip(classes, curves["confusion"], strict=True)
            for call, count in zip(classes, counts, strict=True)
        ],
        "case_flow": [
            {
                "hospital": row["hospital"],
                "cohort_or_reason": row["fate"],
                "images_or_entries": row["rows"],
                "cases": row["cases"],
            }
            for row in audit["flow"]
        ],
        "equipment": audit["equipment"],
        "reader_metrics": [{"cohort": c, **row} for c, s in studies for row in s["metrics"]],
        "reader_comparisons": [
            {"cohort": c, **row} for c, s in studies for row in s["comparisons"]
        ],
        "matched_specificity": [
            flatten({"cohort": c, **row}) for c, s in studies for row in s["matched"]
        ],
    }
    if results["synthetic"]:
        tables["synthetic_data"] = [{"note": "These results come from synthetic phantoms."}]
    return {name: rows for name, rows in tables.items() if rows}


def write_workbook(path: Path, tables: Sheets) -> None:
    workbook = Workbook(write_only=True)
    for name, rows in tables.items():
        sheet = workbook.create_sheet(name)
        sheet.freeze_panes = "A2"
        columns = list(dict.fromkeys(column for row in rows for column in row))
        sheet.append([_cell(sheet, column) for column in columns])
        for row in rows:
            sheet.append([_cell(sheet, row.get(column)) for column in columns])
    save_undated(workbook.save, path)
