"""The index: a row per image of a hospital, with what its sheet and its header say.

Nothing stops here over a single row. `excluded` says why a row does not belong, and `problem`
why it cannot be used, which matters only if a study wants that row.
"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas as pd

from lesionflow.catalog import UNKNOWN_DEVICE
from lesionflow.cohorts.exclusions import exclude
from lesionflow.config.hospital import Hospital
from lesionflow.config.target import SUBTYPE, Markers
from lesionflow.errors import UserError
from lesionflow.files import Json, file_hash, write_parquet
from lesionflow.images.listing import exported_images, is_image, listed_images, open_clinical
from lesionflow.images.parallel import map_images
from lesionflow.images.pictures import BadImage, read_header
from lesionflow.sheets.joins import Clinical, join_export
from lesionflow.sheets.text import one_spelling, plain, read_side, read_view
from lesionflow.sources import Sources

Probe = Callable[[list[str]], Iterable[Json]]
NOT_AN_IMAGE = "file is not a supported image"
HEADER_TEXT = ["header_patient_id", "exam_date", "unwanted", "content_hash", "problem"]
UNWANTED = {
    "doppler": "Doppler image",
    "for_processing": "FOR PROCESSING image",
    "tomosynthesis": "tomosynthesis",
    "spot_or_magnified": "spot or magnified view",
    "not_an_image": "DICOM object without an image",
}


def inspect_header(path: str) -> Json:
    try:
        return read_header(path) if path else {}
    except BadImage as error:
        return {"problem": f"{path} {error}"}


def _inspect_file(path: str) -> Json:
    facts = inspect_header(path)
    return facts | {"content_hash": file_hash(path)} if path and "problem" not in facts else facts


def inspect_files(paths: list[str], threads: int) -> Iterable[Json]:
    return map_images(_inspect_file, paths, threads)


def build_index(name: str, clinical: Clinical, probe: Probe) -> pd.DataFrame:
    hospital = clinical.hospital
    images = (
        exported_images(hospital, clinical.sources)
        if hospital.is_export
        else listed_images(hospital, clinical.main)
    )
    if images["box"].any() and hospital.box_format is None:
        raise UserError(f"{hospital.sheet} has boxes. Set `box_format` to xywh or xyxy beside it.")
    images = _with_headers(images.assign(excluded=""), probe)
    if hospital.folder:
        exclude(images, ~images["path"].map(is_image), NOT_AN_IMAGE)
    if not hospital.sheet and not hospital.maps("patient_id"):
        named = images["header_patient_id"]
        images["patient_id"] = named.mask(named == "", images["patient_id"])
    if hospital.is_export:
        images = _filled(join_export(images, clinical.main, hospital))
        if clinical.main.has("device"):
            given = images["row"].map(clinical.main.read(["device"]).set_index("row")["device"])
            images["device"] = given.fillna("").mask(lambda text: text == "", images["device"])
    images = _filled(pd.concat([images, *clinical.unjoined_rows(images)], ignore_index=True))
    images["hospital"], images["box_format"] = name, hospital.box_format or ""
    images["bit_depth"] = hospital.bit_depth
    images["device"] = one_spelling(images["device"].replace("", UNKNOWN_DEVICE))
    crops = {plain(device): list(crop) for device, crop in hospital.device_crops.items()}
    fallback = {device: crops.get(plain(device), []) for device in images["device"].unique()}
    images["region"] = [
        region or fallback[device]
        for region, device in zip(images["region"], images["device"], strict=True)
    ]

    if SUBTYPE in hospital.where and not clinical.has(SUBTYPE):
        raise UserError("A derived `subtype` depends on the study; move it to the study's `where`.")
    unmet = clinical.unmet(images, hospital.where, Markers())
    exclude(images, (unmet != "") & (images["row"] > 0), unmet)
    images["included"] = images["excluded"] == ""
    exclude(images, images["path"] == "", "no image named")
    exclude(images, (images["patient_id"] == "") & (images["row"] > 0), "no patient id")
    unwanted = images.pop("unwanted")
    exclude(images, ~unwanted.isin(["", *hospital.keep]), unwanted.map(UNWANTED))
    return images.drop(columns="header_patient_id")


def _with_headers(images: pd.DataFrame, probe: Probe) -> pd.DataFrame:
    """Add what the files say. The sheet's device, view and side come before the header's."""
    headers = pd.DataFrame(list(probe(images["path"].tolist())), images.index)
    text = headers.reindex(columns=[*HEADER_TEXT, "device", "view", "side"]).astype(str).fillna("")
    images[HEADER_TEXT] = text[HEADER_TEXT]
    images[["width", "height", "region"]] = headers.reindex(columns=["width", "height", "region"])

    sides = images["side"].map(read_side)
    doubt = (
        "its side '" + images["side"] + "' is not L or R (`columns: {side: null}` ignores sides)"
    )
    images["problem"] = images["problem"].mask(sides.isna(), doubt)
    images["side"] = sides.fillna("")
    for source in (images, text):
        views = {typed: read_view(typed) for typed in source["view"].unique()}
        named_side = source["view"].map({typed: side for typed, (_, side) in views.items()})
        opposed = (source["side"] + named_side).isin(["LR", "RL"])
        images["problem"] = images["problem"].mask(
            opposed, "its side and its view name different breasts"
        )
        source["side"] = source["side"].mask(source["side"] == "", named_side)
        source["view"] = source["view"].map({typed: view for typed, (view, _) in views.items()})
    for column in ("device", "view", "side"):
        images[column] = images[column].mask(images[column] == "", text[column])
    return images


def _filled(images: pd.DataFrame) -> pd.DataFrame:
    """Give rows that came from only one side of a join their empty values."""
    for column in images:
        if column in ("masks", "region"):
            images[column] = [value if isinstance(value, list) else [] for value in images[column]]
        elif column in ("row", "width", "height"):
            images[column] = images[column].astype(float).fillna(0).astype(int)
        else:
            images[column] = images[column].astype(str).fillna("")
    return images


def index_hospital(
    name: str, settings: Hospital, sources: Sources, threads: int, images: Path
) -> None:
    """Read a hospital's sheet and file headers."""
    index = build_index(
        name, open_clinical(settings, sources), partial(inspect_files, threads=threads)
    )
    write_parquet(images, index)
    print(f"Indexed {(index['excluded'] == '').sum()} images of {name}, from {len(index)} rows.")


def describe_hospital(
    settings: Hospital, sources: Sources, columns: list[str], images: Path, index: Path
) -> None:
    """Write the index for people to read, with the sheet's columns that studies use."""
    table = pd.read_parquet(images)
    table = table[table["included"] & (table["path"] != "")]
    clinical = open_clinical(settings, sources)
    names = ["patient_id", "case_id", "side", "view", "image", "device"]
    shown = table[[*names, "width", "height", "content_hash"]]
    used = {name: clinical.column(table, name, Markers()) for name in columns if clinical.has(name)}
    write_parquet(index, shown.assign(**used))
