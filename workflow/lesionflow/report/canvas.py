"""The look of every figure, and how it is saved."""

import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lesionflow.files import Json
from lesionflow.report.blocks import Picture
from lesionflow.report.fonts import choose_fonts
from lesionflow.report.html import data_url
from lesionflow.report.wrapping import columns_of, wrapped

# Okabe and Ito's palette, distinct in colour-blind vision. Its yellow is too pale for lines.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
DASHES = ("-", "--", "-.", ":")
MARKERS = "osD^vP<X>"
PAGE_WIDTH = 6.7  # inches between the margins of A4
LINE_HEIGHT = 0.14  # inches
GUIDE: Json = {"color": "#555555", "linewidth": 0.7, "linestyle": ":"}
matplotlib.rcParams.update(
    {
        "font.size": 8,
        "axes.titlesize": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "legend.fontsize": 7,
        "lines.linewidth": 1.3,
        "pdf.fonttype": 42,
        "svg.hashsalt": "lesionflow",
        "text.parse_math": False,  # a $ in a user's label is only a $
    }
)


def line(number: int) -> Json:
    """Lines differ in dash as well as colour, so they survive printing in grey."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[(number + number // 8) % 4],
    }


def panels(
    titles: list[str], width: float, height: float, across: int = 2
) -> tuple[Figure, list[Axes]]:
    columns = min(across, len(titles))
    rows = math.ceil(len(titles) / columns)
    titles = [wrapped(title, int(width * 12)) for title in titles]
    height += LINE_HEIGHT * max(title.count("\n") for title in titles)
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(title)
    return figure, axes


def legend_below(figure: Figure) -> None:
    """One legend for all panels. The figure grows by its height, so that they keep theirs."""
    entries = {
        wrapped(label, 32): handle
        for panel in figure.axes
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    columns = max(1, int(figure.get_figwidth() / (0.5 + 0.06 * columns_of("\n".join(entries)))))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
    lines = sum(label.count("\n") + 1 for label in entries)
    figure.set_figheight(figure.get_figheight() + LINE_HEIGHT * math.ceil(lines / columns))


@dataclass(frozen=True)
class FigureFolder:
    folder: Path
    synthetic: bool

    def save(self, name: str, caption: str, figure: Figure) -> Picture:
        """Write PDF and 300 dpi PNG files, and return the figure as a block."""
        if self.synthetic:
            figure.suptitle("Synthetic data", x=0.99, ha="right", color=COLOURS[1], fontsize=7)
        if missing := choose_fonts(figure):
            caption += (
                f" No installed font has the characters {missing}, so they are drawn as boxes. "
                "Install one (for Chinese, Noto Sans CJK), or give other `names` in the config."
            )
            print(f"Warning: figure {name}: {caption}")
        self.folder.mkdir(parents=True, exist_ok=True)
        drawing, png = io.BytesIO(), self.folder / f"{name}.png"
        with warnings.catch_warnings(action="ignore"):
            if engine := figure.get_layout_engine():
                engine.execute(figure)
            figure.set_layout_engine(None)  # one layout serves all three formats
            figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
            figure.savefig(png, dpi=300, pil_kwargs={"compress_level": 3})
            figure.savefig(drawing, format="svg", metadata={"Date": None})
        return Picture(name, caption, data_url(drawing.getvalue(), "svg+xml"), png)
