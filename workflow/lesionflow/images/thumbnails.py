"""What the duplicate audit keeps of a picture: the texture of its tissue, and nothing else.

Different women share air, skin lines, labels, banners and calipers, so these are blanked. What is
left is scaled to one strength everywhere, so that faint tissue weighs as much as bold tissue.
"""

import numpy as np
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

from lesionflow.images.pictures import upright

THUMBNAIL_SHAPE = (128, 128)
GRAIN, SURROUND = 3, 7  # texture is the mean over the first width, less that over the second
AIR = 0.1  # of the tissue's brightness
FLAT = 1e-5  # of the picture's range: rounding error
FILL = 3  # a flat square this wide was painted; faint 8-bit tissue has narrower ones
EDGE = 8  # times the tissue's usual step between neighbouring pixels
PATCH = 15  # a picture shows tissue if it has a solid square this wide, as no banner does
BLANK, LEVELS = 128, 32  # the stored value of no texture, and the steps in a standard deviation


def _spread(grey: np.ndarray, width: int) -> np.ndarray:
    return np.asarray(maximum_filter(grey, width) - minimum_filter(grey, width))


def _tissue(grey: np.ndarray) -> np.ndarray:
    """The pixels whose surround holds no air, no flat fill and no edge."""
    brightness = (grey**2).sum() / grey.sum()  # a mean in which air, however wide, has no weight
    is_fill = maximum_filter(_spread(grey, FILL) < FLAT, FILL)
    tissue, step = (grey > AIR * brightness) & ~is_fill, _spread(grey, 2)
    if (steps := step[tissue & (step > FLAT)]).size:
        tissue &= step < EDGE * np.median(steps)
    has_patch = minimum_filter(tissue, PATCH, mode="constant").any()
    return np.asarray(minimum_filter(tissue, SURROUND, mode="constant") & has_patch)


def _around(values: np.ndarray, tissue: np.ndarray) -> np.ndarray:
    """The mean over the tissue near each pixel, of values that are 0 off the tissue."""
    share = uniform_filter(tissue, SURROUND, np.float32)
    return np.asarray(uniform_filter(values, SURROUND) / share.clip(FLAT))


def make_thumbnail(picture: Image.Image, orientation: int) -> np.ndarray:
    """`picture` is the grey tissue region at full size, in Pillow's float mode."""
    small = picture.resize(THUMBNAIL_SHAPE, Image.Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(upright(small, orientation))
    if not np.ptp(grey):
        return np.full(THUMBNAIL_SHAPE, BLANK, np.uint8)
    grey = (grey - grey.min()) / np.ptp(grey)
    tissue = _tissue(grey)
    texture = (uniform_filter(grey, GRAIN) - uniform_filter(grey, SURROUND)) * tissue
    # The curve of a breast that thins towards its skin survives the first subtraction.
    texture = (texture - _around(texture, tissue)) * tissue
    strength = np.sqrt(_around(texture**2, tissue).clip(FLAT**2))
    return np.asarray(np.rint(BLANK + LEVELS * texture / strength).clip(0, 255), np.uint8)


def texture_of(thumbnails: np.ndarray) -> np.ndarray:
    """Stored thumbnails as texture of about unit strength, which is 0 off the tissue."""
    return (thumbnails.astype(np.float32) - BLANK) / LEVELS
