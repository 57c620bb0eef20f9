"""Draws the flow diagram of enrolment: for each hospital, who was assessed, lost and kept."""

from collections.abc import Collection
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from lesionflow.report.canvas import LINE_HEIGHT, PAGE_WIDTH
from lesionflow.report.names import Names
from lesionflow.report.wording import capitalised, counted
from lesionflow.report.wrapping import wrapped
from lesionflow.schema.audit import Count, Enrolment

# Across, the page runs from 0 to 1. Down, the unit is a line of text.
PAGE_COLUMNS, GAP, STEM = 104, 1.4, 0.16


def _size(has_ids: bool, *counts: Count) -> str:
    cases, patients = sum(c["cases"] for c in counts), sum(c["patients"] for c in counts)
    return f"{counted(cases, 'case')}, {counted(patients, 'patient' if has_ids else 'image')}"


def _box(panel: Axes, lines: list[str], left: float, width: float, top: float) -> float:
    """Draw it, and return its lower edge."""
    text = wrapped("\n".join(lines), int(width * PAGE_COLUMNS) - 3)
    height = text.count("\n") + 1.8
    panel.add_patch(Rectangle((left, top), width, height, fill=False, lw=0.7, clip_on=False))
    panel.text(left + 0.012, top + height / 2, text, va="center", fontsize=7.5, linespacing=1.25)
    return top + height


def _arrow(panel: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": "black", "lw": 0.7, "shrinkA": 0, "shrinkB": 0}
    panel.annotate("", end, start, arrowprops=style)


def _hospital(panel: Axes, hospital: Enrolment, names: Names, top: float, has_ids: bool) -> float:
    size = partial(_size, has_ids)
    assessed = [names.hospital(hospital["hospital"]), f"Assessed: {size(hospital['assessed'])}"]
    if hospital["withholds_exclusions"]:
        assessed.append("and a few more, who were excluded (number withheld)")
    start = fork = _box(panel, assessed, 0, 0.5, top)
    if lost := hospital["excluded"]:
        reasons = [f"\N{BULLET} {capitalised(row['reason'])}: {size(row)}" for row in lost]
        fork = _box(panel, [f"Excluded: {size(*lost)}", *reasons], 0.24, 0.76, start + GAP / 2)
        middle = (start + GAP / 2 + fork) / 2
        _arrow(panel, (STEM, middle), (0.24, middle))
    fork += GAP / 2
    cohorts, bottoms = hospital["cohorts"], [fork]
    step = 1 / max(3, len(cohorts))
    for index, cohort in enumerate(cohorts):
        x = index * step + min(STEM, step / 2)
        panel.plot([STEM, STEM, x], [start, fork, fork], color="black", linewidth=0.7)
        _arrow(panel, (x, fork), (x, fork + GAP))
        classes = [f"{names.label(name)}: {count:,}" for name, count in cohort["classes"].items()]
        lines = [names.cohort(cohort["cohort"]), size(cohort), *classes]
        bottoms.append(_box(panel, lines, index * step, step - 0.015, fork + GAP))
    return max(bottoms)


def flow_diagram(
    enrolment: list[Enrolment], names: Names, without_ids: Collection[str] = ()
) -> Figure:
    figure = Figure()
    panel = figure.add_axes((0.005, 0, 0.99, 1))
    top = GAP
    for hospital in enrolment:
        top = _hospital(panel, hospital, names, top, hospital["hospital"] not in without_ids) + GAP
    figure.set_size_inches(PAGE_WIDTH, top * LINE_HEIGHT)
    panel.set(xlim=(0, 1), ylim=(top, 0))
    panel.set_axis_off()
    return figure
