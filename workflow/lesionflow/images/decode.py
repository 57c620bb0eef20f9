"""Decodes each image of a hospital once, for every study that shares its size and crop."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.cache import array_writer, read_rows
from lesionflow.config.jobs import Geometry
from lesionflow.files import Json, write_parquet
from lesionflow.images.geometry import FINDINGS, try_decode
from lesionflow.images.inspection import refuse_changed
from lesionflow.images.lesions import drawn_lesions
from lesionflow.images.parallel import map_images
from lesionflow.images.thumbnails import THUMBNAIL_SHAPE
from lesionflow.schema.columns import DECODED, EDGES, LESIONS
from lesionflow.schema.reasons import Reason

PIXELS, THUMBNAILS = "pixels.npy", "thumbnails.npy"
NEEDED = ["path", "frame", "region", "view", "bit_depth"]
OUTCOME = DECODED.only("slot", *FINDINGS, "problem", "problem_detail")


def _is_usable(images: pd.DataFrame) -> pd.Series:
    return (images["excluded"] == "") & (images["problem"] == "")


def decode_images(
    images: pd.DataFrame, lesions: pd.DataFrame, geometry: Geometry, threads: int, folder: Path
) -> pd.DataFrame:
    """Write an index's arrays to a folder, and return its rows with their slots in them.

    A lesion crop goes by `lesions` alone, whoever drew or found them; other rows get no slot.
    """
    boxes = {row[0]: row[1:] for row in lesions[["position", *EDGES]].itertuples(index=False)}
    wanted = _is_usable(images) & (images.index.isin(boxes) | (geometry.margin is None))
    records = images.loc[wanted, NEEDED].to_dict("index")
    tasks = [(record, boxes.get(position)) for position, record in records.items()]
    square, small = (geometry.size,) * 2, THUMBNAIL_SHAPE
    outcomes: list[Json] = []
    with (
        array_writer(folder / PIXELS, (len(tasks), *square), np.uint16) as add_pixels,
        array_writer(folder / THUMBNAILS, (len(tasks), *small), np.uint8) as add_thumbnail,
    ):
        for decoded, facts in map_images(partial(try_decode, geometry=geometry), tasks, threads):
            add_pixels(decoded.pixels)
            add_thumbnail(decoded.thumbnail)
            outcomes.append(facts | {"slot": len(outcomes)})
        # After all reading, and before the arrays take their place.
        refuse_changed(images[images["excluded"] == ""], threads)
    outcome = OUTCOME.fill(pd.DataFrame(outcomes, list(records)).reindex(images.index))
    table = DECODED.fill(images)
    return DECODED.check(
        table.assign(**{name: table[name].mask(wanted, outcome[name]) for name in outcome})
    )


def decode_as_drawn(
    images: pd.DataFrame, geometry: Geometry, threads: int, folder: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Decode an index by its own masks and boxes. Returns its rows, and the lesions' places."""
    lesions = LESIONS.fill(pd.DataFrame())
    if geometry.margin is not None or geometry.checks_lesions:
        images, lesions = drawn_lesions(images, _is_usable(images), threads)
    return decode_images(images, lesions, geometry, threads, folder), lesions


def decode_hospital(settings: Geometry, threads: int, images: Path, folder: Path) -> None:
    """Decode, crop and resize a hospital's images."""
    table, lesions = decode_as_drawn(pd.read_parquet(images), settings, threads, folder)
    write_parquet(folder / "lesions.parquet", lesions)
    write_parquet(folder / "images.parquet", table)
    tried = (table["slot"] >= 0) | (table["problem"] == Reason.BAD_LESION)
    print(f"Decoded {(table['picture_hash'] != '').sum()} of {tried.sum()} images.")


class DecodedImages:
    """The decoded folders of some hospitals, each at `<hospital>/decoded/<geometry>`."""

    def __init__(self, folders: list[Path]) -> None:
        self.folders = {folder.parent.parent.name: folder for folder in folders}

    def table(self, hospital: str) -> pd.DataFrame:
        return pd.read_parquet(self.folders[hospital] / "images.parquet")

    def read(self, images: pd.DataFrame, array: str = PIXELS) -> np.ndarray:
        """The pixels or thumbnails of these rows, in their order."""
        slots = images["slot"].to_numpy()
        if len(self.folders) == 1:
            return read_rows(next(iter(self.folders.values())) / array, slots)
        groups = images.groupby("hospital").indices
        parts = [read_rows(self.folders[h] / array, slots[at]) for h, at in groups.items()]
        return np.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]
