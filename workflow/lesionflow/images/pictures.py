"""Opens any supported image file as one grey picture in [0, 1]."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lesionflow.files import Json
from lesionflow.schema.reasons import Reason

PIXEL_LIMIT = 100_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
Box = tuple[float, float, float, float]  # left, top, right, bottom


class BadImage(Exception):
    """A file that cannot be used; the message says why, to follow the file's name."""


def bad_picture(path: str, cause: object) -> Json:
    return {"problem": Reason.BAD_PICTURE, "problem_detail": f"{path} {cause}"}


@contextmanager
def _reading(path: str) -> Iterator[None]:
    if not os.path.isfile(path):
        raise BadImage("does not exist")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except BadImage:
        raise
    except UnidentifiedImageError as error:
        raise BadImage("is not a readable DICOM, PNG, JPEG, TIFF or BMP image") from error
    except Image.DecompressionBombError as error:
        raise BadImage(f"is over the limit of {PIXEL_LIMIT:,} pixels") from error
    except Exception as error:  # decoders raise every kind of error on a damaged file
        raise BadImage(f"cannot be read ({' '.join(str(error).split())})") from error


@contextmanager
def _open(path: str) -> Iterator[Image.Image]:
    # Given a file name, Pillow maps a rotated TIFF into memory with its sides swapped.
    with open(path, "rb") as stream, Image.open(stream, formats=FORMATS) as image:
        yield image


def is_dicom(path: str) -> bool:
    with open(path, "rb") as stream:
        return stream.read(132)[128:] == b"DICM"


def read_header(path: str) -> Json:
    """What a file says of itself, without decoding its pixels."""
    with _reading(path):
        if is_dicom(path):
            from lesionflow.images.dicom import header

            facts = header(path)
        else:
            with _open(path) as image:
                facts = {"width": image.width, "height": image.height}
        _refuse_huge(facts.get("width", 0), facts.get("height", 0))
        return facts


def _refuse_huge(width: int, height: int) -> None:
    if width * height > PIXEL_LIMIT:
        raise BadImage(f"is {width} by {height}, over the limit of {PIXEL_LIMIT:,} pixels")


def _frame_index(frame: str, count: int) -> int:
    if not frame:
        return count // 2
    if not frame.isdecimal() or not 1 <= int(frame) <= count:
        raise BadImage(f"has no frame {frame!r}; its frames run from 1 to {count}")
    return int(frame) - 1


@contextmanager
def _open_frame(path: str, frame: str) -> Iterator[Image.Image]:
    with _open(path) as image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        image.seek(_frame_index(frame, count))
        yield image


def stored_size(path: str, frame: str) -> tuple[int, int]:
    """The width and height that `read_picture` will give, without decoding a pixel."""
    with _reading(path):
        if is_dicom(path):
            facts = read_header(path)
            return facts["width"], facts["height"]
        with _open_frame(path, frame) as image:
            if image.format != "TIFF":
                return image.size
            tags = image.getexif()  # Pillow gives a TIFF's size as it is once turned
            return tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]


def read_orientation(path: str, frame: str) -> int:
    """Ask only when it matters: Pillow decodes a PNG to look for EXIF behind its pixels."""
    with _reading(path):
        if is_dicom(path):
            return 1
        with _open_frame(path, frame) as image:
            return _orientation(image)


def _orientation(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(TURNS[orientation]) if orientation in TURNS else picture


def as_stored(picture: Image.Image, orientation: int) -> Image.Image:
    return upright(picture, {6: 8, 8: 6}.get(orientation, orientation))


def _load(image: Image.Image) -> tuple[Image.Image, int]:
    """The pixels as they are stored, and the EXIF orientation that turns them upright."""
    _refuse_huge(*image.size)
    orientation = _orientation(image)
    image.load()
    # Pillow turns a TIFF as it loads it, and no other format.
    return as_stored(image, orientation) if image.format == "TIFF" else image, orientation


def read_picture(path: str, frame: str = "") -> tuple[Image.Image, float, int]:
    """The stored picture in Pillow's float mode, its value for white, and its orientation."""
    with _reading(path):
        if is_dicom(path):
            from lesionflow.images.dicom import displayed, frame_count, read_dataset

            dataset = read_dataset(path)
            _refuse_huge(dataset.Columns, dataset.Rows)
            pixels = displayed(path, dataset, _frame_index(frame, frame_count(dataset)))
            return Image.fromarray(pixels @ LUMA if pixels.ndim == 3 else pixels), 1, 1
        with _open_frame(path, frame) as image:
            is_tiff = image.format == "TIFF"
            stored, orientation = _load(image)
            if not stored.mode.startswith(("I", "F")):
                shown = stored if stored.mode == "L" else stored.convert("RGB")
                return shown.convert("F"), 255, orientation
            pixels = np.asarray(stored, np.float32)
            if stored.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
                raise BadImage("has floating-point or 32-bit pixels; save it with 8 or 16 bits")
            if is_tiff and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0:
                pixels = 65535 - pixels
            return Image.fromarray(pixels), 65535, orientation


def read_mask(path: str) -> tuple[Image.Image, int]:
    """A mask in which only the background is 0, and its orientation. Alpha is ignored."""
    with _reading(path), _open(path) as image:
        stored, orientation = _load(image)
        if stored.mode in ("1", "L", "F") or stored.mode.startswith("I"):
            return Image.fromarray(np.asarray(stored) != 0), orientation
        return stored.convert("RGB"), orientation
