"""Finds installed fonts for the characters that matplotlib's own lacks, such as Chinese."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"
REGULAR = ("normal", 400)
PLACEHOLDERS = "Last Resort"  # it has a box for every character


@cache
def _installed_fonts() -> dict[str, str]:
    """The file of each family's regular face."""
    # matplotlib's stored list misses any font that was installed after it was made.
    fonts = font_manager.fontManager.ttflist = font_manager.FontManager().ttflist
    return {
        font.name: font.fname
        for font in sorted(fonts, key=lambda font: (font.name, font.fname))
        if (font.style, font.weight) == REGULAR and not font.name.startswith(PLACEHOLDERS)
    }


@cache
def _characters(file: str) -> frozenset[str]:
    return frozenset(map(chr, font_manager.get_font(file).get_charmap()))


def choose_fonts(figure: Figure) -> str:
    """Give the figure's text the fonts that it needs, and return the characters that none has."""
    texts, families = figure.findobj(Text), [DEFAULT_FAMILY]
    missing = set("".join(text.get_text() for text in texts)) - {"\n"}
    missing -= _characters(font_manager.findfont(DEFAULT_FAMILY))
    while missing:
        found = {name: missing & _characters(file) for name, file in _installed_fonts().items()}
        best = max(found, key=lambda name: len(found[name]))
        if not found[best]:
            break
        families.append(best)
        missing -= found[best]
    for text in texts:
        text.set_fontfamily(families)
    return "".join(sorted(missing))
