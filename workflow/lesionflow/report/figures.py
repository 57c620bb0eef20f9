"""Draws the report's curves and confusion matrices from a study's aggregates."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lesionflow.files import Json
from lesionflow.report.canvas import GUIDE, MARKERS, PAGE_WIDTH, legend_below, line, panels
from lesionflow.report.facts import Scores
from lesionflow.report.names import Names
from lesionflow.report.wording import number, pick
from lesionflow.report.wrapping import columns_of, wrapped
from lesionflow.schema.results import ReaderStudy
from lesionflow.schema.rows import Confusion, Curves, OfClass

Curve = TypeVar("Curve", bound=OfClass)
CurvesByCohort = dict[str, dict[str, Curves]]

UNIT_AXIS = (-0.01, 1.01)


def _cohort_panels(
    facts: Scores, curves: CurvesByCohort
) -> tuple[Figure, Iterator[tuple[Axes, str]]]:
    titles = [facts.names.cohort(cohort) for cohort in curves]
    figure, axes = panels(titles, PAGE_WIDTH / 2, 3.2, 2 if len(titles) <= 4 else 3)
    return figure, zip(axes, curves, strict=True)


def _lines(
    facts: Scores, models: dict[str, Curves], kind: Callable[[Curves], list[Curve]]
) -> list[tuple[int, str, str, Curve]]:
    """Style, label, model and curve: of each model, or beyond two classes of each class.

    A model or a class keeps its style where a cohort lacks another.
    """
    names, headline, classes = facts.names, facts.results["headline"], facts.results["classes"]
    if facts.is_binary:
        everyone = list(facts.results["curves"][facts.results["cohorts"][-1]])
        order = everyone if set(models) <= set(everyone) else list(models)
        return [(order.index(m), names.model(m), m, c) for m in models for c in kind(models[m])]
    return [
        (classes.index(curve["class"]), names.label(curve["class"]), headline, curve)
        for curve in kind(models[headline])
    ]


def _finish_square(panel: Axes, x: str, y: str) -> None:
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.set(xlim=UNIT_AXIS, ylim=UNIT_AXIS, xlabel=x, ylabel=y)
    panel.set_box_aspect(1)


def _finish_roc(panel: Axes) -> None:
    _finish_square(panel, "1 \N{MINUS SIGN} specificity", "Sensitivity")


def roc(facts: Scores, curves: CurvesByCohort) -> Figure:
    """Each panel gives its AUCs, and one legend the names, which would hide the curves."""
    figure, cohorts = _cohort_panels(facts, curves)
    for panel, cohort in cohorts:
        areas = []
        for index, label, model, curve in _lines(facts, curves[cohort], lambda own: own["roc"]):
            metric = "auc" if facts.is_binary else f"auc_{curve['class']}"
            areas.append(f"AUC {number(facts.metric(cohort, metric, model)['value'])}")
            panel.plot(curve["fpr"], curve["tpr"], label=label, **line(index))
        panel.legend(panel.lines, areas, loc="lower right")
        _finish_roc(panel)
    legend_below(figure)
    return figure


def calibration(facts: Scores, curves: CurvesByCohort) -> Figure:
    figure, cohorts = _cohort_panels(facts, curves)
    for panel, cohort in cohorts:
        lines = _lines(facts, curves[cohort], lambda own: own["calibration"])
        for index, label, model, curve in lines:
            style: Json = line(index) | {"marker": MARKERS[index % len(MARKERS)], "markersize": 3}
            in_front = model == facts.results["headline"]
            style |= {"zorder": 3} if in_front else {"alpha": 0.6, "linewidth": 0.8}
            panel.plot(curve["predicted"], curve["observed"], label=label, clip_on=False, **style)
        _finish_square(panel, "Predicted probability", "Observed share")
    legend_below(figure)
    return figure


def decision(facts: Scores, curves: CurvesByCohort) -> Figure:
    figure, cohorts = _cohort_panels(facts, curves)
    for panel, cohort in cohorts:
        highest = 0.05
        lines = _lines(facts, curves[cohort], lambda own: own["decision"])
        for index, label, _, curve in lines:
            panel.plot(curve["threshold"], curve["net_benefit"], label=label, **line(index))
            highest = max(highest, *curve["net_benefit"], *curve["treat_all"])
        for *_, curve in lines[: 1 if facts.is_binary else None]:
            everyone = curve["treat_all"]
            panel.plot(curve["threshold"], everyone, label="treat all", color="#BBBBBB", zorder=1)
        panel.axhline(0, label="treat none", **GUIDE)
        panel.set(
            xlim=(0, 1),
            ylim=(-0.2 * highest, 1.1 * highest),
            xlabel="Threshold probability",
            ylabel="Net benefit",
        )
    legend_below(figure)
    return figure


def confusion(matrices: list[tuple[str, Confusion]], classes: list[str]) -> Figure:
    """Each cell has its count, and its share of the true class, which also sets its shade."""
    classes = [wrapped(name, 16) for name in classes]
    label_room = 0.065 * max(map(columns_of, classes))
    cell = max(1.25 / len(classes), 0.5, 0.13 * max(name.count("\n") + 1 for name in classes))
    side = 0.45 + label_room + cell * len(classes)
    is_upright = label_room > cell
    height = side + 0.25 - (0 if is_upright else label_room - 0.15)
    across = max(2, int(1.15 * PAGE_WIDTH / side))
    figure, axes = panels([title for title, _ in matrices], side, height, across)
    for panel, (_, matrix) in zip(axes, matrices, strict=True):
        counts = np.array(matrix)
        totals = counts.sum(axis=1, keepdims=True)
        shares = counts / totals.clip(1)
        panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            text = f"{count}\n{shares[row, column]:.0%}" if totals[row, 0] else "0"
            colour = "white" if shares[row, column] > 0.55 else "black"
            panel.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=7
            )
        middles = np.arange(len(classes)) + 0.5
        panel.set_xticks(middles, classes, rotation=90 * is_upright, fontsize=7)
        panel.set_yticks(middles, classes, fontsize=7)
        panel.set(xlabel="Called", ylabel="True", ylim=(len(classes), 0))
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    return figure


def readers_roc(study: ReaderStudy, cohort: str, names: Names) -> Figure:
    """Models and graded readers as curves, and every reader's calls as a point."""
    figure, [panel] = panels([f"{names.cohort(cohort)}, {study['cases']} cases read"], 5.2, 3.8)
    # Models come first, so that each keeps the colour that it has in the other figures.
    raters = [name for name in study["roc"] if name not in study["readers"]] + study["readers"]
    for index, name in enumerate(raters):
        values = {row["metric"]: row["value"] for row in pick(study["metrics"], model=name)}
        curves, label = study["roc"].get(name, []), names.model(name)
        for curve in curves:
            label += f", AUC {number(values['auc'])}"
            panel.plot(curve["fpr"], curve["tpr"], label=label, **line(index))
        if name in study["readers"]:
            place = (1 - values["specificity"], values["sensitivity"])
            style = {"color": line(index)["color"], "label": None if curves else label}
            panel.plot(*place, MARKERS[index % len(MARKERS)], clip_on=False, **style)
    _finish_roc(panel)
    legend_below(figure)
    return figure
