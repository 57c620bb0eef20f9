"""Each annotation reaches its own picture, or is listed with a reason."""

import base64
import io
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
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
    volume,
    written,
)
from lesionflow.config.hospital import Hospital
from lesionflow.errors import UserError
from lesionflow.images.index import build_index
from lesionflow.images.inspection import inspect_files, refuse_changed
from lesionflow.images.lesions import drawn_outline
from lesionflow.inference.inputs import index_rows
from lesionflow.pipeline.graph.cohorts import check_page
from lesionflow.schema.reasons import Reason
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sources import Sources
from support import CLASSES, STUDY, config_for, in_process, picture, save

UNCONFIRMED = {"flags": {"model-labelled": True}}


def indexed(**keys):
    sheets = open_sheets(Hospital(**keys), Sources())
    return build_index("north", sheets, partial(inspect_files, threads=1))


def outlines(index):
    def known(row):
        found = drawn_outline(row._asdict())
        shapes = {"lesion": LESION, "node": NODE, "none": None}
        return next(name for name, pixels in shapes.items() if np.array_equal(found, pixels))

    return {row.image: known(row) for row in index[index["excluded"] == ""].itertuples()}


def unused(index):
    rows = index[index["excluded"] == Reason.STRAY_ANNOTATION]
    return dict(zip(rows["image"], rows["excluded_detail"], strict=True))


def export(*patients, **columns):
    pd.DataFrame({"patient_id": patients, **columns}).to_csv("s.csv", index=False)
    return [scan(f"export/{p}/IM1", seed, PatientID=p) for seed, p in enumerate(patients)]


def png(path, seed=0):
    return save(picture(seed, (SIDE, SIDE)), path)


def test_an_export_joins_its_annotations_by_uid_or_by_name():
    a, b, *_ = export(*"abcdef")
    dicom_seg("export/segmentations/77", [a], {"mass": LESION})
    written(volume(NODE), f"drawn/{pydicom.dcmread(b).SOPInstanceUID}.nii.gz")
    written(volume(LESION), "drawn/c/IM1.seg.nrrd")
    written(volume(picture(0, (SIDE, SIDE))), "drawn/c/IM1.nrrd")
    save(NODE, "export/d/IM1_mask.png")
    coco("all.json", {"e/IM1.png": [POLYGON], "f/IM1.png": [], "lost.png": [POLYGON]})
    written(volume(LESION), "drawn/IM1.nii")
    dicom_seg("drawn/other.dcm", [scan("elsewhere.dcm")], {"mass": LESION})
    Path("drawn/notes.txt").write_text("to do")
    index = indexed(sheet="s.csv", folder="export", annotations=["drawn", "all.json"])
    expected = ["lesion", "node", "lesion", "node", "lesion", "none"]
    assert outlines(index) == {f"{p}/IM1": name for p, name in zip("abcdef", expected, strict=True)}
    assert unused(index) == {
        "IM1.nii": "fits 6 pictures",
        "c/IM1.nrrd": "its picture has another outline",
        "other.dcm": "names no picture here",
        "notes.txt": "is of no known format",
        "all.json": "its entry lost.png names no picture here",
    }
    assert len(index) == 11


def test_an_outline_never_goes_to_another_patients_picture_of_its_name():
    export("a", "b")
    Path("export/b/IM1").rename("export/b/IM2")
    written(volume(LESION), "export/b/IM1.nii")
    index = indexed(sheet="s.csv", folder="export")
    assert set(outlines(index).values()) == {"none"}
    assert unused(index) == {"b/IM1.nii": "names no picture here"}


def test_both_copies_of_an_exported_picture_take_its_outline():
    [path] = export("a")
    shutil.copy(path, "export/a/again")
    dicom_seg("export/seg.dcm", [path], {"mass": LESION})
    assert list(outlines(indexed(sheet="s.csv", folder="export")).values()) == ["lesion"] * 2


def test_an_exports_sheet_may_name_the_masks():
    export("a", "b", mask=[written(volume(LESION), "m/1.nii"), save(NODE, "m/2.png")])
    assert outlines(indexed(sheet="s.csv", folder="export")) == {"a/IM1": "lesion", "b/IM1": "node"}


def test_a_loop_is_used_at_the_frame_that_was_outlined():
    export("a")
    path = scan("export/a/IM1", frames=5, PatientID="a")
    loop_seg("export/seg.dcm", path, [LESION])
    index = indexed(sheet="s.csv", folder="export")
    assert (list(index["frame"]), outlines(index)) == (["1"], {"a/IM1": "lesion"})


def test_class_folders_take_annotations_beside_their_pictures():
    for name in ["benign/a", "malignant/a", "benign/b", "benign/c", "benign/c_2"]:
        png(f"images/{name}.png")
    labelme("images/benign/a.json")
    written(volume(NODE), "images/malignant/a_mask.nii.gz")
    labelme("images/benign/renamed.json", imagePath="..\\benign\\b.png")
    written(volume(NODE), "images/benign/c_2.nrrd")
    dicom_seg("images/benign/e.dcm", [scan("images/benign/d.dcm")], {"mass": LESION})
    as_json("images/benign/c.json", {"probe": "linear"})
    Path("images/benign/cut.json").write_text('{"shapes": [')
    index = indexed(folder="images")
    assert outlines(index) == {
        **dict.fromkeys(["benign/a.png", "benign/b.png", "benign/d.dcm"], "lesion"),
        **dict.fromkeys(["malignant/a.png", "benign/c_2.png"], "node"),
        "benign/c.png": "none",
    }
    assert unused(index)["benign/cut.json"].startswith("cannot be read")
    assert list(index["image"][index["excluded"] == Reason.NOT_AN_IMAGE]) == ["benign/c.json"]


def test_one_coco_file_serves_a_sheet_either_way():
    images = [png("x/a.png"), png("y/a.png"), png("z/a.png")]
    coco("all.json", {"x/a.png": [POLYGON], "y/a.png": [NODE_BOX]})
    expected = dict(zip(images, ["lesion", "node", "none"], strict=True))
    sheet = pd.DataFrame({"patient_id": list("xyz"), "image": images})
    sheet.to_csv("s.csv", index=False)
    assert outlines(indexed(sheet="s.csv", annotations="all.json")) == expected
    index, _ = index_rows({"device_crops": {}}, {}, sheet.assign(mask="all.json"))
    assert outlines(index) == expected
    with pytest.raises(UserError, match=r"al\.json does not exist\. Correct `annotations`"):
        indexed(sheet="s.csv", annotations="al.json")


def test_a_models_outline_is_marked_and_yields_to_a_drawn_one():
    for name, flag in {"a": True, "b": False, "c": True}.items():
        png(f"images/benign/{name}.png")
        labelme(f"images/benign/{name}.json", flags={"model-labelled": flag})
    save(NODE, "images/benign/c_mask.png")
    index = indexed(folder="images")
    assert list(outlines(index).values()) == ["lesion", "lesion", "node"]
    assert list(index["image"][index["model_labelled"]]) == ["benign/a.png"]
    assert unused(index) == {"benign/c.json": "its picture has another outline"}


@pytest.mark.parametrize("name", ["a.nii", "a_mask.nii"])
def test_a_corrected_outline_is_never_merged_with_a_persons_own(name):
    png("images/benign/a.png")
    labelme("images/benign/a.png.json", flags={"model-labelled": False})
    written(volume(NODE), f"images/benign/{name}")
    index = indexed(folder="images")
    assert outlines(index) == {"benign/a.png": "node"}
    assert unused(index) == {"benign/a.png.json": "its picture has another outline"}


def test_a_joined_annotation_that_changes_after_indexing_is_noticed():
    png("images/benign/a.png")
    written(volume(LESION), "images/benign/a.nii")
    index = indexed(folder="images")
    refuse_changed(index, 1)
    written(volume(NODE), "images/benign/a.nii")
    with pytest.raises(UserError, match="changed while they were waiting"):
        refuse_changed(index, 1)


def test_an_export_is_cropped_by_its_annotations_and_the_check_page_draws_them():
    patients = [f"p{number}" for number in range(20)]
    config = config_for(
        {"s": pd.DataFrame()}, {"folder": "export", "annotations": "drawn"}, crop="lesion"
    )
    export(*patients, diagnosis=CLASSES * 10)
    for patient in patients[1:]:
        labelme(f"drawn/{patient}/IM1.json", **UNCONFIRMED)
    in_process(config, check_page, "study")
    page = (STUDY / "private/check.html").read_text()
    assert "Model-labelled outlines that no one has confirmed: 19 lines" in page
    whole = re.findall(r'<figure><div><img src="data:image/jpeg;base64,([^"]+)"', page)[-1]
    shown = np.asarray(Image.open(io.BytesIO(base64.b64decode(whole))), int)
    is_yellow = shown[..., 0] - shown[..., 2] > 110
    assert Image.fromarray(is_yellow).getbbox() == pytest.approx((18, 4, 52, 32), abs=1)
    assert not is_yellow[8:28, 22:26].any()

    labelme("drawn/p0/IM1.json")
    assert in_process(config, check_page, "study")["index"] == 1
    assert len(pd.read_parquet(STUDY / "cohorts.parquet")) == 20
