"""A lopsided synthetic lesion in a square picture, saved by libraries that we do not read with."""

import json
from copy import deepcopy
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.sr.coding import Code

from support import picture, write_dicom

SIDE = 64
LESION, NODE = np.zeros((2, SIDE, SIDE), bool)
LESION[6:12, 20:50] = LESION[6:30, 20:28] = True  # no turn or mirror maps this onto itself
NODE[40:50, 5:12] = True
CORNERS = [[20, 6], [50, 6], [50, 12], [28, 12], [28, 30], [20, 30]]  # of its outermost pixels
CLICKS = [[20.5, 6.5], [49.5, 6.5], [49.5, 11.5], [27.5, 11.5], [27.5, 29.5], [20.5, 29.5]]
STUDY = dict.fromkeys(["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"], "")
STUDY |= dict.fromkeys(["StudyID", "StudyDate", "StudyTime"], "")


def scan(path="a.dcm", seed=0, frames=1, **tags):
    pixels = np.squeeze([picture(seed + frame, (SIDE, SIDE)) for frame in range(frames)])
    uids = pydicom.uid
    kind = uids.UltrasoundImageStorage if frames == 1 else uids.UltrasoundMultiFrameImageStorage
    tags = {"PatientID": "p", "SOPClassUID": kind, **STUDY, **tags}
    return write_dicom(path, pixels, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.3", **tags)


def volume(values, like=None):
    """As a viewer makes it: on the grid of the picture `like`."""
    image = sitk.GetImageFromArray(np.asarray(values, np.uint8))
    if like:
        image.CopyInformation(sitk.ReadImage(like))
    return image


def written(image, path, **fields):
    for key, value in fields.items():
        image.SetMetaData(key, str(value))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path, useCompression=True)
    return path


def slicer_fields(*segments):
    """Each segment is a name, a layer and a value."""
    return {
        f"Segment{number}_{key}": value
        for number, segment in enumerate(segments)
        for key, value in zip(["Name", "Layer", "LabelValue"], segment, strict=False)
    }


def dicom_seg(path, sources, segments, kind="BINARY"):
    """`segments` holds each name's pixels, with a frame for each source or frame of a loop."""
    tissue = Code("85756007", "SCT", "Tissue")
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(segments, 1)
    ]
    pixels = np.stack([np.reshape(p, (-1, SIDE, SIDE)) for p in segments.values()], -1)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    highdicom.seg.Segmentation(
        list(map(pydicom.dcmread, sources)),
        pixels.astype(np.uint8),
        kind,
        descriptions,
        *[highdicom.UID(), 1, highdicom.UID(), 1, "synthetic", "synthetic", "1", "1"],
    ).save_as(path)
    return path


def loop_seg(path, source, frames):
    """highdicom writes no segmentation of an ultrasound loop, so one of a still is extended."""
    still = scan("still.dcm")
    dataset = pydicom.dcmread(dicom_seg(path, [still], {"mass": LESION}))
    drawn, [group] = (
        np.flatnonzero(np.any(frames, (1, 2))),
        dataset.PerFrameFunctionalGroupsSequence,
    )
    dataset.PerFrameFunctionalGroupsSequence = [deepcopy(group) for _ in drawn]
    for group, index in zip(dataset.PerFrameFunctionalGroupsSequence, drawn, strict=True):
        [named] = group.DerivationImageSequence[0].SourceImageSequence
        named.ReferencedSOPInstanceUID = pydicom.dcmread(source).SOPInstanceUID
        named.ReferencedFrameNumber = int(index) + 1
    dataset.NumberOfFrames = len(drawn)
    dataset.PixelData = pydicom.pixels.pack_bits(np.array(frames, np.uint8)[drawn])
    dataset.save_as(path)
    return path


def as_json(path, document):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(document))
    return path


def shape(points=CLICKS, kind="polygon", label="lesion", **others):
    return {"label": label, "points": points, "shape_type": kind, **others}


def labelme(path, *shapes, **others):
    sizes = {"imageHeight": SIDE, "imageWidth": SIDE, "imageData": None, "imagePath": "gone.png"}
    return as_json(path, {"flags": {}, "shapes": shapes or [shape()], **sizes, **others})


def coco(path, outlines):
    """`outlines` holds each file name's annotations."""
    images = [
        {"id": number, "file_name": name, "width": SIDE, "height": SIDE}
        for number, name in enumerate(outlines)
    ]
    annotations = [
        {"image_id": number, "category_id": 1, **annotation}
        for number, found in enumerate(outlines.values())
        for annotation in found
    ]
    categories = [{"id": 1, "name": "mass"}, {"id": 2, "name": "node"}]
    return as_json(path, {"images": images, "annotations": annotations, "categories": categories})


POLYGON = {"segmentation": [np.ravel(CORNERS).tolist()]}
NODE_BOX = {"bbox": [5, 40, 7, 10], "segmentation": []}
