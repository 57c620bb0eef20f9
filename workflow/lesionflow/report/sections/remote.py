"""The cohorts that were scored at their own hospitals, and what could not be done there."""

from lesionflow.evaluation.clinical import ALONE
from lesionflow.report.blocks import Block, Paragraph, Table
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Facts
from lesionflow.report.names import Names
from lesionflow.report.sections.cases import informative
from lesionflow.report.wording import listed, pick, sentences
from lesionflow.schema.validation import RemoteCohort

CURVES = (
    "Its curves were drawn from groups of five patients or more with neighbouring scores, so they "
    "are a little smoother than the data; its metrics are exact."
)


def withheld(cohort: RemoteCohort, names: Names) -> str:
    columns = cohort["withheld_columns"]
    return sentences(
        columns
        and f"Some levels of {listed(map(names.column, columns))} are withheld, as they could "
        "show a group of fewer than five patients, directly or by subtraction.",
    )


def unfamiliar(cohort: RemoteCohort, where: str) -> Paragraph:
    text = (
        f"Over a tenth of the pictures of {where} are unlike those that the model was trained on. "
        "Before using these results, make sure that they are of the right kind."
    )
    return Paragraph(text * cohort["is_unfamiliar"], "warning")


def described(cohort: RemoteCohort, names: Names) -> Table:
    table = cohort["characteristics"]
    lines = [
        [
            names.variable(row["variable"]),
            names.label(row["level"]) if row["variable"] == "Class" else row["level"],
            *row["cells"],
        ]
        for row in informative(table["rows"])
    ]
    [name] = table["columns"]
    columns = ["Characteristic", "", names.cohort(name)]
    return Table(f"Characteristics of {names.the_cohort(name)}", columns, lines, first_value=2)


def _not_done(facts: Facts, name: str) -> str:
    study, results = facts.study, facts.results
    rows = pick(results["tables"]["metrics"], cohort=name)
    points = set(results["tuned"][results["headline"]]["thresholds"])
    tested = {row["subgroup"] for row in pick(results["interactions"], cohort=name)}
    untested = [
        g.column for g in study.subgroups + study.partner_subgroups if g.column not in tested
    ]
    steps = [
        "the check for duplicates of development pictures and for shared patients",
        "the comparison of its characteristics with the training cohort's",
        len(results["runs"]) > 1 and "the results of single seeds and of other models",
        study.finder and "the comparison of found with drawn lesions",
        study.compare_with and "the comparison with other studies",
        study.learning_curve and "the learning curve",
        results["clinical"]
        and not pick(results["tables"]["derived_metrics"], cohort=name, model=ALONE)
        and "the clinical models",
        untested and f"the subgroups by {listed(map(facts.names.column, untested))}",
        points - {row["operating_point"] for row in rows} and "thresholds that were added since",
    ]
    return f"These could not be done there: {'; '.join(str(step) for step in steps if step)}."


def remote_cohorts(facts: Facts, _: FigureFolder) -> list[Block]:
    blocks: list[Block] = []
    for name, cohort in facts.results["remote"].items():
        resamples = cohort["resamples"]
        text = sentences(
            f"The images of {facts.names.hospital(name)} did not leave that hospital. It ran the "
            f"frozen {facts.headline}, the audit and the evaluation itself, and returned "
            "aggregates only.",
            resamples != facts.study.evaluation.resamples
            and f"Its bootstraps drew {resamples:,} resamples.",
            _not_done(facts, name),
            CURVES,
            withheld(cohort, facts.names),
        )
        blocks += [Paragraph(text, "finding"), described(cohort, facts.names)]
    return blocks
