"""Times a few steps of one model on noise, and finds a batch size that fits in memory."""

import ctypes
import gc
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import NamedTuple

import torch

from lesionflow.errors import is_out_of_memory
from lesionflow.schema.runs import RunSettings
from lesionflow.training.cases import RESIDENT_BYTES, Pixels
from lesionflow.training.synthetic import synthetic_trainer

STEPS = {"cuda": 8, "cpu": 1}
SMALLEST_BATCH = 2


class Trial(NamedTuple):
    batch_size: int
    precision: str
    peak_bytes: int
    # Seconds for one batch.
    step: float
    validation: float
    scoring: float


def cases_needed(settings: RunSettings, device: torch.device) -> int:
    return int((STEPS[device.type] + 1) * settings["training"]["batch_size"])


def largest_trial(settings: RunSettings, pixels: Pixels, cases: int) -> Trial | None:
    """Halve the batch until it fits beside the pictures of `cases` cases. None if none does."""
    batch_size = settings["training"]["batch_size"]
    while True:
        try:
            return _trial(settings, pixels, cases, batch_size)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        if batch_size <= SMALLEST_BATCH:
            return None
        batch_size = max(batch_size // 2, SMALLEST_BATCH)


def _trial(settings: RunSettings, pixels: Pixels, cases: int, batch_size: int) -> Trial:
    device, steps = pixels.device, STEPS[pixels.device.type]
    _return_memory(device)
    per_case = pixels.path.stat().st_size // cases_needed(settings, device)
    held = cases * per_case if cases * per_case <= RESIDENT_BYTES else 0
    _room_for_pictures = torch.zeros(held, dtype=torch.uint8, device=device)
    # At a rate of 0 a step costs the same, and learns nothing.
    changes = {"batch_size": batch_size, "learning_rate": 0.0, "epochs": 1}
    settings = {**settings, "training": settings["training"] | changes}
    trainer = synthetic_trainer(settings, pixels, steps * batch_size, batch_size)
    # The first pass chooses kernels, which takes time and memory that later ones do not.
    trainer.run_epoch()
    trainer.validate(mixed_precision=False)
    _reset_peak(device)
    step = _seconds(lambda: trainer.fit(0)) / steps
    validation = _seconds(lambda: trainer.validate(trainer.precision.validates_mixed))
    scoring = _seconds(lambda: trainer.validate(mixed_precision=False))
    return Trial(batch_size, trainer.precision.name, _peak(device), step, validation, scoring)


def _seconds(work: Callable[[], object]) -> float:
    """`work` must end by fetching its result, so that the device has finished."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _return_memory(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _reset_peak(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    else:
        with suppress(OSError):  # some sandboxes refuse, and the peak is then the job's so far
            Path("/proc/self/clear_refs").write_text("5")


def _peak(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * getrusage(RUSAGE_SELF).ru_maxrss
