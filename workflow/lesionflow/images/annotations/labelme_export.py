"""Writes found outlines as LabelMe files, for a person to correct."""

import base64
import io
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from contourpy import contour_generator
from PIL import Image

from lesionflow.files import Json, write_json
from lesionflow.images.annotations.segments import LESION, open_scan
from lesionflow.images.annotations.shapes import FRAME, MODEL_LABELLED
from lesionflow.images.found import Found
from lesionflow.images.pictures import frame_index, open_picture, upright

MOST_POINTS = 48  # more would be tedious to move by hand


def _polygon(outline: np.ndarray) -> list[list[float]]:
    """Through the centres of the outermost pixels, since LabelMe fills those that it touches."""
    rims = contour_generator(z=np.pad(outline, 1).astype(float)).lines(0.99)
    points: list[list[float]] = (np.rint(max(map(np.asarray, rims), key=np.size)[:-1]) - 1).tolist()
    return points[:: math.ceil(len(points) / MOST_POINTS)]


def _document(found: Found, file: Path) -> Json:
    """It holds the picture too, as LabelMe cannot open DICOM."""
    path, frame = found.row["path"], found.row["frame"]
    picture = open_picture(path, frame)
    levels = np.asarray(picture.grey)
    grey = Image.fromarray(np.rint(255 * levels / max(levels.max(), 1)).astype(np.uint8))
    shown, png = upright(grey, picture.orientation), io.BytesIO()
    shown.save(png, "PNG")
    outline = np.asarray(upright(Image.fromarray(found.outline), picture.orientation))
    shape: Json = {"label": LESION, "shape_type": "polygon", "group_id": None, "flags": {}}
    shape["description"] = f"{MODEL_LABELLED}, confidence {found.confidence:.2f}"
    return {
        "version": "5.0.0",
        "flags": {MODEL_LABELLED: True},
        "shapes": [shape | {"points": _polygon(outline)}],
        "imagePath": os.path.relpath(path, file.parent),
        "imageData": base64.b64encode(png.getvalue()).decode(),
        "imageHeight": shown.height,
        "imageWidth": shown.width,
        FRAME: 1 + frame_index(frame, open_scan(path, frame).frames),
    }


def written_in_passing(
    outlines: Iterable[Found], paths: Iterable[str], folder: Path
) -> Iterator[Found]:
    """The files are laid out and named like the pictures, so that `annotations` joins them."""
    root = os.path.commonpath([os.path.dirname(os.path.abspath(p)) for p in paths])
    for found in outlines:
        own = Path(os.path.relpath(found.row["path"], root))
        frame = f".{found.row['frame']}" * bool(found.row["frame"])
        file = folder / f"{own}{frame}.json"
        write_json(file, _document(found, file))
        yield found
