"""What leaves a hospital hides small groups, and recalibration is not flattered."""

from itertools import product

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from lesionflow.config.evaluation import Evaluation
from lesionflow.evaluation.disclosure import coarse_curves, publishable
from lesionflow.evaluation.recalibration import cross_validated, fit_recalibration, patient_folds
from scores import binormal, scored


@pytest.mark.parametrize("seed", range(20))
def test_no_sum_or_difference_of_published_groups_shows_under_five_patients(seed):
    random = np.random.default_rng(seed)
    cases = binormal(random, 40, 30, most_cases=1 + seed % 3)
    count = len(cases.labels)
    base = random.random(count) < 0.5
    groups = [base, base ^ (random.random(count) < 0.05)]
    groups += [random.random(count) < share for share in (0.05, 0.3, 0.6, 0.96)]
    shown = [groups[key] for key in publishable(dict(enumerate(groups)), cases)]
    assert 0 < len(shown) < len(groups)
    for signs in product([-1, 0, 1], repeat=len(shown) + 1):
        remains = np.array(signs) @ np.array([np.ones(count), *shown]) != 0
        for label in (0, 1):
            assert not 0 < len(set(cases.units[remains & (cases.labels == label)])) < 5


def test_curves_do_not_change_when_neighbouring_patients_swap_scores():
    labels, scores = np.arange(40) % 2, np.linspace(0.02, 0.98, 40)
    swapped = scores[np.r_[1, 0, 2:40]]
    assert coarse_curves(scored(labels, scores)) == coarse_curves(scored(labels, swapped))


def test_recalibration_is_logistic_regression_on_the_log_odds():
    cases = binormal(np.random.default_rng(0), 3000, 1000)
    odds = np.log(cases.scores[:, 1:] / cases.scores[:, :1])
    expected, fit = LogisticRegression(C=1e9).fit(odds, cases.labels), fit_recalibration(cases)
    assert fit["slope"] == pytest.approx(expected.coef_[0, 0], abs=0.02)
    assert fit["offsets"] == pytest.approx([0, expected.intercept_[0]], abs=0.02)


def test_a_patient_has_no_say_in_her_own_recalibration():
    cases, settings = binormal(np.random.default_rng(0), 30, 30, most_cases=3), Evaluation()
    folds = patient_folds(cases)
    assert all(len(set(folds[cases.units == unit])) == 1 for unit in set(cases.units))
    watched = np.flatnonzero(cases.units == np.bincount(cases.units).argmax())
    scores = cases.scores.copy()
    scores[watched[1:]] = [0.001, 0.999]
    before, after = (
        cross_validated(version, settings)["default"].scores
        for version in (cases, cases.rescored(scores, 0.5))
    )
    assert np.array_equal(before[watched[0]], after[watched[0]])
    assert not np.allclose(before[folds != folds[watched[0]]], after[folds != folds[watched[0]]])
