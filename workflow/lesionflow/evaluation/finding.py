"""How well the finder found lesions, and what drawn crops would have added."""

from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.config.study import Study
from lesionflow.evaluation.comparisons import compare
from lesionflow.evaluation.estimates import values_of
from lesionflow.evaluation.intervals import proportion_interval
from lesionflow.evaluation.predictions import ModelsByCohort, named, trained_models
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import bootstrap, percentile_interval
from lesionflow.files import read_json
from lesionflow.schema.results import CropComparison, FinderCohort, Finding
from lesionflow.schema.rows import Interval

LEAST_OVERLAP = 0.5  # of two boxes, as a share of their union
UNDEFINED = Interval(value=np.nan, ci_low=np.nan, ci_high=np.nan)


def _units(pictures: pd.DataFrame) -> np.ndarray:
    return np.asarray(pd.factorize(pictures["unit"], sort=True)[0])


def _mean_dice(pictures: pd.DataFrame, resamples: int) -> Interval:
    if pictures.empty:
        return UNDEFINED
    dice = pictures["dice"].to_numpy()
    means = bootstrap(lambda w: {"dice": w @ dice / w.sum(axis=1)}, _units(pictures), resamples)
    low, high = percentile_interval(means["dice"])
    return Interval(value=float(dice.mean()), ci_low=low, ci_high=high)


def _agreement(cohort: str, pictures: pd.DataFrame, resamples: int) -> FinderCohort:
    drawn, found = pictures.dropna(subset="overlap"), UNDEFINED
    if len(drawn):
        is_found = (drawn["overlap"] >= LEAST_OVERLAP).to_numpy()
        low, high = proportion_interval(is_found, _units(drawn))
        found = Interval(value=float(is_found.mean()), ci_low=low, ci_high=high)
    dice = _mean_dice(pictures.dropna(subset="dice"), resamples)
    return FinderCohort(
        cohort=cohort, pictures=len(pictures), drawn=len(drawn), dice=dice, found=found
    )


def _crops(cohort: str, drawn: Rater, found: Rater) -> list[CropComparison]:
    shared = found.chosen.among(pd.MultiIndex.from_frame(drawn.chosen.cases[CASE]))
    pair = (
        Rater.single("drawn crops", drawn.chosen, drawn.resamples),
        Rater.single("found crops", shared, drawn.resamples),
    )
    drawn_auc, found_auc = (values_of(rater.chosen)["auc"] for rater in pair)
    return [
        {
            "cohort": cohort,
            "model": drawn.name,
            "drawn_auc": drawn_auc,
            "found_auc": found_auc,
            **row,
        }
        for row in compare([pair], [("auc",)])
    ]


def finder_results(
    files: list[Path], selection: Path, reported: ModelsByCohort, cases: pd.DataFrame, study: Study
) -> Finding | None:
    """`files` are the finder's record, the lesions' places, and the scores with drawn crops."""
    if not study.finder:
        return None
    record, lesions, predictions = files
    places = pd.read_parquet(lesions).merge(cases[[*CASE, "unit"]])
    scores, settings = pd.read_parquet(predictions), study.evaluation
    drawn = ModelsByCohort()
    if len(scores):
        drawn = trained_models(scores, selection, cases, study.target.names, settings)
    return Finding(
        trained_on=read_json(record)["pictures"],
        cohorts=[
            _agreement(cohort, places[places["cohort"] == cohort], settings.resamples)
            for cohort in reported
        ],
        crops=[
            row
            for cohort, models in reported.items()
            for model in drawn.get(cohort, [])
            for row in _crops(cohort, model, named(models, model.name))
        ],
    )
