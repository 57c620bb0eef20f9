"""Loads studies' predictions as contenders, by cohort and model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.privacy import pool_rare
from lesionflow.config.study import Study
from lesionflow.errors import UserError
from lesionflow.evaluation.comparisons import Contender
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.selection import selected_seeds

Field = dict[str, list[Contender]]


def load_field(folder: Path, cases: pd.DataFrame, study: Study) -> Field:
    """A study's runs, on the cases that `cases` has in the same cohort with the same label."""
    chosen, field = selected_seeds(folder / "selection.csv"), Field()
    predictions = pd.read_parquet(folder / "predictions.parquet").merge(
        cases[[*CASE, "cohort", "label"]]
    )
    for (cohort, model), rows in predictions.groupby(["cohort", "model"], sort=False):
        seeds = {
            seed: Scored.of(run, cases, study.target.names, study.evaluation.threshold)
            for seed, run in rows.groupby("seed")
        }
        contender = Contender(
            model, seeds[chosen[model]], list(seeds.values()), study.evaluation.resamples
        )
        field.setdefault(cohort, []).append(contender)
    return field


def single(name: str, scored: Scored, study: Study) -> Contender:
    return Contender(name, scored, [scored], study.evaluation.resamples)


def ensemble(model: Contender, study: Study) -> Contender:
    mean = np.mean([member.probabilities for member in model.members], axis=0)
    return single(
        f"{model.name} ensemble", model.chosen.rescored(mean, study.evaluation.threshold), study
    )


def out_of_fold(folds: list[Path], cases: pd.DataFrame, study: Study) -> list[Contender]:
    """Pool what each fold's selected run gave the cases that the fold left out."""
    assert study.cross_validation
    scored_cohort, tables = study.cross_validation.scored_cohort, []
    for name, folder in zip(study.held_out_in_turn or range(1, len(folds) + 1), folds, strict=True):
        rows = pd.read_parquet(folder / "predictions.parquet")
        is_selected = rows["seed"] == rows["model"].map(selected_seeds(folder / "selection.csv"))
        tables.append(rows[is_selected & (rows["cohort"] == scored_cohort)].assign(fold=name))
    pooled = pd.concat(tables).drop_duplicates(["model", *CASE])
    cases = cases.merge(pooled[[*CASE, "fold"]].drop_duplicates(CASE))
    if study.held_out_in_turn:  # a device's name is text from a sheet
        cases["fold"] = pool_rare(cases["fold"], cases["unit"])
    return [
        single(model, Scored.of(rows, cases, study.target.names, study.evaluation.threshold), study)
        for model, rows in pooled.groupby("model", sort=False)
    ]


def rival_field(folder: Path, cases: pd.DataFrame, study: Study) -> Field:
    """Another study's models, named after it, on the cases that both studies share."""
    field = load_field(folder, cases, study)
    if not field:
        raise UserError(
            f"`compare_with`: {folder.name} scores none of this study's cases. Remove it."
        )
    return {
        cohort: [replace(model, name=f"{folder.name}/{model.name}") for model in models]
        for cohort, models in field.items()
    }
