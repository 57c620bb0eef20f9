"""Finds the same picture twice, even after resizing, recompression or a change of gain.

Outlines alone would match different breasts, and banners would match any two scans from one
machine. So candidates come from coarse structure, and a pair counts only when its fine texture
agrees over most of the picture.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.fft import dctn
from scipy.ndimage import uniform_filter

FREQUENCIES = 16
CANDIDATE_SIMILARITY = 0.85
CANDIDATES_PER_IMAGE = 4
TILE = 15
SLACK = 2
FLAT_TILE = 0.5  # grey levels of texture, below which a tile is background
FEWEST_TILES = 3
MATCHING_TEXTURE = 0.65
BLOCK = 512


def _signatures(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of low frequencies, weighted so that the outline does not drown the rest."""
    weights = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES), np.float32))
    blocks = [
        dctn(block.astype(np.float32), axes=(1, 2))[:, :FREQUENCIES, :FREQUENCIES] * weights
        for block in np.split(thumbnails, range(BLOCK, len(thumbnails), BLOCK))
    ]
    vectors = np.concatenate(blocks).reshape(len(thumbnails), -1)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6))


def _candidates(signatures: np.ndarray, first_new: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each image from `first_new` on, the most similar images before it."""
    for start in range(first_new, len(signatures), BLOCK):
        similarity = signatures[start : start + BLOCK] @ signatures[: start + BLOCK].T
        similarity[:, start:] = np.tril(similarity[:, start:], -1)
        pairs: list[tuple[int, int]] = []
        for row in np.flatnonzero(similarity.max(axis=1) > CANDIDATE_SIMILARITY):
            close = np.flatnonzero(similarity[row] > CANDIDATE_SIMILARITY)
            if len(close) > CANDIDATES_PER_IMAGE:
                best = np.argpartition(-similarity[row, close], CANDIDATES_PER_IMAGE)
                close = close[best[:CANDIDATES_PER_IMAGE]]
            pairs += [(int(earlier), start + int(row)) for earlier in close]
        if pairs:
            earlier, later = np.array(pairs).T
            yield earlier, later


def _texture(thumbnails: np.ndarray) -> np.ndarray:
    grey = thumbnails.astype(np.float32)
    return np.asarray(grey - uniform_filter(grey, (1, 5, 5)))


def _tiles(texture: np.ndarray, down: int, across: int) -> np.ndarray:
    """The inner part, moved by a few pixels and cut into tiles."""
    count = (texture.shape[1] - 2 * SLACK) // TILE
    inner = texture[:, down : down + count * TILE, across : across + count * TILE]
    tiles = inner.reshape(-1, count, TILE, count, TILE).swapaxes(2, 3)
    return np.asarray(tiles.reshape(-1, count**2, TILE**2))


def texture_agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair, the correlation that three quarters of its textured tiles reach.

    Each tile may move a little, since copies are often cropped a little differently.
    """
    a, other = _tiles(_texture(first), SLACK, SLACK), _texture(second)
    norm_a = np.sqrt(np.vecdot(a, a))
    correlations = np.zeros_like(norm_a)
    for offset in np.ndindex(2 * SLACK + 1, 2 * SLACK + 1):
        b = _tiles(other, *offset)
        norms = (norm_a * np.sqrt(np.vecdot(b, b))).clip(1e-6)
        correlations = np.maximum(correlations, np.vecdot(a, b) / norms)
    textured = norm_a > FLAT_TILE * TILE
    correlations[~textured] = np.inf
    counts = textured.sum(axis=1)
    quartile = np.sort(correlations, axis=1)[np.arange(len(a)), counts // 4]
    return np.where(counts >= FEWEST_TILES, quartile, 0)


def find_duplicates(thumbnails: np.ndarray, hashes: list[str], first_new: int = 0) -> pd.DataFrame:
    """Pairs of positions `first` < `second`, where `second` is at least `first_new`."""
    original: dict[str, int] = {}
    pairs = [
        (earlier, position, 1.0)
        for position, picture in enumerate(hashes)
        if (earlier := original.setdefault(picture, position)) != position and position >= first_new
    ]
    for first, second in _candidates(_signatures(thumbnails), first_new):
        agreement = texture_agreement(thumbnails[first], thumbnails[second])
        same = agreement >= MATCHING_TEXTURE
        pairs += zip(first[same], second[same], agreement[same], strict=True)
    table = pd.DataFrame(pairs, columns=["first", "second", "agreement"])
    table = table.astype({"first": int, "second": int, "agreement": float})
    pictures = np.array(hashes)
    table["exact"] = pictures[table["first"]] == pictures[table["second"]]
    return table.drop_duplicates(["first", "second"], ignore_index=True)
