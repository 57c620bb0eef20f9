"""The private page of heat maps, made from an untrained network and fabricated scores."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from lesionflow.catalog import MOST_EMBEDDED
from lesionflow.errors import UserError
from lesionflow.files import write_json
from lesionflow.models.factory import build
from lesionflow.report.embedding import MARKS, panel, project
from lesionflow.report.examples import even_sample, named_cases
from lesionflow.report.explain import write_gradcam_page
from lesionflow.training.gradcam import cells_across, embed
from support import CLASSES, TINY_MODEL, training

COHORTS = {
    "north": ["train", "validation", "validation"],
    "south": ["south"] * 3,
    "far": ["far"] * 3,
}
VIEWS = ["CC", "US"]


def settings(model=TINY_MODEL, size=32):
    recipe = training(image_size=size, centre_crop=1)
    return {"model": model, "seed": 1, "views": VIEWS, "classes": CLASSES, "training": recipe}


def members(hospital):
    """Patients 0 and 2 are benign. Each has lesion 1, and their ultrasound comes first."""
    return pd.DataFrame(
        {
            "hospital": hospital,
            "patient_id": f"{hospital}{number}",
            "case_id": f"{hospital}-case" if number == 2 else "1",
            "cohort": cohort,
            "label": CLASSES[number % 2],
            "view": view,
            "device": "<script>",
        }
        for number, cohort in enumerate(COHORTS[hospital])
        for view in ["US", "CC", "CC"]
    )


EVERYONE = pd.concat(map(members, COHORTS), ignore_index=True)


def page(size=32, explain=()):
    """Every case is called malignant. Only far2's ultrasound is white on its left."""
    for hospital in COHORTS:
        pixels = np.zeros((9, size, size), np.float16)
        pixels[6, :, : size // 2] = hospital == "far"
        np.save(f"{hospital}.npy", pixels)
        members(hospital).to_parquet(f"{hospital}.parquet")
    scores = EVERYONE.drop_duplicates("patient_id").query("cohort != 'train'")
    scores.assign(model=TINY_MODEL, seed=1, p_benign=0.2, p_malignant=0.8).to_parquet("scores")
    Path("selection.csv").write_text(f"model,seed,score,selected\n{TINY_MODEL},1,0.5,True\n")
    write_json(Path("run.json"), {"settings": settings(size=size)})
    torch.manual_seed(0)
    save_file(build(settings(size=size)).state_dict(), "weights.safetensors")
    write_gradcam_page(
        name="study",
        names={"far": "远方医院"},
        explain=list(explain),
        threshold=0.5,
        primary=None,
        selection=Path("selection.csv"),
        predictions=Path("scores"),
        members=[Path(f"{hospital}.parquet") for hospital in COHORTS],
        caches=[Path(f"{hospital}.npy") for hospital in COHORTS],
        runs=[Path("run.json")],
        page=Path("page.html"),
    )
    return Path("page.html").read_text()


def test_the_page_shows_named_cases_of_any_cohort_then_correct_and_wrong_calls():
    html = page(explain=["far-case", "north1"])
    top, named, correct, wrong = html.split("<h3>")
    assert [re.findall(r"Patient (\w+)", part) for part in (named, correct, wrong)] == [
        ["far2", "north1"],
        ["south1"],
        ["south0", "south2"],
    ]
    assert "Wrong:</strong> benign, called malignant with probability 0.80" in named
    assert "CC mammography, first of the 2 that were scored" in named
    shown = re.search(r'base64,([^"]+)" alt="Ultrasound"', named)[1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(shown))))
    assert (pixels[16, 4], pixels[16, 28]) == pytest.approx((255, 0), abs=5)
    for entry in ("benign (5)", "North (2)", "远方医院 (3)", "&lt;script&gt; (8)", "Colour key"):
        assert entry in top


@pytest.mark.parametrize(("size", "cells", "is_too_coarse"), [(96, 3, True), (128, 4, False)])
def test_the_page_gives_the_maps_resolution_and_says_when_it_is_useless(size, cells, is_too_coarse):
    html = page(size)
    assert f"{cells} \N{MULTIPLICATION SIGN} {cells} cells" in html
    assert ("too coarse to locate anything" in html) == is_too_coarse


def test_every_id_that_cannot_be_shown_is_refused_with_its_cause():
    with pytest.raises(UserError) as refusal:
        named_cases(["south1", "nobody", "north0", "1"], EVERYONE)
    assert re.findall(r"- '(\w+)' (\w+ \w+ \w+)", str(refusal.value)) == [
        ("nobody", "is no patient"),
        ("north0", "was trained on"),
        ("1", "is a case"),
    ]


def test_a_case_named_twice_is_shown_once():
    assert named_cases(["far2", "far-case"], EVERYONE)["patient_id"].tolist() == ["far2"]


def test_the_embedding_is_what_the_head_decides_from():
    network, images = build(settings("timm:test_vit", 64)).eval(), torch.rand(3, 2, 64, 64)
    features = torch.from_numpy(embed(network, images))
    assert torch.allclose(network.head(features)[:, 0], network(images)[:, 1], atol=1e-6)
    assert cells_across(network, images) == 4


def test_a_large_hospital_does_not_crowd_a_small_one_out_of_the_plot():
    cases = pd.DataFrame({"hospital": ["large"] * 5000 + ["small"] * 20, "label": "benign"})
    counts = even_sample(cases)["hospital"].value_counts().to_dict()
    assert counts == {"large": MOST_EMBEDDED - 20, "small": 20}


def test_alike_cases_lie_together_and_a_dead_network_can_still_be_plotted():
    side = np.arange(20) % 2
    points = project(np.random.default_rng(0).normal(20 * side[:, None], 1, (20, 8)))
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1]
    assert (side[nearest] == side).all()
    assert np.isfinite(project(np.zeros((2, 8)))).all()


def test_the_rarest_of_many_scanners_share_a_mark():
    scanners = pd.Series(["usual"] * 5 + [f"rare {number}" for number in range(30)])
    texts = [text for *_, text in panel(np.zeros((35, 2)), scanners).key]
    assert len(texts) == len(MARKS)
    assert texts[-2:] == ["usual (5)", "24 others (24)"]
