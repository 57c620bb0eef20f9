"""Decodes each image of a hospital once, for every study that shares its size and crop."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.cache import array_writer, read_rows
from lesionflow.config.jobs import Geometry
from lesionflow.files import Json, write_parquet
from lesionflow.images.geometry import THUMBNAIL_SIZE, Decoded, decode_image
from lesionflow.images.parallel import map_images
from lesionflow.images.pictures import BadImage

NEEDED = ["path", "frame", "region", "masks", "box", "box_format", "view", "bit_depth"]


def has_lesion(images: pd.DataFrame) -> pd.Series:
    return (images["masks"].map(len) > 0) | (images["box"] != "")


def try_decode(record: Json, geometry: Geometry) -> Decoded | str:
    """The decoded image, or what is wrong with it."""
    try:
        return decode_image(record, geometry)
    except BadImage as error:
        return f"{record['path']} {error}"


def decode_hospital(settings: Geometry, threads: int, images: Path, folder: Path) -> None:
    """Decode, crop and resize a hospital's images."""
    table = pd.read_parquet(images)
    wanted = (table["excluded"] == "") & (table["problem"] == "")
    if settings.margin is not None:
        wanted &= has_lesion(table)
    records = table.loc[wanted, NEEDED].to_dict("records")
    square, small = (settings.size,) * 2, (THUMBNAIL_SIZE,) * 2
    blank = Decoded(np.zeros(square), np.zeros(small), "")
    facts = []
    with (
        array_writer(folder / "pixels.npy", (len(records), *square), np.uint16) as add_pixels,
        array_writer(folder / "thumbnails.npy", (len(records), *small), np.uint8) as add_thumbnail,
    ):
        for result in map_images(partial(try_decode, geometry=settings), records, threads):
            decoded = blank if isinstance(result, str) else result
            add_pixels(decoded.pixels)
            add_thumbnail(decoded.thumbnail)
            facts.append(
                [result if isinstance(result, str) else "", decoded.picture_hash, decoded.doubt]
            )
    table = table.assign(slot=np.where(wanted, wanted.cumsum() - 1, -1), picture_hash="", doubt="")
    if records:
        table.loc[wanted, ["problem", "picture_hash", "doubt"]] = facts
    write_parquet(folder / "images.parquet", table)
    print(f"Decoded {(table['picture_hash'] != '').sum()} of {len(records)} images.")


class DecodedImages:
    """The decoded folders of some hospitals, each at `<hospital>/decoded/<geometry>`."""

    def __init__(self, folders: list[Path]) -> None:
        self.folders = {folder.parent.parent.name: folder for folder in folders}

    def table(self, hospital: str) -> pd.DataFrame:
        return pd.read_parquet(self.folders[hospital] / "images.parquet")

    def read(self, images: pd.DataFrame, array: str = "pixels") -> np.ndarray:
        """The pixels or thumbnails of these rows, in their order."""
        groups = images.groupby("hospital").indices
        slots = images["slot"].to_numpy()
        parts = [read_rows(self.folders[h] / f"{array}.npy", slots[at]) for h, at in groups.items()]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]
