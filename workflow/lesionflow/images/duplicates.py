"""Finds the same picture twice, even after mirroring, resizing, recompression or a change of gain.

Only the texture of tissue is compared. A short signature of it names each picture's candidates,
and a candidate counts when the whole texture agrees.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.fft import dctn
from scipy.linalg import hadamard

from lesionflow.images.agreement import texture_agreement
from lesionflow.images.thumbnails import texture_of

FREQUENCIES = 20
CANDIDATE_SIMILARITY = 0.45
CANDIDATES_PER_IMAGE = 4
MATCHING_TEXTURE = 0.6
BLOCK = 256
# The axes that a copy may be flipped along, and what that does to each part of a signature.
FLIPS, SIGNS = [(), (1,), (0,), (0, 1)], hadamard(4)
ReadThumbnails = Callable[[np.ndarray], np.ndarray]  # by position


def _signatures(read: ReadThumbnails, count: int) -> np.ndarray:
    """Unit vectors of the texture's low frequencies, or zeros for a picture without tissue.

    Each has four parts: even and odd frequencies down, by even and odd across. A flip changes
    only the sign of whole parts.
    """
    half = FREQUENCIES // 2
    signatures = np.empty((4, count, half**2), np.float32)
    for start in range(0, count, BLOCK):
        textures = texture_of(read(np.arange(start, min(start + BLOCK, count))))
        low = dctn(textures, axes=(1, 2))[:, :FREQUENCIES, :FREQUENCIES]
        low = low / np.linalg.norm(low, axis=(1, 2), keepdims=True).clip(1e-6)
        parts = low.reshape(-1, half, 2, half, 2).transpose(2, 4, 0, 1, 3)
        signatures[:, start : start + BLOCK] = parts.reshape(4, -1, half**2)
    return signatures


def _similarity(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Under the best flip, or a little more. A block at a time, which stays in the CPU's cache."""
    similarity = np.empty((some.shape[1], others.shape[1]), np.float32)
    for start in range(0, others.shape[1], BLOCK):
        parts = some @ others[:, start : start + BLOCK].mT
        np.abs(parts, out=parts).sum(axis=0, out=similarity[:, start : start + BLOCK])
    return similarity


def _candidates(signatures: np.ndarray, first_new: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each image from `first_new` on that has similar images before it, with the most similar."""
    for start in range(first_new, signatures.shape[1], BLOCK):
        end = start + BLOCK
        for later, row in enumerate(
            _similarity(signatures[:, start:end], signatures[:, :end]), start
        ):
            close = np.flatnonzero(row[:later] > CANDIDATE_SIMILARITY)
            if len(close) > CANDIDATES_PER_IMAGE:
                best = np.argpartition(-row[close], CANDIDATES_PER_IMAGE)
                close = np.sort(close[best[:CANDIDATES_PER_IMAGE]])
            if len(close):
                yield later, close


def _near_pairs(
    read: ReadThumbnails, signatures: np.ndarray, first_new: int
) -> Iterator[tuple[int, int, float]]:
    for later, candidates in _candidates(signatures, first_new):
        texture, *others = texture_of(read(np.append(later, candidates)))
        for earlier, other in zip(candidates, others, strict=True):
            flip = FLIPS[np.argmax(SIGNS @ np.vecdot(signatures[:, earlier], signatures[:, later]))]
            if (agreement := texture_agreement(other, np.flip(texture, flip))) >= MATCHING_TEXTURE:
                yield earlier, later, agreement


def _exact_pairs(
    hashes: list[str], has_tissue: np.ndarray, first_new: int
) -> Iterator[tuple[int, int, float]]:
    """Blank pictures are all equal, and say nothing of whose they are."""
    originals: dict[str, int] = {}
    for later in np.flatnonzero(has_tissue).tolist():
        earlier = originals.setdefault(hashes[later], later)
        if earlier != later and later >= first_new:
            yield earlier, later, 1.0


def find_duplicates(read: ReadThumbnails, hashes: list[str], first_new: int = 0) -> pd.DataFrame:
    """Pairs of positions `first` < `second`, where `second` is at least `first_new`."""
    signatures = _signatures(read, len(hashes))
    pairs = [
        *_exact_pairs(hashes, np.asarray(signatures.any(axis=(0, 2))), first_new),
        *_near_pairs(read, signatures, first_new),
    ]
    table = pd.DataFrame(pairs, columns=["first", "second", "agreement"])
    table = table.astype({"first": int, "second": int, "agreement": float})
    return table.drop_duplicates(["first", "second"], ignore_index=True)
