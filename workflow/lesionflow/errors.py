"""Failures that the user can fix, which are shown without a traceback."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

MOST_EXAMPLES = 5


class UserError(Exception):
    """Its message names the place, the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators and CUDA's libraries each say it in their own way."""
    words = "out of memory|can't allocate memory|ALLOC(ATION)?_FAILED"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error)))


def examples(problems: Iterable[str], most: int | None = MOST_EXAMPLES) -> list[str]:
    """The first few, and a count of the rest."""
    distinct = list(dict.fromkeys(problems))
    shown = distinct[:most]
    return shown if shown == distinct else [*shown, f"and {len(distinct) - len(shown)} more"]


def refuse(
    heading: str, problems: Iterable[str], remedy: str, most: int | None = MOST_EXAMPLES
) -> None:
    """Raise one error if there is any problem. Where each needs its own fix, `most` is None."""
    if lines := [f"  - {problem}" for problem in examples(problems, most)]:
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
            self.messages += [prefix + message for message in str(error).split("\n\n")]

    def raise_any(self) -> None:
        if self.messages:
            raise UserError("\n\n".join(dict.fromkeys(self.messages)))
