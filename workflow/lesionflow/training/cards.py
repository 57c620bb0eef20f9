"""Finds the NVIDIA cards that this process may use, and takes one for itself. It needs no torch.

The driver is asked directly, so CUDA_VISIBLE_DEVICES means here just what it means to torch.
Asking takes no memory on any card.
"""

import ctypes
import fcntl
import os
import re
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

SLURM_GPU_VARIABLES = ("SLURM_GPUS", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")
PCI_DEVICES = Path("/sys/bus/pci/devices")
POLL_SECONDS = 1.0
# From cuda.h.
STUB_LIBRARY, NO_DEVICE = 34, 100
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76

_held = ExitStack()


class DriverError(RuntimeError):
    """There is a card, but the driver does not offer it."""


@dataclass(frozen=True)
class Card:
    index: int
    uuid: str
    name: str
    capability: tuple[int, int]
    driver_cuda: tuple[int, int]  # the newest CUDA that its driver runs


def in_slurm_job() -> bool:
    return "SLURM_JOB_ID" in os.environ


def given_by_slurm() -> bool:
    return any(map(os.environ.get, SLURM_GPU_VARIABLES))


def _are_hidden() -> bool:
    """By an empty CUDA_VISIBLE_DEVICES, or one such as -1."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))


def _is_plugged_in() -> bool:
    return any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _check(driver: ctypes.CDLL, status: int) -> None:
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.pointer(text))
        raise DriverError((text.value or b"CUDA error %d" % status).decode())


def _number(driver: ctypes.CDLL, function: str, *arguments: int) -> int:
    answer = ctypes.c_int()
    _check(driver, getattr(driver, function)(ctypes.pointer(answer), *arguments))
    return answer.value


def _card(driver: ctypes.CDLL, index: int) -> Card:
    ask = partial(_number, driver)
    handle, version = ask("cuDeviceGet", index), ask("cuDriverGetVersion")
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    _check(driver, driver.cuDeviceGetName(name, len(name), handle))
    # Only the second version tells the slices of one card apart, and old drivers lack it.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid
    _check(driver, get_uuid(uuid, handle))
    major, minor = (
        ask("cuDeviceGetAttribute", part, handle) for part in (CAPABILITY_MAJOR, CAPABILITY_MINOR)
    )
    cuda = (version // 1000, version % 1000 // 10)
    return Card(index, uuid.raw.hex(), name.value.decode(), (major, minor), cuda)


def visible_cards() -> list[Card]:
    if _are_hidden():
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    status = driver.cuInit(0)
    # A cluster installs the driver's library on its nodes without a card too.
    if status in (NO_DEVICE, STUB_LIBRARY) and not _is_plugged_in():
        return []
    _check(driver, status)
    return [_card(driver, index) for index in range(_number(driver, "cuDeviceGetCount"))]


def count_cards() -> int:
    """How many jobs can have a card each. A broken driver is for the jobs to report."""
    with suppress(DriverError):
        return len(visible_cards())
    return 0


def claim(cards: list[Card]) -> Card:
    """Wait for a card that none of this user's other jobs holds, and hold it until `release`.

    The kernel releases it when the process ends, however it ends.
    """
    release()
    if given_by_slurm() and len(cards) == 1:
        return cards[0]
    # In /tmp, another user could make the folder first, or hold its locks.
    folder = Path.home() / ".cache" / "lesionflow" / "cards"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (card := _lock_any(cards, folder)):
        print("Each GPU is taken by another of your jobs. Waiting for one to end.")
    while not card:
        time.sleep(POLL_SECONDS)
        card = _lock_any(cards, folder)
    return card


def _lock_any(cards: list[Card], folder: Path) -> Card | None:
    for card in cards:
        with ExitStack() as attempt, suppress(BlockingIOError):
            lock = attempt.enter_context((folder / card.uuid).open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _held.push(attempt.pop_all())
            return card
    return None


def release() -> None:
    _held.close()
