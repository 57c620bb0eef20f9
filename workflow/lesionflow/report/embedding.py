"""Plots cases so that those which a network finds alike lie together."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from lesionflow.report.html import data_url

# Each is a colour, a marker, and the character that looks like it.
MARKS = [
    ("#0072B2", "o", "●"),
    ("#D55E00", "^", "▲"),
    ("#009E73", "s", "■"),
    ("#CC79A7", "D", "◆"),
    ("#E69F00", "v", "▼"),
    ("#56B4E9", "*", "★"),
    ("#000000", "P", "✚"),
    ("#888888", "X", "✖"),
]


@dataclass(frozen=True)
class Panel:
    """The page sets the key as text, so that a name of any length or script shows whole."""

    url: str
    key: list[tuple[str, str, str]]  # colour, character and text


def project(features: np.ndarray) -> np.ndarray:
    """Two coordinates for each row. A random start also copes with rows that are all equal."""
    neighbours = min(30, (len(features) - 1) / 3)
    layout = TSNE(perplexity=neighbours, init="random", method="exact", random_state=0)
    return np.asarray(layout.fit_transform(features))


def _marked(values: pd.Series) -> dict[str, np.ndarray]:
    """Which cases each mark stands for. Where marks run out, the rarest values share the last."""
    common = values.value_counts().index.tolist()
    own = common if len(common) <= len(MARKS) else common[: len(MARKS) - 1]
    groups = {value: (values == value).to_numpy() for value in sorted(own)}
    if rest := len(common) - len(own):
        groups[f"{rest} others"] = ~values.isin(own).to_numpy()
    return groups


def panel(points: np.ndarray, values: pd.Series) -> Panel:
    figure, key = Figure((3.4, 3.4)), []
    axes = figure.add_axes((0.01, 0.01, 0.98, 0.98), xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color="#d0d7de")
    for (name, chosen), (colour, marker, sign) in zip(_marked(values).items(), MARKS, strict=False):
        x, y = points[chosen].T
        axes.scatter(x, y, s=22, c=colour, marker=marker, alpha=0.8, linewidths=0)
        key.append((colour, sign, f"{name} ({chosen.sum()})"))
    drawing = io.BytesIO()
    figure.savefig(drawing, format="png", dpi=200)
    return Panel(data_url(drawing.getvalue(), "png"), key)
