"""What can be told of a hospital's files without reading their headers."""

import os
import re

import pandas as pd

from lesionflow.cohorts.cases import CaseRules, check_rows
from lesionflow.cohorts.exclusions import used
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.images.inspection import Files
from lesionflow.images.pictures import SUFFIXES, BadImage, bad_picture, read_picture
from lesionflow.schema.reasons import Reason, mark
from lesionflow.sheets.hospital import HospitalSheets

MOST_FILES_DECODED = 500


def _absence(path: str) -> str:
    if re.search("(^|/)[A-Za-z]:/", path):
        return "is on a Windows drive; name its folder here, as in `image: scans/{Image path}`"
    return "does not exist"


def find_missing(files: list[Files]) -> list[Json]:
    return [
        bad_picture(path, _absence(path)) if path and not os.path.isfile(path) else {}
        for path, *_ in files
    ]


def _with_damaged_files(images: pd.DataFrame) -> pd.DataFrame:
    def damage(path: str, frame: str) -> str | None:
        try:
            read_picture(path, frame)
        except BadImage as error:
            return f"{path} {error}"
        return None

    rows = used(images).query("problem == ''")[:MOST_FILES_DECODED]
    found = pd.Series(map(damage, rows["path"], rows["frame"]), rows.index, str)
    found = found.reindex(images.index)
    return mark(images, "problem", found.notna(), Reason.BAD_PICTURE, found)


def check_files(index: pd.DataFrame, sheets: HospitalSheets, rules: CaseRules) -> None:
    try:
        check_rows(index, sheets, rules)
    except UserError:
        # The run is stopping anyway, so name damaged files along with the missing ones.
        check_rows(_with_damaged_files(index), sheets, rules)
        raise


def needs_headers(index: pd.DataFrame) -> bool:
    is_other = index["excluded"].isin([Reason.NOT_AN_IMAGE, Reason.STRAY_ANNOTATION])
    paths = index["path"][(index["path"] != "") & ~is_other]
    return not paths.str.lower().str.endswith(SUFFIXES).all()
