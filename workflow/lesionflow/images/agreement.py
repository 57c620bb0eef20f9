"""Measures, tile by tile, how far two textures show the same tissue."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft2, rfft2

TILE = 12
SLACK = 4  # pixels that a tile may move, since copies are often cropped a little differently
TISSUE_IN_TILE = 0.3
SLIDE = 3  # pixels
SHARP_FALL = 0.4
FEWEST_SHARP_TILES = 3
REACH, PLACES = TILE + 2 * SLACK, 2 * SLACK + 1
# Along one axis, the pixels of its reach that a tile covers at each place.
COVERED = np.triu(np.tri(PLACES, REACH, TILE - 1, np.float32))
OFFSETS = np.indices((PLACES, PLACES)).reshape(2, -1).T
IS_SLID = np.linalg.norm(OFFSETS[:, None] - OFFSETS, axis=2) >= SLIDE


def _reaches(texture: np.ndarray) -> np.ndarray:
    """Each tile, with the margin in which it may move."""
    return sliding_window_view(texture, (REACH, REACH))[::TILE, ::TILE].reshape(-1, REACH, REACH)


def _correlations(tiles: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Each tile's correlation at each of the `OFFSETS` within its reach."""
    shape = (REACH, REACH)
    products = irfft2(rfft2(reaches) * rfft2(tiles, shape).conj(), shape)[:, :PLACES, :PLACES]
    energies = (tiles**2).sum(axis=(1, 2), keepdims=True) * (COVERED @ reaches**2 @ COVERED.T)
    return np.asarray(products / np.sqrt(energies.clip(1))).reshape(-1, len(OFFSETS))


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
