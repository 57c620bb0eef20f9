"""Says what a GPU is, why it refused, and what mends that. The words name no path or person."""

import re
from importlib.metadata import version
from pathlib import Path

import torch

from lesionflow.errors import is_out_of_memory
from lesionflow.training.cards import Card

DRIVER_VERSION = Path("/proc/driver/nvidia/version")
# The compute capabilities that each build has kernels for, by its CUDA's major version.
BUILDS = {13: ("cu130", (7, 5), (12, 9)), 12: ("cu126", (5, 0), (9, 9))}
OLDEST_DRIVER = {13: 580, 12: 525}


def first_line(error: BaseException) -> str:
    """Up to the first path, which may hold a name and may hold spaces."""
    line = str(error).strip().partition("\n")[0] or type(error).__name__
    return re.sub(r"(?<!\w)/.*|\S*/\S*/.*", "...", line)


def equipment(card: Card | None) -> list[str]:
    text = DRIVER_VERSION.read_text() if DRIVER_VERSION.exists() else ""
    driver = found[0] if (found := re.search(r"\b\d{3,}\.\d+(\.\d+)?", text)) else "not found"
    name = "none found"
    if card:
        name = "{}, compute capability {}.{}".format(card.name, *card.capability)
        driver += ", for CUDA up to {}.{}".format(*card.driver_cuda)
    built_for = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    return [
        f"Card: {name}",
        f"Driver: {driver}",
        f"Build: torch {torch.__version__}, for {built_for}",
    ]


def diagnose(card: Card | None, error: BaseException) -> str:
    return "\n".join([*equipment(card), f"Cause: {first_line(error)}", _remedy(card, error)])


def _remedy(card: Card | None, error: BaseException) -> str:
    if card is None:
        return (
            "Check that `nvidia-smi` lists a card there, and that CUDA_VISIBLE_DEVICES, if set, "
            "names it. After a driver update, restart the machine. On a cluster, check the "
            "partition in profiles/slurm/config.yaml."
        )
    if is_out_of_memory(error) or "busy" in str(error):
        return (
            "Another program holds this card or its memory; `nvidia-smi` shows which. "
            "Wait for it, or name a free card in CUDA_VISIBLE_DEVICES."
        )
    covering = [cuda for cuda, (_, low, high) in BUILDS.items() if low <= card.capability <= high]
    if not covering:
        return "No build of this PyTorch runs on this card. Name another in CUDA_VISIBLE_DEVICES."
    installed = int((torch.version.cuda or "0").partition(".")[0])
    running = [cuda for cuda in covering if cuda <= card.driver_cuda[0]]
    if installed in running:
        return "The build suits the card and its driver. Check the card with `nvidia-smi`."
    if running:
        return _installation(running[0])
    cuda = installed if installed in covering else covering[0]
    update = f"Have the NVIDIA driver updated to version {OLDEST_DRIVER[cuda]} or newer."
    return update if cuda == installed else f"{update}\n{_installation(cuda)}"


def _installation(cuda: int) -> str:
    build = BUILDS[cuda][0]
    pins = [f"{name}=={version(name).split('+')[0]}+{build}" for name in ("torch", "torchvision")]
    return (
        f"This machine needs PyTorch's {build} build. Run `export LESIONFLOW_TORCH={build}`, "
        "which is enough for `--sdm conda`. Then run `make install` in a clone, or elsewhere:\n"
        f"  pip install {' '.join(pins)} --extra-index-url https://download.pytorch.org/whl/{build}"
    )
