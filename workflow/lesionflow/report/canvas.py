"""The look of every figure, and how it is saved."""

import io
import math
import textwrap
import warnings
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lesionflow.files import Json
from lesionflow.report.html import data_url

# Okabe and Ito's palette, distinct in colour-blind vision. Its yellow is too pale for lines.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")
DASHES = ("-", "--", "-.", ":")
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


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    url: str


def line(number: int) -> Json:
    """Lines differ in dash as well as colour, so they survive printing in grey."""
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[(number + number // 8) % 4],
    }


def panels(
    titles: list[str], width: float, height: float, across: int = 3
) -> tuple[Figure, list[Axes]]:
    columns = min(across, len(titles))
    rows = math.ceil(len(titles) / columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, number + 1) for number in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(
            "\n".join(textwrap.fill(part, int(width * 13)) for part in title.split("\n"))
        )
    return figure, axes


@dataclass(frozen=True)
class FigureFolder:
    folder: Path
    synthetic: bool

    def save(self, name: str, caption: str, figure: Figure) -> Picture:
        """Write PDF and 300 dpi PNG files, and return the figure for the page."""
        if self.synthetic:
            figure.suptitle("Synthetic data", x=0.99, ha="right", color=COLOURS[1], fontsize=7)
        self.folder.mkdir(parents=True, exist_ok=True)
        drawing = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            figure.draw_without_rendering()
            figure.set_layout_engine("none")  # one layout serves all three formats
            figure.savefig(self.folder / f"{name}.pdf", metadata={"CreationDate": None})
            figure.savefig(self.folder / f"{name}.png", dpi=300, pil_kwargs={"compress_level": 3})
            figure.savefig(drawing, format="svg", metadata={"Date": None})
        return Picture(name, caption, data_url(drawing.getvalue(), "svg+xml"))
