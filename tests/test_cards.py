"""Which card a job takes, and what it says when it can have none. The driver is a stand-in."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from lesionflow import cli
from lesionflow.errors import UserError
from lesionflow.training import cards, diagnosis, hardware
from lesionflow.training.hardware import CPU, choose_device
from pretend import pretend_driver
from support import ROOT

AUTO = {"device": "auto", "gpus": 1, "cpu_fallback": False}
JOB = """
import sys
from lesionflow.training.cards import Card, claim
from lesionflow.training import cards
cards.POLL_SECONDS = 0.01
card = claim([Card(k, f"uuid{k}", "", (8, 0), (13, 0)) for k in range(2)])
print(card.index, "torch" in sys.modules)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def workstation(tmp_path, monkeypatch):
    for name in ("SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES", *cards.SLURM_GPU_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(cards, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(diagnosis, "DRIVER_VERSION", tmp_path / "version")
    Path("version").write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(hardware, "_start", mock.Mock(side_effect=RuntimeError("no kernel image")))
    yield
    cards.release()


def refusal(compute=AUTO, **driver):
    with pretend_driver(**driver), pytest.raises(UserError, match="cannot use one") as caught:
        choose_device(compute)
    return str(caught.value)


def test_a_refusal_names_the_card_the_driver_the_build_and_the_command():
    said = refusal()
    for fact in ("Pretend V100", "7.0", "535.104.05", "up to 12.2", "for CUDA 13.0", "no kernel"):
        assert fact in said
    assert "export LESIONFLOW_TORCH=cu126" in said
    assert f"pip install torch=={torch.__version__.split('+')[0]}+cu126 torchvision==" in said


@pytest.mark.parametrize(
    ("capability", "cuda", "build", "advice"),
    [
        ((7, 0), 13000, "13.0", ["=cu126"]),
        ((8, 0), 12040, "13.0", ["=cu126"]),
        ((8, 0), 13000, None, ["=cu130"]),
        ((12, 0), 13000, "12.6", ["=cu130"]),
        ((12, 0), 12080, "13.0", ["version 580"]),
        ((6, 0), 11040, "13.0", ["=cu126", "version 525"]),
        ((3, 7), 11040, "13.0", ["No build"]),
        ((9, 0), 13010, "13.0", ["suits"]),
    ],
)
def test_the_advice_fits_the_card_and_its_driver(capability, cuda, build, advice, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", build)
    said = refusal(capability=capability, cuda=cuda)
    every = ["=cu126", "=cu130", "version 525", "version 580", "No build", "suits"]
    assert [words for words in every if words in said] == advice


@pytest.mark.parametrize("cause", ["out of memory", "device(s) is/are busy or unavailable"])
def test_a_busy_or_full_card_is_an_error(cause):
    hardware._start.side_effect = RuntimeError(f"CUDA error: {cause}")
    said = refusal(capability=(8, 0), cuda=13000)
    assert cause in said and "Another program holds this card" in said


def test_a_card_whose_driver_is_broken_is_an_error():
    assert "version mismatch" in refusal(status=803)
    with pretend_driver(status=cards.NO_DEVICE):
        assert choose_device(AUTO) == CPU
    Path("slot").mkdir()
    Path("slot/vendor").write_text("0x10de\n")
    Path("slot/class").write_text("0x030200\n")
    assert "restart the machine" in refusal(status=cards.NO_DEVICE)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("CUDA_VISIBLE_DEVICES", ""), ("CUDA_VISIBLE_DEVICES", "-1"), ("SLURM_JOB_ID", "7")],
)
def test_a_job_that_may_use_no_card_says_that_it_uses_the_cpu(variable, value, monkeypatch, capsys):
    monkeypatch.setenv(variable, value)
    with pretend_driver():
        assert choose_device(AUTO) == CPU
    assert "uses the CPU" in capsys.readouterr().out
    assert "device: cpu" in refusal(AUTO | {"device": "cuda", "cpu_fallback": True})
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    assert "device: cpu" in refusal()


def test_the_config_may_choose_the_cpu(capsys):
    with pretend_driver():
        assert choose_device(AUTO | {"device": "cpu"}) == CPU
        assert not hardware._start.called
        assert choose_device(AUTO | {"cpu_fallback": True}) == CPU
    assert "LESIONFLOW_TORCH=cu126" in capsys.readouterr().out


def test_cards_are_counted():
    with pretend_driver(3):
        assert cards.count_cards() == 3
    with pretend_driver(3, status=803):
        assert cards.count_cards() == 0


def test_a_job_starts_only_the_card_that_is_free(monkeypatch):
    hardware._start.side_effect = lambda device: device
    with pretend_driver(2):
        assert choose_device(AUTO) == torch.device("cuda:0")
        with cards._held.pop_all():  # as if another job held it
            assert choose_device(AUTO) == torch.device("cuda:1")
    assert Path(".cache/lesionflow/cards").stat().st_mode & 0o077 == 0


def test_a_third_job_waits_for_one_of_two_cards_and_gets_that_of_a_killed_job(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "workflow"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jobs, said = [], []
    try:
        for _ in range(3):
            jobs.append(subprocess.Popen([sys.executable, "-u", "-c", JOB], **pipes))
            said.append(jobs[-1].stdout.readline())
        assert said[:2] == ["0 False\n", "1 False\n"] and "Waiting" in said[2]
        jobs[1].kill()
        assert jobs[2].stdout.readline() == "1 False\n"
    finally:
        for job in jobs:
            job.kill()
            job.communicate()


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to"), "snakemake doctor"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "nvidia-smi"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "ask for more"),
        (MemoryError(), "ask for more"),
    ],
)
def test_running_out_of_memory_says_whose(error, words):
    assert words in cli._remedy(error)
