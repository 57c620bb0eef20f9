"""Chooses the rows, captions and notes of each table in the report."""

from collections.abc import Sequence
from statistics import mean, stdev

from lesionflow.files import Json
from lesionflow.report.layout import Table, estimates, grouped, methods_used, records
from lesionflow.report.wording import (
    PERCENTAGES,
    cohort_name,
    estimate_text,
    interval,
    metric_name,
    number,
    overall,
    p_text,
    pick,
)
from lesionflow.schema.results import Comparison, MetricRow, Results

MEAN_NOTES = {
    "seeds": "The last column compares the means over seeds, resampling patients and seeds.",
    "readers": "In a panel's row, the last column is the model minus the mean reader, "
    "resampling patients and readers.",
}


def performance(results: Results, cohort: str, notes: list[str]) -> Table:
    rows = overall(results["tables"]["metrics"], cohort=cohort)
    shown = [row for row in rows if not row["metric"].startswith("auc_")]
    return estimates(
        f"Selected runs on {cohort_name(cohort)}, {rows[0]['n']} cases",
        shown,
        {"model": "Model"},
        notes,
    )


def class_aucs(results: Results) -> Table:
    rows = [
        r | {"cohort": cohort_name(r["cohort"])}
        for r in overall(results["tables"]["metrics"])
        if r["metric"].startswith("auc_")
    ]
    return estimates(
        "One-against-rest AUC of each class", rows, {"cohort": "Cohort", "model": "Model"}, []
    )


def derived(results: Results, notes: list[str]) -> Table:
    tables = results["tables"]
    rows: list[MetricRow] = []
    for cohort in results["cohorts"]:
        if others := overall(tables.get("derived_metrics", []), cohort=cohort):
            image = overall(tables["metrics"], cohort=cohort, model=results["headline"])
            rows += [row | {"model": f"{row['model']} (image only)"} for row in image] + others
    rows = [
        r | {"cohort": cohort_name(r["cohort"])} for r in rows if not r["metric"].startswith("auc_")
    ]
    return estimates(
        "The headline model beside seed ensembles and any clinical baseline",
        rows,
        {"cohort": "Cohort", "model": "Model"},
        notes,
    )


def operating_points(results: Results) -> Table:
    rows = pick(results["tables"]["metrics"], subgroup="all", model=results["headline"])
    if all(row["operating_point"] == "default" for row in rows):
        rows = []
    rows = [
        row
        | {
            "cohort": cohort_name(row["cohort"]),
            "operating_point": f"{row['operating_point']} ({row['threshold']:.3f})",
        }
        for row in rows
        if row["metric"] != "auc"
    ]
    note = (
        f"Thresholds were fixed on internal validation. "
        f"The positive class is {results['classes'][-1]}."
    )
    return estimates(
        f"Operating points of {results['headline']}",
        rows,
        {"cohort": "Cohort", "operating_point": "Threshold"},
        [note],
    )


def subgroups(results: Results, cohort: str, notes: list[str]) -> Table:
    rows = pick(
        results["tables"]["metrics"],
        cohort=cohort,
        model=results["headline"],
        operating_point="default",
    )
    rows = [
        row for row in rows if row["subgroup"] != "all" and not row["metric"].startswith("auc_")
    ]
    caption = f"{results['headline']} by subgroup, on {cohort_name(cohort)}"
    return estimates(caption, rows, {"subgroup": "Subgroup", "n": "Cases"}, notes)


def calibration_table(results: Results) -> Table:
    rows = [
        r | {"cohort": cohort_name(r["cohort"])}
        for r in pick(results["tables"]["calibration"], model=results["headline"])
    ]
    temperature = results["tuned"][results["headline"]]["temperature"]
    notes = [
        f"The temperature, fitted on internal validation, is {temperature:.3f}."
        if temperature
        else "No temperature could be fitted: internal validation had no wrong call, or no signal.",
        "A calibrated model has slope 1 and intercept 0; the intercept is fitted with the "
        "slope held at 1. Calibration error is the mean gap over the curve's bins.",
        "95% intervals: patient bootstrap (Brier score); "
        "Wald, robust to patients (slope, intercept).",
    ]
    keys = {"cohort": "Cohort", "class": "Class", "scores": "Scores"}
    return estimates(f"Calibration of {results['headline']}", rows, keys, notes)


def seeds(results: Results) -> Table:
    rows = pick(results["tables"]["seed_metrics"], metric="auc")
    cohorts = list(dict.fromkeys(row["cohort"] for row in rows))
    lines = []
    for (model,), runs in grouped(results["runs"], ["model"]).items():
        for run in runs:
            own = [estimate_text(row) for row in pick(rows, model=model, seed=run["seed"])]
            lines.append(
                [model, f"{run['seed']}" + " (selected)" * run["selected"], str(run["epoch"]), *own]
            )
        if len(runs) > 1:
            values = [[row["value"] for row in pick(rows, model=model, cohort=c)] for c in cohorts]
            lines.append(
                [
                    model,
                    "mean ± SD",
                    "",
                    *(f"{number(mean(v))} ± {number(stdev(v))}" for v in values),
                ]
            )
    columns = ["Model", "Seed", "Epoch kept", *map(cohort_name, cohorts)]
    notes = [f"95% intervals: {methods_used(rows, 'method')}."]
    return Table("AUC of every seed", columns, lines, notes, first_estimate=3)


def comparisons(caption: str, rows: Sequence[Comparison], members: str, family: str) -> Table:
    lines = [
        [
            f"{row['first']} \N{MINUS SIGN} {row['second']}",
            metric_name(row["metric"]) + ", points" * (row["metric"] in PERCENTAGES),
            str(row["n"]),
            interval(row["difference"], row["ci_low"], row["ci_high"], row["metric"]),
            p_text(row["p"]),
            p_text(row["p_holm"]),
            interval(
                row["mean_difference"], row["mean_ci_low"], row["mean_ci_high"], row["metric"]
            ),
        ]
        for row in rows
    ]
    columns = ["Comparison", "Metric", "Cases", "Difference", "p", "p (Holm)", f"Over {members}"]
    notes = [
        f"Tests: {methods_used(rows, 'test')}. Intervals come from DeLong's method "
        "where it is the test, else from the paired patient bootstrap. "
        f"Holm's correction covers {family}, metric by metric.",
        MEAN_NOTES[members],
    ]
    return Table(caption, columns, lines, notes, first_estimate=3)


def characteristics(results: Results) -> Table:
    table = results["characteristics"]
    lines = [[row["variable"], row["level"], *row["cells"]] for row in table["rows"]]
    note = (
        "Cases, with their share of the cohort. Text shared by fewer than five patients is pooled."
    )
    return Table(
        "Cohort characteristics", ["", "", *map(cohort_name, table["cohorts"])], lines, [note]
    )


def counts(audit: Json) -> list[Table]:
    flow_note = (
        "A row is an image or a sheet row. A case is counted once: "
        "in its cohort, or under one reason."
    )
    return [
        records("Case flow", audit["flow"], [flow_note]),
        records(
            "Equipment", audit["equipment"], ["A case counts under each device that imaged it."]
        ),
    ]
