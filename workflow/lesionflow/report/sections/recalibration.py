"""What each external hospital would gain by refitting the model to its own patients."""

from lesionflow.evaluation.recalibration import FOLDS
from lesionflow.report.blocks import Block, Paragraph
from lesionflow.report.canvas import FigureFolder
from lesionflow.report.facts import Scores
from lesionflow.report.layout import estimates
from lesionflow.report.sections.performance import aim_of
from lesionflow.report.wording import in_prose, listed, number, overall, pick, sentences

MEASURES = ("accuracy", "sensitivity", "specificity", "recall", "precision", "ppv", "npv")
METHOD = (
    "Local recalibration refitted the slope and intercept of the log-odds (Platt scaling), and "
    f"then any tuned threshold, in each external cohort. It was cross-validated over {FOLDS} folds "
    "of patients, so no case was called by a fit that had seen it. Its intervals leave out the "
    "uncertainty of the fit."
)


def _finding(facts: Scores, cohort: str) -> str:
    rows = overall(facts.results["tables"]["recalibration"], cohort=cohort)
    changes = [
        f"{metric} from {number(facts.metric(cohort, metric)['value'], metric)}% "
        f"to {in_prose(row, metric)}"
        for metric in (["sensitivity", "specificity"] if facts.is_binary else ["accuracy"])
        for row in pick(rows, model=facts.results["headline"], metric=metric)
    ]
    where = facts.names.the_cohort(cohort)
    return sentences(changes and f"In {where}, local recalibration would move {listed(changes)}.")


def recalibration(facts: Scores, _: FigureFolder) -> list[Block]:
    tables, headline = facts.results["tables"], facts.results["headline"]
    local = pick(tables["recalibration"], model=headline)
    versions = {
        "Frozen": pick(tables["metrics"], model=headline, subgroup="all"),
        "Recalibrated": local,
    }
    settings = dict.fromkeys((row["cohort"], row["operating_point"]) for row in local)
    rows = [
        row | {"operating_point": aim_of(facts, point), "model": version}
        for cohort, point in settings
        for version, own in versions.items()
        for row in pick(own, cohort=cohort, operating_point=point)
        if row["metric"] in MEASURES
    ]
    if not rows:
        return []
    note = sentences(
        "The frozen model is the validated one; the recalibrated rows are cross-validated by "
        "patient, and are no external validation.",
        facts.is_binary
        and "Recalibration leaves the AUC as it is. It makes a probability mean what it says, "
        "which may lower sensitivity at the preset threshold where the outcome is rare.",
    )
    keys = ["cohort", "operating_point", "model"]
    cohorts = dict.fromkeys(cohort for cohort, _ in settings)
    return [
        Paragraph(sentences(*(_finding(facts, cohort) for cohort in cohorts)), "finding"),
        estimates(f"{facts.headline}, frozen and recalibrated", rows, keys, facts.names, [note]),
    ]
