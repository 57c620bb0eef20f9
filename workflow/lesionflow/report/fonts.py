"""Finds installed fonts for the characters that matplotlib's own lacks, such as Chinese."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"
REGULAR = 400
PLACEHOLDERS = "Last Resort"  # it has a box for every character


@cache
def _installed_families() -> list[str]:
    # matplotlib's stored list misses any font that was installed after it was made.
    font_manager.fontManager.ttflist = font_manager.FontManager().ttflist
    names = {font.name for font in font_manager.fontManager.ttflist if font.weight == REGULAR}
    return sorted(name for name in names if not name.startswith(PLACEHOLDERS))


@cache
def _characters(family: str) -> frozenset[str]:
    path = font_manager.findfont(font_manager.FontProperties(family=[family]))
    return frozenset(map(chr, font_manager.get_font(path).get_charmap()))


def choose_fonts(figure: Figure) -> str:
    """Give the figure's text the fonts that it needs, and return the characters that none has."""
    texts, families = figure.findobj(Text), [DEFAULT_FAMILY]
    missing = set("".join(text.get_text() for text in texts)) - _characters(DEFAULT_FAMILY) - {"\n"}
    while missing:
        best = max(_installed_families(), key=lambda family: len(missing & _characters(family)))
        if not missing & _characters(best):
            break
        families.append(best)
        missing -= _characters(best)
    for text in texts:
        text.set_fontfamily(families)
    return "".join(sorted(missing))
