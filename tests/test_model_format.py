"""Exported models in format 1 open, and give the same scores, in every later version."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

from lesionflow import cli
from lesionflow.files import read_json, write_json
from lesionflow.models.factory import build
from support import ROOT, save

FROZEN = ROOT / "tests/data/format1"
SCORES = {"densenet121_cbam": [0.45477, 0.54523], "mdl_iia": [0.06537, 0.09965, 0.26759, 0.56739]}


def pattern(count, start):
    """Scrambled values in [-1, 1] from integer arithmetic, so the same on every machine."""
    steps = np.arange(start, start + count, dtype=np.uint32) * np.uint32(2654435761)
    return ((steps ^ (steps >> 15)) * np.uint32(2246822519) >> 16).astype(np.float32) / 32768 - 1


def rebuild(name):
    """The hash in model.json holds the weights' names, shapes and values to those of format 1."""
    Path("model").mkdir()
    shutil.copy(FROZEN / f"{name}.json", "model/model.json")
    with torch.device("meta"):
        settings = read_json(Path("model/model.json"))
        settings["training"]["backbone_scaling"] = False
        layout = build(settings).state_dict()
    weights = {}
    for number, (key, tensor) in enumerate(sorted(layout.items())):
        values = pattern(tensor.numel(), 1000 * number).reshape(tensor.shape)
        if tensor.ndim > 1:
            weights[key] = values / np.float32(2 ** (tensor[0].numel().bit_length() // 2 - 1))
        else:
            weights[key] = np.array(values / 8 + key.endswith(("weight", "running_var")))
    save_file(weights, "model/weights.safetensors")
    views = read_json(Path("model/model.json"))["views"]
    images = [
        save((pattern(4800, k).reshape(60, 80) * 127 + 128).astype(np.uint8), f"{k}.png")
        for k in range(len(views))
    ]
    pd.DataFrame({"patient_id": "p", "view": views, "image": images, "box": "20 20 30 20"}).to_csv(
        "new.csv"
    )


def predict():
    return cli.main(["predict", "model", "new.csv", "--box-format", "xywh", "--output", "out.csv"])


@pytest.mark.parametrize("name", SCORES)
def test_format_1_scores_as_it_did(name):
    rebuild(name)
    assert predict() == 0
    assert pd.read_csv("out.csv").filter(regex="^p_").iloc[0].tolist() == pytest.approx(
        SCORES[name], abs=1e-4
    )


def test_a_newer_format_and_damaged_weights_are_refused(capsys):
    rebuild("densenet121_cbam")
    Path("model/weights.safetensors").write_bytes(b"cut short")
    assert predict() == 1
    assert "damaged" in capsys.readouterr().err
    write_json(
        Path("model/model.json"), read_json(Path("model/model.json")) | {"format_version": 3}
    )
    assert predict() == 1
    assert "Upgrade lesionflow" in capsys.readouterr().err
