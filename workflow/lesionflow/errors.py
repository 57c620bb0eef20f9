"""Failures that the user can fix, which are shown without a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Its message names the place, the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators and CUDA's libraries each say it in their own way."""
    words = "out of memory|can't allocate memory|ALLOC(ATION)?_FAILED"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error)))


def refuse(heading: str, problems: Iterable[str], remedy: str) -> None:
    """Raise one error that lists every problem, if there is any."""
    lines = [f"  - {problem}" for problem in dict.fromkeys(problems)]
    if lines:
        raise UserError("\n".join([f"{heading}:", *lines, remedy]))


class Problems:
    """Gathers the errors of independent checks, so that one run reports them all."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    @contextmanager
    def gather(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except UserError as error:
            self.messages.append(f"{prefix}{error}")

    def raise_any(self) -> None:
        if self.messages:
            raise UserError("\n\n".join(dict.fromkeys(self.messages)))
