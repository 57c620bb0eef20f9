"""Carries outlines between a stored picture and the finder's square, and turns them into crops."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from lesionflow.files import Json
from lesionflow.images.lesions import box_around, drawn_outline
from lesionflow.images.pictures import Box, as_stored, read_orientation, stored_size, upright

SURE = 0.6
ZOOM_SIDES, LEAST_ZOOM = 2.2, 0.4  # a second look's side: in the lesion's, and in the picture's


@dataclass(frozen=True)
class Frame:
    """Where in a stored picture the finder's square was taken from, and how it was turned."""

    size: tuple[int, int]
    tissue: tuple[int, int, int, int]
    orientation: int

    @classmethod
    def of(cls, row: Json) -> "Frame":
        size = stored_size(row["path"], row["frame"])
        left, top, right, bottom = map(int, row["region"] if len(row["region"]) else (0, 0, *size))
        return cls(size, (left, top, right, bottom), read_orientation(row["path"], row["frame"]))

    def to_square(self, outline: np.ndarray, side: int) -> np.ndarray:
        tissue = Image.fromarray(outline).crop(self.tissue).convert("L")
        square = tissue.resize((side, side), Image.Resampling.BOX)
        return np.asarray(np.divide(np.asarray(upright(square, self.orientation)), 255))

    def to_stored(self, heat: np.ndarray) -> np.ndarray:
        left, top, right, bottom = self.tissue
        square = as_stored(Image.fromarray(heat.astype(np.float32)), self.orientation)
        stored = np.zeros(self.size[::-1], np.float32)
        stored[top:bottom, left:right] = square.resize(
            (right - left, bottom - top), Image.Resampling.BILINEAR
        )
        return stored


class Found(NamedTuple):
    row: Json
    outline: np.ndarray  # on the stored pixels
    confidence: float


def training_outline(row: Json, side: int) -> np.ndarray:
    outline = drawn_outline(row)
    assert outline is not None
    return Frame.of(row).to_square(outline, side)


def _hottest_region(heat: np.ndarray) -> tuple[np.ndarray, float]:
    """The region, and the heat at its edge. There is always one, however faint."""
    level = SURE * min(heat.max() / 0.7, 1)
    regions, _ = ndimage.label(heat >= level)
    return regions == 1 + np.bincount(regions.ravel(), heat.ravel())[1:].argmax(), level


def closer_look(heat: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a square around the likeliest lesion, within the picture."""
    left, top, right, bottom = box_around(_hottest_region(heat)[0])
    size, longer = len(heat), max(right - left, bottom - top)
    side = round(np.clip(ZOOM_SIDES * longer, LEAST_ZOOM * size, size))
    y, x = np.clip([(top + bottom - side) // 2, (left + right - side) // 2], 0, size - side)
    return slice(y, y + side), slice(x, x + side)


def resized(square: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(square).resize((side, side), Image.Resampling.BILINEAR))


def likeliest_lesion(heat: np.ndarray, frame: Frame) -> tuple[np.ndarray, float]:
    """Its outline on the stored pixels, and its mean heat."""
    lesion, level = _hottest_region(heat)
    stored = frame.to_stored(heat * ndimage.binary_dilation(lesion))
    return stored >= min(level, stored.max()), float(heat[lesion].mean())


def agreement(found: np.ndarray, drawn: np.ndarray) -> tuple[float, float]:
    """Dice of two outlines, and the intersection over union of their boxes."""
    boxes = np.array([box_around(found), box_around(drawn)])
    shared = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(min=0).prod()
    union = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - shared
    return float(2 * (found & drawn).sum() / (found.sum() + drawn.sum())), float(shared / union)


def windows(lesion: Box, frame: Frame, count: int, margin: float) -> list[Box]:
    """Boxes whose crops widen in equal ratios, from the lesion's own towards the whole tissue.

    A finder is sometimes wrong, and a wider crop may then still show the lesion. The whole tissue
    would be one step more, and adds nothing.
    """
    ends = np.array([lesion, frame.tissue], float)
    centres, sides = (ends[:, :2] + ends[:, 2:]) / 2, (ends[:, 2:] - ends[:, :2]).max(axis=1)
    widening = max(sides[1] / (1 + 2 * margin) / sides[0], 1)
    boxes = [lesion]
    for step in range(1, count):
        share = step / count
        half = sides[0] * widening**share / 2
        # The centre moves only as fast as the window grows, so the lesion stays inside.
        moved = (widening**share - 1) / (widening - 1) if widening > 1 else share
        x, y = centres[0] + moved * (centres[1] - centres[0])
        boxes.append((x - half, y - half, x + half, y + half))
    return boxes
