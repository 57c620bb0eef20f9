"""Which files enter a hospital's index: their kind, their view, and whether the sheet agrees."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesionflow.config.hospital import Hospital
from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError
from lesionflow.folders import walk
from lesionflow.images.geometry import decode_image
from lesionflow.images.index import build_index
from lesionflow.images.inspection import inspect_header
from lesionflow.images.pictures import read_header
from lesionflow.report.check import _left_out_kinds
from lesionflow.schema.reasons import Reason
from lesionflow.sheets.hospital import open_sheets
from lesionflow.sources import Sources
from support import CLASSES, Cohorts, config_for, hospital, item, picture, region, save, write_dicom

GREY = picture(0)
NATIVE = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.6.1"}


def index(rows=None, **settings):
    if rows is not None:
        pd.DataFrame(rows).to_csv("north.csv", index=False)
        settings["sheet"] = "north.csv"
    sheets = open_sheets(Hospital(**settings), Sources())
    return build_index("north", sheets, lambda files: map(inspect_header, files))


def fates(table, column="excluded"):
    return dict(zip(table["image"], table[column], strict=True))


def ultrasound(bits):
    return NATIVE | {"ImageType": ["ORIGINAL", "PRIMARY", "BREAST", bits]}


def mammogram(*image_type, **tags):
    kind = ["DERIVED", "PRIMARY", *image_type]
    return {"Modality": "MG", "ViewPosition": "CC", "ImageType": kind} | tags


def modified(code):
    return mammogram(ViewCodeSequence=[item(ViewModifierCodeSequence=[item(CodeValue=code)])])


@pytest.mark.parametrize(
    ("tags", "kinds"),
    [
        (ultrasound("0001"), []),
        (ultrasound("0401"), []),
        (ultrasound("001D"), ["doppler"]),
        (ultrasound("0003"), ["m_mode"]),
        (ultrasound("0041"), ["rendering_3d"]),
        (ultrasound("0211"), ["elastography", "doppler"]),
        (ultrasound("0000"), ["secondary_capture"]),
        (ultrasound("0001") | {"SeriesDescription": "Breast with elastography and biopsy"}, []),
        *(
            (NATIVE | {"SeriesDescription": name}, kinds)
            for name, kinds in {
                "US GUIDED CORE BIOPSY LT BREAST WITH CLIP": ["biopsy"],
                "Specimen": ["specimen"],
                "CEUS": ["contrast"],
                "US breast +/- biopsy": [],
                "Breast elastography": [],
            }.items()
        ),
        (NATIVE | {"ContrastBolusAgent": "SonoVue"}, ["contrast"]),
        (NATIVE | {"ContrastBolusAgent": "None"}, []),
        *(
            (mammogram(SeriesDescription=name), kinds)
            for kinds, names in [
                (["tomosynthesis"], ["L CC Breast Tomosynthesis Image"]),
                (["biopsy"], ["L CC POST CLIP", "Wire Localization", "NEEDLE LOC", "Biopsie"]),
                (["contrast"], ["L CC DES", "INSIGHT CEM L CC", "Galactogram L CC"]),
                (["specimen"], ["Praeparat", "Präparat"]),
                ([], ["Mammographie des seins", "Screening Tomosynthesis", "CEM low energy"]),
                ([], ["L CC nipple marker", "Screening with CAD"]),
            ]
            for name in names
        ),
        (mammogram(StudyDescription="Biopsy", ProtocolName="Breast Tomosynthesis Image"), []),
        (mammogram(PaddleDescription="5x5 STANDARD BIOPSY"), ["biopsy"]),
        (mammogram(ConversionType="WSD", SeriesDescription="CAD result"), ["secondary_capture"]),
        (modified("399161006"), ["rolled_or_tangential"]),  # cleavage
        ({"Modality": "OT"}, ["secondary_capture"]),
        ({"ConversionType": "WSD"}, ["secondary_capture"]),
        ({"ConversionType": "WSD", "SequenceOfUltrasoundRegions": [region(0, 0, 9, 9)]}, []),
        (mammogram(ConversionType="DF"), []),
        (mammogram(ConversionType="SD"), ["secondary_capture"]),
        (mammogram("TOMO_2D", "LEFT"), []),
        (mammogram("TOMO_PROJ"), ["tomosynthesis"]),
        (mammogram("TOMOSYNTHESIS", "GENERATED_2D"), ["synthetic_2d"]),
        (mammogram(SeriesDescription="L CC C-View"), ["synthetic_2d"]),
        (mammogram("POST_CONTRAST", "", "LOW_ENERGY"), []),
        (mammogram("POST_CONTRAST", "SUBTRACTION"), ["contrast"]),
        (mammogram("", "RECOMBINED"), ["contrast"]),
        *(
            (mammogram(term), ["biopsy"])
            for term in ("STEREO_PLUS", "PREFIRE", "POSTBIOPSY_MINUS", "POSTMARKER", "TOMO_SCOUT")
        ),
        (mammogram(ViewCodeSequence=[item(CodeValue="G-8310")]), ["specimen"]),
        (modified("399197002"), ["rolled_or_tangential"]),
        (modified("399209000"), []),  # implant displaced
        (mammogram(EstimatedRadiographicMagnificationFactor=1.07), []),
        (mammogram(EstimatedRadiographicMagnificationFactor=1.8), ["spot_or_magnified"]),
        (mammogram(SeriesDescription="R SCC"), ["spot_or_magnified"]),
    ],
)
def test_the_header_says_what_a_picture_is(tags, kinds):
    assert read_header(write_dicom("a.dcm", GREY, **tags))["kinds"] == kinds


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"AcquisitionDeviceProcessingDescription": "L MAMMOGRAPHY,MLO"}, ("MLO", "L")),
        ({"SeriesDescription": "RCC", "ProtocolName": "CC and MLO"}, ("CC", "R")),
        ({"ProtocolName": "Left medio-lateral oblique"}, ("MLO", "L")),
        ({"SeriesDescription": "R_XCCL"}, ("XCCL", "R")),
        ({"SeriesDescription": "R CC", "ImageLaterality": "L"}, ("CC", "L")),
        ({"SeriesDescription": "R CC", "ViewPosition": "MLO"}, ("MLO", "")),
        ({"ViewPosition": "CC", "ViewCodeSequence": [item(CodeValue="R-1024A")]}, ("XCCL", "")),
        ({"SeriesDescription": "CC + MLO"}, ("MG", "")),
        ({"SeriesDescription": "ACCESSORY"}, ("MG", "")),
    ],
)
def test_a_description_gives_the_view_that_the_standard_tags_lack(tags, expected):
    facts = read_header(write_dicom("a.dcm", GREY, Modality="MG", **tags))
    assert (facts["view"], facts["side"]) == expected


def test_keeping_one_kind_lets_no_other_in_and_the_check_page_shows_the_rest():
    rows = {"patient_id": ["a"], "image": [write_dicom("a.dcm", GREY, **ultrasound("0211"))]}
    table = index(rows, keep=["elastography"])
    assert fates(table) == {"a.dcm": Reason.DOPPLER}
    [kind] = _left_out_kinds(table)
    [([url], caption)] = kind["cards"]
    assert (kind["code"], kind["count"], caption) == ("doppler", 1, "north a.dcm")
    assert url.startswith("data:image/jpeg")
    assert fates(index(rows, keep=["elastography", "doppler"])) == {"a.dcm": ""}


def test_a_capture_is_left_out_of_an_export_and_used_where_a_sheet_names_it():
    write_dicom("export/scan", GREY, PatientID="a", **NATIVE)
    write_dicom("export/screen", GREY, PatientID="a")
    write_dicom("export/form", GREY, PatientID="a", Modality="OT", ConversionType="SD")
    write_dicom("export/converted", GREY, PatientID="b")
    rows = {"patient_id": ["a", "b"]}
    left_out = dict.fromkeys(["screen", "form"], Reason.SECONDARY_CAPTURE)
    assert fates(index(rows, folder="export")) == {"scan": "", "converted": ""} | left_out
    assert not index(rows, folder="export", keep="secondary_capture")["excluded"].any()
    named = {"patient_id": "a", "image": ["export/scan", "export/screen", "export/form"]}
    assert not index(named)["excluded"].any()


def test_links_yield_each_file_of_an_export_once():
    for name in "ab":
        write_dicom(f"export/{name}/1", GREY, PatientID=name)
    write_dicom("elsewhere/1", GREY, PatientID="c")
    links = {"0": "b", "self": ".", "up": "..", "a/next": "../b", "b/next": "../a", "a/0": "1"}
    for name, target in (links | {"c": "../elsewhere", "c/back": "../export"}).items():
        os.symlink(target, f"export/{name}")
    table = index({"patient_id": list("abc")}, folder="export")
    assert fates(table) == {"a/1": "", "b/1": "", "c/1": ""}


def test_a_zipped_export_is_to_be_unpacked():
    Path("export.zip").touch()
    with pytest.raises(UserError, match="unpack it"):
        walk("export.zip")


def test_a_file_named_like_a_mask_is_a_mask_or_is_listed():
    for name in ("1", "1_mask", "1_mask_2", "1_masked", "17_masked", "2_mask"):
        save(GREY, f"set/benign/{name}.png")
    table = index(folder="set")
    strays = [f"benign/{name}.png" for name in ("1_masked", "17_masked", "2_mask")]
    assert fates(table) == {"benign/1.png": ""} | dict.fromkeys(strays, Reason.STRAY_MASK)
    assert table["masks"][0] == ["set/benign/1_mask.png", "set/benign/1_mask_2.png"]


def sheet_of(header_ids):
    images = [write_dicom(f"{k}.dcm", picture(k), PatientID=w) for k, w in enumerate(header_ids)]
    labels = [CLASSES[k % 2] for k in range(len(images))]
    return pd.DataFrame({"patient_id": range(len(images)), "image": images, "diagnosis": labels})


def test_one_woman_under_several_ids_stops_the_study():
    sheet = sheet_of([f"W{k // 4}" for k in range(16)])
    with pytest.raises(UserError, match="PatientID W0, as do the patients 0, 1, 2, 3"):
        Cohorts(config_for({"north": sheet}))
    assert not index(sheet, trust_sheet="patient_id")["problem"].any()
    assert not index(sheet.assign(patient_id=sheet.index // 4))["problem"].any()


@pytest.mark.parametrize(
    "ids",
    [
        *(["0"] * 4, [""] * 4, ["Q"] * 11 + ["a", "b"]),
        [*["Anonymous", "000000", "N/A", "NOID", "Anonymous ID"] * 2, "a", "b"],
    ],
)
def test_an_id_left_by_anonymisation_joins_no_one(ids):
    assert not index(sheet_of(ids))["problem"].any()


@pytest.mark.parametrize(
    ("typed", "stored", "faults", "message"),
    [
        ("a b c", "h1 H1 H2", 2, "as do the patients a, b"),
        ("a b c", "000 000 001", 2, "as do the patients a, b"),
        ("a b c", "ANON1 ANON1 ANON2", 2, "as do the patients a, b"),
        ("a a b", "H1 H2 H3", 2, "the files of its patient have H1, H2"),
        ("1 2 3 4 5", "02 01 03 04 05", 2, "has the PatientID 02, not 1"),
        ("a a a b", "h1 H1 N/A H2", 0, ""),
        ("1 2 3", "2 3 4", 0, ""),
    ],
)
def test_patient_ids_go_one_to_one_with_the_headers(typed, stored, faults, message):
    details = index(sheet_of(stored.split()).assign(patient_id=typed.split()))["problem_detail"]
    assert (details != "").sum() == faults
    assert message in details[0]


def test_a_mask_is_no_scan_whatever_its_name_but_a_small_breast_is():
    sheet, mask = hospital("north", 16), np.pad(np.full((90, 90), 255, np.uint8), 201)
    soft = np.asarray(Image.fromarray(mask).reduce(4))
    files = {"a.png": mask, "b.jpg": 255 - mask, "c.png": soft, "d.png": mask * 0}
    files["small.png"] = np.pad(GREY, ((300, 300), (0, 500)))
    sheet.loc[:4, "image"] = [save(pixels, name) for name, pixels in files.items()]
    reasons = Cohorts(config_for({"north": sheet})).reason
    assert list(reasons) == [f"north{k}" for k in range(4)]
    assert all("two grey levels" in reason for reason in reasons.values())


def test_16_bit_dicom_with_no_window_goes_by_bit_depth():
    record = {"frame": "", "region": [], "view": "US", "bit_depth": 16}

    def decoded(bit_depth, bits=16, **tags):
        path = write_dicom("a.dcm", GREY * np.uint16(16), bits, **tags)
        row = record | {"path": path, "bit_depth": bit_depth}
        return decode_image(row, None, Geometry(size=8, margin=None, orient=False))

    assert decoded(16).doubt == Reason.DIM
    assert decoded(12).doubt == decoded(16, WindowCenter=2048, WindowWidth=4096).doubt == ""
    assert decoded(12).pixels == pytest.approx(decoded(16, bits=12).pixels, abs=1)


def test_class_folders_with_one_id_for_everyone_go_by_image():
    for k in range(4):
        write_dicom(f"set/{CLASSES[k % 2]}/{k}.dcm", GREY, PatientID="0")
    assert index(folder="set")["patient_id"].nunique() == 4


@pytest.mark.parametrize(
    ("typed", "stored", "clash"),
    [
        ({"side": "left"}, {"ImageLaterality": "R"}, "side"),
        ({"view": "LCC"}, mammogram(ImageLaterality="R"), "side"),
        ({"view": "MLO"}, mammogram(), "view"),
        ({"view": "CC"}, {}, "view"),
        ({"view": "US"}, {"Modality": "MG"}, "view"),
        ({"view": "CC", "side": "R"}, {"Modality": "MG"}, None),
        ({"view": "CC"}, {"Modality": "CR", "ViewPosition": "AP"}, None),
    ],
)
def test_a_side_or_view_that_the_header_contradicts_is_a_problem(typed, stored, clash):
    rows = [{"patient_id": "a", "image": write_dicom("a.dcm", GREY, **stored)} | typed]
    [detail] = index(rows)["problem_detail"]
    assert f"`trust_sheet: {clash}`" in detail if clash else not detail
    assert not index(rows, trust_sheet=[clash] if clash else [])["problem"].any()


def test_ids_that_two_hospitals_share_are_counted():
    north, south = hospital("north", 16), hospital("south", 8, first_seed=50)
    south.loc[:2, "patient_id"] = north["patient_id"][:3]
    config = config_for({"north": north, "south": south})
    audit = Cohorts(config).audit
    assert audit["ids_in_two_hospitals"] == 3
    assert audit["warnings"][0].startswith("3 patient ids occur in both north and south")
    for name in ("north", "south"):
        config["hospitals"][name]["shared_ids"] = name
    assert Cohorts(config).audit["warnings"] == []
