"""The learning curve: how AUC grows with the number of training patients."""

from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.study import Study
from lesionflow.evaluation.estimates import estimate, values_of
from lesionflow.evaluation.predictions import ModelsByCohort, trained_models
from lesionflow.schema.analyses import LearningPoint


def _points(
    share: float, trained: ModelsByCohort, members: pd.DataFrame, study: Study
) -> list[LearningPoint]:
    train = members[members["cohort"] == "train"].drop_duplicates(CASE)
    return [
        {
            "model": model.name,
            "cohort": cohort,
            "share": share,
            "patients": len(train.drop_duplicates(["hospital", "patient_id"])),
            "cases": len(train),
            "value": row["value"],
            "ci_low": row["ci_low"],
            "ci_high": row["ci_high"],
            "seeds": [values_of(run)["auc"] for run in model.members],
        }
        for cohort, models in trained.items()
        for model in models
        for row in estimate(model.chosen, study.evaluation)
        if row["metric"] == "auc"
    ]


def learning_curve(
    predictions: list[Path],
    members: list[Path],
    trained: ModelsByCohort,
    cases: pd.DataFrame,
    study: Study,
) -> list[LearningPoint]:
    """The files are those of each share's sibling study, and `trained` are the study's own runs."""
    points = []
    for share, scores, used in zip(study.learning_curve, predictions, members, strict=True):
        selection = scores.with_name("selection.csv")
        models = trained_models(
            pd.read_parquet(scores), selection, cases, study.target.names, study.evaluation
        )
        points += _points(share, models, pd.read_parquet(used), study)
    return points + _points(1.0, trained, cases, study) if points else []
