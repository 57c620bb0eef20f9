"""Lays a volume's voxels on a picture's pixels, by where its header puts them in space.

Viewers give an outline the grid of the picture that they opened, so its axes run as the picture's.
One that runs otherwise, or is cropped, is taken only if it then lands on the picture. A header
that a script made up fails this, and nothing tells which way round its array was saved.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lesionflow.images.annotations.segments import Plane, Scan, wrong_size
from lesionflow.images.pictures import BadImage

ALIGNED = 0.01  # of a unit vector, or of a pixel's size
ON_A_PIXEL = 0.1
REMEDY = "draw it on this very picture in ITK-SNAP or 3D Slicer, or save it as PNG"


@dataclass(frozen=True)
class Volume:
    voxels: np.ndarray  # three axes of space, and one of layers
    steps: np.ndarray  # a row for each axis of space, in patient space (LPS)
    origin: np.ndarray
    start: np.ndarray | None = None  # of a crop, in the grid that it was drawn on
    drawn_on: np.ndarray | None = None  # that grid's shape


def _size_fault(
    volume: Volume, order: np.ndarray, start: np.ndarray, scan: Scan
) -> BadImage | None:
    """`order` names the axes that run across, down and through the frames."""
    shape = np.array(volume.voxels.shape[:3] if volume.drawn_on is None else volume.drawn_on)[order]
    if shape[2] > scan.frames or (volume.drawn_on is not None and 1 < shape[2] < scan.frames):
        return BadImage(f"has {shape[2]} frames, and its picture has {scan.frames}")
    # A crop begins elsewhere, and either says where or has the picture's own size of pixel.
    spacing = np.linalg.norm(volume.steps, axis=1)[order]
    is_crop = volume.start is not None or (
        np.allclose(spacing[:2], scan.spacing, rtol=ALIGNED) and np.rint(start[:2]).any()
    )
    fits = is_crop and volume.drawn_on is None and (shape[:2] <= scan.size).all()
    return None if fits or tuple(shape[:2]) == scan.size else wrong_size(shape.tolist(), scan)


def _turned(volume: Volume, scan: Scan, plane: Plane) -> tuple[np.ndarray, np.ndarray] | None:
    """The voxels by column, row and frame, and where the first lies; None if off the picture."""
    spacing = np.linalg.norm(volume.steps, axis=1)
    cosines = plane.axes @ (volume.steps / spacing[:, None]).T
    if not np.allclose(cosines, np.rint(cosines), atol=ALIGNED):
        return None
    order = np.abs(cosines).argmax(axis=1)
    voxels = volume.voxels.transpose(*order, 3)
    shape, whole = np.array(voxels.shape[:3]), np.array([*scan.size, scan.frames])
    is_reversed = (cosines[range(3), order] < 0) & (shape > 1)
    voxels = np.flip(voxels, tuple(np.flatnonzero(is_reversed)))
    is_straight = (order == range(3)).all() and not is_reversed.any()
    first = volume.origin + (is_reversed * (shape - 1)) @ volume.steps[order]
    start = plane.axes @ (first - plane.corner) / spacing[order]
    if fault := _size_fault(volume, order, start, scan):
        if is_straight:
            raise fault
        return None
    if is_straight and volume.start is not None:
        return voxels, volume.start * ((shape != whole) | (volume.drawn_on is not None))
    start[(shape == whole) & (is_straight | (whole == 1))] = 0
    at = np.rint(start).astype(int)
    fits = np.allclose(start, at, atol=ON_A_PIXEL) and ((at >= 0) & (at + shape <= whole)).all()
    return (voxels, at) if fits else None


def slices_on(scan: Scan, volume: Volume) -> Iterator[tuple[int | None, np.ndarray]]:
    """Each slice that is drawn on: its frame, and its layers at the picture's height and width."""
    # Some programs ignore the position that a DICOM picture gives.
    tried = (_turned(volume, scan, plane) for plane in [scan.plane, Plane()] if plane)
    if (placed := next(filter(None, tried), None)) is None:
        raise BadImage(
            "does not lie on the picture by the directions and origin in its header, so it may be "
            f"mirrored or turned; {REMEDY}"
        )
    (voxels, (left, top, first)), (width, height) = placed, scan.size
    depth = (
        voxels.shape[2] if volume.drawn_on is None else volume.drawn_on.prod() // (width * height)
    )
    for index in np.flatnonzero(voxels.any(axis=(0, 1, 3))):
        x, y = np.nonzero(voxels[:, :, index].any(axis=-1))
        across, down = x + left, y + top
        if not ((across >= 0) & (across < width) & (down >= 0) & (down < height)).all():
            raise BadImage("is drawn beyond the edge of the picture")
        layers = np.zeros((voxels.shape[3], height, width), voxels.dtype)
        layers[:, down, across] = voxels[x, y, index].T
        yield None if (depth, first + index) == (1, 0) else int(first + index), layers
