"""Expands cross-validation and learning curves into sibling studies, on the ordinary rules."""

from lesionflow.config.study import Fold, Study, Subset
from lesionflow.files import Json

NOT_INHERITED = {"cross_validation", "learning_curve", "readers", "compare_with", "remote"}


def siblings(name: str, study: Study) -> dict[str, Study]:
    return {**folds(name, study), **subsets(name, study)}


def subsets(name: str, study: Study) -> dict[str, Subset]:
    """By rising share."""
    shared = study.model_dump(exclude=NOT_INHERITED)
    shared["split"] |= {"like": name, "frozen": None}
    return {
        f"{name}.share{share}": Subset.model_validate(shared | {"share": share})
        for share in study.learning_curve
    }


def folds(name: str, study: Study) -> dict[str, Fold]:
    rotation = study.cross_validation
    if rotation is None:
        return {}
    # A device that the parent holds out stays out of every fold's training too.
    sealed = [entry for entry in study.external if entry.hospital in study.development]
    changes: list[Json]
    if rotation.folds:
        changes = [{"fold": (k, rotation.folds), "external": sealed} for k in range(rotation.folds)]
    elif rotation.hold_out == "hospital":
        changes = [
            {
                "development": [other for other in study.development if other != hospital],
                "external": [*sealed, {"name": rotation.scored_cohort, "hospital": hospital}],
            }
            for hospital in study.held_out_in_turn
        ]
    else:
        source = {"name": rotation.scored_cohort, "hospital": study.development[0]}
        changes = [
            {"external": [*sealed, source | {"device": device}]}
            for device in study.held_out_in_turn
        ]
    shared = study.model_dump(exclude=NOT_INHERITED)
    shared["split"] |= {"test": 0, "frozen": None}
    return {
        f"{name}.fold{number}": Fold.model_validate(shared | change)
        for number, change in enumerate(changes, 1)
    }
