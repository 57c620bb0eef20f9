"""From `index` to `split`: what is read, how often, and what if it has changed meanwhile."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import PngImagePlugin

from lesionflow.cache import WHITE
from lesionflow.cohorts.parts import split_development
from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Geometry, Splitting
from lesionflow.config.root import load
from lesionflow.errors import UserError
from lesionflow.images import inspection
from lesionflow.images.decode import decode_hospital, decode_images
from lesionflow.images.index import index_hospital
from lesionflow.schema.reasons import Reason
from lesionflow.sources import Sources
from support import CLASSES, config_for, hospital, picture, save, write_dicom

CROP = Geometry(size=20, margin=0, orient=False)
INDEX, FOLDER = Path("index.parquet"), Path("north/decoded/crop")


@pytest.fixture
def indexed():
    """A mask, a box, a mask that is missing, and a picture with neither."""
    mask = np.zeros((80, 96), np.uint8)
    mask[10:30, 50:70] = 255
    pd.DataFrame(
        {
            "patient_id": list("abcd"),
            "image": [save(picture(0), "a.bmp"), *(save(picture(1), f"{k}.png") for k in "bcd")],
            "mask": [save(mask, "mask.bmp"), "", "absent.png", ""],
            "box": ["", "5 6 20 30", "", ""],
        }
    ).to_csv("north.csv")
    settings = Hospital(sheet="north.csv", box_format="xywh", bad_images="exclude")
    index_hospital("north", settings, Sources(), 1, INDEX)


def decode():
    decode_hospital(CROP, 1, INDEX, FOLDER)
    return {path.name: path.read_bytes() for path in FOLDER.iterdir()}


def test_masks_and_boxes_become_one_table_of_places(indexed):
    decode()
    assert pd.read_parquet(FOLDER / "lesions.parquet").to_numpy().tolist() == [
        [0, "a.bmp", 50, 10, 70, 30],
        [1, "b.png", 5, 6, 25, 36],
    ]
    rows = pd.read_parquet(FOLDER / "images.parquet")
    assert rows["slot"].tolist() == [0, 1, -1, -1]
    assert rows["problem"].tolist() == ["", "", Reason.BAD_LESION, ""]
    assert rows["problem_detail"][2] == "c.png has the mask absent.png, which does not exist"


def test_another_table_of_places_stands_in_for_masks_and_boxes(indexed):
    found = pd.DataFrame({"position": [3], "left": 4, "top": 8, "right": 24, "bottom": 28})
    rows = decode_images(pd.read_parquet(INDEX), found, CROP, 1, FOLDER)
    assert rows["slot"].tolist() == [-1, -1, -1, 0]
    [crop] = np.load(FOLDER / "pixels.npy")
    np.testing.assert_allclose(crop / WHITE, picture(1)[8:28, 4:24] / 255, atol=1e-4)


def test_decoding_loads_a_picture_once_and_hashes_none(indexed, monkeypatch):
    loads, prepare = [], PngImagePlugin.PngImageFile.load_prepare
    monkeypatch.setattr(
        PngImagePlugin.PngImageFile,
        "load_prepare",
        lambda image: (loads.append(image.fp.name), prepare(image)),
    )
    monkeypatch.setattr(inspection, "file_hash", pytest.fail)
    decode()
    assert loads == ["b.png"]


@pytest.mark.parametrize("name", ["a.bmp", "mask.bmp"])
def test_a_file_replaced_with_its_size_and_date_kept_stops_decoding(indexed, name):
    before = os.stat(name)
    save(picture(7), name)
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert os.stat(name).st_size == before.st_size
    with pytest.raises(UserError, match=r"changed .*\n  - a.bmp\n.*run the same command again"):
        decode()
    assert not any(FOLDER.iterdir())


def test_a_deleted_image_is_a_change_and_not_a_bad_image(indexed):
    os.remove("b.png")
    with pytest.raises(UserError, match=r"changed .*\n  - b.png\n"):
        decode()


def test_a_touch_or_a_hard_link_is_no_change(indexed):
    before = decode()
    os.utime("a.bmp", (0, 0))
    os.link("b.png", "backup.png")
    assert decode() == before


def test_splitting_needs_the_snapshot_and_not_the_folder():
    for k in range(16):
        write_dicom(f"set/{CLASSES[k % 2]}/{k}", picture(k))
    config = load(
        config_for({"north": hospital("n", 1)}) | {"hospitals": {"north": {"folder": "set"}}}
    )
    live, study = Sources(), config.studies["study"]
    index_hospital("north", config.hospitals["north"], live, 1, INDEX)
    decode_hospital(Geometry.of(study), 1, INDEX, FOLDER)
    Path("listing").write_bytes(live.contents["set"])
    shutil.rmtree("set")
    snapshot = Sources({"set": "listing"})
    split_development(Splitting.of(config, study), snapshot, [FOLDER], None, Path("part"))
    assert pd.read_parquet("part/members.parquet")["label"].value_counts().tolist() == [8, 8]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([], "no image under set"),
        (["notes.txt"], "no image under set"),
        (["benign/p1/a.png"], "such as benign/p1"),
    ],
)
def test_unclear_class_folders_are_refused(files, expected):
    Path("set/benign/p1").mkdir(parents=True)
    for name in files:
        Path("set", name).touch()
    with pytest.raises(UserError, match=expected):
        index_hospital("north", Hospital(folder="set"), Sources(), 1, INDEX)
