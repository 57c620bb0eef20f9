"""Synthetic pictures of different women that share all but their tissue, and ways to copy one."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import binary_closing

from lesionflow.images.duplicates import find_duplicates
from lesionflow.images.thumbnails import make_thumbnail

Random = np.random.Generator
HEIGHT, WIDTH = 320, 256


def _grain(random: Random, cells: int, shape: tuple[int, int] = (HEIGHT, WIDTH)) -> np.ndarray:
    coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize(shape[::-1], Image.Resampling.BICUBIC))


def _grey(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(pixels.clip(0, 255)).astype(np.uint8))


def _radius(depth: float, height: float) -> np.ndarray:
    """0 at the middle of the chest wall, and 1 at the skin. The sizes are shares of the frame."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    return np.asarray(np.hypot(x / WIDTH / depth, (y / HEIGHT - 0.5) / height))


def _labelled(picture: Image.Image) -> Image.Image:
    draw = ImageDraw.Draw(picture)
    draw.text((picture.width - 90, 8), "L MLO", 255, font_size=26)
    draw.text((picture.width - 70, picture.height - 50), "28 kVp\n63 mAs\nMo/Rh", 255)
    return picture


def half_disc(random: Random) -> Image.Image:
    """Bright and faintly textured, with a sharp skin line on black."""
    inside = _radius(random.uniform(0.37, 0.53), random.uniform(0.34, 0.44)) < 1
    return _grey(inside * (random.uniform(120, 170) + 10 * _grain(random, 44)))


def one_outline(random: Random) -> Image.Image:
    """The very same skin line, pectoral edge and labels, around tissue of any contrast."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    radius, contrast = _radius(0.6, 0.45), 2 ** random.uniform(0, 4)
    tissue = 160 + contrast * (_grain(random, 20) + _grain(random, 60))
    return _labelled(_grey((radius < 1) * (tissue + 40 * (2 * x + y < 170) + 50 * (radius > 0.97))))


def thinning(random: Random) -> Image.Image:
    """A breast of any size that fades towards its skin, in noisy air."""
    size, contrast = random.uniform(0.5, 1), 2 ** random.uniform(0, 4)
    thickness = np.sqrt((1 - _radius(0.7 * size, 0.48 * size) ** 4).clip(0))
    tissue = 180 + contrast * (_grain(random, 16) + _grain(random, 40) + _grain(random, 90) / 2)
    return _labelled(_grey(thickness * tissue + random.normal(10, 2, (HEIGHT, WIDTH))))


def small(random: Random) -> Image.Image:
    """Little but skin line: a breast that fills 3 to 10% of the frame."""
    size, contrast = random.uniform(0.55, 1), 2 ** random.uniform(0, 4)
    inside = _radius(0.26 * size, 0.25 * size) < 1
    return _labelled(_grey(inside * (200 + contrast * _grain(random, 60))))


def screen(random: Random) -> Image.Image:
    """An ultrasound scan under one banner, frame, grey bar, skin layers and calipers."""
    shape = (170, 200)
    layers = 1 + 0.6 * np.sin(np.arange(shape[0]) / 2) * np.exp(-np.arange(shape[0]) / 30)
    echo = 80 * layers[:, None] * np.exp(0.25 * _grain(random, 12, shape))
    picture = Image.new("L", (HEIGHT, WIDTH))
    picture.paste(_grey(echo * (1 + 0.25 * _grain(random, 70, shape))), (40, 50))
    picture.paste(Image.linear_gradient("L").resize((12, 150)), (10, 60))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 0, HEIGHT, 34), 70)
    draw.rectangle((38, 48, 241, 221), outline=255)
    draw.text((4, 2), "GENERAL HOSPITAL   BREAST   L12-5   MI 0.9   TIS 0.1\n" * 2, 255, spacing=2)
    draw.text((250, 50), "Gain 54 dB\nDepth 4 cm\n" * 6, 255, spacing=1)
    draw.text((40, 230), "RT BREAST 10 O'CLOCK 3 CM FN", 255, font_size=14)
    draw.text((100, 110), "+ . . . . . . . . +", 255, font_size=14)
    return picture


def on_another_machine(mammogram: Image.Image, random: Random) -> Image.Image:
    """A real mammogram made bright, of any contrast and size, with a sharp skin line."""
    grey = np.asarray(mammogram, np.float32)
    inside = binary_closing(grey > 12, iterations=4)
    tissue = random.uniform(130, 200) + (grey - grey[inside].mean()) * 2 ** random.uniform(-4, 0)
    width, height = (round(side * random.uniform(0.5, 1)) for side in mammogram.size)
    air = random.normal(6, 2, grey.shape) * random.integers(2)
    picture = _grey(air)
    breast = _grey(tissue).resize((width, height))
    picture.paste(
        breast, (0, (picture.height - height) // 2), _grey(255.0 * inside).resize(breast.size)
    )
    return _labelled(picture)


def halved(picture: Image.Image) -> Image.Image:
    return picture.resize((picture.width // 2, picture.height // 2))


def as_jpeg(picture: Image.Image) -> Image.Image:
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=75)
    return Image.open(stream)


def audited(pictures: list[Image.Image]) -> set[tuple[int, int]]:
    """The pairs of positions that the audit finds by texture alone."""
    thumbnails = np.array([make_thumbnail(picture.convert("F"), 1) for picture in pictures])
    found = find_duplicates(thumbnails.__getitem__, list(map(str, range(len(pictures)))))
    return set(zip(found["first"], found["second"], strict=True))


GENERATORS = [half_disc, one_outline, thinning, small, screen]
COPIES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "halved": halved,
    "JPEG": as_jpeg,
    "all three": lambda picture: as_jpeg(halved(ImageOps.mirror(picture))),
}
