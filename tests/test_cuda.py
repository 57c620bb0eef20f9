"""The CUDA path: on a pretend GPU everywhere, and on a real one where there is one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from lesionflow.config.training import Augmentation
from lesionflow.files import read_json
from lesionflow.training import augmentation, cards, cases, checkpoint, loop, run, scoring
from lesionflow.training.agreement import disagreement
from lesionflow.training.cases import Pixels
from lesionflow.training.finder import lesion_heat
from lesionflow.training.precision import FLOAT16
from lesionflow.training.synthetic import synthetic_trainer
from pretend import CUDA, pretend_gpu
from support import TINY_MODEL
from test_training import COMPUTE, job

EVERY_CHANGE = {
    "recipe": "robust",
    "augmentation": dict.fromkeys(Augmentation.model_fields, 0.2),
    "per_image_zscore": True,
}
NETWORKS = [
    (TINY_MODEL, ["CC", "US"], 32),
    ("timm:test_vit", ["US"], 32),
    *(
        pytest.param(*network, marks=pytest.mark.slow)
        for network in [
            ("dinov2_small", ["US"], 28),
            ("densenet121_cbam", ["US"], 32),
            ("mdl_iia", ["MLO", "CC"], 32),
        ]
    ),
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def card_given_back():
    yield
    cards.release()  # or other tests' jobs would wait for this process to end


def small_trainer(steps=1, **changes):
    settings = job(batch_size=2, **EVERY_CHANGE | changes)["settings"]
    return synthetic_trainer(settings, Pixels(Path("cache.npy"), CUDA), 2 * steps, 2)


def waits_in_an_epoch(steps=2, bfloat16=True, **changes):
    with pretend_gpu(bfloat16) as host:
        trainer = small_trainer(steps, **changes)
        host.waits.clear()
        trainer.run_epoch()
    return sorted(host.waits)


# Labels and row numbers go up, and the scores of training and of validation come down.
ONCE_AN_EPOCH = ["a copy to the CPU"] * 2 + ["a copy to the GPU"] * 3


@pytest.mark.parametrize(("model", "views", "size"), NETWORKS)
def test_no_step_of_any_network_waits_for_the_gpu(model, views, size):
    assert waits_in_an_epoch(1, model=model, views=views, image_size=size) == ONCE_AN_EPOCH


def test_the_finder_trains_and_looks_on_the_card_and_no_step_waits():
    settings = job(batch_size=2, image_size=32, centre_crop=1, recipe="robust")["settings"]
    settings |= {"views": [], "classes": []}
    with pretend_gpu(bfloat16=True) as host:
        trainer = synthetic_trainer(settings, Pixels(Path("cache.npy"), CUDA), 6, 0)
        host.waits.clear()
        trainer.run_epoch()
        assert sorted(host.waits) == ["a copy to the CPU", "a copy to the GPU"]
        heat = lesion_heat(trainer.network, settings["training"], np.zeros((2, 32, 32), np.float32))
    assert heat.shape == (2, 32, 32)


def test_nor_does_a_step_wait_for_its_loss_scale_or_for_streamed_pictures(monkeypatch):
    monkeypatch.setattr(cases, "RESIDENT_BYTES", 0)
    assert waits_in_an_epoch(3, bfloat16=False) == [*ONCE_AN_EPOCH[:3], "a number"]


@pytest.mark.parametrize(
    ("bfloat16", "setting", "name", "trained_in", "validated_in"),
    [
        (True, "auto", "bfloat16 mixed", torch.bfloat16, torch.bfloat16),
        (True, "float32", "TF32", "tf32", torch.float32),
        (False, "auto", "float16 mixed", torch.float16, torch.float32),
        (False, "float32", "float32", torch.float32, torch.float32),
    ],
)
def test_a_job_trains_in_the_cards_precision_and_scores_in_float32(
    bfloat16, setting, name, trained_in, validated_in, monkeypatch
):
    for module in (run, scoring):
        monkeypatch.setattr(module, "prepare", lambda *_: CUDA)
    arguments = job(epochs=1, batch_size=64, precision=setting)
    scored = [(arguments["settings"], Path("run/weights.safetensors"), Path("scores"))]
    with pretend_gpu(bfloat16) as host:
        run.train(**arguments)
        assert host.products == {trained_in, validated_in, torch.float32}
        host.products.clear()
        scoring.predict_cohort(scored, COMPUTE, 1, arguments["members"], arguments["cache"])
        assert host.products == {torch.float32}
    record = read_json(Path("run/run.json"))
    assert (record["hardware"], record["precision"]) == ("Pretend GPU", name)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (loop, "place", lambda *_: None),
        (augmentation, "_sign", lambda images, _: torch.ones(len(images), 1, 1, 1)),
        (Pixels, "batches", lambda *_: [torch.zeros(2, 1, 36, 36)] * 2),
        (torch.Tensor, "cpu", lambda tensor: tensor),
    ],
)
def test_a_planted_mix_up_of_devices_is_caught(owner, name, fault, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|numpy"):
        waits_in_an_epoch()


@pytest.mark.parametrize(
    "fault",
    [
        lambda images: images * images.max().item(),
        lambda images: images + torch.ones(1).to(images.device),
        lambda images: images[[1, 0]],
    ],
)
def test_a_planted_wait_is_caught(fault, monkeypatch):
    monkeypatch.setattr(augmentation, "_change_appearance", lambda images, _: fault(images))
    assert len(waits_in_an_epoch()) >= len(ONCE_AN_EPOCH) + 2


@needs_gpu
@pytest.mark.parametrize(("model", "views", "size"), NETWORKS)
def test_a_real_gpu_agrees_with_the_cpu(model, views, size):
    pixels = np.random.default_rng(0).random((12, 4 * size, 4 * size))
    settings = job(model=model, views=views, pixels=pixels, image_size=4 * size)["settings"]
    assert disagreement(settings, Pixels(Path("cache.npy"), CUDA)).is_rounding


@needs_gpu
@pytest.mark.parametrize("float16", [False, True])
def test_a_real_step_never_waits(float16, monkeypatch):
    monkeypatch.setattr(cases, "RESIDENT_BYTES", 0)
    if float16:
        monkeypatch.setattr(loop, "choose_precision", lambda *_: FLOAT16)
    trainer, labels = small_trainer(), torch.arange(2, device=CUDA)
    trainer.run_epoch()
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = trainer.pixels.batches(np.arange(6)[:, None], 2)
        logits = [trainer._step(images, labels) for images in batches]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.cat(logits).isfinite().all()


@needs_gpu
@pytest.mark.parametrize("precision", ["auto", "float32", "float16"])
def test_a_real_gpu_learns_resumes_and_scores_like_the_cpu(precision, monkeypatch, capsys):
    monkeypatch.setattr(checkpoint, "INTERVAL_SECONDS", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "remove", lambda _: None)
    if precision == "float16":
        monkeypatch.setattr(loop, "choose_precision", lambda *_: FLOAT16)
    for epochs in (5, 20):
        arguments = job(epochs=epochs, precision=precision.replace("float16", "auto"))
        run.train(**arguments | {"compute": COMPUTE | {"device": "cuda"}})
    assert "resuming" in capsys.readouterr().out
    history = pd.read_csv("run/history.csv")["train_loss"]
    assert history[-5:].mean() < history[:5].mean()
    scored = [(arguments["settings"], Path("run/weights.safetensors"), Path("scores"))]
    scoring.predict_cohort(scored, COMPUTE, 1, arguments["members"], arguments["cache"])
    on_gpu = pd.read_parquet("run/predictions/development.parquet")["p_malignant"]
    np.testing.assert_allclose(on_gpu, pd.read_parquet("scores")["p_malignant"][32:], atol=1e-4)
