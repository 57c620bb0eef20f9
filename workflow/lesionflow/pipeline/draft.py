"""Drafts a config from a sheet's columns. Each guess is written down for the user to review."""

import json
from pathlib import Path

from lesionflow.config.base import plain_header
from lesionflow.config.recipes import DEFAULT_RECIPE
from lesionflow.config.sheet import Sheet
from lesionflow.errors import UserError
from lesionflow.sheets.grids import readings
from lesionflow.sheets.tables import HEADER_SEARCH_ROWS, SheetTable, open_table
from lesionflow.sheets.text import one_spelling, read_view
from lesionflow.sources import Sources

SYNONYMS = {
    "patient_id": [
        "patientid",
        "patient",
        "mrn",
        "pid",
        "subjectid",
        "subject",
        "caseid",
        "case",
        "id",
        "id1",
    ],
    "image": [
        "image",
        "imagefilename",
        "imagepath",
        "imagefile",
        "imagename",
        "filename",
        "file",
        "path",
    ],
    "side": ["side", "laterality", "leftright", "breast"],
    "view": ["view", "viewposition"],
    "device": ["device", "scanner", "machine"],
    "mask": ["mask", "maskfilename", "masktumorfilename", "maskpath"],
    "box": ["box", "bbox"],
}
LIKELY_TARGETS = ["til", "subtype", "label", "class", "classification", "pathology", "diagnosis"]
MOST_CLASSES = 6


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _match(headers: list[str], words: list[str]) -> str | None:
    return next(
        (header for word in words for header in headers if plain_header(header) == word), None
    )


def _open(sheet: Path, encoding: str) -> SheetTable:
    sources = Sources()
    grids = readings(sheet, sources.sheet(str(sheet)), None, encoding)
    rows = [row for _, grid in grids for row in grid[:HEADER_SEARCH_ROWS]]
    for row in rows:
        if sum(map(bool, row)) > 1 and (patient := _match(row, SYNONYMS["patient_id"])):
            return open_table(
                Sheet(sheet=str(sheet), encoding=encoding, columns={"patient_id": patient}), sources
            )
    raise UserError(f"No column of {sheet} looks like a patient id. Name that column `patient_id`.")


def _target(table: SheetTable, headers: list[str]) -> str:
    levels = {h: sorted(set(one_spelling(table.read([h])[h])) - {""}) for h in headers}
    if (til := _match(headers, ["til", "tils"])) and any(
        "%" in v or (v.isdigit() and int(v) > 1) for v in levels[til]
    ):
        return f"{{column: {_quoted(til)}, cutoff: 10, classes: [low, high]}}"
    usable = [header for header in headers if 2 <= len(levels[header]) <= MOST_CLASSES]
    column = _match(usable, LIKELY_TARGETS) or next(iter(usable), None)
    if column is None:
        return "{column: NAME_THE_COLUMN, classes: [negative, positive]}"
    classes = sorted(
        levels[column], key=lambda name: name.lower() in ("high", "malignant", "positive")
    )
    return f"{{column: {_quoted(column)}, classes: {_quoted(classes)}}}"


def draft_config(sheet: Path, encoding: str) -> str:
    table = _open(sheet, encoding)
    headers = [header for header in dict.fromkeys(table.headers) if header and "{" not in header]
    columns = {name: found for name, words in SYNONYMS.items() if (found := _match(headers, words))}
    typed = table.read([columns["view"]])[columns["view"]] if "view" in columns else []
    views = [view for view in ("MLO", "CC", "US") if view in {read_view(text)[0] for text in typed}]
    target = _target(table, [h for h in headers if h not in columns.values()])
    lines = [
        "# Drafted from the sheet's columns: check every line. README.md lists every key.",
        f"# The columns are {_quoted(headers)}",
        "hospitals:",
        "  first_hospital:",
        f"    sheet: {_quoted(str(sheet.resolve()))}",
        *[f"    encoding: {_quoted(encoding)}"] * (encoding != "utf-8"),
        *["    folder: PATH_TO_DICOM_EXPORT  # no image column was found; or map `image` below"]
        * ("image" not in columns),
        *["    box_format: CHOOSE  # xywh or xyxy"] * ("box" in columns),
        '    columns:  # our name: the sheet\'s name, or a pattern such as "scans/{ID}.png"',
        *(f"      {name}: {_quoted(header)}" for name, header in columns.items()),
        "",
        "studies:",
        "  first_study:",
        f"    recipe: {DEFAULT_RECIPE}  # or til, or mdl_iia",
        f"    target: {target}  # the last class is positive",
        f"    views: [{', '.join(views or ['US'])}]",
        f"    crop: {'lesion' if {'mask', 'box'} & set(columns) else 'none'}",
        "    development: [first_hospital]",
        "    external: []  # add a second hospital above and name it here",
        "    subgroups: [device]",
    ]
    return "\n".join(lines) + "\n"
