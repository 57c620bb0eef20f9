"""Reads the JSON files of LabelMe, one for each picture, and of COCO, one for many."""

import base64
import io
import json
import math
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from lesionflow.files import Json
from lesionflow.folders import fingerprint
from lesionflow.images.annotations.names import likeness, name_keys, stem
from lesionflow.images.annotations.segments import Scan, Segment, wrong_size
from lesionflow.images.pictures import BadImage, as_stored, read_orientation

MODEL_LABELLED = "model-labelled"  # LabelMe shows such a flag as a box to untick
FRAME = "frame"  # our own key, counted from 1. LabelMe keeps keys that it does not know
OPEN_SHAPES = ("point", "points", "line", "linestrip")


class Coco:
    def __init__(self, document: Json) -> None:
        self.categories = {c["id"]: str(c["name"]) for c in document.get("categories", [])}
        self.annotations: dict[object, list[Json]] = defaultdict(list)
        self.images: list[Json] = document["images"]
        self.by_name: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for annotation in document["annotations"]:
            self.annotations[annotation["image_id"]].append(annotation)
        for image in self.images:
            for key in name_keys(image["file_name"], stem(image["file_name"])):
                self.by_name[key].append(image)
        if len({image["id"] for image in self.images}) < len(self.images):
            raise BadImage("gives one id to several pictures")

    def outlined(self) -> list[str]:
        return [image["file_name"] for image in self.images if self.annotations[image["id"]]]

    def entry(self, scan: Scan) -> Json:
        keys = [(scan.uid, ""), *name_keys(scan.path, stem(scan.path))]
        found: list[Json] = next(filter(None, map(self.by_name.get, keys)), [])
        merits = [likeness(image["file_name"], scan.path) for image in found]
        most = max(merits, default=None)
        best = [image for image, merit in zip(found, merits, strict=True) if merit == most]
        if len(best) != 1:
            raise BadImage(f"lists {len(best) or 'no'} pictures of this name")
        return best[0]


def open_json(path: str) -> Json | Coco | None:
    """A LabelMe file's contents, or a COCO file's, or None if it is neither."""
    return _parsed(path, fingerprint([path]))


@lru_cache(maxsize=4)  # a hospital's COCO file is asked for with each of its pictures
def _parsed(path: str, state: str) -> Json | Coco | None:
    document = json.loads(Path(path).read_bytes())
    keys = set(document) if isinstance(document, dict) else set()
    if {"images", "annotations"} <= keys:
        return Coco(document)
    return document if "shapes" in keys else None


def _near_picture(points: object, size: tuple[int, int]) -> np.ndarray:
    array = np.array(points, float).reshape(-1, 2)
    if not (np.abs(array / size - 0.5) <= 1).all():
        raise BadImage("has a point far outside the picture")
    return array


def _labelme_shape(shape: Json, size: tuple[int, int]) -> Image.Image:
    """Filled as LabelMe exports it, which includes the pixels that the points lie in."""
    canvas, kind = Image.new("1", size), shape.get("shape_type") or "polygon"
    draw, points = ImageDraw.Draw(canvas), _near_picture(shape["points"], size)
    if kind == "rectangle":
        draw.rectangle([*points.min(axis=0), *points.max(axis=0)], 1)
    elif kind == "circle":
        radius = math.dist(*points)
        draw.ellipse([*points[0] - radius, *points[0] + radius], 1)
    elif kind == "mask":
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"])
        left, top = map(int, points[0])
        canvas.paste(Image.fromarray(np.asarray(patch) > 0), (left, top))
    elif kind in ("polygon", "oriented_rectangle", "rotation"):
        draw.polygon(points.ravel().tolist(), 1, 1)
    else:
        raise BadImage(f"has a shape of the unknown type {kind!r}")
    return canvas


def _turn_to_undo(size: tuple[int, int], scan: Scan, is_upright: bool) -> int:
    """The EXIF turn of the picture as it was shown. Failing `is_upright`, only its size tells."""
    orientation = read_orientation(scan.path, "") if is_upright or size != scan.size else 1
    if size == (scan.size[::-1] if orientation > 4 else scan.size):
        return orientation
    if size != scan.size:
        raise wrong_size(size, scan)
    return 1


def _labelme(document: Json, scan: Scan) -> list[Segment]:
    size = document.get("imageWidth") or scan.size[0], document.get("imageHeight") or scan.size[1]
    turn = _turn_to_undo(size, scan, is_upright=True)
    closed = [shape for shape in document["shapes"] if shape.get("shape_type") not in OPEN_SHAPES]
    if document["shapes"] and not closed:
        raise BadImage("has only points and lines; draw the lesion as a polygon or a rectangle")
    frame = int(document[FRAME]) - 1 if FRAME in document and scan.frames > 1 else None
    drawn = ((str(shape["label"]), _labelme_shape(shape, size)) for shape in closed)
    return [Segment(name, "", np.asarray(as_stored(mask, turn)), frame) for name, mask in drawn]


def _coco_shape(annotation: Json, size: tuple[int, int]) -> Image.Image:
    from pycocotools import mask as coco

    (width, height), outline = size, annotation.get("segmentation")
    if isinstance(outline, dict):
        if list(outline["size"]) != [height, width]:
            raise BadImage("has an outline of another size than its picture")
        is_packed = isinstance(outline["counts"], str)
        runs = outline if is_packed else coco.frPyObjects(outline, height, width)
    else:
        polygons = [points for points in outline or [] if len(points) >= 6]
        if not polygons:
            x, y, across, down = annotation["bbox"]
            polygons = [[x, y, x + across, y, x + across, y + down, x, y + down]]
        flat = [_near_picture(points, size).ravel().tolist() for points in polygons]
        runs = coco.merge(coco.frPyObjects(flat, height, width))
    return Image.fromarray(coco.decode(runs) > 0)


def _coco(document: Coco, scan: Scan) -> list[Segment]:
    image = document.entry(scan)
    size = int(image.get("width") or scan.size[0]), int(image.get("height") or scan.size[1])
    turn = _turn_to_undo(size, scan, is_upright=False)
    return [
        Segment(
            document.categories.get(annotation.get("category_id"), ""),
            str(annotation.get("category_id", 1)),
            np.asarray(as_stored(_coco_shape(annotation, size), turn)),
        )
        for annotation in document.annotations[image["id"]]
    ]


def read_shapes(path: str, scan: Scan) -> list[Segment]:
    if (document := open_json(path)) is None:
        raise BadImage("is neither a LabelMe nor a COCO file")
    return _coco(document, scan) if isinstance(document, Coco) else _labelme(document, scan)
