"""Finds the lesion in a mask, however it was saved.

The background is what lies along the border. A label is a value that fills an area of its own;
a soft edge or JPEG noise only lies between labels, and goes to the nearest.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from lesionflow.images.mask_files import OPAQUE, Mask, open_mask
from lesionflow.images.pictures import BadImage, reading

BLANKS = (0, OPAQUE)  # black or clear
NEIGHBOURS = np.ones((3, 3))
WHOLE_FRAME = 0.9  # of the width and the height
PREVAILING = 0.15  # of a lesion's pixels
BORDER_SHARE = 2 / 3  # that any background but black must have
MOST_CRISP_VALUES, LARGEST_LABEL_NUMBER = 8, 32
# In a soft or noisy mask, as shares of its contrast:
NOISE, FLAT, FAINTEST_SPOT, FAINTEST_AREA = 0.2, 0.08, 0.35, 0.06
SPECK_PIXELS, SPECK_SHARE = 4, 0.02  # a speck is no larger; the share is of the largest patch
SPECK_GAP = 9  # pixels; what is nearer belongs to a ragged outline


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


def _label_pixels(channels: np.ndarray, strength: np.ndarray, is_soft: bool) -> np.ndarray:
    """The pixels that hold a label's own value. `strength` is their distance from background."""
    from scipy import ndimage

    if not is_soft:
        spots, count = ndimage.label(strength > 0, NEIGHBOURS)
        peaks = np.asarray(ndimage.maximum(strength, spots, np.arange(count + 1)))
        is_solid = ndimage.morphological_gradient(strength, 3) == 0
        return np.asarray((strength > 0) & (is_solid | (strength == peaks[spots])))
    contrast = strength.max()
    change = ndimage.morphological_gradient(channels, (5, 5, 1)).max(axis=-1)
    # A faint label must be the flatter, or the foot of a soft edge would pass for one.
    is_flat = change <= np.minimum(FLAT * contrast, strength / 4)
    is_flat &= strength > FAINTEST_AREA * contrast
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


def _values_among(labels: Sequence[str]) -> list[str]:
    """The others are names, which a picture of a mask cannot hold."""
    return [label for label in labels if label.isdecimal() or label.startswith("#")]


def is_plain(name: str, wanted: Sequence[str]) -> bool:
    """Whether a mask's only label just marks the lesion, and is not one that `wanted` omits."""
    wanted = _values_among(wanted)
    is_number = [label.isdecimal() and int(label) <= LARGEST_LABEL_NUMBER for label in wanted]
    return {"0": True, "1": not any(is_number), "255": all(is_number)}.get(name, False)


def _chosen(mask: Mask, labels: np.ndarray, wanted: Sequence[str], tolerance: float) -> np.ndarray:
    names = sorted({mask.name(code) for code in labels})
    listing = ", ".join(names[:MOST_CRISP_VALUES])
    if not wanted or (len(names) == 1 and is_plain(names[0], wanted)):
        if len(names) > 1:
            remedy = "set `mask_labels` to the lesion's"
            remedy += ", or if it is cut from the scan, cut it again as PNG" * mask.is_lossy
            raise BadImage(f"has several labels ({listing}); {remedy}")
        return np.ones(len(labels), bool)
    meant = mask.channels(np.array([code for name in wanted for code in mask.meanings(name)]))
    found = mask.channels(labels | np.uint32(OPAQUE) if mask.is_colour else labels)
    chosen = (_distance(found[:, None], meant) <= tolerance).any(axis=1)
    if not chosen.any():
        raise BadImage(f"has none of the labels in `mask_labels`, only {listing}")
    return np.asarray(chosen)


def _is_cut_out(codes: np.ndarray, strength: np.ndarray) -> bool:
    """Whether the lesion's own pixels stand for its mask: no level prevails, nor fades outwards."""
    from scipy import ndimage

    marked = strength > 0
    inner, rim = strength[marked], strength[marked & ~ndimage.binary_erosion(marked)]
    _, counts = np.unique(codes[marked], return_counts=True)
    is_texture = len(counts) > LARGEST_LABEL_NUMBER and counts.max() < PREVAILING * inner.size
    return bool(is_texture and np.median(rim) > np.median(inner) / 2)


def without_specks(lesion: np.ndarray) -> np.ndarray:
    """A slip of the mouse would stretch the crop."""
    from scipy import ndimage

    kept = lesion.copy()
    for around in ndimage.find_objects(lesion.astype(np.uint8)):
        patches, _ = ndimage.label(ndimage.maximum_filter(lesion[around], SPECK_GAP), NEIGHBOURS)
        areas = np.bincount(patches[lesion[around]])
        kept[around] &= areas[patches] > min(SPECK_PIXELS, SPECK_SHARE * areas.max())
    return kept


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
    if is_label_map and mask.is_lossy:
        raise BadImage("is too faint to tell from its JPEG noise; export it again as PNG")
    is_soft = (mask.is_lossy or len(values) > MOST_CRISP_VALUES) and not is_label_map
    if is_soft and not (wanted or mask.is_lossy) and _is_cut_out(codes, strength):
        return np.asarray(marked)
    tolerance = NOISE * strength.max() if is_soft else 0
    certain = _label_pixels(channels, strength, is_soft)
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
    labels = _values_among(labels)
    with reading(path):
        mask, orientation = open_mask(path, frame)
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
        lesion[around] = without_specks(_lesion(mask, mask.codes[around], background, labels))
        span = min(lesion.any(axis=0).mean(), lesion.any(axis=1).mean())
        if background not in BLANKS and span > WHOLE_FRAME:
            raise BadImage("has no clear background; save the lesion in white on black")
        return Image.fromarray(lesion), orientation
