"""Reads DICOM segmentation objects (PS3.3 A.51): binary, fractional and label maps."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset, dcmread

from lesionflow.images.annotations.grids import Volume, slices_on
from lesionflow.images.annotations.segments import Scan, Segment, plane_of, wrong_size
from lesionflow.images.dicom import frame_count
from lesionflow.images.pictures import BadImage


def _group(dataset: Dataset, frame: int, keyword: str) -> list[Dataset]:
    own = dataset.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    groups = [*own, *dataset.get("SharedFunctionalGroupsSequence", [])]
    return next((list(group[keyword]) for group in groups if group.get(keyword)), [])


def _sources(dataset: Dataset, frame: int) -> list[Dataset]:
    """The pictures that a frame was drawn on, or else those of the whole object."""
    derivations = _group(dataset, frame, "DerivationImageSequence")
    series = dataset.get("ReferencedSeriesSequence", [])
    return (
        [source for item in derivations for source in item.get("SourceImageSequence", [])]
        or list(dataset.get("SourceImageSequence", []))
        or [source for item in series for source in item.get("ReferencedInstanceSequence", [])]
    )


def outlined_uids(dataset: Dataset) -> list[str]:
    sources = (s for frame in range(frame_count(dataset)) for s in _sources(dataset, frame))
    return sorted({str(source.ReferencedSOPInstanceUID) for source in sources})


def _on_picture(
    dataset: Dataset, frame: int, pixels: np.ndarray, source: Dataset, scan: Scan
) -> np.ndarray:
    keywords = ("PlaneOrientationSequence", "PlanePositionSequence", "PixelMeasuresSequence")
    geometry = [item for keyword in keywords for item in _group(dataset, frame, keyword)]
    if scan.plane and len(geometry) == len(keywords):
        turn, place, measures = geometry
        plane = plane_of(turn.ImageOrientationPatient, place.ImagePositionPatient)
        steps = plane.axes * np.array([*measures.PixelSpacing[::-1], 1], float)[:, None]
        volume = Volume(pixels.T[..., None, None], steps, plane.corner)
        [(_, [pixels])] = slices_on(scan, volume)
    elif source.get("SpatialLocationsPreserved") in ("NO", "REORIENTED_ONLY"):
        raise BadImage("says that it is turned or resampled from its picture, but not how")
    if pixels.shape[::-1] != scan.size:
        raise wrong_size(pixels.shape[::-1], scan)
    return pixels


def _labelled(dataset: Dataset, frame: int, pixels: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if dataset.get("SegmentationType") == "LABELMAP":
        for value in np.setdiff1d(pixels, dataset.get("PixelPaddingValue", 0)):
            yield int(value), pixels == value
    else:
        named = _group(dataset, frame, "SegmentIdentificationSequence")
        number = named[0].ReferencedSegmentNumber if named else 1
        yield number, pixels > dataset.get("MaximumFractionalValue", 1) / 2


def read_segmentation(path: str, scan: Scan) -> list[Segment]:
    dataset = dcmread(path)
    uids = outlined_uids(dataset)
    if uids and scan.uid not in uids and (scan.uid or len(uids) > 1):
        raise BadImage("was drawn on another picture, by the SOP Instance UID that it names")
    names = {s.get("SegmentNumber"): s.get("SegmentLabel") or "" for s in dataset.SegmentSequence}
    segments = []
    for frame, pixels in enumerate(dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)):
        sources = _sources(dataset, frame) or [Dataset()]
        if len({source.get("ReferencedSOPInstanceUID") for source in sources}) > 1:
            raise BadImage("does not say which of its pictures each outline belongs to")
        source = sources[0]
        if not pixels.any() or (len(uids) > 1 and source.ReferencedSOPInstanceUID != scan.uid):
            continue
        numbers = np.array(source.get("ReferencedFrameNumber") or [], int, ndmin=1)
        if len(numbers) != 1 and scan.frames > 1 and frame_count(dataset) > len(names):
            raise BadImage("does not say which frame of the loop each outline belongs to")
        at = int(numbers[0]) - 1 if len(numbers) == 1 and scan.uid else None
        pixels = _on_picture(dataset, frame, pixels, source, scan)
        for number, marked in _labelled(dataset, frame, pixels):
            segments.append(Segment(names.get(number, ""), str(number), marked, at))
    return segments
