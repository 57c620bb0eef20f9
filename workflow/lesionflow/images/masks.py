"""Finds the lesion in a mask, however it was saved.

The background is what lies along the border. A label is a value that fills an area of its own;
a soft edge or JPEG noise only lies between labels, and goes to the nearest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from lesionflow.images.pictures import (
    BadImage,
    frame_index,
    is_dicom,
    load_stored,
    open_frame,
    reading,
)

OPAQUE = 0xFF000000
BLANKS = (0, OPAQUE)  # black or clear
NEIGHBOURS = np.ones((3, 3))
WHOLE_FRAME = 0.9  # of the width and the height
PREVAILING = 0.15  # of a lesion's pixels
BORDER_SHARE = 2 / 3  # that any background but black must have
MOST_CRISP_VALUES, LARGEST_LABEL_NUMBER = 8, 32
# In a soft or noisy mask, as shares of its contrast:
NOISE, FLAT, FAINTEST_SPOT = 0.2, 0.08, 0.35


@dataclass(frozen=True)
class Mask:
    """`codes` holds a number for each pixel: its value, or if `is_colour` its four RGBA bytes."""

    codes: np.ndarray
    is_colour: bool
    palette: Sequence[int] = ()
    is_lossy: bool = False

    def channels(self, codes: np.ndarray) -> np.ndarray:
        """Values that can be compared by distance. A colour fades with its opacity."""
        if not self.is_colour:
            return codes[..., None].astype(np.float32)
        rgba = codes.astype("<u4")[..., None].view(np.uint8).astype(np.float32)
        return np.concatenate([rgba[..., :3] * rgba[..., 3:] / 255, rgba[..., 3:]], axis=-1)

    def name(self, code: float) -> str:
        if not self.is_colour:
            return f"{code:g}"
        rgb = int(code).to_bytes(4, "little")[:3]
        return str(rgb[0]) if len(set(rgb)) == 1 else f"#{rgb.hex()}"

    def meanings(self, name: str) -> list[int]:
        """The codes that a label in the config may stand for."""
        if name.startswith("#"):
            colours = [bytes.fromhex(name[1:])]
        else:
            number = int(name)
            if not self.is_colour:
                return [number]
            colours = [bytes(self.palette[3 * number : 3 * number + 3])]
            colours += [bytes([number] * 3)] if number < 256 else []
        return [int.from_bytes(c, "little") | OPAQUE for c in colours if c and self.is_colour]


def _coloured(image: Image.Image) -> Mask:
    codes = np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    is_clear = codes < 2**24
    # Some programs leave alpha at 0 throughout, and mean nothing by it.
    codes = codes | np.uint32(OPAQUE) if is_clear.all() else np.where(is_clear, 0, codes)
    return Mask(codes, True, image.getpalette() or ())


def _read(path: str, frame: str) -> tuple[Mask, int]:
    """A mask of several frames is read at its image's frame."""
    if is_dicom(path):
        from lesionflow.images.dicom import frame_count, read_dataset
        from lesionflow.images.display import stored_frame

        dataset = read_dataset(path)
        if (count := frame_count(dataset)) > 1 and "SegmentSequence" in dataset:
            raise BadImage("is a DICOM segmentation of several frames; save the lesion's alone")
        values = stored_frame(path, dataset, frame_index(frame if count > 1 else "", count))
        return _coloured(Image.fromarray(values)) if values.ndim == 3 else Mask(values, False), 1
    with open_frame(path, frame, or_only=True) as image:
        stored, orientation = load_stored(image)
        is_grey = stored.mode in ("1", "L", "F") or stored.mode.startswith("I")
        plain = stored.convert("L") if stored.mode == "1" else stored
        mask = Mask(np.asarray(plain), False) if is_grey else _coloured(stored)
        return replace(mask, is_lossy=image.format == "JPEG"), orientation


def _background(mask: Mask) -> float:
    codes = mask.codes
    border = np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]])
    values, counts = np.unique(border, return_counts=True)
    if counts.max() < BORDER_SHARE * len(border):
        for blank in BLANKS:  # the lesion may take up much of the border
            if counts[values == blank].sum() > counts.max() / 4:
                return blank
    return float(values[counts.argmax()])


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(first - second).max(axis=-1))


def _label_pixels(strength: np.ndarray, is_soft: bool) -> np.ndarray:
    """The pixels that hold a label's own value. `strength` is their distance from background."""
    from scipy import ndimage

    if not is_soft:
        spots, count = ndimage.label(strength > 0, NEIGHBOURS)
        peaks = np.asarray(ndimage.maximum(strength, spots, np.arange(count + 1)))
        is_solid = ndimage.morphological_gradient(strength, 3) == 0
        return np.asarray((strength > 0) & (is_solid | (strength == peaks[spots])))
    contrast = strength.max()
    is_flat = ndimage.morphological_gradient(strength, 5) <= FLAT * contrast
    is_flat &= strength > NOISE * contrast
    # A spot too small to have a flat top is known by its peak.
    spots, count = ndimage.label(strength > FAINTEST_SPOT * contrast, NEIGHBOURS)
    for spot in np.setdiff1d(np.arange(1, count + 1), spots[is_flat]):
        is_flat[ndimage.maximum_position(strength, spots, spot)] = True
    return np.asarray(is_flat)


def _labels(mask: Mask, codes: np.ndarray, tolerance: float) -> np.ndarray:
    """The commonest of each group of like values."""
    values, counts = np.unique(codes, return_counts=True)
    values, labels = values[np.argsort(-counts, kind="stable")], []
    while len(values):
        labels.append(values[0])
        values = values[_distance(mask.channels(values), mask.channels(values[:1])) > tolerance]
    return np.array(labels)


def _chosen(mask: Mask, labels: np.ndarray, wanted: Sequence[str], tolerance: float) -> np.ndarray:
    names = sorted({mask.name(code) for code in labels})
    listing = ", ".join(names[:MOST_CRISP_VALUES])
    if not wanted:
        if len(names) > 1:
            raise BadImage(f"has several labels ({listing}); set `mask_labels` to the lesion's")
        return np.ones(len(labels), bool)
    meant = mask.channels(np.array([code for name in wanted for code in mask.meanings(name)]))
    found = mask.channels(labels | np.uint32(OPAQUE) if mask.is_colour else labels)
    chosen = (_distance(found[:, None], meant) <= tolerance).any(axis=1)
    if not chosen.any():
        raise BadImage(f"has none of the labels in `mask_labels`, only {listing}")
    return np.asarray(chosen)


def _is_cut_out(strength: np.ndarray) -> bool:
    """Whether the lesion's own pixels stand for its mask: no level prevails, nor fades outwards."""
    from scipy import ndimage

    marked = strength > 0
    inner, rim = strength[marked], strength[marked & ~ndimage.binary_erosion(marked)]
    _, counts = np.unique(inner, return_counts=True)
    is_texture = len(counts) > LARGEST_LABEL_NUMBER and counts.max() < PREVAILING * inner.size
    return bool(is_texture and np.median(rim) > np.median(inner) / 2)


def _lesion(mask: Mask, codes: np.ndarray, background: float, wanted: Sequence[str]) -> np.ndarray:
    marked = codes != background
    values = np.unique(codes[marked])
    if len(values) == 1:
        _chosen(mask, values, wanted, 0)
        return np.asarray(marked)
    from scipy import ndimage

    channels = mask.channels(codes)
    strength = _distance(channels, mask.channels(np.array([background])))
    is_label_map = values.dtype.kind != "f" and strength.max() <= LARGEST_LABEL_NUMBER
    is_soft = (mask.is_lossy or len(values) > MOST_CRISP_VALUES) and not is_label_map
    if is_soft and not wanted and _is_cut_out(strength):
        return np.asarray(marked)
    tolerance = NOISE * strength.max() if is_soft else 0
    certain = _label_pixels(strength, is_soft)
    labels = _labels(mask, codes[certain], tolerance)
    chosen = _chosen(mask, labels, wanted, tolerance)
    to_lesion, to_rest = np.full_like(strength, np.inf), strength
    for label, is_lesion in zip(mask.channels(labels), chosen, strict=True):
        nearest = to_lesion if is_lesion else to_rest
        np.minimum(nearest, _distance(channels, label), out=nearest)
    # Another label's soft edge passes through the lesion's value, but is not joined to the lesion.
    near = to_lesion <= to_rest
    return np.asarray(ndimage.binary_propagation(certain & near, NEIGHBOURS, near))


def read_mask(
    path: str, frame: str, size: tuple[int, int], labels: Sequence[str]
) -> tuple[Image.Image, int]:
    """The lesion as a two-level picture, and its orientation. `size` is its image's."""
    with reading(path):
        mask, orientation = _read(path, frame)
        if sorted(mask.codes.shape) != sorted(size):  # it may be turned
            raise BadImage(
                "is {} by {} pixels, and not {} by {}".format(*mask.codes.shape[::-1], *size)
            )
        background = _background(mask)
        if (box := Image.fromarray(mask.codes != background).getbbox()) is None:
            raise BadImage("is empty, or all of one colour")
        left, top, right, bottom = box
        around = np.s_[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        lesion = np.zeros(mask.codes.shape, bool)
        lesion[around] = _lesion(mask, mask.codes[around], background, labels)
        span = min(lesion.any(axis=0).mean(), lesion.any(axis=1).mean())
        if background not in BLANKS and span > WHOLE_FRAME:
            raise BadImage("has no clear background; save the lesion in white on black")
        return Image.fromarray(lesion), orientation
