"""Cases and their cached pixels, ready to be drawn in batches."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lesionflow.cache import open_array, read_rows
from lesionflow.catalog import CASE

RESIDENT_BYTES = 2**30
MOST_COMBINATIONS = 256


class Pixels:
    """A cache file: held on the device when it is small, else streamed from disk."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.path, self.device = path, device
        small = open_array(path).nbytes <= RESIDENT_BYTES
        self.resident = torch.from_numpy(np.load(path)).to(device) if small else None

    def batches(self, rows: np.ndarray, batch_size: int) -> Iterator[Tensor]:
        """The images at (cases, views) row numbers, a batch at a time, on the device."""
        if self.resident is not None:
            for batch in self.split(rows, batch_size):
                yield self.resident[batch].float()
            return
        for images in map(torch.from_numpy, self._read_ahead(rows, batch_size)):
            # From pinned memory, the copy is queued while the GPU still works on the last batch.
            pinned = images.pin_memory() if self.device.type == "cuda" else images
            yield pinned.to(self.device, non_blocking=True).float()

    def split(self, values: np.ndarray, batch_size: int) -> tuple[Tensor, ...]:
        """Something of each case, in the same batches as its images."""
        return torch.split(torch.from_numpy(values).to(self.device), batch_size)

    def _read_ahead(self, rows: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(read_rows, self.path, rows[:batch_size])
            for start in range(batch_size, len(rows), batch_size):
                images = coming.result()
                coming = reader.submit(read_rows, self.path, rows[start : start + batch_size])
                yield images
            yield coming.result()


def _picks(counts: list[int]) -> np.ndarray:
    """Ways to pick one image of each view: all, or a fixed sample that uses each image evenly."""
    most = max(counts)
    if math.prod(counts) <= max(MOST_COMBINATIONS, most):
        return np.array(list(product(*map(range, counts))))
    turns = np.arange(most * max(MOST_COMBINATIONS // most, 1))
    random = np.random.RandomState(0)  # unlike a Generator's, its stream is fixed for good
    return np.stack([random.permutation(turns % count) for count in counts], axis=1)


class Cases:
    """Groups images into cases. The index of `members` gives each image's row in the cache."""

    def __init__(self, members: pd.DataFrame, views: list[str]) -> None:
        self.table = members.drop_duplicates(CASE)
        case = members.groupby(CASE, sort=False).ngroup().to_numpy()
        slot = case * len(views) + members["view"].map(views.index).to_numpy(int)
        counts = np.bincount(slot, minlength=len(self.table) * len(views))
        self.rows = members.index.to_numpy()[np.argsort(slot, kind="stable")]
        self.present = counts.reshape(-1, len(views)) > 0
        self.counts = counts.reshape(-1, len(views)).clip(min=1)
        self.starts = (counts.cumsum() - counts).reshape(-1, len(views))
        # Networks mask an absent view. Another case's stands in, as a blank one would skew the
        # statistics of batch normalisation.
        for starts, present in zip(self.starts.T, self.present.T, strict=True):
            starts[~present] = np.resize(starts[present], (~present).sum())

    def __len__(self) -> int:
        return len(self.table)

    def labels(self, classes: list[str]) -> np.ndarray:
        return np.asarray(self.table["label"].map(classes.index), int)

    def sample(self, random: np.random.Generator) -> np.ndarray:
        """One image of each view for every case."""
        return np.asarray(self.rows[self.starts + random.integers(self.counts)])

    def views_to_train_on(self, chance_to_drop: float, random: np.random.Generator) -> np.ndarray:
        """Each case's views, less some at random. One always stays."""
        draws = random.random(self.present.shape) * self.present
        return np.asarray((draws > chance_to_drop) | (draws == draws.max(axis=1, keepdims=True)))

    def combinations(self) -> tuple[np.ndarray, np.ndarray]:
        """The sets of one image per view that are scored, and the case that each belongs to."""
        picks = [
            starts + _picks(counts)
            for starts, counts in zip(self.starts, self.counts.tolist(), strict=True)
        ]
        owners = np.repeat(np.arange(len(self)), list(map(len, picks)))
        return self.rows[np.concatenate(picks)], owners
