"""The opening: what is predicted, in whom, and how well."""

from collections.abc import Iterator

from lesionflow.report.blocks import Block, Paragraph
from lesionflow.report.facts import Facts, Scores
from lesionflow.report.findings import images_are_counted, without_ids
from lesionflow.report.layout import estimates, without_class_aucs
from lesionflow.report.names import VIEWS
from lesionflow.report.sections.remote import unfamiliar
from lesionflow.report.wording import TO_AUTHORS, counted, in_prose, listed, overall, sentences
from lesionflow.schema.versions import Version

SYNTHETIC = "This study uses synthetic phantoms. Its figures say nothing about patients."
MEASURES = (
    "AUC, the area under the ROC curve, is the chance that, of two cases with and without "
    "the outcome, the one with it gets the higher score: 0.5 is guessing and 1 is perfect. "
    "PPV is the positive predictive value{}. "
    "F1 is the harmonic mean of sensitivity and PPV. MCC, the Matthews correlation coefficient, "
    "is the correlation of the calls with the truth: 0 is guessing and 1 is perfect."
)


def outcome(facts: Facts) -> str:
    target, classes = facts.study.target, facts.classes
    column = facts.names.column(target.column)
    if target.cutoff is None:
        return f"{column} ({', '.join(classes[:-1])} or {classes[-1]})"
    above = f"above {target.cutoff:g}{'%' * (target.unit != 'number')}"
    if classes[1] == "high":
        return f"high {column} ({above})"
    return f"{column} {above} ({classes[1]})"


def _prediction(facts: Facts) -> str:
    return f"{outcome(facts)} from {listed(VIEWS[view] for view in facts.study.views)}"


def title(facts: Facts) -> str:
    return f"Deep learning to predict {_prediction(facts)}"


def result_in(facts: Scores, cohort: str) -> str:
    auc = facts.metric(cohort)
    start = f"In {facts.names.the_cohort(cohort)} ({counted(auc['n'], 'case')}),"
    kind = "an AUC" if facts.is_binary else "a mean AUC over the classes"
    calls = [
        f"{metric} {in_prose(facts.metric(cohort, metric), metric)}"
        for metric in (["sensitivity", "specificity"] if facts.is_binary else ["accuracy"])
    ]
    return f"{start} {facts.headline} had {kind} of {in_prose(auc, 'auc')}, with {listed(calls)}."


def opening(facts: Facts) -> str:
    study = facts.study
    developed = [
        cohort
        for hospital in facts.audit["enrolment"]
        for cohort in hospital["cohorts"]
        if cohort["cohort"] in ("train", "validation")
    ]
    cases, patients = sum(c["cases"] for c in developed), sum(c["patients"] for c in developed)
    seeds = len(study.seeds)
    kind = f"An ensemble of {seeds} neural networks" if study.is_ensemble else "A neural network"
    return sentences(
        not facts.independent
        and "There is no independent estimate of performance: this study has neither test nor "
        "external cases.",
        f"{kind}, {facts.headline}, was developed to predict {_prediction(facts)}, "
        f"on {counted(cases, 'case')}"
        + ("" if facts.audit["split_by_image"] else f" of {counted(patients, 'patient')}")
        + f" from {listed(map(facts.names.hospital, study.development))}.",
        *(result_in(facts, cohort) for cohort in facts.independent or ["validation"]),
        not facts.independent
        and "That cohort also served to tune the model, so these figures may be optimistic.",
        facts.independent and not study.external_cohorts and "There is no external cohort.",
        images_are_counted(without_ids(facts.audit), facts.names),
        without_ids(facts.audit)
        and "Images of one woman then count as independent, so intervals may be too narrow.",
        facts.audit["split_by_image"]
        and "One woman may also be in both training and another internal cohort, which flatters "
        "internal results.",
    )


def _uses_of_external_cohorts(facts: Facts, version: Version) -> Iterator[Paragraph]:
    for cohort in facts.study.external_cohorts:
        times = version["times_scored"][cohort]
        start = f"The external cohort {facts.names.hospital(cohort)} has been scored in"
        if times == 1:
            yield Paragraph(f"{start} no other trained version of this study.", "note")
        else:
            yield Paragraph(
                f"{start} {times} differently trained versions of this study, counting this one. "
                "A test set that is used often stops being independent, because its results can "
                f"steer the next attempt. {TO_AUTHORS} say how often it was used.",
                "warning",
            )


def summary(facts: Facts, version: Version) -> list[Block]:
    results, prints = facts.results, version["fingerprints"]
    rows = without_class_aucs(overall(results["tables"]["metrics"], model=results["headline"]))
    rows.sort(key=lambda row: results["cohorts"].index(row["cohort"]))
    notes = [
        facts.calls_note,
        "Internal validation is the tuning set, so its figures may be optimistic.",
        MEASURES.format(", and NPV the negative one" * facts.is_binary),
    ]
    warnings = len(facts.audit["warnings"])
    return [
        Paragraph(SYNTHETIC * results["synthetic"], "warning"),
        Paragraph(opening(facts), "lead"),
        estimates(f"Performance of {facts.headline}", rows, ["cohort", "n"], facts.names, notes),
        Paragraph(
            sentences(
                warnings
                and f"{TO_AUTHORS} read the {counted(warnings, 'warning')} about the data, "
                "under Leakage audit in the Supplement."
            ),
            "warning",
        ),
        *(unfamiliar(c, facts.names.hospital(name)) for name, c in results["remote"].items()),
        *_uses_of_external_cohorts(facts, version),
        Paragraph(
            f"Version {version['number']}, {version['date'][:10]}. Fingerprint of the data: "
            f"{prints['data'][:16]}; of the weights: {prints['weights'][:16]}.",
            "note",
        ),
    ]
