"""Synthetic inputs and measurement, shared by the benchmarks."""

import os
import platform
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image


def synthetic_picture(seed: int, width: int, height: int) -> np.ndarray:
    """Smooth structure under speckle, in [0, 1]. It compresses about as badly as ultrasound."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.random((24, 24), np.float32)).resize((width, height))
    return np.asarray((np.asarray(coarse) * random.uniform(0.6, 1, (height, width))).clip(0, 1))


def write_pictures(folder: Path, count: int, width: int, height: int, seed: int = 0) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.png" for number in range(count)]
    for number, path in enumerate(paths, seed):
        pixels = (synthetic_picture(number, width, height) * 255).astype(np.uint8)
        Image.fromarray(pixels).save(path, compress_level=1)
    return paths


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(command: list[str], folder: Path) -> tuple[float, float, str]:
    """A command's seconds, the peak megabytes of its largest process, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(output)
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def cores() -> int:
    return len(os.sched_getaffinity(0))


def hardware() -> str:
    names = [
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line
    ]
    return f"{names[0].partition(': ')[2] if names else platform.machine()}, {cores()} cores"


def print_row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )
