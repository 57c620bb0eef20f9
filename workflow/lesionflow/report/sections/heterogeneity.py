"""Whether the headline model does as well in every hospital and subgroup."""

import math

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts, Scores
from lesionflow.report.forest import ForestRow, forest
from lesionflow.report.layout import estimates
from lesionflow.report.wording import (
    SIGNIFICANT,
    counted,
    in_prose,
    listed,
    number,
    p_in_prose,
    p_text,
    pick,
    sentences,
)
from lesionflow.schema.rows import Interval, MetricRow

MOST_LEVELS, MOST_ROWS_IN_A_FOREST, FEW_COHORTS = 12, 28, 5
WIDEST_USEFUL = 0.5  # the whole way from guessing to perfect
MEASURES = ("auc", "accuracy", "sensitivity", "specificity", "recall")


def hospitals(facts: Facts, folder: FigureFolder) -> list[Block]:
    if not (pooled := facts.results["pooled"].get(facts.results["headline"])):
        return []
    weights, rows = pooled["weights"], []
    for cohort in facts.study.external_cohorts:
        row = facts.metric(cohort)
        weight = f"weight {weights[cohort]:.0%}" if cohort in weights else "not pooled"
        rows.append(ForestRow(f"{facts.names.hospital(cohort)} (n={row['n']}, {weight})", row))
    mean = Interval(value=pooled["value"], ci_low=pooled["ci_low"], ci_high=pooled["ci_high"])
    is_vague = len(weights) < FEW_COHORTS and mean["ci_high"] - mean["ci_low"] > WIDEST_USEFUL
    vagueness = "So few hospitals give no useful confidence interval for the mean." * is_vague
    finding = sentences(
        f"Over {len(weights)} external cohorts, the random-effects mean AUC of {facts.headline} "
        f"was {number(mean['value']) if is_vague else in_prose(mean, 'auc')}.",
        vagueness,
        f"I², the share of the variation between them beyond chance, was {pooled['i_squared']:.0%} "
        f"(Cochran's Q, {p_in_prose(pooled['p_heterogeneity'])}).",
        len(weights) < FEW_COHORTS and "With so few cohorts, that variation is poorly known.",
    )
    figure = forest(facts.headline, [*rows, ForestRow("Random-effects mean", mean, True)])
    caption = "AUC in each external cohort. The diamond spans the mean's 95% confidence interval."
    return [
        Paragraph(finding, "finding"),
        folder.save("hospitals", sentences(caption, vagueness), figure),
    ]


def _labels(facts: Scores, aucs: list[MetricRow]) -> dict[str, str]:
    """The subgroups to show: of each column, the largest levels, in their own order."""
    labels: dict[str, str] = {}
    for column in [*(group.column for group in facts.study.subgroups), "fold"]:
        own = [row for row in aucs if row["subgroup"].startswith(f"{column}=")]
        largest = {row["subgroup"] for row in sorted(own, key=lambda r: -r["n"])[:MOST_LEVELS]}
        labels |= {
            row["subgroup"]: f"{facts.names.variable(column)}: {row['subgroup'][len(column) + 1 :]}"
            for row in own
            if row["subgroup"] in largest
        }
    return labels


def _interactions(facts: Scores, cohort: str) -> tuple[str, Table]:
    rows = pick(facts.results["interactions"], model=facts.results["headline"], cohort=cohort)
    where, column = facts.names.the_cohort(cohort), facts.names.column
    untested = [column(row["subgroup"]) for row in rows if math.isnan(row["p"])]
    alike = [column(row["subgroup"]) for row in rows if row["p_holm"] >= SIGNIFICANT]
    differing = [
        f"{column(row['subgroup'])} (corrected {p_in_prose(row['p_holm'])})"
        for row in rows
        if row["p_holm"] < SIGNIFICANT
    ]
    finding = sentences(
        differing and f"In {where}, the AUC differed by {listed(differing)}.",
        alike
        and f"In {where}, the AUC was not shown to differ by {listed(alike)}, "
        "after Holm's correction.",
        untested and f"In {where}, too few subgroups were large enough to test {listed(untested)}.",
    )
    lines = [
        [facts.names.variable(r["subgroup"]), str(r["levels"]), p_text(r["p"]), p_text(r["p_holm"])]
        for r in rows
        if not math.isnan(r["p"])
    ]
    note = (
        "Wald tests. Missing values, and subgroups with too few patients of a class, are not "
        "compared."
    )
    columns = ["Characteristic", "Subgroups compared", "p", "p (Holm)"]
    return finding, Table(f"Tests of interaction in {where}", columns, lines, [note], 1)


def _subgroups_in(facts: Scores, folder: FigureFolder, cohort: str) -> list[Block]:
    rows = pick(
        facts.results["tables"]["metrics"],
        cohort=cohort,
        model=facts.results["headline"],
        operating_point="default",
    )
    whole, *aucs = pick(rows, metric="auc")
    if not (labels := _labels(facts, aucs)):
        return []
    omitted = len(aucs) - len(labels)
    omission = sentences(
        omitted
        and f"Each characteristic's {MOST_LEVELS} largest subgroups are shown; "
        f"tables.xlsx has {counted(omitted, 'other')}."
    )
    lines = [
        ForestRow(f"{labels[row['subgroup']]} (n={row['n']})", row)
        for row in aucs
        if row["subgroup"] in labels
    ]
    everyone, most = ForestRow(f"All (n={whole['n']})", whole, True), MOST_ROWS_IN_A_FOREST
    title = f"{facts.headline}, {facts.names.cohort(cohort)}"
    forests = [
        folder.save(
            f"subgroups-{cohort}" + f".{start // most + 1}" * bool(start),
            sentences("AUC by subgroup. The dotted line is the whole cohort's.", omission),
            forest(title, [everyone, *lines[start : start + most]]),
        )
        for start in range(0, len(lines), most)
    ]
    shown = [
        row | {"subgroup": labels[row["subgroup"]]}
        for row in rows
        if row["subgroup"] in labels and row["metric"] in MEASURES
    ]
    finding, tests = _interactions(facts, cohort)
    caption = f"{facts.headline} by subgroup in {facts.names.the_cohort(cohort)}"
    table = estimates(caption, shown, ["subgroup", "n"], facts.names, [facts.calls_note, omission])
    return [Paragraph(finding, "finding"), *forests, table, tests]


def subgroups(facts: Scores, folder: FigureFolder) -> list[Block]:
    cohorts = facts.independent or ["validation"]
    return [block for cohort in cohorts for block in _subgroups_in(facts, folder, cohort)]
