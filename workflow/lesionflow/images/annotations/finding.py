"""Finds the annotation files that no row of images names: in a hospital's folder, or elsewhere."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from lesionflow.config.hospital import Hospital
from lesionflow.errors import UserError
from lesionflow.folders import files_at
from lesionflow.images.annotations.claims import Claim, read_claims
from lesionflow.images.annotations.formats import READERS
from lesionflow.images.annotations.names import stem, without_mask_word
from lesionflow.images.listing import locate_masks
from lesionflow.images.pictures import BadImage
from lesionflow.sheets.hospital import HospitalSheets


@dataclass(frozen=True)
class Annotation:
    path: str
    name: str
    claims: list[Claim]
    fault: str = "outlines nothing"  # if it has no claims
    rows: Sequence[int] = ()  # of an export's sheet, that name it


def _open(path: str, name: str, hospital: Hospital) -> Annotation | None:
    try:
        claims = read_claims(path, name, hospital.mask_suffix)
    except BadImage as error:
        return Annotation(path, name, [], str(error))
    return None if claims is None else Annotation(path, name, claims)


def set_aside(images: pd.DataFrame, hospital: Hospital) -> tuple[pd.DataFrame, list[Annotation]]:
    """The rows of a folder that are no annotations, and the files that are."""
    if not hospital.folder:
        return images, []
    names = images["image"]
    may_be = images["is_segmentation"] | names.str.lower().str.endswith(tuple(READERS))
    if hospital.is_export:  # class folders have set these aside already
        may_be |= names.map(
            lambda name: without_mask_word(name, hospital.mask_suffix) != stem(name)
        )
    found = {row.Index: _open(row.path, row.image, hospital) for row in images[may_be].itertuples()}
    files = {position: file for position, file in found.items() if file}
    return images.drop(index=list(files)).reset_index(drop=True), list(files.values())


def named_annotations(sheets: HospitalSheets) -> list[Annotation]:
    """Those under `annotations`, and in the `mask` column of an export's sheet."""
    hospital, rows = sheets.hospital, defaultdict(list)
    names = files_at(hospital.annotations)
    if hospital.is_export and sheets.main.has("mask"):
        base = os.path.dirname(str(hospital.sheet))
        for row in sheets.main.read(["mask"]).itertuples():
            for path in locate_masks(base, row.mask):
                names[path] = os.path.relpath(path, base or ".")
                rows[path].append(row.row)
    files = []
    for path, name in names.items():
        file = _open(path, name, hospital) or Annotation(path, name, [], "is of no known format")
        if not file.claims and path in map(os.path.normpath, hospital.annotations):
            raise UserError(f"{path} {file.fault}. Correct `annotations`.")
        files.append(replace(file, rows=rows[path]))
    return files
