"""Cleans, measures and wraps text. A Chinese character is as wide as two letters."""

import re
import textwrap
from unicodedata import east_asian_width

NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def storable(text: str) -> str:
    return NOT_IN_XML.sub("", text)


def columns_of(text: str) -> int:
    """The width of the longest line."""
    return max(sum(1 + (east_asian_width(c) in "WF") for c in line) for line in text.split("\n"))


def wrapped(text: str, columns: int) -> str:
    """Nothing is cut off, so that two labels which differ still do."""
    return "\n".join(
        textwrap.fill(line, max(1, columns * len(line) // max(1, columns_of(line))))
        for line in storable(text).split("\n")
    )
