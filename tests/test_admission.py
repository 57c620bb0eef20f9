"""Which files enter a hospital's index: their kind, their view, and whether the sheet agrees."""

import os
from pathlib import Path

import pandas as pd
import pytest

from lesionflow.config.hospital import Hospital
from lesionflow.errors import UserError
from lesionflow.folders import walk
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
    "ids", [["0"] * 4, [""] * 4, ["Anonymous", "Anonymous", "a", "b"], ["X"] * 11 + ["a", "b"]]
)
def test_an_id_left_by_anonymisation_joins_no_one(ids):
    assert not index(sheet_of(ids))["problem"].any()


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
