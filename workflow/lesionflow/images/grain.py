"""A picture's grain, by which a model notices that it was given another kind of picture.

Ultrasound shows tissue in layers and its speckle is wider than tall, on any scanner. A mammogram
has no such direction. A network's own features cannot serve: to them, another hospital's
ultrasound is as strange as a mammogram.
"""

import math

import numpy as np
import pandas as pd
from PIL import Image

from lesionflow.catalog import MODALITY
from lesionflow.images.pictures import upright
from lesionflow.images.thumbnails import AIR

SIDE = 128
FLAT = 1e-4  # of the tissue's brightness
DEVIATIONS = 2.75
LEAST_DEVIATION = 0.05  # what real pictures show, however few or alike the training ones are


def measure_grain(picture: Image.Image, aspect: float, orientation: int) -> float:
    """From -1 for upright stripes to 1 for lying ones. `aspect` is a pixel's height over width."""
    stretch = math.sqrt(picture.height * aspect / picture.width)
    size = max(round(SIDE / stretch), 3), max(round(SIDE * stretch), 3)
    small = picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(upright(small, orientation))
    brightness = (grey**2).sum() / max(grey.sum(), FLAT)
    middle, above, below = grey[1:-1, 1:-1], grey[:-2, 1:-1], grey[2:, 1:-1]
    left, right = grey[1:-1, :-2], grey[1:-1, 2:]
    down, across = np.abs(above + below - 2 * middle), np.abs(left + right - 2 * middle)
    # Air, banners and the edges of both say nothing of the tissue.
    darkest = np.minimum.reduce([middle, above, below, left, right])
    tissue = (darkest > AIR * brightness) & (np.minimum(down, across) > FLAT * brightness)
    down, across = down[tissue], across[tissue]
    return float(((down - across) / (down + across)).mean()) if tissue.any() else 0.0


def familiar_grain(train: pd.DataFrame) -> dict[str, list[float]]:
    """By modality, the lowest and the highest grain that is like the training pictures'."""
    limits = {}
    for modality, grain in train["grain"].groupby(train["view"].map(MODALITY)):
        reach = DEVIATIONS * max(grain.std(ddof=0), LEAST_DEVIATION)
        low, high = float(grain.mean() - reach), float(grain.mean() + reach)
        # Where all training pictures are layered, clearer layers only mean a sharper scanner.
        limits[str(modality)] = [round(low, 3), 1.0 if low > 0 else round(high, 3)]
    return limits


def is_unfamiliar(images: pd.DataFrame, limits: dict[str, list[float]]) -> pd.Series:
    modality, odd = images["view"].map(MODALITY), pd.Series(False, images.index)
    for name, (low, high) in limits.items():
        odd |= (modality == name) & ~images["grain"].between(low, high)
    return odd & (images["excluded"] == "")
