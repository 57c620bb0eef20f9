"""Reads DICOM headers, and pixels as a viewer would show them."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_windowing, pixel_array

from lesionflow.files import Json
from lesionflow.schema.reasons import Reason

TWO_DIMENSIONAL, TISSUE = 1, 1
DOPPLER_DATA_TYPES = {2, 3, 4}
DOPPLER_IMAGE_TYPE_BITS = 0x4 | 0x8 | 0x10 | 0x20 | 0x100
TOMOSYNTHESIS_CLASS = "1.2.840.10008.5.1.4.1.1.13.1."
RAW_MAMMOGRAM_CLASS = "1.2.840.10008.5.1.4.1.1.1.2.1"
VIEW_CODES = {"R-10226": "MLO", "399368009": "MLO", "R-10242": "CC", "399162004": "CC"}
SPOT_AND_MAGNIFICATION_CODES = {"R-102D7", "399055006", "R-102D6", "399163009"}


def read_dataset(path: str) -> pydicom.Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def header(path: str) -> Json:
    dataset = read_dataset(path)

    def text(keyword: str) -> str:
        return str(dataset.get(keyword) or "").strip()

    facts: Json = {"header_patient_id": text("PatientID")}
    if "Rows" not in dataset:
        if "Modality" not in dataset or text("Modality") in ("US", "MG"):
            raise ValueError("its header ends before the image")
        return facts | {"unwanted": Reason.NO_PIXELS}
    side = text("ImageLaterality") or text("Laterality")
    return facts | {
        "width": dataset.Columns,
        "height": dataset.Rows,
        "device": f"{text('Manufacturer')} {text('ManufacturerModelName')}".strip(),
        "side": side if side in ("L", "R") else "",
        "view": _view(dataset),
        "exam_date": text("StudyDate").replace(".", ""),
        "region": _tissue_region(dataset),
        "unwanted": _unwanted(dataset),
    }


def _view(dataset: pydicom.Dataset) -> str:
    if dataset.get("Modality") == "US":
        return "US"
    coded = [VIEW_CODES.get(item.get("CodeValue")) for item in dataset.get("ViewCodeSequence", [])]
    named = next(filter(None, [*coded, dataset.get("ViewPosition")]), "")
    modality = dataset.get("Modality")
    # A secondary capture could be anything; another modality's name keeps it out of every study.
    return str(named or ("" if modality in (None, "", "OT", "SC") else modality))


def _tissue_region(dataset: pydicom.Dataset) -> list[int]:
    """The rectangle around all declared 2-D tissue panes; empty if there is none that fits."""
    corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
    panes = np.array(
        [
            [region.get(f"RegionLocation{corner}") or 0 for corner in corners]
            for region in dataset.get("SequenceOfUltrasoundRegions", [])
            if region.get("RegionSpatialFormat") == TWO_DIMENSIONAL
            and region.get("RegionDataType") == TISSUE
        ]
    )
    if not len(panes):
        return []
    start, last = panes[:, :2].min(axis=0), panes[:, 2:].max(axis=0)
    size = (dataset.Columns, dataset.Rows)
    # The last pixel is inclusive, but some scanners write the size there.
    fits = (start < last).all() and (last <= size).all()
    return [*start.tolist(), *np.minimum(last + 1, size).tolist()] if fits else []


def _unwanted(dataset: pydicom.Dataset) -> str:
    kind = str(dataset.get("SOPClassUID", ""))
    image_type = list(dataset.get("ImageType") or [])
    if dataset.get("Modality") == "US":
        return Reason.DOPPLER if _is_doppler(dataset, image_type) else ""
    if dataset.get("PresentationIntentType") == "FOR PROCESSING" or kind == RAW_MAMMOGRAM_CLASS:
        return Reason.FOR_PROCESSING
    if kind.startswith(TOMOSYNTHESIS_CLASS) or any("TOMO" in word for word in image_type):
        return Reason.TOMOSYNTHESIS
    modifiers = {
        modifier.get("CodeValue")
        for view in dataset.get("ViewCodeSequence", [])
        for modifier in view.get("ViewModifierCodeSequence", [])
    }
    return Reason.SPOT_OR_MAGNIFIED if modifiers & SPOT_AND_MAGNIFICATION_CODES else ""


def _is_doppler(dataset: pydicom.Dataset, image_type: list[str]) -> bool:
    types = {item.get("RegionDataType") for item in dataset.get("SequenceOfUltrasoundRegions", [])}
    if types & DOPPLER_DATA_TYPES:
        return True
    if len(image_type) > 3 and len(image_type[3]) == 4 and image_type[3].isdigit():
        return bool(int(image_type[3], 16) & DOPPLER_IMAGE_TYPE_BITS)
    # Scanners also raise this flag for any image that is stored through a palette.
    is_palette = dataset.get("PhotometricInterpretation") == "PALETTE COLOR"
    return bool(dataset.get("UltrasoundColorDataPresent")) and not is_palette


def frame_count(dataset: pydicom.Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def displayed(path: str, dataset: pydicom.Dataset, frame: int) -> np.ndarray:
    """One frame in [0, 1], grey or RGB. No other frame is decoded."""
    pixels = pixel_array(Path(path), index=frame)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(pixels, dataset)[..., :3]
        return np.asarray(colours / np.float32(255 if colours.dtype == np.uint8 else 65535))
    if pixels.ndim == 3:
        return np.asarray(pixels / np.float32(2**dataset.BitsStored - 1))
    if pixels.dtype.itemsize > 2:
        raise ValueError("pixels of more than 16 bits are not supported")
    # One look-up per pixel costs far less than the grey-scale pipeline in floating point.
    unsigned = pixels.dtype.newbyteorder("=").str.replace("i", "u")
    stored = np.arange(256**pixels.dtype.itemsize, dtype=unsigned).astype(pixels.dtype)
    return np.asarray(_grey_levels(stored, dataset).astype(np.float32)[pixels])


def _grey_levels(stored: np.ndarray, dataset: pydicom.Dataset) -> np.ndarray:
    """Modality LUT; the first VOI LUT, else the first window, else the full range; inversion."""
    values = apply_modality_lut(stored.astype(np.int64), dataset)
    if dataset.get("VOILUTSequence"):
        # pydicom's apply_voi wraps around in an 8-bit table of more than 256 entries.
        item = dataset.VOILUTSequence[0]
        _, first, depth = item.LUTDescriptor
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        is_raw = isinstance(item.LUTData, bytes)
        table = np.frombuffer(item.LUTData, f"{order}u2") if is_raw else np.array(item.LUTData)
        grey = table.take(np.rint(values).astype(int) - first, mode="clip") / (2**depth - 1)
    else:
        if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
            with np.errstate(over="ignore"):
                ends = apply_windowing(np.array([-np.inf, np.inf]), dataset)
                values = apply_windowing(values, dataset)
        else:
            lowest = -(2 ** (dataset.BitsStored - 1)) if dataset.PixelRepresentation else 0
            extremes = np.array([lowest, lowest + 2**dataset.BitsStored - 1])
            ends = np.sort(apply_modality_lut(extremes, dataset)).astype(float)
        grey = (values - ends[0]) / (ends[1] - ends[0])
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return np.asarray((1 - grey if inverted else grey).clip(0, 1))
