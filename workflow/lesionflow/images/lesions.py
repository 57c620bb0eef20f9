"""Turns drawn masks and boxes into the table of lesions' places, in the stored pixels."""

import re

import numpy as np
import pandas as pd
from PIL import Image

from lesionflow.files import Json
from lesionflow.images.annotations.formats import OtherFrame, read_annotation
from lesionflow.images.masks import read_mask
from lesionflow.images.parallel import map_images
from lesionflow.images.pictures import (
    BadImage,
    Box,
    as_stored,
    read_orientation,
    stored_size,
    upright,
)
from lesionflow.schema.columns import LESIONS
from lesionflow.schema.reasons import Reason, mark

NEEDED = ["path", "frame", "masks", "mask_labels", "box", "box_format"]
# How far a box may overhang its picture. More than this suggests the wrong `box_format`.
OVERHANG_PIXELS, OVERHANG_SHARE = 8, 0.02


def is_drawn(images: pd.DataFrame) -> pd.Series:
    return (images["masks"].map(len) > 0) | (images["box"] != "")


def is_drawn_by_hand(images: pd.DataFrame) -> pd.Series:
    return is_drawn(images) & ~images["model_labelled"]


def drawn_lesions(
    images: pd.DataFrame, wanted: pd.Series, threads: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The index with a problem for each bad mask or box, and the places that the others give."""
    drawn = images[wanted & is_drawn(images)]
    found = map_images(_try_box, drawn[NEEDED].to_dict("records"), threads)
    places, faults = [], {}
    for position, image, box in zip(drawn.index, drawn["image"], found, strict=True):
        if isinstance(box, str):
            faults[position] = box
        else:
            places.append([position, image, *map(float, box)])
    details = pd.Series(faults, images.index, str)
    return (
        mark(images, "problem", details.notna(), Reason.BAD_LESION, details),
        LESIONS.check(pd.DataFrame(places, columns=LESIONS.names)),
    )


def _try_box(record: Json) -> Box | str:
    try:
        return lesion_box(record)
    except BadImage as error:
        return f"{record['path']} {error}"


def lesion_box(record: Json) -> Box:
    """The rectangle around all of a row's masks, or else its box."""
    size = stored_size(record["path"], record["frame"])
    if not len(record["masks"]):
        return _typed_box(record["box"], record["box_format"], size)
    return box_around(_outline(record, size))


def box_around(outline: np.ndarray) -> Box:
    across, down = np.flatnonzero(outline.any(axis=0)), np.flatnonzero(outline.any(axis=1))
    return int(across[0]), int(down[0]), int(across[-1]) + 1, int(down[-1]) + 1


def drawn_outline(record: Json) -> np.ndarray | None:
    """An index row's lesion, true on the stored image's pixels: its masks, or else its box.

    A bad mask or box raises `BadImage`.
    """
    if not (len(record["masks"]) or record["box"]):
        return None
    size = stored_size(record["path"], record["frame"])
    if len(record["masks"]):
        return _outline(record, size)
    left, top, right, bottom = map(round, _typed_box(record["box"], record["box_format"], size))
    outline = np.zeros(size[::-1], bool)
    outline[top:bottom, left:right] = True
    return outline


def _outline(record: Json, size: tuple[int, int]) -> np.ndarray:
    masks, elsewhere = [], []
    for path in record["masks"]:
        try:
            masks.append(np.asarray(_mask(path, record, size)))
        except OtherFrame as error:
            elsewhere.append(error)
    if not masks:
        raise elsewhere[0]
    return np.asarray(np.any(masks, axis=0))


def _typed_box(text: str, box_format: str, size: tuple[int, int]) -> Box:
    numbers = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]
    if len(numbers) != 4:
        raise BadImage(f"has the box {text!r}, which is not four numbers")
    left, top, right, bottom = numbers
    if box_format == "xywh":
        right, bottom = left + right, top + bottom
    overhang = max(-left, -top, right - size[0], bottom - size[1])
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, size[0]), min(bottom, size[1])
    if (
        overhang > max(OVERHANG_PIXELS, OVERHANG_SHARE * max(size))
        or min(right - left, bottom - top) <= 1
    ):
        raise BadImage(
            f"is {size[0]} by {size[1]} pixels, which the box {text!r} "
            f"does not fit as {box_format}; check `box_format`"
        )
    return left, top, right, bottom


def _mask(path: str, record: Json, size: tuple[int, int]) -> Image.Image:
    labels = list(record["mask_labels"])
    try:
        if drawn := read_annotation(path, record["path"], record["frame"], labels):
            return drawn
        mask, own_orientation = read_mask(path, record["frame"], size, labels)
    except BadImage as error:
        raise type(error)(f"has the mask {path}, which {error}") from error
    if own_orientation != 1 or mask.size != size:  # drawn on the upright picture
        orientation = read_orientation(record["path"], record["frame"])
        mask = as_stored(upright(mask, own_orientation), orientation)
    if mask.size != size:
        raise BadImage(f"is {size[0]} by {size[1]} pixels, but its mask {path} is not")
    if mask.getbbox() is None:
        raise BadImage(f"has the mask {path}, which is empty")
    return mask
