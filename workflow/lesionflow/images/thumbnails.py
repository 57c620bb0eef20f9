"""What the duplicate audit keeps of a picture: the texture of its tissue, and nothing else.

Different women share air, skin lines, labels, banners and calipers, so these are blanked. What is
left is scaled to one strength everywhere, so that faint tissue weighs as much as bold tissue.
"""

from functools import reduce

import numpy as np
from PIL import Image

from lesionflow.images.pictures import upright

THUMBNAIL_SHAPE = (128, 128)
GRAIN, SURROUND = 3, 7  # texture is the mean over the first width, less that over the second
AIR = 0.1  # of the tissue's brightness
FLAT = 1e-5  # of the picture's range: rounding error
FILL = 3  # a flat square this wide was painted; faint 8-bit tissue has narrower ones
EDGE = 8  # times the tissue's usual step between neighbouring pixels
PATCH = 15  # a picture shows tissue if it has a solid square this wide, as no banner does
BLANK, LEVELS = 128, 32  # the stored value of no texture, and the steps in a standard deviation


def _over_squares(combine: np.ufunc, values: np.ndarray, width: int) -> np.ndarray:
    """Combine the square round each pixel, as SciPy's filters do at three times the cost.

    Beyond its edge a picture is mirrored, and a mask is false.
    """
    size, before, side = len(values), width // 2, len(values) + width - 1
    padded = np.zeros((side + 1, side), values.dtype)  # the last row lets each shift be as long
    padded[before : before + size, before : before + size] = values
    if values.dtype != bool:
        for lines in (padded[:side], padded[:side].T):
            lines[:before] = lines[2 * before - 1 : before - 1 : -1]
            lines[before + size :] = lines[before + size - 1 :: -1][: width - 1 - before]
    flat = padded.ravel()
    for step in (side, 1):  # down, then across
        length = len(flat) - (width - 1) * step
        flat = reduce(combine, (flat[k * step :][:length] for k in range(width)))
    return np.array(flat[: size * side].reshape(size, side)[:, :size])


def _mean(values: np.ndarray, width: int) -> np.ndarray:
    return np.asarray(_over_squares(np.add, values, width) / width**2)


def _spread(grey: np.ndarray, width: int) -> np.ndarray:
    most, least = (_over_squares(extreme, grey, width) for extreme in (np.maximum, np.minimum))
    return np.asarray(most - least)


def _tissue(grey: np.ndarray) -> np.ndarray:
    """The pixels whose surround holds no air, no flat fill and no edge."""
    brightness = (grey**2).sum() / grey.sum()  # a mean in which air, however wide, has no weight
    is_fill = _over_squares(np.logical_or, _spread(grey, FILL) < FLAT, FILL)
    tissue, step = (grey > AIR * brightness) & ~is_fill, _spread(grey, 2)
    if (steps := step[tissue & (step > FLAT)]).size:
        tissue &= step < EDGE * np.median(steps)
    has_patch = _over_squares(np.logical_and, tissue, PATCH).any()
    return np.asarray(_over_squares(np.logical_and, tissue, SURROUND) & has_patch)


def make_thumbnail(picture: Image.Image, orientation: int) -> np.ndarray:
    """`picture` is the grey tissue region at full size, in Pillow's float mode."""
    small = picture.resize(THUMBNAIL_SHAPE, Image.Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(upright(small, orientation))
    if not np.ptp(grey):
        return np.full(THUMBNAIL_SHAPE, BLANK, np.uint8)
    grey = (grey - grey.min()) / np.ptp(grey)
    tissue = _tissue(grey)
    texture = (_mean(grey, GRAIN) - _mean(grey, SURROUND)) * tissue
    share = _mean(tissue.astype(np.float32), SURROUND).clip(FLAT)  # to average over tissue alone
    # The curve of a breast that thins towards its skin survives the first subtraction.
    texture = (texture - _mean(texture, SURROUND) / share) * tissue
    strength = np.sqrt((_mean(texture**2, SURROUND) / share).clip(FLAT**2))
    return np.asarray(np.rint(BLANK + LEVELS * texture / strength).clip(0, 255), np.uint8)


def texture_of(thumbnails: np.ndarray) -> np.ndarray:
    """Stored thumbnails as texture of about unit strength, which is 0 off the tissue."""
    return (thumbnails.astype(np.float32) - BLANK) / LEVELS
