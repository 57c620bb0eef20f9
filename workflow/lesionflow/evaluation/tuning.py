"""Fits all that follows training. It uses training and validation cases only."""

from pathlib import Path

import pandas as pd

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import attributes
from lesionflow.cohorts.exclusions import used
from lesionflow.config.jobs import Tuning
from lesionflow.evaluation.calibration import fit_temperature
from lesionflow.evaluation.clinical import fit_clinical
from lesionflow.evaluation.predictions import derived_models, named, trained_models
from lesionflow.evaluation.selection import headline_model
from lesionflow.evaluation.thresholds import operating_points
from lesionflow.files import write_json
from lesionflow.schema.tuning import Fitted
from lesionflow.sources import Sources


def tune_models(
    settings: Tuning,
    sources: Sources,
    rows: Path,
    predictions: list[Path],
    selection: Path,
    tuning: Path,
) -> None:
    """Choose the headline model, and fit thresholds, temperatures and the clinical models."""
    images, described = used(pd.read_parquet(rows)), settings.cataloguing
    cases = images.drop_duplicates(CASE)[[*CASE, "unit", "label", "cohort"]]
    cases = cases.merge(attributes(images, described, sources))
    train, validation = (cases[cases["cohort"] == cohort] for cohort in ("train", "validation"))
    scores = pd.concat(map(pd.read_parquet, predictions))
    [models] = trained_models(
        scores, selection, validation, described.classes, settings.evaluation
    ).values()
    headline, clinical = headline_model(selection, settings.primary), None
    if described.covariates:
        clinical = fit_clinical(train, named(models, headline).chosen, described.covariates)
    fitted: Fitted = {
        "headline": headline,
        "tuned": {
            model.name: {
                "thresholds": operating_points(model.chosen, settings.evaluation),
                "temperature": fit_temperature(model.chosen),
            }
            for model in models + derived_models(models, headline, clinical, settings.evaluation)
        },
        "clinical": clinical,
    }
    write_json(tuning, fitted)
