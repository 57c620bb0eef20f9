"""The index: a row per image of a hospital, with what its sheet and its header say.

Nothing stops here over a single row. `excluded` says why a row does not belong, and `problem`
why it cannot be used, which matters only if a study wants that row.
"""

from functools import partial
from pathlib import Path

import pandas as pd

from lesionflow.catalog import UNKNOWN_DEVICE
from lesionflow.config.base import SUBTYPE
from lesionflow.config.hospital import Hospital
from lesionflow.config.target import Markers
from lesionflow.errors import UserError
from lesionflow.files import write_parquet
from lesionflow.images.admission import admit_kinds
from lesionflow.images.annotations.finding import set_aside
from lesionflow.images.annotations.joining import with_annotations
from lesionflow.images.contradictions import (
    telling_ids,
    with_contradictions,
    with_mistaken_patients,
)
from lesionflow.images.inspection import Probe, files_of, inspect_files
from lesionflow.images.listing import (
    exported_images,
    is_image,
    listed_images,
    refuse_unclear_folders,
    with_stray_masks,
)
from lesionflow.schema.columns import FLAG, INDEXED, LIST, LISTED, TEXT
from lesionflow.schema.reasons import Reason, exclude, mark
from lesionflow.sheets.hospital import HospitalSheets, open_sheets
from lesionflow.sheets.joins import join_export
from lesionflow.sheets.text import one_spelling, plain, read_side, read_view
from lesionflow.sources import Sources

# These facts from the header are needed only while the index is built.
UNDER_WAY = INDEXED.plus(
    header_patient_id=TEXT, sop_uid=TEXT, kinds=LIST, is_bare_capture=FLAG, is_segmentation=FLAG
)


def build_index(
    name: str, sheets: HospitalSheets, probe: Probe, any_depth: bool = False
) -> pd.DataFrame:
    """With `any_depth`, images may lie at any depth of a folder, not only in class folders."""
    hospital = sheets.hospital
    images = _with_headers(_listed(sheets, any_depth), probe, hospital)
    images, annotations = set_aside(images, hospital)
    if hospital.is_export:
        images = _with_export_rows(images, sheets)
    elif not hospital.sheet and not hospital.maps("patient_id"):
        # A folder to be scored may well hold one patient, whose views the id must still join.
        ids = images["header_patient_id"] if any_depth else telling_ids(images)
        images = images.assign(patient_id=_either(ids, images["patient_id"]))
    images = UNDER_WAY.fill(with_annotations(images, annotations, sheets))
    images = UNDER_WAY.fill(pd.concat([images, *sheets.unjoined_rows(images)], ignore_index=True))
    images = _with_devices(images, hospital).assign(
        hospital=name,
        box_format=hospital.box_format or "",
        bit_depth=hospital.bit_depth,
        mask_labels=[hospital.mask_labels] * len(images),
    )
    images = _with_exclusions(images, sheets)
    if not hospital.is_export and "patient_id" not in hospital.trust_sheet:
        images = with_mistaken_patients(images)
    return INDEXED.check(images[INDEXED.names])


def _either(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.mask(first == "", second)


def _listed(sheets: HospitalSheets, any_depth: bool) -> pd.DataFrame:
    hospital = sheets.hospital
    images = UNDER_WAY.fill(
        exported_images(hospital, sheets.sources)
        if hospital.is_export
        else listed_images(hospital, sheets.main)
    )
    if images["box"].any() and hospital.box_format is None:
        raise UserError(f"{hospital.sheet} has boxes. Set `box_format` to xywh or xyxy beside it.")
    if not hospital.folder:
        return images
    is_supported = images["path"].map(is_image).astype(bool)
    images = exclude(images, ~is_supported, Reason.NOT_AN_IMAGE)
    if hospital.sheet:
        return images
    refuse_unclear_folders(hospital, images[is_supported], any_depth)
    return UNDER_WAY.fill(with_stray_masks(images, hospital, sheets.sources))


def _with_headers(images: pd.DataFrame, probe: Probe, hospital: Hospital) -> pd.DataFrame:
    """Add what the files say. The sheet's device, view and side come before the header's."""
    facts = pd.DataFrame(list(probe(files_of(images))), images.index)
    headers = UNDER_WAY.fill(facts)
    images = images.assign(**{name: headers[name] for name in facts if name not in LISTED.names})

    sides = images["side"].map(read_side)
    remedy = "map it: `words: {side: {links: L}}`; `columns: {side: null}` ignores sides"
    typo = "its side '" + images["side"] + f"' is not L or R ({remedy})"
    images = mark(images, "problem", sides.isna(), Reason.BAD_SIDE, typo)
    typed = _views_and_sides(images["view"], sides.astype(str).fillna(""))
    stored = _views_and_sides(headers["view"], headers["side"])
    clash = "its side and its view name different breasts"
    images = mark(images, "problem", typed["opposed"] | stored["opposed"], Reason.BAD_SIDE, clash)
    images = with_contradictions(images, typed, stored, hospital.trust_sheet)
    return images.assign(
        device=_either(images["device"], headers["device"]),
        view=_either(typed["view"], stored["view"]),
        side=_either(typed["side"], stored["side"]),
    )


def _views_and_sides(views: pd.Series, sides: pd.Series) -> pd.DataFrame:
    """A view such as `LMLO` also names a side, which may oppose the one that is given."""
    readings = {text: read_view(text) for text in views.unique()}
    named = pd.DataFrame([readings[text] for text in views], views.index, ["view", "side"], str)
    return named.assign(
        side=_either(sides, named["side"]), opposed=(sides + named["side"]).isin(["LR", "RL"])
    )


def _with_export_rows(images: pd.DataFrame, sheets: HospitalSheets) -> pd.DataFrame:
    images = UNDER_WAY.fill(join_export(images, sheets.main, sheets.hospital))
    if not sheets.main.has("device"):
        return images
    given = images["row"].map(sheets.main.read(["device"]).set_index("row")["device"])
    return images.assign(device=_either(given.astype(str).fillna(""), images["device"]))


def _with_devices(images: pd.DataFrame, hospital: Hospital) -> pd.DataFrame:
    """Spell each device one way, and use its crop where the header gives no tissue region."""
    devices = one_spelling(images["device"].replace("", UNKNOWN_DEVICE))
    crops = {plain(device): list(crop) for device, crop in hospital.device_crops.items()}
    fallback = {device: crops.get(plain(device), []) for device in devices.unique()}
    regions = [
        region or fallback[device] for region, device in zip(images["region"], devices, strict=True)
    ]
    return images.assign(device=devices, region=regions)


def _with_exclusions(images: pd.DataFrame, sheets: HospitalSheets) -> pd.DataFrame:
    hospital = sheets.hospital
    if SUBTYPE in hospital.where and not sheets.has(SUBTYPE):
        raise UserError("A derived `subtype` depends on the study; move it to the study's `where`.")
    images = sheets.exclude_unmet(images, hospital.where, Markers())
    images = images.assign(included=images["excluded"] == "")
    images = exclude(images, images["path"] == "", Reason.NO_IMAGE)
    images = exclude(images, (images["patient_id"] == "") & (images["row"] > 0), Reason.NO_PATIENT)
    return admit_kinds(images, hospital)


def index_hospital(
    name: str, settings: Hospital, sources: Sources, threads: int, images: Path
) -> None:
    """Read a hospital's sheet and file headers."""
    index = build_index(
        name, open_sheets(settings, sources), partial(inspect_files, threads=threads)
    )
    write_parquet(images, index)
    print(f"Indexed {(index['excluded'] == '').sum()} images of {name}, from {len(index)} entries.")


def describe_hospital(
    settings: Hospital, sources: Sources, columns: list[str], images: Path, index: Path
) -> None:
    """Write the index for people to read, with the sheet's columns that studies use."""
    table = pd.read_parquet(images)
    table = table[table["included"] & (table["path"] != "")]
    sheets = open_sheets(settings, sources)
    names = ["patient_id", "case_id", "side", "view", "image", "device"]
    shown = table[[*names, "width", "height", "content_hash"]]
    used = {name: sheets.column(table, name, Markers()) for name in columns if sheets.has(name)}
    write_parquet(index, shown.assign(**used))
