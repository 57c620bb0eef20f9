"""Draws the report's figures from a study's aggregates."""

import math
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lesionflow.files import Json
from lesionflow.report.canvas import COLOURS, GUIDE, line, panels
from lesionflow.report.wording import cohort_name, estimate_text, metric_name, number, overall, pick
from lesionflow.schema.results import (
    Confusion,
    Curves,
    MetricRow,
    OfClass,
    ReaderStudy,
    Results,
    RunSummary,
)

Curve = TypeVar("Curve", bound=OfClass)

MARKERS = "osD^vP<X>"
UNIT_AXIS = (-0.01, 1.01)


def _cohort_panels(results: Results) -> tuple[Figure, Iterator[tuple[Axes, str]]]:
    cohorts = results["cohorts"]
    figure, axes = panels(
        [cohort_name(c) for c in cohorts], 3.5, 3.5, 2 if len(cohorts) == 4 else 3
    )
    return figure, zip(axes, cohorts, strict=True)


def _curves(
    results: Results, cohort: str, kind: Callable[[Curves], list[Curve]]
) -> Iterator[tuple[str, str, Curve]]:
    """A line per model, or beyond two classes per class of the headline model, and its metric."""
    models = results["curves"][cohort]
    if len(results["classes"]) == 2:
        return ((model, "auc", curve) for model in models for curve in kind(models[model]))
    return ((c["class"], f"auc_{c['class']}", c) for c in kind(models[results["headline"]]))


def _finish_roc(panel: Axes) -> None:
    panel.plot([0, 1], [0, 1], **GUIDE)
    panel.set(
        xlim=UNIT_AXIS, ylim=UNIT_AXIS, xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity"
    )
    panel.set_box_aspect(1)
    panel.legend(loc="lower right", frameon=True, edgecolor="none", fontsize=6.5)


def roc(results: Results) -> Figure:
    figure, cohorts = _cohort_panels(results)
    for panel, cohort in cohorts:
        lines = _curves(results, cohort, lambda curves: curves["roc"])
        for index, (name, metric, curve) in enumerate(lines):
            model = name if metric == "auc" else results["headline"]
            [row] = overall(results["tables"]["metrics"], cohort=cohort, model=model, metric=metric)
            panel.plot(
                curve["fpr"],
                curve["tpr"],
                label=f"{name}, AUC {number(row['value'])}",
                **line(index),
            )
        _finish_roc(panel)
    return figure


def _legend_below(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(4, 2 * len(figure.axes)))


def calibration(results: Results) -> Figure:
    figure, cohorts = _cohort_panels(results)
    for panel, cohort in cohorts:
        lines = _curves(results, cohort, lambda curves: curves["calibration"])
        for index, (name, metric, curve) in enumerate(lines):
            in_front = metric != "auc" or name == results["headline"]
            style: Json = line(index) | {"marker": MARKERS[index % len(MARKERS)], "markersize": 3}
            style |= {"zorder": 3} if in_front else {"alpha": 0.5, "linewidth": 0.7}
            panel.plot(curve["predicted"], curve["observed"], label=name, clip_on=False, **style)
        panel.plot([0, 1], [0, 1], **GUIDE)
        panel.set(
            xlim=UNIT_AXIS, ylim=UNIT_AXIS, xlabel="Predicted probability", ylabel="Observed share"
        )
        panel.set_box_aspect(1)
    _legend_below(figure)
    return figure


def decision(results: Results) -> Figure:
    figure, cohorts = _cohort_panels(results)
    for panel, cohort in cohorts:
        highest = 0.05
        lines = list(_curves(results, cohort, lambda curves: curves["decision"]))
        for index, (name, _, curve) in enumerate(lines):
            panel.plot(curve["threshold"], curve["net_benefit"], label=name, **line(index))
        for index, (_, metric, curve) in enumerate(lines):
            if metric != "auc" or index == 0:
                label = None if index else "treat all"
                panel.plot(
                    curve["threshold"], curve["treat_all"], label=label, color="#BBBBBB", zorder=1
                )
            highest = max(highest, *curve["net_benefit"], *curve["treat_all"])
        panel.axhline(0, label="treat none", **GUIDE)
        panel.set(
            xlim=(0, 1),
            ylim=(-0.2 * highest, 1.1 * highest),
            xlabel="Threshold probability",
            ylabel="Net benefit",
        )
    _legend_below(figure)
    return figure


def confusion(matrices: dict[str, Confusion], classes: list[str]) -> Figure:
    """Each cell has its count, and its share of the true class, which also sets its shade."""
    side = 1.5 + 0.4 * len(classes)
    figure, axes = panels(list(matrices), side, side, 4 if len(classes) == 2 else 3)
    figure.set_layout_engine("constrained", w_pad=0.12)
    for panel, matrix in zip(axes, matrices.values(), strict=True):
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
        slanted: Json = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if len(classes) > 2 else {}
        )
        panel.set_xticks(middles, classes, **slanted)
        panel.set_yticks(middles, classes)
        panel.set_ylabel("True", labelpad=0)
        panel.set(xlabel="Called", aspect="equal", ylim=(len(classes), 0))
        panel.tick_params(length=0)
        panel.spines[:].set_visible(False)
    return figure


def forest(rows: list[MetricRow]) -> Figure:
    """AUCs by subgroup, for one model and cohort."""
    figure, [panel] = panels(
        [f"{rows[0]['model']}, {cohort_name(rows[0]['cohort'])}"], 7, 1 + 0.25 * len(rows)
    )
    for position, row in enumerate(rows):
        if not math.isnan(row["value"]):
            panel.plot([row["ci_low"], row["ci_high"]], [position] * 2, color=COLOURS[0])
            panel.plot(
                row["value"], position, "s" if position else "D", color=COLOURS[0], markersize=4
            )
        panel.text(
            1.02, position, estimate_text(row), va="center", transform=panel.get_yaxis_transform()
        )
    panel.axvline(rows[0]["value"], **GUIDE)
    lowest = min([0.5, *(row["ci_low"] - 0.02 for row in rows if not math.isnan(row["ci_low"]))])
    panel.set_yticks(range(len(rows)), [f"{row['subgroup'][:50]} (n = {row['n']})" for row in rows])
    panel.set(xlim=(lowest, 1.01), ylim=(len(rows) - 0.5, -0.5), xlabel="AUC (95% interval)")
    return figure


def training_curves(runs: list[RunSummary], metric: str) -> Figure:
    chosen = pick(runs, selected=True)
    titles = [f"{run['model']}, seed {run['seed']}" for run in chosen for _ in range(2)]
    figure, axes = panels(titles, 2.6, 2, 4 if len(chosen) > 1 else 2)
    for index, panel in enumerate(axes):
        run, quantity = chosen[index // 2], ("loss", metric)[index % 2]
        epochs = [epoch["epoch"] for epoch in run["history"]]
        for style, part in enumerate(("train", "validation")):
            values = [epoch[f"{part}_{quantity}"] for epoch in run["history"]]
            marker = "." if len(epochs) <= 10 else None
            panel.plot(epochs, values, label=cohort_name(part), marker=marker, **line(style))
        panel.axvline(run["epoch"], label="epoch kept", **GUIDE)
        panel.set(xlabel="Epoch", ylabel="Macro F1" if quantity == "f1" else metric_name(quantity))
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    _legend_below(figure)
    return figure


def readers_roc(study: ReaderStudy, cohort: str) -> Figure:
    """Models and graded readers as curves, and every reader's calls as a point."""
    figure, [panel] = panels([f"{cohort_name(cohort)}, {study['cases']} cases read"], 4.2, 4.2)
    # Models come first, so that each keeps the colour that it has in the other figures.
    names = [name for name in study["roc"] if name not in study["readers"]] + study["readers"]
    for index, name in enumerate(names):
        values = {row["metric"]: row["value"] for row in pick(study["metrics"], model=name)}
        curves = study["roc"].get(name, [])
        for curve in curves:
            panel.plot(
                curve["fpr"],
                curve["tpr"],
                label=f"{name}, AUC {number(values['auc'])}",
                **line(index),
            )
        if name in study["readers"]:
            place = (1 - values["specificity"], values["sensitivity"])
            style = {
                "color": line(index)["color"],
                "label": None if curves else name,
                "clip_on": False,
            }
            panel.plot(*place, MARKERS[index % len(MARKERS)], **style)
    _finish_roc(panel)
    return figure
