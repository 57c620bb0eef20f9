"""Reads an annotation of any format as the lesion on its picture."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from lesionflow.images.annotations.segments import Scan, Segment, lesion_segments, open_scan
from lesionflow.images.annotations.shapes import read_shapes
from lesionflow.images.annotations.volumes import read_nifti, read_nrrd
from lesionflow.images.masks import without_specks
from lesionflow.images.pictures import BadImage, frame_index, is_dicom, reading

Reader = Callable[[str, Scan], list[Segment]]
READERS = {".nii": read_nifti, ".nii.gz": read_nifti, ".nrrd": read_nrrd, ".json": read_shapes}


class OtherFrame(BadImage):
    """An outline of another frame of the same loop."""


def _reader(path: str) -> Reader | None:
    for suffix, reader in READERS.items():
        if path.lower().endswith(suffix):
            return reader
    if not is_dicom(path):
        return None
    from lesionflow.images.annotations.dicom_seg import read_segmentation
    from lesionflow.images.dicom import read_dataset

    return read_segmentation if "SegmentSequence" in read_dataset(path) else None


def read_annotation(
    path: str, picture: str, frame: str, labels: Sequence[str]
) -> Image.Image | None:
    """The lesion in the picture's stored pixels, or None if the file is a picture of a mask."""
    with reading(path):
        if (reader := _reader(path)) is None:
            return None
        scan = open_scan(picture, frame)
        segments = lesion_segments(reader(path, scan), labels)
        index = frame_index(frame, scan.frames)
        if not (here := [s.pixels for s in segments if s.frame in (None, index)]):
            drawn = sorted({s.frame + 1 for s in segments if s.frame is not None})
            raise OtherFrame(
                f"is drawn on frame {', '.join(map(str, drawn))}, and not on frame {index + 1}"
            )
        return Image.fromarray(without_specks(np.any(here, axis=0)))


def outlined_frame(picture: str, masks: Sequence[str], labels: Sequence[str]) -> str:
    """The outlined frame that is nearest a loop's middle, or empty text if none is named."""
    try:
        with reading(picture):
            readers = {path: reader for path in masks if (reader := _reader(path))}
            if not readers or (scan := open_scan(picture, "")).frames == 1:
                return ""
            found = [lesion_segments(read(path, scan), labels) for path, read in readers.items()]
    except BadImage:  # whoever needs the outline says what is wrong with it
        return ""
    frames = sorted({s.frame for segments in found for s in segments if s.frame is not None})
    return str(min(frames, key=lambda at: abs(at - scan.frames // 2)) + 1) if frames else ""
