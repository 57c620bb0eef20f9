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


def decode_image(record: Json, lesion: Box | None, geometry: Geometry) -> Decoded:
    """Decode the image of one index row, around its lesion if it is given one."""
    opened = open_picture(record["path"], record["frame"])
    picture, white, orientation = opened.grey, opened.white, opened.orientation
    doubt = Reason.TURNED if lesion is not None and orientation != 1 else ""
    if white == WHITE:  # the file does not say how many of its 16 bits are in use
        white, brightest = 2 ** record["bit_depth"] - 1, np.asarray(picture).max()
        if brightest > white:
            raise BadImage(f"holds the value {brightest:.0f}, beyond its hospital's `bit_depth`")
        doubt = Reason.DIM if white == WHITE and brightest < 2**14 else doubt
    left, top, right, bottom = 0, 0, *picture.size
    if len(record["region"]):
        left, top, right, bottom = (int(edge) for edge in record["region"])
        if not (0 <= left < right <= picture.width and 0 <= top < bottom <= picture.height):
            raise BadImage("is smaller than its device's entry in `device_crops`")
        picture = picture.crop((left, top, right, bottom))

    def square(source: Image.Image, size: int) -> np.ndarray:
        resized = source.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3)
        unit = np.asarray(upright(resized, orientation)) / white
        return np.asarray(np.rint(unit.clip(0, 1) * WHITE), np.uint16)

    overview, thumbnail = square(picture, OVERVIEW_SIZE), make_thumbnail(picture, orientation)
    grain = measure_grain(picture, opened.aspect, orientation)
    excluded = Reason.NOT_A_SCAN if _has_two_levels(picture) else ""
    if lesion is not None and geometry.margin is not None:
        shifted = (lesion[0] - left, lesion[1] - top, lesion[2] - left, lesion[3] - top)
        picture = _crop_square(
            *_with_square_pixels(picture, shifted, opened.aspect), geometry.margin
        )
    pixels = square(picture, geometry.size)
    # Only a study with mammograms orients, and only one of a single view uses an image with none.
    if geometry.orient and record["view"] != "US":
        left_half, right_half = np.hsplit(overview, 2)
        pixels = pixels[:, ::-1] if right_half.mean() > left_half.mean() else pixels
    picture_hash = hashlib.sha256(overview.tobytes()).hexdigest()[:24]
    colours = None if opened.colours is None else opened.colours[top:bottom, left:right]
    is_overlaid = colours is not None and has_overlay(colours, white)
    return Decoded(pixels, thumbnail, picture_hash, doubt, is_overlaid, excluded, grain)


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
