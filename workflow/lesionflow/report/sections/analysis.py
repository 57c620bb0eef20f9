"""The statistical methods. An analysis is described only if the results hold it."""

import math

from lesionflow.report.blocks import Block, Heading, Paragraph
from lesionflow.report.facts import Facts
from lesionflow.report.findings import without_ids
from lesionflow.report.layout import methods_used
from lesionflow.report.sections.recalibration import METHOD
from lesionflow.report.wording import SIGNIFICANT, counted, listed, plainly, sentences


def _scores(facts: Facts) -> str:
    study, chosen = facts.study, facts.study.evaluation
    thresholds = [
        chosen.youden and "maximise Youden's index (sensitivity plus specificity)",
        chosen.sensitivity and f"reach a sensitivity of {100 * chosen.sensitivity:g}%",
    ]
    return sentences(
        f"A case's score was the mean over its images"
        f"{' and their mirror images' * study.training.score_mirrored}, computed in float32.",
        facts.calls_note,
        *(
            f"A further threshold was set on internal validation to {aim}, and applied unchanged."
            for aim in thresholds
            if aim
        ),
        "Confidence intervals (CI) are two-sided at 95% and treat the patient as the unit"
        f"{', or the image where patient ids were lacking' * bool(without_ids(facts.audit))}.",
        f"Their methods were: {methods_used(facts.results['tables']['metrics'], 'method')}.",
        f"Bootstraps drew {chosen.resamples:,} resamples.",
    )


def _tests(facts: Facts) -> str:
    results = facts.results
    tables = [results["characteristics"], *results["characteristics_by_class"].values()]
    contrasts = [contrast for t in tables for row in t["rows"] for contrast in row["contrasts"]]
    reads = [row for study in results["readers"].values() for row in study["comparisons"]]
    added = results["clinical"]["added_value"] if results["clinical"] else []
    tests = {
        "characteristics": plainly("; ".join(sorted({c["test"] for c in contrasts} - {""}))),
        "models against each other": methods_used(results["tables"]["comparisons"], "test"),
        "added value": methods_used(added, "test"),
        "models against readers": methods_used(reads, "test"),
    }
    return sentences(
        f"Tests were two-sided, and p < {SIGNIFICANT} counted as significant.",
        *(f"Tests of {what}: {used}." for what, used in tests.items() if used),
        "Holm's correction, where shown, allows for several tests at once. It applies to "
        "p values; intervals are uncorrected.",
    )


def _calibration(facts: Facts) -> str:
    temperature = facts.results["tuned"][facts.results["headline"]]["temperature"]
    return sentences(
        "Calibration is how well probabilities match what happens: of the cases given 30%, "
        "30% should have the outcome.",
        "It was judged by curves, slope, intercept and the Brier score, and clinical utility by "
        "decision curves.",
        f"A temperature, one number that softens or sharpens all probabilities, was fitted for "
        f"{facts.headline} on internal validation ({temperature:.3f}). Only the rows marked "
        "temperature-scaled use it."
        if temperature
        else f"The probabilities of {facts.headline} were not rescaled: internal validation "
        "had no wrong call, or too little signal, to fit a correction.",
        facts.results["tables"]["recalibration"] and METHOD,
    )


def _clinical(facts: Facts) -> str:
    if not (clinical := facts.results["clinical"]):
        return ""
    return sentences(
        "The clinical model was a ridge logistic regression on "
        f"{listed(map(facts.names.column, facts.study.covariates))}, fitted on training cases.",
        any(term["kind"] == "number" for term in clinical["terms"])
        and "Any missing number was replaced by the training median, and flagged.",
        "The combined model was a ridge logistic regression on the log-odds of the clinical "
        f"model and of {facts.headline}, fitted on internal validation.",
        clinical["added_value"] and "Added value was the paired difference between their AUCs.",
    )


def _readers(facts: Facts) -> str:
    settings, studies = facts.study.readers, facts.results["readers"]
    if not (settings and studies):
        return ""
    first = next(iter(studies.values()))
    readers = len(first["readers"]) - (first["kappa"] is not None)
    read = [
        f"{counted(s['cases'], 'case')} of {facts.names.the_cohort(c)}" for c, s in studies.items()
    ]
    return sentences(
        f"In the reader study, {counted(readers, 'set')} of reads covered {listed(read)}.",
        settings.grades
        and f"Grades ran {', '.join(settings.grades)}, and a read counted as {facts.classes[-1]} "
        f"from grade {settings.positive_from} up.",
        readers > 1
        and "The panel's call was the majority vote, and agreement was measured by Fleiss' kappa.",
        readers > 1
        and settings.grades
        and "The panel's ROC curve used the mean rank of the grades.",
        any(study["ties"] for study in studies.values())
        and "A tied vote went to the most experienced reader among those who voted for a tied "
        "class, then to the first by name.",
        "Models and readers were compared on the same cases, by paired tests of "
        f"{'sensitivity and specificity' if facts.is_binary else 'accuracy'}"
        f"{', and of the AUC' * bool(settings.grades)}.",
        first["matched"]
        and "A model's specificity was also read off at each reader's sensitivity.",
    )


def _further(facts: Facts) -> str:
    results = facts.results
    shares = sorted({point["share"] for point in results["learning_curve"]} - {1})
    return sentences(
        results["headline"] in results["pooled"]
        and "External AUCs were pooled on the logit scale by a random-effects model, with the "
        "Paule-Mandel variance and modified Hartung-Knapp limits.",
        any(not math.isnan(row["p"]) for row in results["interactions"])
        and "Whether the AUC differed between subgroups was judged by a Wald test of interaction.",
        shares
        and "For the learning curve, training was repeated by the same rules on "
        f"{listed(f'{100 * share:g}%' for share in shares)} of the training patients, "
        "with the other cohorts unchanged.",
    )


def analysis_methods(facts: Facts) -> list[Block]:
    parts = (_scores, _tests, _calibration, _clinical, _readers, _further)
    return [Heading("Statistical analysis"), *(Paragraph(part(facts)) for part in parts)]
