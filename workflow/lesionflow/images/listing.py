"""Lists a hospital's images: from a sheet, from class folders, or from an export tree."""

import os
import re
from itertools import chain
from pathlib import Path, PurePosixPath

import pandas as pd

from lesionflow.config.hospital import IMAGE_COLUMNS, Hospital
from lesionflow.errors import UserError
from lesionflow.images.pictures import SUFFIXES, is_dicom
from lesionflow.schema.columns import LISTED
from lesionflow.schema.reasons import Reason
from lesionflow.sheets.tables import SheetTable
from lesionflow.sources import Sources

OPTIONAL_COLUMNS = IMAGE_COLUMNS[2:]


def is_image(path: str) -> bool:
    return path.lower().endswith((*SUFFIXES, ".dcm")) or (os.path.isfile(path) and is_dicom(path))


def refuse_unclear_folders(hospital: Hospital, images: pd.DataFrame, any_depth: bool) -> None:
    """Class folders must hold images, and a folder within one may or may not be a patient."""
    if images.empty:
        raise UserError(f"There is no image under {hospital.folder}. Correct `folder`.")
    nested = [path for path in map(PurePosixPath, images["image"]) if len(path.parts) > 2]
    if nested and not any_depth and not hospital.maps("patient_id"):
        raise UserError(
            f"{hospital.folder} has folders within its class folders, such as {nested[0].parent}. "
            "Set `columns: {patient_id: subfolder}` if each is a patient, "
            "else `{patient_id: image}`."
        )


def locate(base: str, typed: str) -> str:
    return os.path.normpath(os.path.join(base, typed.strip().replace("\\", "/"))) if typed else ""


def locate_masks(base: str, typed: str) -> list[str]:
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
    paths = [locate(base, typed) for typed in images["image"]]
    masks = [locate_masks(base, typed) for typed in images["mask"]]
    return LISTED.check(images.drop(columns="mask").assign(path=paths, masks=masks))


def with_stray_masks(images: pd.DataFrame, hospital: Hospital, sources: Sources) -> pd.DataFrame:
    """List the files of class folders that are named like masks, and are none or have no image."""
    suffix = re.compile(re.escape(hospital.mask_suffix), re.IGNORECASE)
    longer_word = re.compile(suffix.pattern + r"(?<=[a-z])[a-z]{2}[^/]*$", suffix.flags)
    masks = [[path for path in paths if not longer_word.search(path)] for paths in images["masks"]]
    root, known = str(hospital.folder), {*images["path"], *chain.from_iterable(masks)}
    found = {
        file: path
        for file in sources.listing(root)
        if suffix.search(file) and (path := locate(root, file)) not in known
    }
    strays = pd.DataFrame({"image": list(found), "path": list(found.values())}, dtype=str).assign(
        patient_id=list(found), excluded=Reason.STRAY_MASK, excluded_detail="see `mask_suffix`"
    )
    return pd.concat([images.assign(masks=masks), strays], ignore_index=True)


def _each_once(root: str, files: list[str]) -> list[str]:
    """A file that links lead to as well goes by its own path, or else by the first of theirs."""
    real_root, names = os.path.realpath(root), dict[str, str]()
    for file in files:
        real = os.path.realpath(os.path.join(root, file))
        if real not in names or real == os.path.join(real_root, file):
            names[real] = file
    return sorted(names.values())


def exported_images(hospital: Hospital, sources: Sources) -> pd.DataFrame:
    root = str(hospital.folder)
    files = [file for file in sources.listing(root) if os.path.basename(file).upper() != "DICOMDIR"]
    files = _each_once(root, files)
    if not any(is_image(os.path.join(root, file)) for file in files):
        raise UserError(
            f"There is no DICOM file under {root}. Correct `folder`, or unpack any archives in it."
        )
    paths = [os.path.join(root, file) for file in files]
    return LISTED.fill(pd.DataFrame({"image": files, "path": paths}))
