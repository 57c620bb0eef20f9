"""The clinical baseline: logistic models of the covariates, alone and with the image score."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from lesionflow.catalog import CASE
from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.config.study import Study
from lesionflow.errors import UserError
from lesionflow.evaluation.scored import Scored
from lesionflow.metrics import log_probabilities
from lesionflow.sheets.variables import as_numbers


def _features(cases: pd.DataFrame, covariates: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The covariates by case, and which are numbers. Training data alone decides that."""
    features, numeric = {}, []
    for name in covariates:
        values = cases[ATTRIBUTE + name]
        train = values[cases["cohort"] == "train"]
        if not train.any():
            raise UserError(
                f"The covariate `{name}` is empty in training. Remove it from `covariates`."
            )
        numeric += [name] * (as_numbers(train, name) is not None)
        features[name] = as_numbers(values, name, required=True) if name in numeric else values
    return pd.DataFrame(features).set_axis(pd.MultiIndex.from_frame(cases[CASE])), numeric


def clinical_models(
    cases: pd.DataFrame, image: dict[str, Scored], study: Study
) -> dict[str, dict[str, Scored]]:
    """Clinical-only and combined scores, for each cohort that `image` scores.

    The combination is fitted on validation, because a network's scores on its own training cases
    are far too good to weigh the covariates against.
    """
    features, numeric = _features(cases, study.covariates)
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler()),
            numeric,
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    is_train = (cases["cohort"] == "train").to_numpy()
    clinical = make_pipeline(encoder, LogisticRegression(max_iter=1000))
    clinical.fit(features[is_train], cases["label"][is_train].map(study.target.names.index))
    alone = {
        cohort: clinical.predict_proba(features.loc[pd.MultiIndex.from_frame(scored.cases[CASE])])
        for cohort, scored in image.items()
    }

    def log_odds(cohort: str) -> np.ndarray:
        logs = map(log_probabilities, (alone[cohort], image[cohort].probabilities))
        return np.hstack([log[:, 1:] - log[:, :1] for log in logs])

    combined = LogisticRegression(max_iter=1000).fit(
        log_odds("validation"), image["validation"].labels
    )
    threshold = study.evaluation.threshold
    return {
        cohort: {
            "clinical only": scored.rescored(alone[cohort], threshold),
            "clinical + image": scored.rescored(
                combined.predict_proba(log_odds(cohort)), threshold
            ),
        }
        for cohort, scored in image.items()
    }
