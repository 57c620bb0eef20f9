"""Turns tables of predictions into each cohort's models."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE, probability_columns
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.evaluation import Evaluation
from lesionflow.config.study import Study
from lesionflow.errors import UserError
from lesionflow.evaluation.clinical import clinical_scores
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.selection import selected_seeds
from lesionflow.files import read_json
from lesionflow.metrics import DEFAULT_THRESHOLD
from lesionflow.schema.tuning import ClinicalModels, Fitted

ModelsByCohort = dict[str, list[Rater]]
NO_SEED = -1


def _mean(runs: list[Scored], settings: Evaluation) -> Scored:
    mean = np.mean([run.probabilities for run in runs], axis=0)
    return runs[0] if len(runs) == 1 else runs[0].rescored(mean, settings.threshold)


def reported_scores(rows: pd.DataFrame, selection: Path, classes: list[str]) -> pd.DataFrame:
    """A row for each model and case, with the mean over the model's selected runs."""
    chosen = [(m, seed) for m, seeds in selected_seeds(selection).items() for seed in seeds]
    rows = rows[pd.MultiIndex.from_frame(rows[["model", "seed"]]).isin(chosen)]
    cases = rows.groupby(["model", "cohort", *CASE, "label"], sort=False, as_index=False)
    return cases[probability_columns(classes)].mean()


def trained_models(
    predictions: pd.DataFrame,
    selection: Path,
    cases: pd.DataFrame,
    classes: list[str],
    settings: Evaluation,
) -> ModelsByCohort:
    """A study's runs, on the cases that `cases` has in the same cohort with the same label."""
    chosen, models = selected_seeds(selection), ModelsByCohort()
    runs = predictions[predictions["model"].isin(chosen)]
    shared = runs.merge(cases[[*CASE, "cohort", "label"]])
    for (cohort, name), rows in shared.groupby(["cohort", "model"], sort=False):
        seeds = {
            seed: Scored.of(run, cases, classes, settings.threshold)
            for seed, run in rows.groupby("seed")
        }
        reported = _mean([seeds[seed] for seed in chosen[name]], settings)
        model = Rater(name, reported, list(seeds.values()), settings.resamples)
        models.setdefault(cohort, []).append(model)
    return models


def named(models: list[Rater], name: str) -> Rater:
    [model] = [model for model in models if model.name == name]
    return model


def derived_models(
    models: list[Rater], headline: str, clinical: ClinicalModels | None, settings: Evaluation
) -> list[Rater]:
    """On one cohort, each model's ensemble of seeds, and the clinical models."""

    def derive(name: str, model: Rater, scores: np.ndarray) -> Rater:
        return Rater.single(
            name, model.chosen.rescored(scores, settings.threshold), model.resamples
        )

    derived = []
    for model in models:
        if len(model.members) > 1 and not model.is_pooled:
            mean = _mean(model.members, settings).probabilities
            ensemble = derive(f"{model.name} ensemble", model, mean)
            derived.append(replace(ensemble, ensemble_of=model.name))
    if clinical:
        image = named(models, headline)
        baselines = clinical_scores(clinical, image.chosen.cases, image.chosen.probabilities)
        derived += [derive(name, image, scores) for name, scores in baselines.items()]
    return derived


def clinical_rows(
    runs: pd.DataFrame, classes: list[str], selection: Path, tuning: Path, cases: Path
) -> pd.DataFrame:
    """The clinical models' predictions, for the cases and in the columns of the runs'."""
    fitted: Fitted = read_json(tuning)
    assert fitted["clinical"]
    headline, table = fitted["headline"], pd.read_parquet(cases)
    scores = reported_scores(runs[runs["model"] == headline], selection, classes)
    image = Scored.of(scores, table, classes, DEFAULT_THRESHOLD)
    return pd.concat(
        image.cases.assign(
            model=name, seed=NO_SEED, **dict(zip(probability_columns(classes), p.T, strict=True))
        )[runs.columns]
        for name, p in clinical_scores(fitted["clinical"], image.cases, image.probabilities).items()
    )


def out_of_fold(folds: list[Path], cases: pd.DataFrame, study: Study) -> list[Rater]:
    """Pool what each fold's reported model gave the cases that the fold left out."""
    assert study.cross_validation
    scored_cohort, tables = study.cross_validation.scored_cohort, []
    for name, path in zip(study.held_out_in_turn or range(1, len(folds) + 1), folds, strict=True):
        selection = path.with_name("selection.csv")
        rows = reported_scores(pd.read_parquet(path), selection, study.target.names)
        tables.append(rows[rows["cohort"] == scored_cohort].assign(fold=name))
    pooled = pd.concat(tables).drop_duplicates(["model", *CASE])
    cases = cases.merge(pooled[[*CASE, "fold"]].drop_duplicates(CASE))
    if study.held_out_in_turn:  # a device's name is text from a sheet
        cases["fold"] = pool_rare(cases["fold"], cases["unit"])
    classes, settings = study.target.names, study.evaluation
    return [
        Rater.single(model, Scored.of(rows, cases, classes, settings.threshold), settings.resamples)
        for model, rows in pooled.groupby("model", sort=False)
    ]


def rival_models(predictions: Path, cases: pd.DataFrame, study: Study) -> ModelsByCohort:
    """Another study's models, named after it, on the cases that both studies share."""
    rival, selection = predictions.parent.name, predictions.with_name("selection.csv")
    found = trained_models(
        pd.read_parquet(predictions), selection, cases, study.target.names, study.evaluation
    )
    if not found:
        raise UserError(f"`compare_with`: {rival} scores none of this study's cases. Remove it.")
    return {
        cohort: [replace(model, name=f"{rival}/{model.name}") for model in models]
        for cohort, models in found.items()
    }
