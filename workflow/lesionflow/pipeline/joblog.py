"""Reads a job's log while the job writes it, here or on a node of the cluster."""

import math
import re
import time
from contextlib import suppress
from pathlib import Path

PROGRESS = re.compile(r": epoch \d+/\d+, |^ *\d+%\|")
# A first epoch includes warming up, so the second is the first to tell the time remaining.
UNTOLD = re.compile(r"^\s*$|: epoch 1/|: scored \d+ cases\.$")
ERROR = "Error: "
LAST_LINES = 10


class JobLog:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.earlier = self._written()  # an earlier attempt's log stays until this one starts
        self.lines: list[str] = []
        self.last_progress = -math.inf

    def _written(self) -> int | None:
        with suppress(OSError):
            return self.path.stat().st_mtime_ns
        return None

    def _read(self, has_ended: bool) -> list[str]:
        with suppress(OSError):
            if self._written() != self.earlier:
                lines = self.path.read_text(errors="replace").split("\n")
                return lines if has_ended else lines[:-1]
        return []

    def news(self, pause: float, has_ended: bool = False) -> list[str]:
        """The new lines before any error, with progress once in `pause` seconds."""
        known = len(self.lines)
        self.lines += self._read(has_ended)[known:]
        told = []
        for line in self.lines[known : self._error_start()]:
            if UNTOLD.search(line):
                continue
            if PROGRESS.search(line):
                if time.monotonic() < self.last_progress + pause:
                    continue
                self.last_progress = time.monotonic()
            told.append(line)
        return told

    def _error_start(self) -> int | None:
        return next((k for k, line in enumerate(self.lines) if line.startswith(ERROR)), None)

    def last_words(self) -> str:
        """The job's own message or, if it was killed, the end of its log."""
        start = self._error_start()
        return "\n".join(self.lines[-LAST_LINES if start is None else start :]).strip()
