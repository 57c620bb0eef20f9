"""Checkpoints that let an interrupted run resume."""

import hashlib
import io
import time
from collections.abc import Callable
from pathlib import Path

import torch

from lesionflow.files import Json, atomic

INTERVAL_SECONDS = 30.0
LARGEST_SHARE_OF_RUN = 0.05
CHECKSUM_BYTES = 32


class Checkpoint:
    """Named by a key over settings, data and code, so no other run can resume from it."""

    def __init__(self, folder: Path, key: str) -> None:
        self.path = folder / f"checkpoint-{key}.pt"
        for other in folder.glob("*checkpoint-*.pt"):
            if other != self.path:
                other.unlink()
        self.due = time.monotonic() + INTERVAL_SECONDS

    def load(self) -> Json | None:
        if not self.path.exists():
            return None
        with self.path.open("rb") as stream:
            checksum, contents = stream.read(CHECKSUM_BYTES), stream.read()
        # torch would load a file whose numbers have changed, and say nothing.
        if hashlib.sha256(contents).digest() != checksum:
            print("The checkpoint is damaged, so it is discarded and training starts afresh.")
            self.remove()
            return None
        state: Json = torch.load(io.BytesIO(contents), "cpu", weights_only=True)
        return state

    def save_if_due(self, state: Callable[[], Json]) -> None:
        start = time.monotonic()
        if start < self.due:
            return
        # Written by Python, a full disk is an OSError that says so; torch's writer hides it.
        contents = io.BytesIO()
        torch.save(state(), contents)
        with atomic(self.path) as partial, partial.open("wb") as stream:
            stream.write(hashlib.sha256(contents.getbuffer()).digest())
            stream.write(contents.getbuffer())
        end = time.monotonic()
        self.due = end + max(INTERVAL_SECONDS, (end - start) / LARGEST_SHARE_OF_RUN)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
