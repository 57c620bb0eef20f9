"""One lesion gives the same pixels, whichever tool saved it."""

import base64
from itertools import groupby
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image

from drawings import (
    LESION,
    NODE,
    NODE_BOX,
    POLYGON,
    SIDE,
    as_json,
    coco,
    dicom_seg,
    labelme,
    loop_seg,
    scan,
    shape,
    slicer_fields,
    volume,
    written,
)
from lesionflow.images.lesions import drawn_outline
from lesionflow.images.pictures import BadImage
from support import picture, save

BOTH = LESION + 2 * NODE
OBLIQUE = {
    "SOPClassUID": pydicom.uid.MRImageStorage,  # whose position ITK reads
    "ImageOrientationPatient": [0, 0.6, 0.8, -1, 0, 0],
    "ImagePositionPatient": [30, -7, 12],
    "PixelSpacing": [0.2, 0.1],
    "SliceThickness": 1,
    "FrameOfReferenceUID": "1.2.9",
}
volumes = pytest.mark.parametrize("name", ["m.nii.gz", "m.nrrd"])


def outline(mask, *labels, path=None, frame=""):
    path = path or save(picture(0, (SIDE, SIDE)), "a.png")
    row = {"path": path, "frame": frame, "masks": [mask], "mask_labels": labels, "box": ""}
    return drawn_outline(row)


def loop(**drawn):
    frames = np.zeros((5, SIDE, SIDE), np.uint8)
    for name, pixels in drawn.items():
        frames[int(name[-1]) - 1] = pixels
    return frames


def test_a_row_gives_its_masks_or_else_its_box_or_nothing():
    path, masks = save(picture(0, (SIDE, 80)), "a.png"), [[], []]
    rows = pd.DataFrame({"path": path, "frame": "", "masks": masks, "box": ["5,40,7,10", ""]})
    boxed, bare = rows.assign(box_format="xywh").to_dict("records")
    assert np.array_equal(drawn_outline(boxed), np.pad(NODE, [(0, 0), (0, 16)]))
    assert drawn_outline(bare) is None


GRIDS = {
    "flat": lambda: volume(LESION),
    "one slice": lambda: volume([LESION]),
    "mirrored": lambda: sitk.Flip(volume(LESION), [True, False]),
    "upside down": lambda: sitk.Flip(volume([LESION]), [False, True, False]),
    "as RAS": lambda: sitk.DICOMOrient(volume([LESION]), "RAS"),
    "transposed": lambda: sitk.PermuteAxes(volume(LESION), [1, 0]),
    "slices first": lambda: sitk.DICOMOrient(volume([LESION]), "SAL"),
    "cropped": lambda: volume([LESION])[18:55, 4:33],
    "cropped and turned": lambda: sitk.DICOMOrient(volume([LESION])[18:55, 4:33], "ALS"),
}


@volumes
@pytest.mark.parametrize("grid", GRIDS)
def test_axes_come_from_the_header(name, grid):
    assert np.array_equal(outline(written(GRIDS[grid](), name)), LESION)


@volumes
@pytest.mark.parametrize("tags", [{}, OBLIQUE], ids=["plain", "oblique"])
def test_an_outline_on_a_dicom_follows_its_position(name, tags):
    path = scan(**tags)
    drawn = volume([LESION], like=path)
    for image in [drawn, sitk.DICOMOrient(drawn, "RAS"), drawn[18:55, 4:33], volume(LESION)]:
        assert np.array_equal(outline(written(image, name), path=path), LESION)


def test_a_whole_volume_may_have_any_spacing_and_origin():
    image = volume(LESION)
    image.SetSpacing([0.07, 0.09])
    image.SetOrigin([-20, 3])
    assert np.array_equal(outline(written(image, "m.nii")), LESION)


def test_nrrd_in_another_space_is_converted():
    header = {"space": "right-anterior-superior", "space directions": np.diag([-1, -1, 1])}
    nrrd.write("m.nrrd", LESION.T[..., None].astype(np.uint8), header)
    assert np.array_equal(outline("m.nrrd"), LESION)


def scripted(affine, qform=None):
    image = nibabel.Nifti1Image(LESION.astype(np.uint8), affine)
    image.set_qform(qform, code=int(qform is not None))
    image.to_filename("m.nii")
    return "m.nii"


def changed(image, **settings):
    for name, value in settings.items():
        getattr(image, f"Set{name}")(value)
    return written(image, "m.nrrd")


REFUSED = {
    "mirrored or turned": [
        lambda: scripted(np.eye(4)),
        lambda: changed(volume(LESION), Direction=[1, 0, 0, -1]),
        lambda: changed(volume(LESION), Direction=[0.8, -0.6, 0.6, 0.8]),
    ],
    "which way its axes run": [
        lambda: scripted(None),
        lambda: nrrd.write("m.nrrd", LESION.astype(np.uint8)) or "m.nrrd",
    ],
    "two orientations": [lambda: scripted(np.diag([-1, -1, 1, 1]), np.eye(4))],
    "is 32 by 32 pixels, and not 64 by 64": [
        lambda: written(sitk.Shrink(volume(LESION), [2, 2]), "m.nii"),
        lambda: written(volume(LESION[:32, :32]), "m.nrrd"),
        lambda: labelme("m.json", imageWidth=32, imageHeight=32),
    ],
    "has 5 frames, and its picture has 1": [lambda: written(volume(loop(f3=LESION)), "m.nii")],
    "like a scan": [lambda: written(volume(picture(0, (SIDE, SIDE))), "m.nii")],
    "is empty": [
        lambda: written(volume([[[0]]]), "m.seg.nrrd"),
        lambda: written(volume(0 * LESION), "m.nii"),
        lambda: coco("m.json", {"a.png": []}),
    ],
    "only points and lines": [lambda: labelme("m.json", shape(kind="linestrip"))],
    "far outside": [lambda: coco("m.json", {"a.png": [{"bbox": [5, 5, 900, 900]}]})],
    "lists no pictures": [lambda: coco("m.json", {"b.png": [POLYGON]})],
    "lists 2 pictures": [lambda: coco("m.json", {"x/a.png": [POLYGON], "y/a.png": [NODE_BOX]})],
    "neither a LabelMe nor a COCO": [lambda: as_json("m.json", [1, 2])],
    "cannot be read": [lambda: Path("m.nii.gz").write_text("cut short") and "m.nii.gz"],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_could_be_misread_is_refused_with_its_cause(cause):
    for write in REFUSED[cause]:
        with pytest.raises(BadImage, match=cause):
            outline(write())


def reference(width=SIDE, depth=1):
    """Slicer's note of the picture's grid, in RAS, for pixels of 0.5 mm from (10, 20, 0) in LPS."""
    geometry = f"-0.5;0;0;-10;0;-0.5;0;-20;0;0;1;0;0;0;0;1;0;{width - 1};0;63;0;{depth - 1};"
    return {"Segmentation_ConversionParameters": f"A|1|b&Reference image geometry|{geometry}|c&"}


def in_slicer(frames):
    image = volume(frames)
    image.SetSpacing([0.5, 0.5, 1])
    image.SetOrigin([10, 20, 0])
    return image


def test_slicers_cropped_extent_goes_back_to_its_place():
    offset, names = {"Segmentation_ReferenceImageExtentOffset": "20 6 0"}, slicer_fields(["mass"])
    for fields in [offset, reference(), offset | reference()]:
        mask = written(in_slicer([LESION])[20:50, 6:30], "m.seg.nrrd", **fields, **names)
        assert np.array_equal(outline(mask), LESION)
    padded = sitk.ConstantPad(in_slicer([LESION]), [1, 1, 1], [1, 1, 1])
    assert np.array_equal(outline(written(padded, "m.seg.nrrd", **reference(), **names)), LESION)
    with pytest.raises(BadImage, match="is 80 by 64 pixels"):
        outline(written(in_slicer([LESION])[20:50, 6:30], "m.seg.nrrd", **reference(80)))


def layered(*segments):
    image = sitk.Compose(volume([LESION | NODE]), volume([LESION]))
    return written(image, "m.seg.nrrd", **slicer_fields(*segments))


def test_layered_segments_are_chosen_by_name():
    for segments in [(["all", 0, 1], ["Läsion", 1, 1]), (["all"], ["Läsion"])]:
        assert np.array_equal(outline(layered(*segments), "läsion"), LESION)
    with pytest.raises(BadImage, match=r"several segments of the value 1.*name"):
        outline("m.seg.nrrd", "1")


NAMED = {
    "slicer": lambda: written(
        volume([BOTH]), "m.seg.nrrd", **slicer_fields(["mass", 0, 1], ["node", 0, 2], ["x", 0, 3])
    ),
    "coco": lambda: coco("m.json", {"a.png": [POLYGON, NODE_BOX | {"category_id": 2}]}),
    **{
        kind: lambda kind=kind: dicom_seg("m", ["a.dcm"], {"mass": LESION, "node": NODE}, kind)
        for kind in ("BINARY", "FRACTIONAL", "LABELMAP")
    },
}


@pytest.mark.parametrize("tool", NAMED)
def test_segments_are_chosen_by_name_or_value(tool):
    path, mask = scan(), NAMED[tool]()
    assert np.array_equal(outline(mask, "Mass", path=path), LESION)
    assert np.array_equal(outline(mask, "2", path=path), NODE)
    assert np.array_equal(outline(mask, "mass", "2", path=path), LESION | NODE)
    with pytest.raises(BadImage, match=r'several labels \(1 "mass", 2 "node"\)'):
        outline(mask, path=path)
    with pytest.raises(BadImage, match="none of the labels"):
        outline(mask, "cyst", path=path)


def test_plain_masks_may_be_mixed_with_named_ones():
    for mask in [save(LESION, "m.png"), written(volume(LESION), "m.nii"), labelme("m.json")]:
        assert np.array_equal(outline(mask, "mass"), LESION)
    assert np.array_equal(outline(written(volume(BOTH), "m.nii"), "mass", "2"), NODE)
    for mask in [save(BOTH.astype(np.uint8), "m.png"), "m.nii"]:
        with pytest.raises(BadImage, match="`mask_labels`"):
            outline(mask, "mass")


LOOPS = {
    "nifti": lambda frames: written(volume(frames, like="a.dcm"), "m.nii"),
    "backwards": lambda frames: written(sitk.Flip(volume(frames), [False, False, True]), "m.nrrd"),
    "in time": lambda frames: written(sitk.JoinSeries([volume([f]) for f in frames]), "m.nii"),
    "slicer": lambda frames: written(
        in_slicer(frames)[2:60, 3:55, 1:], "m.nrrd", **reference(depth=5)
    ),
    "seg": lambda frames: loop_seg("m.dcm", "a.dcm", frames),
}


@pytest.mark.parametrize("tool", LOOPS)
def test_a_loops_outline_is_read_at_its_frame(tool):
    path, mask = scan(frames=5), LOOPS[tool](loop(f2=LESION, f5=NODE))
    assert np.array_equal(outline(mask, path=path, frame="2"), LESION)
    assert np.array_equal(outline(mask, path=path, frame="5"), NODE)
    with pytest.raises(BadImage, match="drawn on frame 2, 5, and not on frame 4"):
        outline(mask, path=path, frame="4")


def test_a_segmentation_belongs_to_the_picture_that_it_names():
    first, second = (
        scan(f"{z}.dcm", **OBLIQUE | {"ImagePositionPatient": [0, 0, z]}) for z in (0, 5)
    )
    mask = dicom_seg("m.dcm", [first, second], {"mass": [LESION, NODE]})
    assert np.array_equal(outline(mask, path=first), LESION)
    assert np.array_equal(outline(mask, path=second), NODE)
    with pytest.raises(BadImage, match="drawn on another picture"):
        outline(mask, path=scan())


def test_a_segmentation_that_runs_another_way_is_turned_back():
    path = scan(**OBLIQUE)
    dataset = pydicom.dcmread(dicom_seg("m.dcm", [path], {"mass": LESION[::-1]}))
    [turn] = dataset.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence
    [place] = dataset.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence
    turn.ImageOrientationPatient, place.ImagePositionPatient = (
        [0, 0.6, 0.8, 1, 0, 0],
        [17.4, -7, 12],
    )
    dataset.save_as("m.dcm")
    assert np.array_equal(outline("m.dcm", path=path), LESION)


def test_labelme_shapes_are_filled():
    patch = base64.b64encode(Path(save(LESION[6:30, 20:50], "p.png")).read_bytes()).decode()
    calliper, box = shape([[1, 1], [60, 60]], "line"), shape([[11, 49], [5, 40]], "rectangle")
    assert np.array_equal(outline(labelme("m.json", shape(), calliper, box)), LESION | NODE)
    painted = shape([[20, 6], [49, 29]], "mask", mask=patch)
    assert np.array_equal(outline(labelme("m.json", painted)), LESION)
    disc = outline(labelme("m.json", shape([[40, 20], [43, 24]], "circle")))
    assert Image.fromarray(disc).getbbox() == (35, 15, 46, 26) and not disc[15, 35]


def test_labelme_draws_on_the_upright_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(picture(0, (SIDE, SIDE)), "a.jpg", exif=exif)
    assert np.array_equal(outline(labelme("m.json"), path=path), np.rot90(LESION))


def test_coco_runs_go_down_the_columns():
    runs = [len(list(run)) for _, run in groupby(LESION.T.ravel())]
    counted = {"segmentation": {"size": [SIDE, SIDE], "counts": runs}}
    mask = coco("m.json", {"D:\\scans\\x\\a.png": [counted], "y/a.png": [NODE_BOX]})
    for folder, expected in {"x": LESION, "y": NODE}.items():
        path = save(picture(0, (SIDE, SIDE)), f"{folder}/a.png")
        assert np.array_equal(outline(mask, path=path), expected)
