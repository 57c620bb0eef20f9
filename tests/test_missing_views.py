"""`missing_views: keep`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lesionflow.models.factory import build
from lesionflow.pipeline.graph.results import report
from lesionflow.training.cases import Cases
from support import (
    CLASSES,
    STUDY,
    TINY_MODEL,
    Cohorts,
    config_for,
    in_process,
    lesionflow,
    picture,
    save,
)

VIEWS = ["MLO", "CC", "US"]
PRESENT = torch.tensor([[1, 1, 1], [1, 0, 1], [0, 0, 1], [0, 1, 0]]).bool()


@pytest.mark.parametrize("model", [TINY_MODEL, "mdl_iia", "multi_resnet50_se"])
def test_a_network_ignores_absent_views_and_scores_a_complete_case_as_before(model):
    torch.manual_seed(0)
    training = {"image_size": 64, "backbone_scaling": False}
    network = build({"model": model, "views": VIEWS, "classes": CLASSES, "training": training})
    for name, weight in network.named_parameters():
        if name.endswith("gamma"):  # at 0, attention would add nothing
            weight.data.fill_(1)
    images, others = torch.rand(2, 4, 3, 64, 64)
    others = images.where(PRESENT[..., None, None], others)
    with torch.no_grad():
        masked, plain = network.eval()(images, PRESENT), network(images)
        torch.testing.assert_close(network(others, PRESENT), masked, rtol=0, atol=0)
        assert not network(others)[1:].equal(plain[1:])
    torch.testing.assert_close(masked[0], plain[0])


def test_training_drops_views_at_their_rate_but_never_all_and_never_adds_one():
    members = pd.DataFrame(
        {"hospital": "h", "patient_id": f"{case:04}", "case_id": "", "view": view}
        for case in range(2000)
        for view, is_present in zip(VIEWS, PRESENT[case % 4], strict=True)
        if is_present
    )
    cases = Cases(members, VIEWS)
    kept = cases.views_to_train_on(0.2, np.random.default_rng(0))
    assert kept.any(axis=1).all() and not (kept & ~cases.present).any()
    assert kept[::4].mean() == pytest.approx(0.8, abs=0.03)


def two_views(name, count, lacks_cc, first_seed=0):
    return pd.DataFrame(
        {
            "patient_id": f"{name}{k}",
            "view": view,
            "image": save(picture(first_seed + 2 * k + (view == "CC")), f"{name}/{k}{view}.png"),
            "diagnosis": CLASSES[k % 2],
        }
        for k in range(count)
        for view in ["MLO", "CC"][: 1 if lacks_cc(k) else 2]
    )


def test_cases_are_kept_only_if_asked_and_a_telling_absence_is_warned_of():
    def cohorts(lacks_cc, **keys):
        return Cohorts(config_for({"n": two_views("n", 24, lacks_cc)}, views=VIEWS[:2], **keys))

    assert len(cohorts(lambda k: k < 8).cases) == 16
    for lacks_cc, warns in [(lambda k: k < 8, False), (lambda k: k % 2, True)]:
        kept = cohorts(lacks_cc, missing_views="keep")
        assert len(kept.cases) == 24
        assert ("Which views a case has predicts" in str(kept.audit["warnings"])) == warns


@pytest.mark.slow
def test_results_are_given_by_the_views_present_and_the_exported_model_agrees():
    sheets = {
        name: two_views(name, 24, lambda k: k < 10, seed) for name, seed in [("n", 0), ("s", 99)]
    }
    config = config_for(sheets, views=VIEWS[:2], missing_views="keep")
    in_process(config, report, "study")
    sizes = pd.read_csv(STUDY / "metrics.csv").query("cohort == 's'").groupby("subgroup")["n"].max()
    assert sizes.to_dict() == {"all": 24, "views present=MLO": 10, "views present=MLO + CC": 14}
    model = STUDY / "models" / TINY_MODEL
    assert lesionflow("predict", model, "s.csv", "--output", "out.csv", "--explain") == 0
    assert lesionflow("validate", model, "s.csv", "--output", "far") == 0
    assert set(pd.read_csv("far/metrics.csv")["subgroup"]) == set(sizes.index)
    both = pd.read_csv("out.csv").merge(
        pd.read_parquet(STUDY / "predictions.parquet"), on="patient_id"
    )
    assert (both["note"] == "has only MLO").sum() == 10
    assert len(both) == 24 and Path("out-heat-maps.html").exists()
    np.testing.assert_allclose(both["p_benign_x"], both["p_benign_y"], atol=1e-5)
