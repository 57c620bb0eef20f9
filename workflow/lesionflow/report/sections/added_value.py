"""What the images add to clinical data."""

from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.figures import calibration, decision, roc
from lesionflow.report.layout import estimates, without_class_aucs
from lesionflow.report.names import ENSEMBLE
from lesionflow.report.wording import (
    SIGNIFICANT,
    difference_in_prose,
    number,
    overall,
    p_in_prose,
    sentences,
)
from lesionflow.schema.analyses import Term
from lesionflow.schema.results import Clinical
from lesionflow.schema.rows import ComparisonRow


def _finding(facts: Facts, row: ComparisonRow) -> str:
    both, alone = (
        number(facts.metric(row["cohort"], model=model)["value"])
        for model in (row["first"], row["second"])
    )
    verdict = (
        "adding the images raised the AUC"
        if row["difference"] > 0
        else "adding the images lowered the AUC"
    )
    if not row["p"] < SIGNIFICANT:
        verdict = "the data cannot tell whether the images add to clinical data"
    return (
        f"In {facts.names.the_cohort(row['cohort'])}, {verdict}: the AUC was {alone} for the "
        f"clinical model and {both} for the combined model, a difference of "
        f"{difference_in_prose(row)}, {p_in_prose(row['p'])} ({row['test']})."
    )


def _term(facts: Facts, term: Term) -> str:
    variable, level = facts.names.variable(term["variable"]), term["level"]
    match term["kind"]:
        case "intercept":
            return "Intercept"
        case "number":
            return f"{variable}, per unit"
        case "missing":
            median = "" if term["median"] is None else f" (taken as {term['median']:g})"
            return f"{variable} missing{median}"
        case "level":
            return f"{variable}: {level or 'missing'}"
        case "score":
            return f"{variable} model's log-odds of {facts.names.label(level)}"


def _coefficients(facts: Facts, clinical: Clinical) -> Table:
    lines = [
        [
            facts.names.model(term["model"]),
            facts.names.label(term["outcome"]),
            _term(facts, term),
            f"{term['coefficient']:.4g}".replace("-", "\N{MINUS SIGN}"),
        ]
        for term in clinical["terms"]
    ]
    note = sentences(
        f"Each coefficient adds to the log-odds of the class against {facts.classes[0]}.",
        "Ridge regression shrinks them and gives every level its own, so they serve prediction "
        "and have no confidence intervals.",
        any(term["kind"] == "level" for term in clinical["terms"])
        and "A level that fewer than five training patients have gets no term.",
    )
    columns = ["Model", "Class", "Term", "Coefficient"]
    return Table("Coefficients of the clinical models", columns, lines, [note], first_value=3)


def added_value(facts: Facts, folder: FigureFolder) -> list[Block]:
    results, names, headline = facts.results, facts.names, facts.results["headline"]
    if not (clinical := results["clinical"]):
        return []
    tables, tested = results["tables"], clinical["added_value"]
    rows = overall(tables["metrics"], model=headline) + [
        row for row in overall(tables["derived_metrics"]) if not row["model"].endswith(ENSEMBLE)
    ]
    rows = [row for c in facts.held_out for row in without_class_aucs(rows) if row["cohort"] == c]
    finding = sentences(*(_finding(facts, row) for row in tested if row["metric"] == "auc")) or (
        "Added value could not be tested: that takes a test or external cohort."
    )
    blocks: list[Block] = [
        Paragraph(finding, "finding"),
        estimates(
            "Images, clinical data and both", rows, ["cohort", "model"], names, [facts.calls_note]
        ),
    ]
    if facts.is_binary and set(facts.held_out) & set(clinical["curves"]):
        curves = {
            cohort: {headline: results["curves"][cohort][headline]} | clinical["curves"][cohort]
            for cohort in facts.held_out
            if cohort in clinical["curves"]
        }
        kinds = {"ROC": roc, "Calibration": calibration, "Decision": decision}
        blocks += [
            folder.save(
                f"clinical-{kind.lower()}",
                f"{kind} curves of the image model, the clinical model and the two combined.",
                draw(facts, curves),
            )
            for kind, draw in kinds.items()
        ]
    return [*blocks, _coefficients(facts, clinical)]
