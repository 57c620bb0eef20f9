"""`crop: found`, on synthetic pictures with one dark lesion each."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lesionflow.config.hospital import Phantoms
from lesionflow.errors import UserError
from lesionflow.files import read_json, write_json
from lesionflow.finding.crops import place_of
from lesionflow.images.annotations.labelme_export import written_in_passing
from lesionflow.images.found import Found, Frame, agreement, likeliest_lesion, windows
from lesionflow.images.lesions import box_around, drawn_outline
from lesionflow.images.pictures import BadImage
from lesionflow.pipeline.graph.doctor import doctor
from lesionflow.pipeline.graph.pixels import finder
from lesionflow.pipeline.graph.results import report
from lesionflow.pipeline.graph.runs import select, tune
from lesionflow.pipeline.phantoms import make_phantoms
from lesionflow.schema.columns import EDGES
from support import (
    CLASSES,
    STUDY,
    TINY_MODEL,
    Cohorts,
    built_once,
    changed,
    config_for,
    in_process,
    lesionflow,
    picture,
    save,
    unchecked_plan,
    write_dicom,
)

MODEL = STUDY / "models" / TINY_MODEL
SHAPE = (80, 112)
FINDER = {"model": TINY_MODEL, "training": {"image_size": 128, "epochs": 12, "frozen_blocks": 0}}
FINDER["training"] |= {"learning_rate": 3e-3, "layer_decay": 1}


def lesion(seed):
    x, y = np.random.default_rng(seed).uniform([22, 18], [90, 62])
    down, across = np.indices(SHAPE)
    return ((across - x) / 19) ** 2 + ((down - y) / 14) ** 2 < 1


def outlined_hospital(name, count, first_seed=0):
    rows = []
    for seed in range(first_seed, first_seed + count):
        outline, stem = lesion(seed), Path(name, str(seed)).absolute()
        pixels = picture(seed, SHAPE) // np.where(outline, 3 + 5 * (seed % 2), 1).astype(np.uint8)
        files = {"image": save(pixels, f"{stem}.png"), "mask": save(outline, f"{stem}_mask.png")}
        rows.append({"patient_id": f"{name}{seed}", "diagnosis": CLASSES[seed % 2], **files})
    return pd.DataFrame(rows)


def found_config(sheets):
    return config_for(sheets, crop="found", finder=FINDER, evaluation={"resamples": 100})


@pytest.fixture(scope="session")
def found(tmp_path_factory):
    def build(_):
        north, south = outlined_hospital("n", 48), outlined_hospital("s", 16, 100)
        north.loc[:7, "mask"] = ""
        south.loc[0, "mask"] = ""
        write_json(Path("config.json"), config := found_config({"north": north, "south": south}))
        in_process(config, report, "study")

    folder = built_once(tmp_path_factory, "study with a finder", build)
    south = pd.read_csv(folder / "south.csv")
    return SimpleNamespace(folder=folder, study=folder / STUDY, model=folder / MODEL, south=south)


def write_outlines(*arguments):
    return list(written_in_passing(*arguments))


def south_scores(study):
    scores = pd.read_parquet(study / "predictions.parquet").query("cohort == 'south'")
    return scores.set_index("patient_id")["p_malignant"].sort_index()


def test_every_scored_lesion_is_found_and_the_report_says_how_well(found):
    places = pd.read_parquet(found.study / "private/lesions.parquet")
    assert list(places)[:9] == ["hospital", "patient_id", "case_id", "image", *EDGES, "confidence"]
    assert places["cohort"].value_counts().to_dict() == {"south": 16, "validation": 12}
    truth = np.array([box_around(lesion(int(name[1:]))) for name in places["patient_id"]])
    assert np.median(np.abs(places[EDGES].to_numpy() - truth)) < 5
    finding = read_json(found.study / "evaluation.json")["finding"]
    south, own = finding["cohorts"][0], places.query("cohort == 'south'").dropna(subset="dice")
    assert (south["pictures"], south["drawn"], finding["crops"][0]["n"]) == (16, 15, 15)
    assert south["dice"]["value"] == pytest.approx(own["dice"].mean())
    assert south["found"]["value"] == (own["overlap"] >= 0.5).mean()
    assert "Drawn against found crops" in (found.study / "report.html").read_text()


def test_only_the_training_cohorts_outlines_shape_a_score(found):
    shutil.copytree(found.folder / "results", "results")
    cohorts = pd.read_parquet(STUDY / "cohorts.parquet").set_index("patient_id")["cohort"]
    north = pd.read_csv(found.folder / "north.csv")
    north.loc[north["patient_id"].map(cohorts) != "train", "mask"] = found.south["mask"][1]
    config = found_config({"north": north, "south": found.south.drop(columns="mask")})
    assert "train" not in in_process(config, report, "study")
    assert len(list(STUDY.glob("store/finders/*"))) == 1
    pd.testing.assert_series_equal(south_scores(STUDY), south_scores(found.study))
    assert "could not be checked there" in (STUDY / "report.html").read_text()
    plan = unchecked_plan(config)
    for stage in (finder, select, tune):
        assert "south" not in str([job.file for job in stage(plan, "study").ancestry().values()])


def test_a_finder_stays_with_its_version_and_is_deleted_with_it(found):
    shutil.copytree(found.folder / "results", "results")
    north = pd.read_csv(found.folder / "north.csv")
    in_process(config_for({"north": north}), report, "study")
    assert not [*STUDY.glob("finder"), *STUDY.glob("versions/2/private/lesions.parquet")]
    for number, is_left in [(2, True), (1, False)]:
        assert lesionflow("versions", "study", "--delete", number) == 0
        assert any(STUDY.glob("store/finders/*")) == is_left


def test_the_exported_model_needs_no_mask_and_its_outlines_can_be_read_back(found):
    sheet = found.south.drop(columns="mask")
    sheet.to_csv("new.csv", index=False)
    given = [found.model, "new.csv", "--output"]
    assert lesionflow("predict", *given, "out.csv", "--outlines", "outlines") == 0
    assert lesionflow("validate", *given, "far") == 0
    for file in ("out.csv", "far/private/predictions.csv"):
        scores = pd.read_csv(file).set_index("patient_id")["p_malignant"].sort_index()
        np.testing.assert_allclose(scores, south_scores(found.study), atol=1e-5)
    sent = read_json(Path("far/validation.json"))["weights_sha256"]
    assert sent != read_json(found.study / "evaluation.json")["runs"][0]["weights"]

    read_back = Cohorts(config_for({"new": sheet}, {"annotations": "outlines"}, crop="lesion"))
    assert read_back.audit["model_labelled"] == 16
    boxes = pd.read_parquet(read_back.decoded[0] / "lesions.parquet")
    both = boxes.merge(pd.read_parquet(found.study / "private/lesions.parquet"), on="image")
    assert len(both) == 16
    assert all((both[f"{edge}_x"] - both[f"{edge}_y"]).abs().max() <= 1 for edge in EDGES)


@pytest.mark.slow
def test_one_finder_serves_synthetic_mammograms_and_ultrasound_with_views_missing():
    make_phantoms(Phantoms(patients=40, views=["CC", "US"]), Path("."))
    sheet = pd.read_csv("sheet.csv").dropna().drop(index=range(4, 80, 7))
    config = changed(
        found_config({"north": sheet}),
        target={"column": "til", "cutoff": 10, "classes": ["low", "high"]},
        views=["CC", "US"],
        missing_views="keep",
    )
    in_process(config, report, "study")
    places = pd.read_parquet(STUDY / "private/lesions.parquet").merge(sheet, on="image")
    assert places.query("view == 'CC'")["dice"].mean() > 0.7
    assert pd.read_parquet(STUDY / "cohorts.parquet")["patient_id"].nunique() == 39
    assert "on mammograms only with phantoms" in (STUDY / "report.html").read_text()


def test_the_doctor_tries_the_finder_too():
    in_process(found_config({"north": outlined_hospital("n", 12)}), doctor)
    text = Path("results/doctor.txt").read_text()
    assert "the finder at 128 px" in text and "Runs: 1; epochs: 12;" in text
    assert text.count("s a step") == 2 and "No problem found" in text


def test_outlines_of_a_loop_come_back_on_their_frames():
    loop = write_dicom("IM1", np.stack([picture(k, SHAPE) for k in range(5)]))
    outlines = {"1": lesion(1), "5": lesion(2)}
    found = [Found({"path": loop, "frame": k}, outline, 1) for k, outline in outlines.items()]
    write_outlines(found, [loop], Path("out"))
    row = {"path": loop, "masks": ["out/IM1.1.json", "out/IM1.5.json"], "mask_labels": []}
    for frame, outline in outlines.items():
        assert min(agreement(drawn_outline(row | {"frame": frame}), outline)) > 0.95
    with pytest.raises(BadImage, match="drawn on frame 1, and not on frame 3"):
        drawn_outline(row | {"frame": "3"})


@pytest.mark.parametrize("flags", [{}, {"model-labelled": False}, {"model-labelled": True}])
def test_only_an_outline_that_began_with_a_person_measures_the_finder(flags):
    row = {"path": save(picture(0, SHAPE), "a.png"), "frame": ""}
    write_outlines([Found(row, lesion(0), 1)], ["a.png"], Path("out"))
    write_json(file := Path("out/a.png.json"), read_json(file) | {"flags": flags})
    place = place_of(row | {"masks": [str(file)], "mask_labels": []}, lesion(0), 1)
    assert ("dice" in place) == ("overlap" in place) == (not flags)


def test_a_model_with_another_finder_is_refused(found, capsys):
    shutil.copytree(found.model, "model")
    shutil.copy("model/weights.safetensors", "model/finder.safetensors")
    assert lesionflow("predict", "model", found.south["image"][0]) == 1
    assert "finder.safetensors is missing, damaged" in capsys.readouterr().err


def test_a_finder_needs_outlines_from_people_and_a_study_that_uses_it():
    sheet = outlined_hospital("n", 12).drop(columns="mask")
    rows = [{"path": path, "frame": ""} for path in sheet["image"]]
    write_outlines([Found(row, lesion(0), 1) for row in rows], sheet["image"], Path("out"))
    config = found_config({"north": sheet})
    config["hospitals"]["north"]["annotations"] = "out"
    with pytest.raises(UserError, match="only 0 have one"):
        Cohorts(config)
    with pytest.raises(UserError, match="`finder` needs `crop: found`"):
        Cohorts(changed(config, crop="none"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_outline_returns_to_its_place_whatever_the_turn_and_the_tissue_region(orientation):
    outline, frame = lesion(3), Frame(SHAPE[::-1], (4, 2, 110, 79), orientation)
    again, _ = likeliest_lesion(frame.to_square(outline, 96), frame)
    assert min(agreement(again, outline)) > 0.95

    exif = Image.Exif()
    exif[0x0112] = orientation
    row = {"path": save(picture(3, SHAPE), "a.png", exif=exif), "frame": ""}
    write_outlines([Found(row, outline, 0.9)], ["a.png"], Path("out"))
    row |= {"masks": ["out/a.png.json"], "mask_labels": [], "box": ""}
    assert min(agreement(drawn_outline(row), outline)) > 0.95


def test_dice_and_overlap_of_two_known_squares():
    first, second = np.zeros((2, 20, 20), bool)
    first[:10, :10] = second[5:15, :10] = True
    assert agreement(first, second) == (0.5, pytest.approx(1 / 3))


@pytest.mark.parametrize("seed", range(5))
def test_windows_widen_in_equal_ratios_and_all_show_the_lesion(seed):
    box, frame = box_around(lesion(seed)), Frame(SHAPE[::-1], (0, 0, 112, 80), 1)
    boxes = np.array(windows(box, frame, 3, margin=0.25))
    centres, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, 0.75 * (boxes[:, 2:] - boxes[:, :2]).max(1)
    assert (centres - reach[:, None] <= box[:2]).all()
    assert (centres + reach[:, None] >= box[2:]).all()
    assert reach == pytest.approx(np.geomspace(reach[0], 112 / 2, 4)[:3])
