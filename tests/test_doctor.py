import itertools
from pathlib import Path

import pytest
import torch

from lesionflow.errors import UserError
from lesionflow.training import agreement, doctor, loop, trial
from lesionflow.training.cases import Pixels
from lesionflow.training.hardware import CPU
from pretend import CUDA, pretend_driver, pretend_gpu
from support import TINY_MODEL
from test_training import COMPUTE, job


def workload(study="Zebedea", model=TINY_MODEL, **changes):
    settings = job(model=model, **changes)["settings"] | {"classes": ["Zebedea", "other"]}
    counts = {"training": 800, "validation": 80, "scored": 400, "runs": 5, "shares": []}
    return {"study": study, "settings": settings, **counts}


def examined(runs, compute=COMPUTE):
    healthy = doctor.examine(runs, compute, 1, Path("doctor.txt"))
    return healthy, Path("doctor.txt").read_text()


def test_the_report_gives_each_models_time_and_names_no_one(monkeypatch, capsys):
    monkeypatch.setattr(trial.time, "perf_counter", itertools.count().__next__)
    curve = workload("b") | {"shares": [0.5] * 5}
    healthy, text = examined([workload(), curve, workload(model="timm:test_vit")])
    assert healthy and text == capsys.readouterr().out
    assert "No GPU is used" in text and "Zebedea" not in text and "/" not in text
    assert text.count("1.000 s a step, peak memory") == 3
    # A batch of 8 takes a second: 6 epochs of 110 batches and 60 more make 12 minutes.
    assert text.count("Runs: 5; epochs: 6; about 12 min a run") == 3
    first, second = text.split("Study 2")
    # Half the training cases spare 6 epochs of 50 batches, which leaves 7 minutes.
    assert "Learning curve: 5 more, about 35 min together" in second
    assert "about 2 h 0 min" in first and "about 1 h 35 min" in second


@pytest.mark.parametrize(("room", "words"), [(5, "`training.batch_size: 4`"), (1, "no batch fits")])
def test_a_model_that_does_not_fit_is_told_a_batch_size_that_does(room, words, monkeypatch):
    step = loop.Trainer._step

    def cramped(self, images, labels):
        if len(images) > room:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return step(self, images, labels)

    monkeypatch.setattr(loop.Trainer, "_step", cramped)
    healthy, text = examined([workload(batch_size=16)])
    assert not healthy and words in text


def test_one_models_failure_spares_the_rest_and_shows_no_path(monkeypatch):
    write = doctor.write_noise

    def failing_once(*_):
        monkeypatch.setattr(doctor, "write_noise", write)
        raise OSError("cannot open '/home/Zebedea Smith/libcudnn.so'")

    monkeypatch.setattr(doctor, "write_noise", failing_once)
    healthy, text = examined([workload(), workload(batch_size=4)])
    assert not healthy and "OSError: cannot open" in text and "s a step" in text
    assert "Zebedea" not in text and "Smith" not in text and "Whole study" not in text


@pytest.mark.parametrize("fallback", [False, True])
def test_an_unusable_gpu_is_diagnosed_in_the_report(fallback, monkeypatch):
    def prepare(compute, _):
        if compute["device"] != "cpu" and not compute["cpu_fallback"]:
            raise UserError("the diagnosis")
        return CPU

    monkeypatch.setattr(doctor, "prepare", prepare)
    healthy, text = examined([workload()], {"device": "auto", "gpus": 1, "cpu_fallback": fallback})
    assert not healthy and "PROBLEM: the diagnosis" in text
    assert ("s a step" in text) == fallback


def test_a_gpu_that_computes_nothing_is_found_out(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(doctor, "prepare", lambda *_: CUDA)
    monkeypatch.setitem(trial.STEPS, "cuda", 1)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (15 * 2**30, 16 * 2**30))
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda _: 3 * 2**30)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda _: None)
    runs = [workload()]
    with pretend_driver(), pretend_gpu(bfloat16=False):
        healthy, text = examined(runs)
    for fact in ("Pretend V100", "15.0 of 16.0 GiB", "float16 mixed", "3.0 GiB", "100.00% from"):
        assert fact in text
    assert not healthy and "too far" in text


@pytest.mark.parametrize("model", [TINY_MODEL, "timm:test_vit"])
@pytest.mark.parametrize("fault", [None, "scores", "gradients"])
def test_the_comparison_notices_wrong_scores_and_wrong_gradients(model, fault, monkeypatch):
    make, planted = agreement.synthetic_trainer, [fault]

    def faulty_at_first(*arguments):
        trainer = make(*arguments)
        if (wanted := planted and planted.pop()) == "scores":
            trainer.network.head.register_forward_hook(lambda *call: call[-1] + 0.01)
        elif wanted == "gradients":
            trainer.network.head.register_full_backward_hook(lambda _, into, __: (into[0] * 0,))
        return trainer

    monkeypatch.setattr(agreement, "synthetic_trainer", faulty_at_first)
    apart = agreement.disagreement(job(model=model)["settings"], Pixels(Path("cache.npy"), CPU))
    assert apart == (0, 0) if fault is None else not apart.is_rounding
