"""Reads NIfTI and NRRD label maps, and the segmentations of 3D Slicer."""

import re
from dataclasses import replace
from typing import cast

import numpy as np

from lesionflow.files import Json
from lesionflow.images.annotations.grids import ALIGNED, ON_A_PIXEL, REMEDY, Volume, slices_on
from lesionflow.images.annotations.segments import Scan, Segment
from lesionflow.images.masks import LARGEST_LABEL_NUMBER
from lesionflow.images.pictures import BadImage

FROM_RAS = np.array([-1, -1, 1])
SIGNS = {
    **dict.fromkeys(["ras", "right-anterior-superior"], FROM_RAS),
    **dict.fromkeys(["las", "left-anterior-superior"], np.array([1, -1, 1])),
}
NO_DIRECTIONS = f"does not say in its header which way its axes run; {REMEDY}"


def _label_map(volume: Volume, scan: Scan) -> list[Segment]:
    if volume.voxels.shape[3] > 1 or volume.voxels.dtype.names:
        raise BadImage("has several values for each pixel; save it as a label map")
    values = np.unique(volume.voxels[volume.voxels != 0])
    if len(values) > LARGEST_LABEL_NUMBER:
        raise BadImage(f"holds {len(values)} different values, like a scan; save it as a label map")
    if volume.voxels.all() and len(values) > 1:
        raise BadImage("has no background of 0; save it as a label map")
    return [
        Segment("", f"{value:g}", pixels == value, frame)
        for frame, [pixels] in slices_on(scan, volume)
        for value in values
    ]


def read_nifti(path: str, scan: Scan) -> list[Segment]:
    import nibabel

    image = cast(nibabel.Nifti1Image, nibabel.load(path))
    forms = [image.get_sform(coded=True), image.get_qform(coded=True)]
    affines = [affine for affine, code in forms if code]
    if not affines:
        raise BadImage(NO_DIRECTIONS)
    if len(set(map(nibabel.aff2axcodes, affines))) > 1:
        raise BadImage(f"has two orientations in its header that disagree; {REMEDY}")
    voxels = np.asarray(image.dataobj)
    width, height, depth, times = (*voxels.shape, 1, 1)[:4]
    frames = times if depth == 1 else depth  # a cine's may be either
    *steps, origin = affines[0][:3].T * FROM_RAS
    volume = Volume(voxels.reshape(width, height, frames, -1), np.array(steps), origin)
    return _label_map(volume, scan)


def _nrrd_volume(voxels: np.ndarray, header: Json, scan: Scan) -> Volume:
    if "space directions" not in header:
        if scan.size[0] == scan.size[1] or voxels.shape[:2] != scan.size:
            raise BadImage(NO_DIRECTIONS)
        return Volume(voxels.reshape(*scan.size, -1, 1), np.eye(3), np.zeros(3))
    directions = header["space directions"]
    spatial = np.flatnonzero(~np.isnan(directions).any(axis=1))
    signs = SIGNS.get(header.get("space", "").lower(), 1)
    vectors = np.array(
        [header.get("space origin", 0 * directions[spatial[0]]), *directions[spatial]]
    )
    origin, *steps = np.pad(vectors, [(0, 0), (0, 3 - vectors.shape[1])]) * signs
    voxels = np.moveaxis(voxels, spatial, range(len(spatial)))
    if len(spatial) == 2:
        voxels, steps = voxels[:, :, None], [*steps, np.cross(*steps)]
    return Volume(voxels.reshape(*voxels.shape[:3], -1), np.array(steps), origin)


def _with_slicer_crop(volume: Volume, header: Json) -> Volume:
    """3D Slicer may save only the part that is drawn on, with the grid of the whole picture."""
    parameters = header.get("Segmentation_ConversionParameters", "")
    if not (geometry := re.search(r"Reference image geometry\|([^|]+)\|", parameters)):
        offset = np.array(header.get("Segmentation_ReferenceImageExtentOffset", "").split(), int)
        return replace(volume, start=offset) if offset.any() else volume
    numbers = np.array(geometry[1].strip(";").split(";"), float)
    *steps, origin = numbers[:12].reshape(3, 4).T * FROM_RAS
    lowest, highest = numbers[16:].astype(int).reshape(3, 2).T
    to_index = np.linalg.inv(steps)
    start = (volume.origin - origin) @ to_index - lowest
    is_same_grid = np.allclose(volume.steps @ to_index, np.eye(3), atol=ALIGNED)
    if not (is_same_grid and np.allclose(start, np.rint(start), atol=ON_A_PIXEL)):
        return volume  # resampled since, so only its own position counts
    return replace(volume, start=np.rint(start).astype(int), drawn_on=highest - lowest + 1)


def read_nrrd(path: str, scan: Scan) -> list[Segment]:
    import nrrd

    with open(path, "rb") as stream:
        # Given bytes, pynrrd drops the accents from a segment's name.
        header = nrrd.read_header(line.decode(errors="replace") for line in stream)
        voxels = nrrd.read_data(header, stream, path)
    if not voxels.any():
        return []
    volume = _with_slicer_crop(_nrrd_volume(voxels, header, scan), header)
    numbers = [found[1] for key in header if (found := re.fullmatch(r"Segment(\d+)_Name", key))]
    if not numbers:
        return _label_map(volume, scan)
    segments = []
    for frame, layers in slices_on(scan, volume):
        for number in numbers:
            # Before version 4.11, each segment had a layer of its own.
            layer = header.get(f"Segment{number}_Layer", number if len(layers) > 1 else 0)
            value = header.get(f"Segment{number}_LabelValue", "1")
            pixels = layers[int(layer)] == int(value)
            segments.append(Segment(header[f"Segment{number}_Name"], value, pixels, frame))
    return segments
