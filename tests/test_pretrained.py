"""The default recipe, from the download of its weights to a prediction."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from lesionflow import cli
from support import STUDY, changed, config_for, hospital, snakemake


@pytest.mark.slow
def test_pretrained_dinov2_runs_end_to_end(tmp_path):
    config = config_for({"north": hospital("n", 16), "south": hospital("s", 6, 100)})
    for default in ("recipe", "models", "training"):
        del config["studies"]["study"][default]
    snakemake(tmp_path, changed(config, training={"epochs": 1, "image_size": 28}), STUDY / "models")

    model, layer = STUDY / "models/dinov2_small", "blocks.11.mlp.fc1.weight"
    [published] = Path("resources/weights").glob("*dinov2*.safetensors")
    start, end = load_file(published)[layer], load_file(model / "weights.safetensors")
    likeness = torch.cosine_similarity(start.ravel(), end[f"trunks.US.{layer}"].ravel(), dim=0)
    assert likeness > 0.99 and not torch.equal(start, end[f"trunks.US.{layer}"])
    assert cli.main(["predict", str(model), "south.csv", "--output", "new.csv"]) == 0
    both = pd.read_csv("new.csv").merge(
        pd.read_parquet(STUDY / "predictions.parquet"), on="patient_id"
    )
    assert len(both) == 6
    assert both["p_malignant_x"].tolist() == pytest.approx(both["p_malignant_y"].tolist(), abs=1e-4)
