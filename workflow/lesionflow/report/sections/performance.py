"""How well the models did: discrimination, calibration, and the models against each other."""

import math
from statistics import mean, stdev

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts, Scores
from lesionflow.report.figures import calibration, confusion, decision, roc
from lesionflow.report.layout import comparisons, estimates, methods_used, without_class_aucs
from lesionflow.report.names import ENSEMBLE
from lesionflow.report.sections.summary import result_in
from lesionflow.report.wording import (
    CORRECTED,
    estimate_text,
    in_prose,
    listed,
    number,
    overall,
    pick,
    sentences,
    standing,
)

# The ideal value, and what it means to lie below it and above it.
MISCALIBRATION = {
    "slope": (1, "the probabilities were too extreme", "the probabilities were too cautious"),
    "intercept": (0, "risk was overestimated on average", "risk was underestimated on average"),
}


def _shown(facts: Scores) -> str:
    if not facts.is_binary:
        return f"{facts.headline}, each class against the rest"
    return "each model" if max(map(len, facts.results["curves"].values())) > 1 else facts.headline


def aim_of(facts: Scores, operating_point: str) -> str:
    aimed = f"For sensitivity {100 * (facts.study.evaluation.sensitivity or 0):g}%"
    return {"default": "Preset", "youden": "Youden"}.get(operating_point, aimed)


def _operating_points(facts: Scores) -> Table:
    rows = pick(facts.results["tables"]["metrics"], subgroup="all", model=facts.results["headline"])
    is_tuned = any(row["operating_point"] != "default" for row in rows)
    rows = [
        row
        | {"operating_point": f"{aim_of(facts, row['operating_point'])}, {row['threshold']:.3f}"}
        for row in rows
        if is_tuned and row["metric"] in ("sensitivity", "specificity", "ppv", "npv")
    ]
    note = "All but the preset threshold were fixed on internal validation."
    caption = f"{facts.headline} at other thresholds"
    return estimates(caption, rows, ["cohort", "operating_point"], facts.names, [note])


def performance(facts: Scores, folder: FigureFolder) -> list[Block]:
    results, names = facts.results, facts.names
    matrices = [
        (f"{names.model(model)}\n{names.cohort(cohort)}", curves["confusion"])
        for cohort, models in results["curves"].items()
        for model, curves in models.items()
        if model == results["headline"] or cohort == results["cohorts"][0]
    ]
    by_class = [
        row | {"metric": "auc_" + names.label(row["metric"].removeprefix("auc_"))}
        for row in overall(results["tables"]["metrics"])
        if row["metric"].startswith("auc_")
    ]
    return [
        Paragraph(sentences(*(result_in(facts, c) for c in results["cohorts"])), "finding"),
        folder.save("roc", f"ROC curves of {_shown(facts)}.", roc(facts, results["curves"])),
        folder.save(
            "confusion",
            "Confusion matrices: cases, and their share of the true class.",
            confusion(matrices, facts.classes),
        ),
        estimates("AUC of each class against the rest", by_class, ["cohort", "model"], names, []),
        _operating_points(facts),
    ]


def _calibration_in(facts: Scores, cohort: str) -> str:
    rows = pick(
        facts.results["tables"]["calibration"],
        model=facts.results["headline"],
        cohort=cohort,
        scores="raw",
    )
    found = []
    for row in rows:
        if row["metric"] in MISCALIBRATION:
            ideal, below, above = MISCALIBRATION[row["metric"]]
            meaning = f", which is not shown to differ from the ideal {ideal}"
            if row["ci_high"] < ideal or row["ci_low"] > ideal:
                meaning = f", so {below if row['value'] < ideal else above}"
            if row["metric"] == "slope" and row["value"] < 0:
                meaning = ", so higher probabilities did not go with higher risk"
            has_limits = not math.isnan(row["ci_low"])
            found.append(f"{row['metric']} was {in_prose(row, '')}{meaning * has_limits}")
    return f"In {facts.names.the_cohort(cohort)}, the calibration {'; the '.join(found)}."


def calibration_and_utility(facts: Scores, folder: FigureFolder) -> list[Block]:
    results, names = facts.results, facts.names
    rows = pick(results["tables"]["calibration"], model=results["headline"])
    finding = (
        sentences(*(_calibration_in(facts, cohort) for cohort in facts.held_out))
        if facts.is_binary
        else "Calibration was judged for each class against the rest."
    )
    notes = [
        "A calibrated model has slope 1 and intercept 0. A slope under 1 means overconfidence; an "
        "intercept above 0, fitted with the slope held at 1, means that risk is underestimated.",
        "The Brier score is the mean squared error of the probabilities, and calibration error "
        "the mean gap over the curve's bins; lower is better.",
        "Brackets hold 95% confidence intervals: patient bootstrap (Brier score); "
        "Wald, allowing for several cases per patient (slope, intercept).",
    ]
    keys = ["cohort", "scores"] if facts.is_binary else ["cohort", "class", "scores"]
    return [
        Paragraph(finding, "finding"),
        folder.save(
            "calibration",
            f"Calibration of {_shown(facts)}: unscaled probabilities, in bins of about equal size. "
            "The diagonal is perfect.",
            calibration(facts, results["curves"]),
        ),
        estimates(f"Calibration of {facts.headline}", rows, keys, names, notes),
        folder.save(
            "decision",
            f"Decision curves of {_shown(facts)}. A model is of use at the thresholds where its "
            "curve lies above both treating all and treating none.",
            decision(facts, results["curves"]),
        ),
    ]


def _seeds(facts: Facts) -> Table:
    rows = pick(facts.results["tables"]["seed_metrics"], metric="auc")
    cohorts = list(dict.fromkeys(row["cohort"] for row in rows))
    lines = []
    for model in facts.study.models:
        name = facts.names.model(model)
        for run in pick(facts.results["runs"], model=model):
            own = [estimate_text(row) for row in pick(rows, model=model, seed=run["seed"])]
            seed = f"{run['seed']}" + " (reported)" * (
                run["selected"] and not facts.study.is_ensemble
            )
            lines.append([name, seed, str(run["epoch"]), *own])
        values = [[row["value"] for row in pick(rows, model=model, cohort=c)] for c in cohorts]
        spreads = [f"{number(mean(v))} ± {number(stdev(v))}" for v in values]
        lines.append([name, "mean ± SD", "", *spreads])
    columns = ["Model", "Seed", "Epoch kept", *map(facts.names.cohort, cohorts)]
    notes = [f"Brackets hold 95% confidence intervals: {methods_used(rows, 'method')}."]
    return Table("AUC of every seed", columns, lines, notes, first_value=3)


def _against_others(facts: Facts, cohort: str) -> list[Block]:
    results, names, where = facts.results, facts.names, facts.names.the_cohort(cohort)
    rows = pick(results["tables"]["comparisons"], cohort=cohort, first=results["headline"])
    groups: dict[str, list[str]] = {}
    for row in pick(rows, metric="auc"):
        groups.setdefault(standing(row), []).append(names.model(row["second"]))
    verdicts = "; and ".join(f"{how} that of {listed(others)}" for how, others in groups.items())
    has_seeds = len(facts.study.seeds) > 1
    notes = [
        "Holm's correction covers every pair of models in this cohort, measure by measure; "
        "tables.xlsx lists them all.",
        "The last column compares the means over seeds, resampling patients and seeds." * has_seeds,
    ]
    return [
        Paragraph(
            verdicts and f"In {where}, the AUC of {facts.headline} was {verdicts}. {CORRECTED}",
            "finding",
        ),
        comparisons(f"Paired differences in {where}", rows, names, "seeds" * has_seeds, notes),
    ]


def models(facts: Facts, _: FigureFolder) -> list[Block]:
    tables, cohorts = facts.results["tables"], facts.results["cohorts"]
    if not tables["comparisons"]:
        return []
    ensembles = [r for r in tables["derived_metrics"] if r["model"].endswith(ENSEMBLE)]
    rows = without_class_aucs(overall(tables["metrics"] + ensembles))
    rows.sort(key=lambda row: cohorts.index(row["cohort"]))
    blocks = [block for cohort in facts.held_out for block in _against_others(facts, cohort)]
    if len(facts.results["runs"]) > 1:
        keys = ["cohort", "model"]
        blocks.append(estimates("Every model", rows, keys, facts.names, [facts.calls_note]))
    return [*blocks, _seeds(facts)] if len(facts.study.seeds) > 1 else blocks
