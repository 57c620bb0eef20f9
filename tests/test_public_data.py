"""The published data sets read with config alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image

from lesionflow.cohorts.exclusions import used
from lesionflow.cohorts.labels import read_labels
from lesionflow.config.hospital import Hospital
from lesionflow.config.sheet import Sheet
from lesionflow.config.target import Target
from lesionflow.images.grain import familiar_grain, is_unfamiliar, measure_grain
from lesionflow.images.index import build_index
from lesionflow.images.pictures import open_picture, read_picture
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sheets.tables import open_table
from lesionflow.sources import Sources
from lookalikes import COPIES, audited, on_another_machine
from support import PUBLIC_DATA, ROOT, Cohorts, needs_public_data

pytestmark = needs_public_data


def example(name, study):
    Path("data").symlink_to(PUBLIC_DATA)
    return Cohorts(yaml.safe_load((ROOT / "config/examples" / name).read_text()), study)


def shown(name):
    picture, white, _ = read_picture(str(PUBLIC_DATA / "dicom" / name))
    return np.asarray(picture) / white


@pytest.mark.parametrize("name", sorted(path.name for path in PUBLIC_DATA.glob("dicom/*")))
def test_every_dicom_sample_decodes_to_a_grey_picture(name):
    grey = shown(name)
    assert grey.ndim == 2
    assert 0 <= grey.min() < grey.max() - 0.5 <= 0.5001


def test_twin_dicom_samples_are_one_picture():
    np.testing.assert_array_equal(shown("US1_J2KR.dcm"), shown("US1_UNCR.dcm"))
    np.testing.assert_array_equal(shown("color-pl.dcm"), shown("color-px.dcm"))


def test_the_audit_finds_busis_duplicates_and_none_in_breast():
    cohorts = example("busi-breast.yaml", "attention")
    for image in ("benign/benign (433).png", "malignant/malignant (145).png"):
        assert "conflicting labels" in cohorts.reason[image]
    assert cohorts.audit["exact_pairs"] == 1
    assert cohorts.audit["near_pairs"] > 140
    assert cohorts.members.query("hospital == 'breast'")["unit"].nunique() == 252


def test_no_two_patients_mammograms_are_merged():
    cohorts = example("cdd-cesm-density.yaml", "density")
    assert cohorts.audit["near_pairs"] == 0
    assert len(cohorts.members) == 2 * len(cohorts.cases) == 264


def test_bright_faint_mammograms_with_a_sharp_skin_line_are_not_merged():
    random, paths = np.random.default_rng(0), sorted(PUBLIC_DATA.glob("cdd-cesm/images/*"))[-60:]
    assert not audited([on_another_machine(Image.open(p).convert("L"), random) for p in paths])


@pytest.mark.parametrize("files", ["cdd-cesm/images/*", "breast-usg/*/case???.png"])
def test_mirrored_halved_jpeg_copies_of_real_pictures_are_found(files):
    pictures = [Image.open(path).convert("L") for path in sorted(PUBLIC_DATA.glob(files))[-20:]]
    copies = map(COPIES["all three"], pictures)
    assert audited([*pictures, *copies]) == {(k, k + 20) for k in range(20)}


def test_cmmd_subtypes():
    sheet = Sheet(
        sheet=str(PUBLIC_DATA / "sheets/CMMD_clinicaldata_revision.xlsx"),
        columns={"patient_id": "ID1"},
    )
    labels = read_labels(open_table(sheet, Sources()).read(["subtype"]), Target(column="subtype"))[
        "label"
    ]
    expected = {"Luminal A": 152, "Luminal B": 376, "HER2-enriched": 135, "Triple-negative": 86}
    assert labels[labels != ""].value_counts().to_dict() == expected


def test_bus_bra_devices_and_patients():
    path = PUBLIC_DATA / "sheets/bus_data.csv"
    columns = {"patient_id": "Case", "image": "{ID}.png", "box": "BBOX", "side": None}
    sheets = open_sheets(Hospital(sheet=str(path), columns=columns, box_format="xywh"), Sources())
    index = build_index("bus_bra", sheets, lambda paths: [{} for _ in paths])
    assert (index["device"].nunique(), index["patient_id"].nunique()) == (
        4,
        pd.read_csv(path)["Case"].nunique(),
    )
    assert not index["problem"].any()


def test_a_model_from_busi_doubts_mammograms_and_hardly_any_of_breast():
    example("busi-breast.yaml", "attention")
    parts = Path("results/studies/attention/parts")
    own, external = (used(pd.read_parquet(path)) for path in sorted(parts.glob("*/rows.parquet")))
    limits = familiar_grain(own.query("cohort == 'train'"))
    pictures = map(open_picture, map(str, PUBLIC_DATA.glob("cdd-cesm/images/*.jpg")))
    grains = [measure_grain(p.grey, p.aspect, p.orientation) for p in pictures]
    mammograms = pd.DataFrame({"grain": grains, "view": "US", "excluded": ""})
    caught, doubted = (is_unfamiliar(images, limits) for images in (mammograms, external))
    print(f"Unfamiliar: {caught.sum()} of {len(caught)}; {doubted.sum()} of {len(doubted)}")
    assert caught.mean() >= 0.95 and doubted.mean() <= 0.02
