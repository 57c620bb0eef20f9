"""Measures and wraps text, in which a Chinese character is as wide as two letters."""

import textwrap
from unicodedata import east_asian_width


def columns_of(text: str) -> int:
    """The width of the longest line."""
    return max(sum(1 + (east_asian_width(c) in "WF") for c in line) for line in text.split("\n"))


def wrapped(text: str, columns: int) -> str:
    """Nothing is dropped, so that two labels which differ still do."""
    return "\n".join(
        textwrap.fill(line, max(1, columns * len(line) // max(1, columns_of(line))))
        for line in text.split("\n")
    )
