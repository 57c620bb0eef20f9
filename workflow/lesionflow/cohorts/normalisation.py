"""Training statistics per modality, and the caches that are scaled with them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.cache import WHITE, array_writer, normalise
from lesionflow.catalog import MODALITY
from lesionflow.errors import UserError
from lesionflow.files import Json, read_json, write_json
from lesionflow.images.decode import DecodedImages

CHUNK = 128
LEVELS = np.arange(WHITE + 1)


def _chunks(images: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (images.iloc[start : start + CHUNK] for start in range(0, len(images), CHUNK))


def compute_statistics(members: Path, decoded: list[Path], statistics: Path) -> None:
    """Measure each modality's minimum, maximum, mean and deviation on training images alone."""
    pictures = DecodedImages(decoded)
    train = pd.read_parquet(members).query("cohort == 'train'")
    result: Json = {}
    for modality, images in train.groupby(train["view"].map(MODALITY)):
        counts = np.zeros(len(LEVELS), np.int64)
        for chunk in _chunks(images):
            counts += np.bincount(pictures.read(chunk).ravel(), minlength=len(LEVELS))
        values = LEVELS / WHITE
        low, high = values[np.flatnonzero(counts)[[0, -1]]]
        if low == high:
            raise UserError(f"All {modality} training images are blank. See `snakemake check`.")
        mean = np.average(values, weights=counts)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
        result[modality] = {
            "images": len(images),
            "min": low,
            "max": high,
            "mean": mean,
            "std": deviation,
        }
    write_json(statistics, result)


def write_normalised(
    images: pd.DataFrame,
    read: Callable[[pd.DataFrame], np.ndarray],
    statistics: Json,
    method: str,
    cache: Path,
) -> None:
    """Write these rows' pixels in their order, each scaled by its modality's statistics."""
    tables = {name: normalise(LEVELS, values, method) for name, values in statistics.items()}
    with array_writer(cache, (len(images), *read(images[:1]).shape[1:]), np.float16) as append:
        for chunk in _chunks(images):
            for view, pixels in zip(chunk["view"], read(chunk), strict=True):
                append(tables[MODALITY[view]].take(pixels))


def build_cache(
    method: str, members: Path, decoded: list[Path], statistics: Path, cache: Path
) -> None:
    """Write a part's normalised images, in the order of its members."""
    read = DecodedImages(decoded).read
    write_normalised(pd.read_parquet(members), read, read_json(statistics), method, cache)
