"""Finds a sheet's header, and which of its columns are ours, for a draft config."""

import re

from lesionflow.config.base import plain_header
from lesionflow.sheets.body import Header
from lesionflow.sheets.pages import Page, Row, cell_at

# Plain headers, the likeliest first.
SYNONYMS = {
    "patient_id": "patientid patient mrn pid subjectid subject patientnumber patientno "
    "hospitalnumber hospitalno medicalrecordnumber participantid caseid case id id1",
    "image": "image imagefilename imagepath imagefile imagename filename file filepath path",
    "side": "side laterality leftright breast",
    "view": "view viewposition",
    "device": "device scanner machine",
    "mask": "mask maskfilename masktumorfilename maskpath maskfile maskname "
    "segmentation segmentationfile segmentationpath seg roi roifile roipath",
    "box": "box bbox",
}
ID_WORD = re.compile(r"(id|number|\bno|nr|nummer|code)\W*$|^id\b", re.IGNORECASE)
PERSON_WORD = re.compile("patient|subject|participant|person|hospital|record|chart", re.IGNORECASE)


def matching_header(headers: list[str], name: str) -> str | None:
    return next(
        (h for word in SYNONYMS[name].split() for h in headers if plain_header(h) == word), None
    )


def named_header(page: Page) -> Header | None:
    for number, row in page.top():
        if sum(map(bool, row)) > 1 and (patient := matching_header(row, "patient_id")):
            return Header(page, number, row, row.index(patient))
    return None


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def guessed_header(pages: list[Page]) -> Header | None:
    """Where no name is known: the fullest page's first wide row, and its column most like an id."""
    page = max(pages, key=lambda each: sum(_filled(row) for _, row in each.top()))
    top = page.top()
    if not (widest := max((_filled(row) for _, row in top), default=0)):
        return None
    number, names = next((number, row) for number, row in top if _filled(row) > widest / 2)
    rows = [row for below, row in top if below > number]

    def merit(position: int) -> tuple[bool, ...]:
        varies = len({cell_at(row, position) for row in rows}) > max(2, len(rows) / 8)
        return varies, *(bool(word.search(names[position])) for word in (ID_WORD, PERSON_WORD))

    return Header(page, number, names, max((at for at, n in enumerate(names) if n), key=merit))
