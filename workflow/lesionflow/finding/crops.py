"""Finds lesions and crops around them, for a study and for an exported model alike."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.cache import WHITE, array_writer
from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.images.annotations.claims import began_as_found
from lesionflow.images.decode import NEEDED, PIXELS, DecodedImages
from lesionflow.images.found import (
    Found,
    Frame,
    agreement,
    closer_look,
    likeliest_lesion,
    resized,
    windows,
)
from lesionflow.images.geometry import Tissue
from lesionflow.images.lesions import box_around, drawn_outline
from lesionflow.images.parallel import map_images
from lesionflow.images.pictures import BadImage, Box
from lesionflow.models.network import Network
from lesionflow.schema.columns import DRAWN_EDGES, EDGES
from lesionflow.training.finder import lesion_heat

AGAIN = "Run the same command again."


def unit_batches(images: pd.DataFrame, pictures: DecodedImages, size: int) -> Iterator[np.ndarray]:
    for start in range(0, len(images), size):
        yield pictures.read(images.iloc[start : start + size]).astype(np.float32) / WHITE


def _heats(network: Network, training: Json, batch: np.ndarray) -> np.ndarray:
    """The mean of a look at each whole picture, and of a closer one at what that found."""
    heats, size = lesion_heat(network, training, batch), batch.shape[-1]
    parts = list(map(closer_look, heats))
    zoomed = np.stack([resized(each[part], size) for each, part in zip(batch, parts, strict=True)])
    for heat, part, close in zip(heats, parts, lesion_heat(network, training, zoomed), strict=True):
        heat[part] = (heat[part] + resized(close, len(heat[part]))) / 2
    return heats


def found_outlines(
    network: Network, training: Json, images: pd.DataFrame, pictures: DecodedImages
) -> Iterator[Found]:
    batches = unit_batches(images, pictures, training["batch_size"])
    heats = (heat for batch in batches for heat in _heats(network, training, batch))
    for row, heat in zip(images.to_dict("records"), heats, strict=True):
        yield Found(row, *likeliest_lesion(heat, Frame.of(row)))


def place_of(row: Json, found: np.ndarray, confidence: float) -> Json:
    """The found box. Where a person drew one too, that box and how well the two agree.

    A correction of a finder's outline would agree with the finder too well.
    """
    place = dict(zip(EDGES, box_around(found), strict=True)) | {"confidence": confidence}
    if any(map(began_as_found, row["masks"])) or (drawn := drawn_outline(row)) is None:
        return place
    dice, overlap = agreement(found, drawn)
    place |= zip(DRAWN_EDGES, box_around(drawn), strict=True)
    return place | {"dice": dice if len(row["masks"]) else np.nan, "overlap": overlap}


def _crops(task: tuple[Json, Box], geometry: Geometry, count: int) -> np.ndarray:
    assert geometry.margin is not None
    row, lesion = task
    try:
        tissue = Tissue(row)
        if tissue.hash != row["picture_hash"]:
            raise UserError(f"{row['image']} changed while it was in use. {AGAIN}")
        boxes = windows(lesion, Frame.of(row), count, geometry.margin)
        return np.stack([tissue.square(box, geometry) for box in boxes])
    except BadImage as error:
        raise UserError(f"{row['image']} {error}. Correct it. {AGAIN}") from error


def write_crops(
    images: pd.DataFrame,
    boxes: np.ndarray,
    geometry: Geometry,
    count: int,
    threads: int,
    folder: Path,
) -> pd.DataFrame:
    """Write `count` windows around each image's box, and return a row for each with its slot."""
    records = images[[*NEEDED, "image", "picture_hash"]].to_dict("records")
    tasks = list(zip(records, boxes.tolist(), strict=True))
    rows = images.loc[images.index.repeat(count)].reset_index(drop=True)
    with array_writer(folder / PIXELS, (len(rows), *[geometry.size] * 2), np.uint16) as append:
        for crops in map_images(partial(_crops, geometry=geometry, count=count), tasks, threads):
            append(crops)
    return rows.assign(slot=np.arange(len(rows)))
