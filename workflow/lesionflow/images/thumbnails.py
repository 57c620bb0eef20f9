"""The small copy of each picture that the duplicate audit compares."""

import numpy as np
from PIL import Image

from lesionflow.images.pictures import upright

THUMBNAIL_SHAPE = (64, 64)


def make_thumbnail(picture: Image.Image, orientation: int) -> np.ndarray:
    """`picture` is the grey tissue region at full size, in Pillow's float mode."""
    small = picture.resize(THUMBNAIL_SHAPE, Image.Resampling.BILINEAR, reducing_gap=3)
    grey = np.asarray(upright(small, orientation))
    return np.asarray(np.rint((grey - grey.min()) / max(np.ptp(grey), 1e-9) * 255), np.uint8)
