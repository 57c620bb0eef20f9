"""Whether AUC differs between hospitals or subgroups. Both questions use the logit scale."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, logit, stdtrit

from lesionflow.cohorts.privacy import FEWEST_PATIENTS
from lesionflow.config.study import Study
from lesionflow.evaluation.comparisons import holm
from lesionflow.evaluation.intervals import Z, placements, wilson
from lesionflow.evaluation.predictions import ModelsByCohort, named
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.subgroups import MISSING
from lesionflow.schema.analyses import Interaction, PooledAuc
from lesionflow.schema.validation import Validation


def logit_auc(scored: Scored) -> tuple[float, float, np.ndarray]:
    """The logit of the (macro) AUC, its DeLong variance, and each case's part in its error."""
    areas, errors = [], []
    for truth, scores in scored.against_rest().values():
        placed = placements(truth, scores)
        areas.append(placed[truth].mean())
        errors.append(placed - areas[-1])
        for members in (truth, ~truth):
            patients = len(np.unique(scored.units[members]))
            errors[-1][members] *= np.sqrt(patients / max(patients - 1, 1)) / members.sum()
    area, error = float(np.mean(areas)), np.mean(errors, axis=0)
    variance = (np.bincount(scored.units, error) ** 2).sum()
    fewest, second, *_ = sorted(scored.patients_per_class)
    if variance > 1e-15 and fewest > 1:
        slope = 1 / (area * (1 - area))
        return float(logit(area)), float(variance * slope**2), error * slope
    # An AUC of 1 has no logit. Misrank half a pair, and take the spread from the tables' interval.
    half_pair = 0.5 / (fewest * second + 1)
    value = float(logit(np.clip(area, half_pair, 1 - half_pair)))
    inner_limit = wilson(area, fewest)[area < 0.5]
    return value, float(((value - logit(inner_limit)) / Z) ** 2), 0 * error


def random_effects(logits: np.ndarray, variances: np.ndarray, names: list[str]) -> PooledAuc:
    """Normal limits are far too narrow with two or three hospitals, so these use Student's t.

    With Paule and Mandel's variance, they are the modified Hartung-Knapp limits (Röver 2015).
    """
    from statsmodels.stats.meta_analysis import combine_effects

    with np.errstate(divide="ignore", invalid="ignore"):  # equal AUCs have no I²
        fit = combine_effects(logits, variances, method_re="pm")
    freedom = len(names) - 1
    half = stdtrit(freedom, 0.975) * fit.sd_eff_w_re
    value, low, high = expit(fit.mean_effect_re + np.array([0, -half, half])).tolist()
    return {
        "value": value,
        "ci_low": low,
        "ci_high": high,
        "weights": dict(zip(names, fit.weights_rel_re.tolist(), strict=True)),
        "tau": float(np.sqrt(fit.tau2)),
        "i_squared": float(1 - freedom / max(fit.q, freedom)),
        "q": float(fit.q),
        "p_heterogeneity": float(chdtrc(freedom, fit.q)),
    }


def pooled_aucs(
    trained: ModelsByCohort, remote: dict[str, Validation], study: Study
) -> dict[str, PooledAuc]:
    """A device that was held out of a development hospital is no further hospital."""
    outside = [entry for entry in study.external if entry.hospital not in study.development]
    pooled = {}
    for model in study.models:
        sent = {
            cohort: (file["logit_auc"], file["logit_auc_variance"])
            for cohort, file in remote.items()
            if file["model"] == model
        }
        if len({entry.hospital for entry in outside}) + len(sent) > 1:
            each = {e.name: logit_auc(named(trained[e.name], model).chosen)[:2] for e in outside}
            logits, variances = np.array([*each.values(), *sent.values()]).T
            pooled[model] = random_effects(logits, variances, [*each, *sent])
    return pooled


def equal_aucs(scored: Scored, levels: pd.Series) -> tuple[int, float, float]:
    """The number of levels tested, Wald's statistic and p. A patient may be in several levels."""
    logits, variances, errors = [], [], []
    for level in levels[levels != MISSING].unique():
        part = scored.subset(members := (levels == level).to_numpy())
        if min(part.patients_per_class) >= FEWEST_PATIENTS:
            value, variance, error = logit_auc(part)
            logits.append(value)
            variances.append(variance)
            errors.append(np.bincount(scored.units[members], error, scored.units.max() + 1))
    if (count := len(logits)) < 2:
        return count, np.nan, np.nan
    covariance = np.inner(errors, errors)
    np.fill_diagonal(covariance, variances)
    steps = np.diff(np.eye(count), axis=0)
    differences = steps @ logits
    statistic = float(differences @ np.linalg.pinv(steps @ covariance @ steps.T) @ differences)
    return count, statistic, float(chdtrc(count - 1, statistic))


def interactions(cohort: str, model: Rater, subgroups: dict[str, str]) -> list[Interaction]:
    tests = [equal_aucs(model.chosen, model.chosen.cases[column]) for column in subgroups]
    adjusted = holm([p for _, _, p in tests])
    return [
        {
            "model": model.name,
            "cohort": cohort,
            "subgroup": name,
            "levels": levels,
            "statistic": statistic,
            "p": p,
            "p_holm": p_holm,
        }
        for name, (levels, statistic, p), p_holm in zip(
            subgroups.values(), tests, adjusted, strict=True
        )
    ]
