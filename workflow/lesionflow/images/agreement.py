"""Measures, tile by tile, how far two textures show the same tissue."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

TILE = 12
SLACK = 4  # pixels that a tile may move, since copies are often cropped a little differently
TISSUE_IN_TILE = 0.3
SLIDE = 3  # pixels
SHARP_FALL = 0.4
FEWEST_SHARP_TILES = 3
OFFSETS = np.indices((2 * SLACK + 1,) * 2).reshape(2, -1).T
IS_SLID = np.linalg.norm(OFFSETS[:, None] - OFFSETS, axis=2) >= SLIDE


def _reaches(texture: np.ndarray) -> np.ndarray:
    """Each tile, with the margin in which it may move."""
    side = TILE + 2 * SLACK
    return sliding_window_view(texture, (side, side))[::TILE, ::TILE].reshape(-1, side, side)


def _correlations(tiles: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Each tile's correlation at each of the `OFFSETS` within its reach."""
    fixed = tiles.reshape(-1, 1, TILE**2)
    moved = sliding_window_view(reaches, (TILE, TILE), (1, 2)).reshape(-1, len(OFFSETS), TILE**2)
    norms = np.sqrt(np.vecdot(fixed, fixed) * np.vecdot(moved, moved))
    return np.asarray(np.vecdot(fixed, moved) / norms.clip(1e-6))


def texture_agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation that three quarters of the tiles with tissue reach.

    A line or a ramp matches as well when slid along itself, and tissue at one place only. Without
    a few such sharp matches nothing shows that the pictures are one, and the agreement is 0.
    """
    reaches = _reaches(second)
    tiles, others = (r[:, SLACK:-SLACK, SLACK:-SLACK] for r in (_reaches(first), reaches))
    on_tissue = ((tiles != 0) | (others != 0)).mean(axis=(1, 2)) >= TISSUE_IN_TILE
    correlations = _correlations(tiles[on_tissue], reaches[on_tissue])
    best = correlations.max(axis=1)
    slid = correlations.max(axis=1, where=IS_SLID[correlations.argmax(axis=1)], initial=0)
    if (best - slid >= SHARP_FALL).sum() < FEWEST_SHARP_TILES:
        return 0.0
    return float(np.sort(best)[len(best) // 4])
