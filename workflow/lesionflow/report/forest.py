"""Draws a forest plot of AUCs."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from lesionflow.report.canvas import COLOURS, GUIDE, LINE_HEIGHT, PAGE_WIDTH, panels
from lesionflow.report.wording import estimate_text
from lesionflow.report.wrapping import wrapped
from lesionflow.schema.rows import Interval

GAP = 0.6  # between rows, in lines


@dataclass(frozen=True)
class ForestRow:
    label: str
    estimate: Interval
    is_summary: bool = False


def forest(title: str, rows: list[ForestRow]) -> Figure:
    """A summary is a diamond as wide as its interval, with a dotted line through it."""
    labels = [wrapped(row.label, 42) for row in rows]
    heights = np.array([label.count("\n") + 1 + GAP for label in labels])
    places = heights.cumsum() - heights / 2
    figure, [panel] = panels([title], PAGE_WIDTH, 0.9 + LINE_HEIGHT * heights.sum())
    lowest = 0.5
    for y, row in zip(places, rows, strict=True):
        value, low, high = (row.estimate["value"], row.estimate["ci_low"], row.estimate["ci_high"])
        if row.is_summary:
            panel.fill([low, value, high, value], y + np.array([0, -0.4, 0, 0.4]), color=COLOURS[1])
            panel.axvline(value, **GUIDE)
        else:
            panel.plot([low, high], [y, y], color=COLOURS[0])
            panel.plot(value, y, "s", color=COLOURS[0], markersize=4)
        text = estimate_text(row.estimate)
        panel.text(1.02, y, text, va="center", transform=panel.get_yaxis_transform())
        lowest = min([lowest, *(x - 0.02 for x in (value, low) if not math.isnan(x))])
    panel.set_yticks(places, labels)
    panel.set(xlim=(lowest, 1.01), ylim=(heights.sum(), 0), xlabel="AUC (95% confidence interval)")
    return figure
