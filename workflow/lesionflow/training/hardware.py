"""Chooses the device, and tunes the process for it."""

import ctypes
import os
import platform
import re

import torch
from timm.layers import Attention
from torch import Tensor, nn

from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.training.cards import claim, given_by_slurm, in_slurm_job, release, visible_cards
from lesionflow.training.diagnosis import diagnose
from lesionflow.training.kernels import pool_before_convolving

CPU = torch.device("cpu")
LARGEST_UNFUSED_SIZE = 256  # plain attention keeps a weight for every pair of patches
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def choose_device(compute: Json) -> torch.device:
    """A card of this job's own. The CPU stands in only if there is none, or if the config asks."""
    if compute["device"] == "cpu":
        return CPU
    promised = compute["device"] == "cuda" or (compute["gpus"] and given_by_slurm())
    if not promised and in_slurm_job() and not given_by_slurm():
        print("SLURM gave this job no GPU, so it uses the CPU.")
        return CPU
    card = None
    try:
        if cards := visible_cards():
            card = claim(cards)
        elif not (promised or torch.cuda.is_available()):
            print("No GPU with an NVIDIA driver is visible, so this job uses the CPU.")
            return CPU
        return _start(torch.device("cuda", card.index if card else 0))
    except (AssertionError, RuntimeError) as error:
        release()
        if compute["device"] == "cuda" or not compute["cpu_fallback"]:
            raise UserError(
                f"This job asked for a GPU but cannot use one.\n{diagnose(card, error)}\n"
                "To use the CPU, set `compute: {device: cpu, gpus: 0}`."
            ) from error
        print(f"Using the CPU, as `cpu_fallback` allows.\n{diagnose(card, error)}")
        return CPU


def _start(device: torch.device) -> torch.device:
    torch.cuda.init()
    torch.cuda.set_device(device)  # or what names no card would start on the first one
    torch.ones(1, device=device).sum().item()  # a visible GPU may still refuse our kernels
    return device


def keep_freed_memory() -> None:
    """By default glibc maps each large tensor afresh, and every step faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def usable_threads(threads: int) -> int:
    """A node that promises more cores than it has shares them, and then one thread is fastest."""
    cores = len(os.sched_getaffinity(0))
    # Within a job step, this variable's name gains a suffix. Its value looks like 4 or 4(x2).
    promised = [
        int(re.split(r"\D", value)[0] or 0)
        for name, value in os.environ.items()
        if name.startswith("SLURM_JOB_CPUS_PER_NODE")
    ]
    return 1 if max(promised, default=0) > cores else min(threads, cores)


def prepare(compute: Json, threads: int) -> torch.device:
    torch.set_num_threads(usable_threads(threads))
    torch.backends.cudnn.benchmark = True
    keep_freed_memory()
    return choose_device(compute)


class Float32Convolution(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def place(network: nn.Module, device: torch.device) -> None:
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def avoid_slow_cpu_kernels(network: nn.Module, image_size: int) -> None:
    """Steer round the operations whose bfloat16 kernels are slow on a CPU."""
    for layer in network.modules():
        # Of the depthwise kernels, only 3x3 with stride 1 has a fast backward pass.
        if type(layer) is nn.Conv2d and layer.groups > 1:
            is_fast = layer.kernel_size == (3, 3) and layer.stride == (1, 1)
            layer.__class__ = nn.Conv2d if is_fast else Float32Convolution
        if isinstance(layer, Attention) and image_size <= LARGEST_UNFUSED_SIZE:
            layer.fused_attn = False  # type: ignore[misc]


def choose_kernels(
    network: nn.Module, device: torch.device, half: torch.dtype | None, image_size: int
) -> None:
    """Make a network's training step cheaper on this hardware, in this number format."""
    pool_before_convolving(network)
    if device.type == "cpu" and half == torch.bfloat16:
        avoid_slow_cpu_kernels(network, image_size)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} threads"
