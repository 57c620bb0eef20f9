"""Opens any supported image file as one picture."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lesionflow.files import Json
from lesionflow.images.colour import LUMA
from lesionflow.schema.reasons import Reason

PIXEL_LIMIT = 100_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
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


@dataclass(frozen=True)
class Picture:
    grey: Image.Image  # as stored, in Pillow's float mode
    white: float
    orientation: int = 1
    colours: np.ndarray | None = None  # RGB, if the file has it
    aspect: float = 1  # a pixel's height over its width


class BadImage(Exception):
    """A file that cannot be used; the message says why, to follow the file's name."""


def bad_picture(path: str, cause: object) -> Json:
    return {"problem": Reason.BAD_PICTURE, "problem_detail": f"{path} {cause}"}


@contextmanager
def reading(path: str) -> Iterator[None]:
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
    with reading(path):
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


def frame_index(frame: str, count: int) -> int:
    if not frame:
        return count // 2
    if not frame.isdecimal() or not 1 <= int(frame) <= count:
        raise BadImage(f"has no frame {frame!r}; its frames run from 1 to {count}")
    return int(frame) - 1


@contextmanager
def open_frame(path: str, frame: str, or_only: bool = False) -> Iterator[Image.Image]:
    """With `or_only`, a file of one frame stands for any frame."""
    with _open(path) as image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        image.seek(0 if or_only and count == 1 else frame_index(frame, count))
        yield image


def stored_size(path: str, frame: str) -> tuple[int, int]:
    """The width and height that `read_picture` will give, without decoding a pixel."""
    with reading(path):
        if is_dicom(path):
            facts = read_header(path)
            return facts["width"], facts["height"]
        with open_frame(path, frame) as image:
            if image.format != "TIFF":
                return image.size
            tags = image.getexif()  # Pillow gives a TIFF's size as it is once turned
            return tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]


def read_orientation(path: str, frame: str) -> int:
    """Ask only when it matters: Pillow decodes a PNG to look for EXIF behind its pixels."""
    with reading(path):
        if is_dicom(path):
            return 1
        with open_frame(path, frame) as image:
            return _orientation(image)


def _orientation(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def upright(picture: Image.Image, orientation: int) -> Image.Image:
    return picture.transpose(TURNS[orientation]) if orientation in TURNS else picture


def as_stored(picture: Image.Image, orientation: int) -> Image.Image:
    return upright(picture, {6: 8, 8: 6}.get(orientation, orientation))


def load_stored(image: Image.Image) -> tuple[Image.Image, int]:
    """The pixels as they are stored, and the EXIF orientation that turns them upright."""
    _refuse_huge(*image.size)
    orientation = _orientation(image)
    image.load()
    # Pillow turns a TIFF as it loads it, and no other format.
    return as_stored(image, orientation) if image.format == "TIFF" else image, orientation


def open_picture(path: str, frame: str = "") -> Picture:
    with reading(path):
        if is_dicom(path):
            return _dicom_picture(path, frame)
        with open_frame(path, frame) as image:
            if _has_deep_colour(image):
                return _deep_colour_picture(path, image)
            stored, orientation = load_stored(image)
            if stored.mode == "L":
                return Picture(stored.convert("F"), 255, orientation)
            if not stored.mode.startswith(("I", "F")):
                shown = stored.convert("RGB")
                return Picture(shown.convert("F"), 255, orientation, np.asarray(shown))
            pixels = np.asarray(stored, np.float32)
            if stored.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
                raise BadImage("has floating-point or 32-bit pixels; save it with 8 or 16 bits")
            photometric = image.getexif().get(ExifTags.Base.PhotometricInterpretation)
            if image.format == "TIFF" and photometric == 0:
                pixels = 65535 - pixels
            return Picture(Image.fromarray(pixels), 65535, orientation)


def read_picture(path: str, frame: str = "") -> tuple[Image.Image, float, int]:
    """The grey picture alone, with its value for white and its orientation."""
    picture = open_picture(path, frame)
    return picture.grey, picture.white, picture.orientation


def _dicom_picture(path: str, frame: str) -> Picture:
    from lesionflow.images.dicom import frame_count, pixel_aspect, read_dataset
    from lesionflow.images.display import displayed, hides_its_depth

    dataset = read_dataset(path)
    _refuse_huge(dataset.Columns, dataset.Rows)
    pixels = displayed(path, dataset, frame_index(frame, frame_count(dataset)))
    if hides_its_depth(dataset):
        return Picture(
            Image.fromarray(np.rint(pixels * 65535)), 65535, aspect=pixel_aspect(dataset)
        )
    grey, colours = (pixels @ LUMA, pixels) if pixels.ndim == 3 else (pixels, None)
    return Picture(Image.fromarray(grey), 1, 1, colours, pixel_aspect(dataset))


def _has_deep_colour(image: Image.Image) -> bool:
    """Whether the file has several channels of 16 bits, of which Pillow would keep 8."""
    if image.format == "TIFF":
        return image.mode.startswith("RGB") and 16 in image.getexif()[ExifTags.Base.BitsPerSample]
    return image.mode.startswith("RGB") and ";16B" in str(getattr(image, "tile", ""))


def _deep_colour_picture(path: str, image: Image.Image) -> Picture:
    import imagecodecs

    _refuse_huge(*image.size)
    data = Path(path).read_bytes()
    if image.format == "TIFF":
        pixels = imagecodecs.tiff_decode(data, index=image.tell())
        if image.getexif().get(ExifTags.Base.PlanarConfiguration) == 2:
            pixels = np.moveaxis(pixels, 0, -1)
    else:
        pixels = imagecodecs.png_decode(data)
    colours = pixels[..., :3] if pixels.shape[-1] > 2 else pixels[..., [0, 0, 0]]
    return Picture(Image.fromarray(np.rint(colours @ LUMA)), 65535, _orientation(image), colours)
