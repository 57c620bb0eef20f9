"""How the epoch, the seed and the headline model were chosen, ties included."""

from lesionflow.report.facts import Facts
from lesionflow.report.wording import listed, sentences


def _epoch(facts: Facts, criterion: str) -> str:
    first, last = facts.selected_runs[0]["first_kept_epoch"], facts.study.training.epochs
    if first == last:
        return "The last epoch was kept."
    return f"Of epochs {first} to {last}, the one with the highest {criterion} was kept."


def _seed(facts: Facts, criterion: str) -> str:
    seeds = len(facts.study.seeds)
    meaning = "A seed is the number that fixes every random choice in one training run."
    if seeds == 1:
        return f"{meaning} One seed was used, so the variation between runs is unknown."
    if facts.study.is_ensemble:
        return (
            f"{meaning} Training was repeated with {seeds} seeds, and each model is reported as "
            "their ensemble: the mean of their probabilities, with thresholds fitted for that mean."
        )
    return sentences(
        meaning,
        f"Training was repeated with {seeds} seeds, and the run with the median {criterion}"
        f"{' (the lower of the middle two)' * (seeds % 2 == 0)} is reported.",
        *(
            f"For {facts.names.model(run['model'])}, seeds "
            f"{listed(sorted([run['seed'], *run['tied_with']]))} tied on that score, "
            f"and the lowest-numbered, {run['seed']}, was taken."
            for run in facts.selected_runs
            if run["tied_with"]
        ),
        "An ensemble, shown for comparison, averages the probabilities of a network's seeds.",
    )


def _model(facts: Facts, criterion: str) -> str:
    if len(facts.study.models) == 1:
        return ""
    start = f"{facts.headline} is the headline model"
    if facts.study.primary:
        return f"{start} because the authors named it so."
    criterion += ", averaged over its seeds" * facts.study.is_ensemble
    if tied := facts.results["headline_tied_with"]:
        return (
            f"{start}: it tied with {listed(map(facts.names.model, tied))} for the highest "
            f"{criterion}, and was listed first."
        )
    return f"{start} because it had the highest {criterion}."


def selection(facts: Facts) -> str:
    score = "AUC" if facts.study.training.select_by == "auc" else "mean F1 over the classes"
    return sentences(
        *(step(facts, f"internal-validation {score}") for step in (_epoch, _seed, _model))
    )
