"""Synthetic colour on grey ultrasound: what B-mode may have, and what makes it Doppler."""

import io

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

YELLOW = (255, 255, 0)
INKS = [YELLOW, (0, 255, 0), (0, 220, 255), (255, 40, 40), (255, 150, 0), (60, 110, 255)]
TINTS = {
    "grey": lambda g: g[..., None] * np.ones(3),
    "blue": lambda g: g[..., None] * (0.7, 0.85, 1),
    "sepia": lambda g: g[..., None] * (1, 0.85, 0.6),
    "amber": lambda g: g[..., None] ** np.array([0.7, 1, 1.8]),
    "copper": lambda g: colormaps["copper"](g)[..., :3],
    "ice": lambda g: g[..., None] ** np.array([1.7, 1.05, 0.65]),
    "gold": lambda g: g[..., None] * (1, 0.78, 0.35),
    "twilight": lambda g: colormaps["cividis"](g)[..., :3] * np.sqrt(g[..., None]),
}


def tinted(grey, tint):
    return np.rint(TINTS[tint](grey / 255) * 255).astype(np.uint8)


def annotated(colours, random):
    """With a banner, a logo, a body mark, a colour bar, text, a box and calipers."""
    image = Image.fromarray(colours)
    draw, (width, height) = ImageDraw.Draw(image), image.size
    ink = INKS[random.integers(len(INKS))]
    stroke = max(round(width / random.uniform(200, 500)), 1)

    def at(*shares):
        return [share * (width, height)[k % 2] for k, share in enumerate(shares)]

    draw.rectangle(at(0, 0, 1, 0.07), (35, 60, 140))
    draw.ellipse(at(0.03, 0.03, 0.17, 0.17), YELLOW)
    draw.ellipse(at(0.77, 0.76, 0.96, 0.96), (0, 160, 200))
    for y in np.linspace(0, 1, 64):
        colour = colormaps["jet"](y, bytes=True)[:3]
        draw.rectangle(at(0.93, 0.25 + 0.4 * y, 0.97, 0.26 + 0.4 * y), colour)
    font = ImageFont.load_default(height * random.uniform(0.03, 0.06))
    draw.text(at(0.2, 0.62), "LT BREAST 10:00 3 CM FN\nD1 1.24 cm  D2 0.87 cm", ink, font)
    draw.rectangle(at(0.25, 0.2, 0.75, 0.58), outline=ink, width=stroke)
    for x, y in random.uniform(0.3, 0.55, (4, 2)):
        draw.line(at(x - 0.015, y, x + 0.015, y), ink, stroke)
        draw.line(at(x, y - 0.02, x, y + 0.02), ink, stroke)
    return np.asarray(image)


def _field(shape, random, scale):
    field = gaussian_filter(random.normal(size=(96, 96)), scale).astype(np.float32)
    return np.asarray(Image.fromarray(field / field.std()).resize(shape[::-1], Image.BICUBIC))


def overlaid(colours, kind, share, random):
    """With `velocity` or `power` flow in patches, or a see-through `elastogram` in a box."""
    shape = colours.shape[:2]
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    level = (0.5 + _field(shape, random, 5) / 4).clip(0, 1)
    if kind == "elastogram":
        where = np.maximum(abs(x - 0.5), abs(y - 0.5)) < np.sqrt(share) / 2
        opacity = random.uniform(0.35, 0.6)
        paint = colormaps["jet"](level)[..., :3] * 255 * opacity + colours * (1 - opacity)
    else:
        vessels = _field(shape, random, 2.5) - 9 * (np.maximum(abs(x - 0.5), abs(y - 0.45)) > 0.27)
        where = vessels > np.quantile(vessels, 1 - share)
        red = np.dstack([150 + 105 * level, 200 * level**2, 0 * level])
        is_away = (kind == "velocity") & (_field(shape, random, 6) > 0)
        paint = np.where(is_away[..., None], red[..., ::-1], red)
    return np.where(where[..., None], paint, colours).astype(np.uint8)


def as_jpeg(colours, quality):
    stream = io.BytesIO()
    Image.fromarray(colours).save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream))
