"""Colour flow and elastograms are found by their pixels, and colourful B-mode is not."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib import colormaps

from lesionflow.config.jobs import Geometry
from lesionflow.errors import UserError
from lesionflow.images.colour import has_overlay
from lesionflow.images.geometry import decode_image
from lesionflow.inference.calls import call_cases
from lesionflow.inference.inputs import index_files
from scans import TINTS, annotated, as_jpeg, overlaid, tinted
from support import PUBLIC_DATA, Cohorts, config_for, hospital, needs_public_data, picture, save

GREY = picture(0, (240, 320))


def with_flow(grey):
    return overlaid(tinted(grey, "grey"), "power", 0.05, np.random.default_rng(0))


def found_in(path, region=()):
    record = {"path": str(path), "frame": "", "region": region, "view": "US"}
    return decode_image(record, None, Geometry(size=8, margin=None, orient=False)).has_overlay


@pytest.mark.parametrize(("seed", "tint"), list(enumerate(TINTS)))
def test_only_clear_overlays_count_on_any_tint(seed, tint):
    random = np.random.default_rng(seed)
    plain = tinted(GREY, tint)
    marked = annotated(plain, random)
    for colours, expected in [
        (plain, False),
        (marked, False),
        (overlaid(plain, "velocity", 0.003, random), False),
        (overlaid(marked, "velocity", 0.02, random), True),
        (overlaid(plain, "power", 0.02, random), True),
        (overlaid(plain, "elastogram", 0.3, random), True),
    ]:
        assert has_overlay(colours, 255) == has_overlay(as_jpeg(colours, 75), 255) == expected


@pytest.mark.parametrize("tint", ["hot", "afmhot"])
def test_a_strong_tint_over_all_the_tissue_is_no_overlay(tint):
    colours = colormaps[tint](GREY, bytes=True)[..., :3]
    assert not has_overlay(colours, 255)
    assert has_overlay(overlaid(colours, "elastogram", 0.3, np.random.default_rng(0)), 255)


def test_a_blue_elastogram_that_fills_the_middle_is_no_tint():
    colours = tinted(GREY, "grey")
    colours[15:-15, 15:-15] = colours[15:-15, 15:-15] // 2 + (0, 0, 100)
    assert has_overlay(colours, 255)


def test_a_coloured_backdrop_is_no_overlay():
    screen = np.full((300, 500, 3), (20, 50, 130), np.uint8)
    screen[30:270, 90:410] = GREY[..., None]
    assert not has_overlay(screen, 255)


def test_colour_that_is_cropped_away_does_not_count():
    path = save(np.hstack([tinted(GREY, "grey"), with_flow(GREY)]), "panes.png")
    assert found_in(path)
    assert not found_in(path, [0, 0, 320, 240])


@needs_public_data
def test_real_flow_is_found_and_real_tints_and_banners_are_not():
    flow = ["US1_UNCR", "US1_J2KR", "color-px"]
    others = ["OBXXXX1A_rle", "examples_ybr_color", "gdcm-US-ALOKA-16"]
    assert [name for name in flow + others if found_in(PUBLIC_DATA / f"dicom/{name}.dcm")] == flow
    assert list(map(found_in, PUBLIC_DATA.glob("breast-usg/*/case00?.png"))) == [False] * 9


@pytest.mark.parametrize(
    ("options", "study", "expected"),
    [
        ({}, {}, {"north0": "Doppler or elastography colour in the picture [flow.jpg]"}),
        ({"keep": "colour"}, {}, {}),
        ({"keep": "doppler"}, {}, {}),
        ({}, {"views": ["CC"]}, {}),
    ],
)
def test_an_ultrasound_study_lists_flow_unless_it_is_kept(options, study, expected):
    sheet = hospital("north", 16)
    sheet.loc[0, "image"] = save(with_flow(GREY), "flow.jpg")
    assert Cohorts(config_for({"north": sheet}, options, **study)).reason == expected


def test_predict_notes_flow_and_reading_can_keep_it():
    tuned = {"thresholds": {}, "temperature": None, "clinical": None, "grain": {}}
    tuned["missing_views"] = "exclude"
    model = SimpleNamespace(
        file={"views": ["US"], "classes": ["no", "yes"], "device_crops": {}} | tuned,
        crop="none",
        decoding=Geometry(size=8, margin=None, orient=False),
        prepare=lambda images, *_: images,
        score=lambda images, _: (images, np.tile([0, 1], (len(images), 1))),
    )

    def scores(**reading):
        indexed = index_files(model.file, {"folder": "new"} | reading, 1)
        return call_cases(model, *indexed, Path("scratch"))[0]

    save(with_flow(GREY), "new/flow.png")
    with pytest.raises(UserError, match=r'--reading .{"keep": \["colour"\]}'):
        scores()
    save(GREY, "new/plain.png")
    assert scores()["p_yes"].isna().tolist() == [True, False]
    assert "left out, Doppler or elastography colour" in scores()["note"][0]
    assert scores(keep=["colour"])["p_yes"].tolist() == [1, 1]
