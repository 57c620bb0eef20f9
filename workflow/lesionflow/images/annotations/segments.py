"""What every annotation format is read into, and which of its segments are the lesion."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lesionflow.images.masks import is_plain
from lesionflow.images.pictures import BadImage, is_dicom, open_frame, stored_size

LESION = "lesion"  # a label that says for itself what it marks
MOST_LISTED = 8


@dataclass(frozen=True)
class Plane:
    """Where a picture lies in DICOM's patient space. The default is ITK's."""

    axes: np.ndarray = field(default_factory=lambda: np.eye(3))  # across, down, through the frames
    corner: np.ndarray = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True)
class Scan:
    """The picture that an annotation is laid on."""

    path: str
    size: tuple[int, int]
    frames: int = 1
    uid: str = ""
    plane: Plane | None = None
    spacing: tuple[float, float] = (1, 1)  # across and down


@dataclass(frozen=True)
class Segment:
    name: str
    value: str
    pixels: np.ndarray  # true on the lesion, in the stored picture's rows and columns
    frame: int | None = None  # from 0; none if the file does not say

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.value, self.name and f'"{self.name}"']))


def plane_of(orientation: Sequence[float], position: Sequence[float]) -> Plane:
    across, down = np.array(orientation, float).reshape(2, 3)
    return Plane(np.array([across, down, np.cross(across, down)]), np.array(position, float))


def open_scan(path: str, frame: str) -> Scan:
    size = stored_size(path, frame)
    if not is_dicom(path):
        with open_frame(path, frame) as image:
            return Scan(path, size, getattr(image, "n_frames", 1) if image.format == "TIFF" else 1)
    from lesionflow.images.dicom import frame_count, read_dataset

    dataset = read_dataset(path)
    orientation, position = map(dataset.get, ("ImageOrientationPatient", "ImagePositionPatient"))
    plane = plane_of(orientation, position or (0, 0, 0)) if orientation else None
    spacing = np.array(dataset.get("PixelSpacing") or dataset.get("ImagerPixelSpacing") or 1, float)
    down, across = np.resize(spacing, 2)
    uid = str(dataset.get("SOPInstanceUID", ""))
    return Scan(path, size, frame_count(dataset), uid, plane, (across, down))


def wrong_size(size: Sequence[int], scan: Scan) -> BadImage:
    return BadImage("is {} by {} pixels, and not {} by {}".format(*size[:2], *scan.size))


def lesion_segments(segments: list[Segment], wanted: Sequence[str]) -> list[Segment]:
    """Those that `mask_labels` names, by name or value, or else the file's only label."""
    segments = [segment for segment in segments if segment.pixels.any()]
    if not segments:
        raise BadImage("is empty")
    listing = ", ".join(list(dict.fromkeys(segment.label for segment in segments))[:MOST_LISTED])
    for value in wanted:
        if len({s.name.casefold() for s in segments if s.value == value}) > 1:
            raise BadImage(
                f"has several segments of the value {value} ({listing}); "
                "give the lesion's name in `mask_labels`"
            )
    names = {label.strip().casefold() for label in wanted}
    if chosen := [s for s in segments if names & {s.name.strip().casefold(), s.value}]:
        return chosen
    only, *others = {segment.name.strip().casefold() or segment.value for segment in segments}
    is_unnamed = not segments[0].name
    if not others and (not wanted or only == LESION or (is_unnamed and is_plain(only, wanted))):
        return segments
    if wanted:
        raise BadImage(f"has none of the labels in `mask_labels`, only {listing}")
    raise BadImage(f"has several labels ({listing}); set `mask_labels` to the lesion's")
