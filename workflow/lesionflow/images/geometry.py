"""Crops a picture to its tissue or its lesion, and resizes it to a square.

Everything happens in the stored pixels' own coordinates, and the EXIF turn comes last, so boxes
and masks stay on their lesion. Training and `lesionflow predict` both come through here.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

from lesionflow.cache import WHITE
from lesionflow.config.jobs import Geometry
from lesionflow.files import Json
from lesionflow.images.colour import has_overlay
from lesionflow.images.grain import measure_grain
from lesionflow.images.pictures import BadImage, Box, bad_picture, open_picture, upright
from lesionflow.images.thumbnails import THUMBNAIL_SHAPE, make_thumbnail
from lesionflow.schema.reasons import Reason

OVERVIEW_SIZE = 64
FINDINGS = ("picture_hash", "doubt", "has_overlay", "excluded", "grain")
LEVELS_SAMPLE = (128, 128)
EDGE_SHARE = 0.05  # of a mask, that a soft edge or JPEG noise may take up


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    thumbnail: np.ndarray
    picture_hash: str
    doubt: str = ""
    has_overlay: bool = False
    excluded: str = ""
    grain: float = 0


class Tissue:
    """The picture of one index row, within its device's crop."""

    def __init__(self, record: Json) -> None:
        self.opened = opened = open_picture(record["path"], record["frame"])
        self.view, self.white, self.doubt = record["view"], opened.white, ""
        if self.white == WHITE:  # the file does not say how many of its 16 bits are in use
            self.white, brightest = 2 ** record["bit_depth"] - 1, np.asarray(opened.grey).max()
            if brightest > self.white:
                raise BadImage(
                    f"holds the value {brightest:.0f}, beyond its hospital's `bit_depth`"
                )
            self.doubt = Reason.DIM if self.white == WHITE and brightest < 2**14 else ""
        self.picture, self.region = opened.grey, (0, 0, *opened.grey.size)
        if len(record["region"]):
            left, top, right, bottom = map(int, record["region"])
            if not (0 <= left < right <= self.region[2] and 0 <= top < bottom <= self.region[3]):
                raise BadImage("is smaller than its device's entry in `device_crops`")
            self.region = left, top, right, bottom
            self.picture = opened.grey.crop(self.region)
        self.overview = self._resized(self.picture, OVERVIEW_SIZE)
        self.hash = hashlib.sha256(self.overview.tobytes()).hexdigest()[:24]

    def _resized(self, source: Image.Image, size: int) -> np.ndarray:
        resized = source.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3)
        unit = np.asarray(upright(resized, self.opened.orientation)) / self.white
        return np.asarray(np.rint(unit.clip(0, 1) * WHITE), np.uint16)

    def square(self, lesion: Box | None, geometry: Geometry) -> np.ndarray:
        """What a network sees: all of it, or what lies around a lesion."""
        picture, (left, top, *_) = self.picture, self.region
        if lesion is not None and geometry.margin is not None:
            shifted = (lesion[0] - left, lesion[1] - top, lesion[2] - left, lesion[3] - top)
            picture = _crop_square(
                *_with_square_pixels(picture, shifted, self.opened.aspect), geometry.margin
            )
        pixels = self._resized(picture, geometry.size)
        # An image without a view is used only by a study of one view, here a mammographic one.
        if geometry.orient and self.view != "US":
            left_half, right_half = np.hsplit(self.overview, 2)
            return pixels[:, ::-1] if right_half.mean() > left_half.mean() else pixels
        return pixels


def decode_image(record: Json, lesion: Box | None, geometry: Geometry) -> Decoded:
    """Decode the image of one index row, around its lesion if it is given one."""
    tissue = Tissue(record)
    opened, (left, top, right, bottom) = tissue.opened, tissue.region
    is_turned = lesion is not None and opened.orientation != 1
    return Decoded(
        pixels=tissue.square(lesion, geometry),
        thumbnail=make_thumbnail(tissue.picture, opened.orientation),
        picture_hash=tissue.hash,
        doubt=tissue.doubt or (Reason.TURNED if is_turned else ""),
        has_overlay=opened.colours is not None
        and has_overlay(opened.colours[top:bottom, left:right], tissue.white),
        excluded=Reason.NOT_A_SCAN if _has_two_levels(tissue.picture) else "",
        grain=measure_grain(tissue.picture, opened.aspect, opened.orientation),
    )


def _has_two_levels(picture: Image.Image) -> bool:
    """A small breast is nearly all background too, but no one level prevails in its tissue."""
    sample = np.asarray(picture.resize(LEVELS_SAMPLE, Image.Resampling.NEAREST))
    _, counts = np.unique(sample, return_counts=True)
    commonest = np.sort(counts)[-2:]
    others = sample.size - commonest.sum()
    return bool(others < min(commonest[0], EDGE_SHARE * sample.size))


def try_decode(task: tuple[Json, Box | None], geometry: Geometry) -> tuple[Decoded, Json]:
    """The decoded image, blank if it is bad, and what its row should say of it."""
    record, lesion = task
    try:
        decoded = decode_image(record, lesion, geometry)
    except BadImage as error:
        blank = Decoded(np.zeros((geometry.size,) * 2), np.zeros(THUMBNAIL_SHAPE), "")
        return blank, bad_picture(record["path"], error)
    return decoded, {name: getattr(decoded, name) for name in FINDINGS}


def _with_square_pixels(picture: Image.Image, box: Box, aspect: float) -> tuple[Image.Image, Box]:
    """Stretch a picture of oblong pixels, and its box, so that a round lesion is round."""
    if aspect == 1:
        return picture, box
    size = round(picture.width / min(aspect, 1)), round(picture.height * max(aspect, 1))
    x, y = size[0] / picture.width, size[1] / picture.height
    stretched = picture.resize(size, Image.Resampling.BILINEAR)
    return stretched, (box[0] * x, box[1] * y, box[2] * x, box[3] * y)


def _crop_square(picture: Image.Image, box: Box, margin: float) -> Image.Image:
    """A square around the box, with `margin` of its longer side added all round; black outside."""
    left, top, right, bottom = box
    if right <= 0 or bottom <= 0 or left >= picture.width or top >= picture.height:
        raise BadImage("has its lesion outside the picture; check the box and `box_format`")
    side = max(round(max(right - left, bottom - top) * (1 + 2 * margin)), 1)
    x, y = round((left + right - side) / 2), round((top + bottom - side) / 2)
    return picture.crop((x, y, x + side, y + side))
