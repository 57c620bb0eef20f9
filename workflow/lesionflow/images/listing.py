"""Lists a hospital's images: from a sheet, from class folders, or from an export tree."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

import pandas as pd

from lesionflow.config.hospital import IMAGE_COLUMNS, Hospital
from lesionflow.errors import UserError
from lesionflow.images.pictures import SUFFIXES, is_dicom
from lesionflow.sheets.joins import Clinical
from lesionflow.sheets.tables import SheetTable, open_table
from lesionflow.sources import Sources

OPTIONAL_COLUMNS = IMAGE_COLUMNS[2:]


def main_table(hospital: Hospital, sources: Sources) -> SheetTable:
    return open_table(hospital, sources) if hospital.sheet else _folder_table(hospital, sources)


def open_clinical(hospital: Hospital, sources: Sources) -> Clinical:
    return Clinical(hospital, main_table(hospital, sources), sources)


def is_image(path: str) -> bool:
    return path.lower().endswith((*SUFFIXES, ".dcm")) or (os.path.isfile(path) and is_dicom(path))


def _folder_table(hospital: Hospital, sources: Sources) -> SheetTable:
    """Class folders as a table. Each image is its own patient, unless something says otherwise."""
    root = str(hospital.folder)
    files, masks = [], defaultdict(list)
    for file in sources.listing(root):
        path = PurePosixPath(file)
        stem, is_mask, _ = path.stem.partition(hospital.mask_suffix)
        if is_mask:
            masks[path.parent / stem].append(file)
        else:
            files.append(path)
    images = [path for path in files if is_image(os.path.join(root, path))]
    if not images:
        raise UserError(f"There is no image under {root}. Correct `folder`.")
    nested = [path for path in images if len(path.parts) > 2]
    if nested and not hospital.maps("patient_id"):
        raise UserError(
            f"{root} has folders within its class folders, such as {nested[0].parent}. Set "
            "`columns: {patient_id: subfolder}` if each is a patient, else `{patient_id: image}`."
        )
    rows = [
        [
            str(path),
            "\n".join(masks[path.parent / path.stem]),
            *[*path.parts[:-1], "", ""][:2],
            path.stem,
        ]
        for path in files
    ]
    source = hospital if hospital.maps("patient_id") else hospital.mapping({"patient_id": "image"})
    cells = pd.DataFrame(rows, index=range(1, len(rows) + 1), dtype=str)
    return SheetTable(source, root, ["image", "mask", "folder", "subfolder", "name"], cells)


def locate(base: str, typed: str) -> str:
    return os.path.normpath(os.path.join(base, typed.strip().replace("\\", "/"))) if typed else ""


def _locate_masks(base: str, typed: str) -> list[str]:
    if not typed or os.path.isfile(locate(base, typed)):
        return [locate(base, typed)] if typed else []
    separator = "\n" if "\n" in typed else "[;&|]"
    first, *others = (locate("", name) for name in re.split(separator, typed) if name.strip())
    # A pattern such as `masks/{Mask}` puts its folder before the first name only.
    others = [
        name if "/" in name else os.path.join(os.path.dirname(first), name) for name in others
    ]
    return [locate(base, name) for name in [first, *others]]


def listed_images(hospital: Hospital, table: SheetTable) -> pd.DataFrame:
    """A row per image that the table names, with `path` and `masks` ready to open."""
    if hospital.views:
        per_view = [
            table.mapped(
                {
                    **dict.fromkeys(["view", "mask", "box", "frame"]),
                    **{str(k): v for k, v in columns.items()},
                }
            )
            .read(["patient_id", "image"], OPTIONAL_COLUMNS)
            .assign(view=view)
            for view, columns in hospital.views.items()
        ]
        images = pd.concat(per_view, ignore_index=True)
    else:
        images = table.read(["patient_id", "image"], OPTIONAL_COLUMNS)
    base = str(Path(hospital.sheet).parent) if hospital.sheet else hospital.folder or ""
    images["path"] = [locate(base, typed) for typed in images["image"]]
    images["masks"] = [_locate_masks(base, typed) for typed in images.pop("mask")]
    return images


def exported_images(hospital: Hospital, sources: Sources) -> pd.DataFrame:
    root = str(hospital.folder)
    files = [file for file in sources.listing(root) if os.path.basename(file).upper() != "DICOMDIR"]
    if not any(is_image(os.path.join(root, file)) for file in files):
        raise UserError(f"There is no DICOM file under {root}. Correct `folder`.")
    images = pd.DataFrame({"image": files, "path": [os.path.join(root, file) for file in files]})
    blank = {column: "" for column in IMAGE_COLUMNS if column not in ("image", "mask")}
    return images.assign(**blank, row=0, masks=[[] for _ in files])
