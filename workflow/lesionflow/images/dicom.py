"""Reads what a DICOM header says of its picture."""

import numpy as np
import pydicom

from lesionflow.files import Json
from lesionflow.images.kinds import is_bare_capture, kinds_of, tissue_panes
from lesionflow.images.views import text, view_and_side
from lesionflow.schema.reasons import Reason

SQUARE_ENOUGH = 0.01


def read_dataset(path: str) -> pydicom.Dataset:
    return pydicom.dcmread(path, stop_before_pixels=True)


def header(path: str) -> Json:
    dataset = read_dataset(path)
    facts: Json = {
        "header_patient_id": text(dataset, "PatientID"),
        "sop_uid": text(dataset, "SOPInstanceUID"),
        "is_segmentation": "SegmentSequence" in dataset,
    }
    if "Rows" not in dataset:
        if "Modality" not in dataset or text(dataset, "Modality") in ("US", "MG"):
            raise ValueError("its header ends before the image")
        return facts | {"kinds": [Reason.NO_PIXELS.value]}
    view, side = view_and_side(dataset)
    maker, model = text(dataset, "Manufacturer"), text(dataset, "ManufacturerModelName")
    return facts | {
        "width": dataset.Columns,
        "height": dataset.Rows,
        "device": f"{maker} {model}".strip(),
        "side": side,
        "view": view,
        "exam_date": text(dataset, "StudyDate").replace(".", ""),
        "region": _tissue_region(dataset),
        "kinds": kinds_of(dataset, view),
        "is_bare_capture": is_bare_capture(dataset, view),
    }


def _tissue_region(dataset: pydicom.Dataset) -> list[int]:
    """The rectangle around all declared 2-D tissue panes; empty if there is none that fits."""
    corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
    panes = np.array(
        [
            [pane.get(f"RegionLocation{corner}") or 0 for corner in corners]
            for pane in tissue_panes(dataset)
        ]
    )
    if not len(panes):
        return []
    start, last = panes[:, :2].min(axis=0), panes[:, 2:].max(axis=0)
    size = (dataset.Columns, dataset.Rows)
    # The last pixel is inclusive, but some scanners write the size there.
    fits = (start < last).all() and (last <= size).all()
    return [*start.tolist(), *np.minimum(last + 1, size).tolist()] if fits else []


def frame_count(dataset: pydicom.Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def pixel_aspect(dataset: pydicom.Dataset) -> float:
    """A pixel's height over its width, by the first tag that gives both."""
    tags = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelAspectRatio")
    pairs = [dataset[tag].value for tag in tags if tag in dataset and dataset[tag].VM == 2]
    pairs += [(p.get("PhysicalDeltaY"), p.get("PhysicalDeltaX")) for p in tissue_panes(dataset)]
    ratios = (abs(float(height) / float(width)) for height, width in pairs if height and width)
    aspect = next(ratios, 1)
    return 1 if abs(aspect - 1) < SQUARE_ENOUGH else aspect
