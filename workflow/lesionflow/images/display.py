"""DICOM pixels as a viewer shows them (PS3.3 C.7.6.3 and C.11)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import apply_color_lut, apply_windowing, pixel_array
from pydicom.uid import DeflatedExplicitVRLittleEndian

WORD = 2**16  # how many values 16 bits hold


def stored_frame(path: str, dataset: Dataset, frame: int) -> np.ndarray:
    """One frame's stored values. No other frame is decoded."""
    is_deflated = dataset.file_meta.TransferSyntaxUID == DeflatedExplicitVRLittleEndian
    return pixel_array(dcmread(path) if is_deflated else Path(path), index=frame)


def displayed(path: str, dataset: Dataset, frame: int) -> np.ndarray:
    """One frame in [0, 1], grey or RGB."""
    pixels = stored_frame(path, dataset, frame)
    if pixels.ndim == 3:
        return np.asarray(pixels / np.float32(2**dataset.BitsStored - 1))
    if pixels.dtype.itemsize > 2:
        raise ValueError("pixels of more than 16 bits are not supported")
    # One look-up per pixel costs far less than the whole pipeline in floating point.
    unsigned = pixels.dtype.newbyteorder("=").str.replace("i", "u")
    stored = np.arange(256**pixels.dtype.itemsize, dtype=unsigned).astype(pixels.dtype)
    is_palette = dataset.PhotometricInterpretation == "PALETTE COLOR"
    show = _palette_colours if is_palette else _grey_levels
    levels = show(stored.astype(np.int64), _with_frame_settings(dataset, frame))
    return np.asarray(levels.astype(np.float32)[pixels])


def hides_its_depth(dataset: Dataset) -> bool:
    """Whether it is shown over all 16 bits, like a PNG, though it may use fewer."""
    return (
        (dataset.BitsStored, dataset.PixelRepresentation) == (16, 0)
        and dataset.PhotometricInterpretation == "MONOCHROME2"
        and dataset.get("PresentationLUTShape") != "INVERSE"
        and not any(map(dataset.get, ("WindowWidth", "VOILUTSequence", "ModalityLUTSequence")))
    )


def _with_frame_settings(dataset: Dataset, frame: int) -> Dataset:
    """Tomosynthesis and other enhanced objects keep their windows in functional groups."""
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for group in [*shared, *own]:
        for keyword in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for settings in group.get(keyword) or []:
                dataset.update(settings)
    return dataset


def _entries(descriptor: Sequence[int], data: Any, dataset: Dataset) -> np.ndarray:
    """A table's entries, whether stored as numbers, as words, or as two bytes to a word."""
    if isinstance(data, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        data = np.frombuffer(data, f"{order}u2")
    words, count = np.array(data, ndmin=1).astype("<u2"), descriptor[0] % WORD or WORD
    is_packed = len(words) == (count + 1) // 2 < count
    return (words.view(np.uint8) if is_packed else words)[:count].astype(np.int64)


def _look_up(values: np.ndarray, table: np.ndarray, first: int, is_signed: bool) -> np.ndarray:
    # The first value mapped is often written with the wrong sign; what it maps decides.
    if is_signed and first >= WORD // 2:
        first -= WORD
    return np.asarray(table.take(np.rint(values).astype(int) - first, mode="clip"))


def _palette_colours(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    descriptor = dataset.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in dataset:
        data = [dataset.get(f"{c}PaletteColorLookupTableData") for c in ("Red", "Green", "Blue")]
        tables = [_entries(descriptor, table, dataset) for table in data]
        channels = [_look_up(stored, t, descriptor[1], dataset.PixelRepresentation) for t in tables]
        colours = np.stack(channels, axis=-1)
    else:  # a segmented palette
        colours = apply_color_lut(stored, dataset)[..., :3]
    # Whatever depth is declared, vendors put 8, 12 or 16 bits in an entry.
    white = next(2**bits - 1 for bits in (8, 12, 16) if colours.max() < 2**bits)
    return np.asarray(colours.astype(np.float32) / np.float32(white))


def _first_table(dataset: Dataset, keyword: str) -> Dataset | None:
    return next((item for item in dataset.get(keyword) or [] if item.get("LUTData")), None)


def _modality_values(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    if item := _first_table(dataset, "ModalityLUTSequence"):
        table = _entries(item.LUTDescriptor, item.LUTData, dataset)
        return _look_up(stored, table, item.LUTDescriptor[1], dataset.PixelRepresentation)
    slope, intercept = dataset.get("RescaleSlope") or 1, dataset.get("RescaleIntercept") or 0
    return np.asarray(stored * float(slope) + float(intercept))


def _grey_levels(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Modality LUT; the first VOI LUT, else the first window, else the full range; inversion."""
    lowest = -(2 ** (dataset.BitsStored - 1)) if dataset.PixelRepresentation else 0
    extremes = np.array([lowest, lowest + 2**dataset.BitsStored - 1])
    values, ends = _modality_values(stored, dataset), np.sort(_modality_values(extremes, dataset))
    if item := _first_table(dataset, "VOILUTSequence"):
        table = _entries(item.LUTDescriptor, item.LUTData, dataset)
        _, first, depth = item.LUTDescriptor
        # A table that overflows its declared depth, or leaves its top bit unused, misstates it.
        brightest = int(table.max())
        white = 2**depth - 1 if brightest.bit_length() == depth else max(brightest, 1)
        grey = _look_up(values, table, first, ends[0] < 0) / white
    else:
        if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
            with np.errstate(over="ignore"):
                ends = apply_windowing(np.array([-np.inf, np.inf]), dataset)
                values = apply_windowing(values, dataset)
        grey = (values - ends[0]) / (ends[1] - ends[0])
    # MONOCHROME1 and INVERSE state the same inversion, so together they invert once.
    is_inverted = (
        dataset.PhotometricInterpretation == "MONOCHROME1"
        or dataset.get("PresentationLUTShape") == "INVERSE"
    )
    return np.where(_is_padding(stored, dataset), 0, (1 - grey if is_inverted else grey).clip(0, 1))


def _is_padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray:
    given = [dataset.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if given[0] is None:
        return np.zeros(stored.shape, bool)
    # Like a table's first value, these are signed if the pixels are, however they were written.
    limits = np.array([limit for limit in given if limit is not None])
    limits = limits.astype(np.int16 if dataset.PixelRepresentation else np.uint16)
    return np.asarray((limits.min() <= stored) & (stored <= limits.max()))
