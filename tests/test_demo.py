"""The demo's studies, on its own synthetic phantoms. Jobs run in this process."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image

from lesionflow import cli
from lesionflow.cache import centre_crop
from lesionflow.files import read_json
from lesionflow.pipeline.graph.results import evaluate, report
from lesionflow.training.augmentation import plain_input
from lesionflow.training.gradcam import heat_maps
from lesionflow.training.scoring import load_network
from support import ROOT, TINY_MODEL, in_process

pytestmark = pytest.mark.slow
SOUTH = Path("results/synthetic/synthetic_south")
SCORED = 118  # of 120, less a duplicate and a patient without labels


def run_study(config, study, last=evaluate):
    in_process(config, last, study)
    return Path("results/studies", study)


def external(study, metric):
    metrics = pd.read_csv(study / "metrics.csv").query("model == @TINY_MODEL and metric == @metric")
    return metrics.query("cohort == 'synthetic_south' and subgroup == 'all'").iloc[0]


@pytest.fixture
def demo():
    config = yaml.safe_load((ROOT / "config/config.yaml").read_text())
    return config | {"compute": {"device": "cpu"}}


def heat_on_the_lesion_over_heat_elsewhere(study):
    folder = study / f"runs/{TINY_MODEL}/seed1"
    settings = read_json(folder / "run.json")["settings"]
    network = load_network(settings, folder / "weights.safetensors", torch.device("cpu"))
    stored = torch.from_numpy(np.load(study / "cache/zscore/external.synthetic_south.npy")).float()
    images = plain_input(stored[:32, None], settings["training"])
    heat = heat_maps(network, images, network(images).argmax(dim=1))[:, 0]
    members = pd.read_parquet(study / "parts/external.synthetic_south/members.parquet")
    masks = [
        Image.open(SOUTH / name.replace(".png", "-mask.png")) for name in members["image"][:32]
    ]
    lesions = np.stack([mask.resize(stored.shape[1:]) for mask in masks]) > 127
    lesions = centre_crop(lesions, heat.shape[-1])
    return heat[lesions].mean() / heat[~lesions].mean()


def test_the_til_model_learns_the_lesion_and_falls_to_chance_on_shuffled_labels(demo):
    demo["studies"] = {"synthetic_til": demo["studies"]["synthetic_til"] | {"seeds": [1]}}
    for hospital in demo["hospitals"].values():
        hospital["synthetic"]["views"] = ["US"]  # it is drawn first, so its pictures stay the same
    study = run_study(demo, "synthetic_til")
    # The phantoms themselves allow about 0.86.
    assert 0.75 < external(study, "auc")["value"] < 0.93
    assert heat_on_the_lesion_over_heat_elsewhere(study) > 2
    cohorts = pd.read_parquet(study / "cohorts.parquet")
    left_out = set(pd.read_csv(SOUTH / "sheet.csv")["patient_id"]) - set(
        cohorts.query("cohort == 'synthetic_south'")["patient_id"]
    )
    assert left_out == {"synthetic-0001", "synthetic-0002"}
    assert read_json(study / "audit.json")["exact_pairs"] == 1

    # With both hospitals shuffled, no direction that the model happens to learn can score.
    for seed, name in enumerate(demo["hospitals"]):
        sheet = pd.read_csv(f"results/synthetic/{name}/sheet.csv")
        sheet["til"] = np.random.default_rng(seed).permutation(sheet["til"].to_numpy())
        demo["hospitals"][name] = {"sheet": f"results/synthetic/{name}/shuffled.csv"}
        sheet.to_csv(demo["hospitals"][name]["sheet"], index=False)
    demo["studies"] = {"shuffled": demo["studies"]["synthetic_til"]}
    assert 0.3 < external(run_study(demo, "shuffled"), "auc")["value"] < 0.7


def test_three_views_beat_what_one_modality_can_and_predict_agrees(demo, capsys):
    demo["studies"]["synthetic_subtype"]["training"]["image_size"] = 80  # only heat needs more
    study = run_study(demo, "synthetic_subtype", last=report)
    # One modality alone can reach 0.5 at most.
    assert external(study, "accuracy")["ci_low"] > 0.5
    assert "synthetic phantoms" in (study / "report.html").read_text()
    assert read_json(study / "evaluation.json")["readers"]["synthetic_south"]["cases"] == SCORED

    command = ["predict", str(study / "models" / TINY_MODEL)]
    assert cli.main([*command, f"{SOUTH}/sheet.csv", "--output", "new.csv"]) == 0
    both = pd.read_csv("new.csv").merge(
        pd.read_parquet(study / "predictions.parquet").query("cohort != 'validation'"),
        on="patient_id",
    )
    assert both["p_Luminal B_x"].tolist() == pytest.approx(both["p_Luminal B_y"].tolist(), abs=1e-4)
    assert len(both) == SCORED
    pd.read_csv(SOUTH / "sheet.csv").drop(columns="mask").to_csv(SOUTH / "unmasked.csv")
    assert cli.main([*command, f"{SOUTH}/unmasked.csv"]) == 1
    assert "trained on lesion crops" in capsys.readouterr().err
