from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.calibration import calibration_curve as reference_curve
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from statsmodels.stats import contingency_tables, inter_rater, multitest

from lesionflow.cohorts.attributes import ATTRIBUTE
from lesionflow.cohorts.reads import match_reads
from lesionflow.config.evaluation import Evaluation, Readers, Subgroup
from lesionflow.config.root import load
from lesionflow.config.target import Target
from lesionflow.errors import UserError
from lesionflow.evaluation.calibration import (
    calibration_curve,
    calibration_metrics,
    decision_curve,
    fit_temperature,
)
from lesionflow.evaluation.clinical import clinical_models
from lesionflow.evaluation.comparisons import Contender, compare, holm
from lesionflow.evaluation.readers import fleiss_kappa, majority_vote, reader_study
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.subgroups import levels
from lesionflow.evaluation.thresholds import operating_points
from lesionflow.metrics import decide
from lesionflow.sources import Sources
from scores import binormal, scored
from support import CLASSES, config_for


def contender(*runs):
    return Contender("model", runs[0], list(runs), 2000)


def compared(first, second):
    return {row["metric"]: row for row in compare([(first, second)])}


@pytest.fixture
def pair():
    first = binormal(np.random.default_rng(0), 60, 40, 2)
    noise = np.random.default_rng(1).normal(size=100)
    return first, scored(first.labels, expit(logit(first.probabilities[:, 1]) + noise))


def test_delong_and_mcnemar_match_their_references(pair):
    rows = compared(*map(contender, pair))
    counts = pd.crosstab(pair[0].correct, pair[1].correct)
    assert rows["accuracy"]["p"] == pytest.approx(contingency_tables.mcnemar(counts).pvalue)
    wins = np.array([s.probabilities[60:, 1, None] > s.probabilities[:60, 1] for s in pair])
    covariance, contrast = np.cov(wins.mean(2)) / 40 + np.cov(wins.mean(1)) / 60, np.array([1, -1])
    difference = contrast @ wins.mean((1, 2))
    assert rows["auc"]["difference"] == pytest.approx(difference)
    assert rows["auc"]["p"] == pytest.approx(
        2 * norm.sf(abs(difference) / np.sqrt(contrast @ covariance @ contrast))
    )


def test_with_several_cases_per_patient_the_paired_bootstrap_is_used(pair):
    repeated = [
        scored(s.labels.repeat(4), s.probabilities.repeat(4, axis=0), s.units.repeat(4))
        for s in pair
    ]
    once, fourfold = (compared(*map(contender, scores))["auc"] for scores in (pair, repeated))
    assert fourfold["test"] == "paired patient bootstrap"
    assert [fourfold[k] for k in ("ci_low", "ci_high", "p")] == pytest.approx(
        [once[k] for k in ("ci_low", "ci_high", "p")], abs=0.02
    )


def test_a_model_does_not_differ_from_itself(pair):
    assert [row["p"] for row in compared(contender(pair[0]), contender(pair[0])).values()] == [1, 1]


def test_unlike_seeds_widen_the_interval_over_seeds(pair):
    good, reversed_ = pair[0], scored(pair[0].labels, pair[0].probabilities[:, 0])
    alike, unlike = (
        compared(contender(good, other), contender(pair[1]))["auc"] for other in (good, reversed_)
    )
    assert unlike["mean_ci_high"] - unlike["mean_ci_low"] > 4 * (
        alike["mean_ci_high"] - alike["mean_ci_low"]
    )
    assert unlike["mean_difference"] == pytest.approx(
        0.5 - roc_auc_score(good.labels, pair[1].probabilities[:, 1])
    )


def test_holm_matches_statsmodels():
    p = [0.04, 0.001, 0.03, 0.6, 0.03, 0.9]
    assert holm(pd.Series(p)).tolist() == pytest.approx(
        multitest.multipletests(p, method="holm")[1]
    )


def test_calibration_matches_statsmodels_and_scikit_learn():
    scores = binormal(np.random.default_rng(0), 80, 60, most_cases=3)
    truth, risk = scores.against_rest()["b"]
    rows = {row["metric"]: row for row in calibration_metrics(truth, risk, scores.units, 100)}
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": scores.units}}
    designs = {
        "slope": (sm.add_constant(logit(risk)), None),
        "intercept": (np.ones(len(risk)), logit(risk)),
    }
    for metric, (design, offset) in designs.items():
        fit = sm.GLM(truth, design, sm.families.Binomial(), offset=offset).fit(**robust)
        ours = [rows[metric][key] for key in ("value", "ci_low", "ci_high")]
        assert ours == pytest.approx([fit.params[-1], *fit.conf_int()[-1]], abs=2e-3)
    assert rows["brier"]["value"] == pytest.approx(brier_score_loss(truth, risk))
    observed, predicted = reference_curve(truth, risk, n_bins=10, strategy="quantile")
    curve = calibration_curve(truth, risk)
    np.testing.assert_allclose([curve["observed"], curve["predicted"]], [observed, predicted])
    assert fit_temperature(scores) == pytest.approx(
        1 / sm.Logit(truth, logit(risk)).fit(disp=0).params[0], rel=1e-3
    )


def test_separated_classes_have_no_slope_and_no_temperature():
    scores = scored([0, 0, 1, 1], [0.1, 0.3, 0.6, 0.8])
    slope = calibration_metrics(*scores.against_rest()["b"], scores.units, 100)[1]
    assert np.isnan(slope["value"])
    assert "undefined" in slope["note"]
    assert fit_temperature(scores) is None


def test_net_benefit_matches_the_worked_example_of_vickers_and_elkin():
    # 902 men, 87 with invasion; at a threshold of 10%, 65 true and 225 false positives.
    counts = [65, 22, 225, 590]
    curve = decision_curve(
        np.repeat([True, True, False, False], counts), np.repeat([0.5, 0, 0.5, 0], counts)
    )
    assert curve["net_benefit"][curve["threshold"].index(0.1)] == pytest.approx(0.0443, abs=1e-4)


def test_operating_points_match_scikit_learns_roc(pair):
    truth, risk = pair[1].against_rest()["b"]
    points = operating_points(pair[1], Evaluation(youden=True, sensitivity=0.9))
    false, true, cuts = roc_curve(truth, risk, drop_intermediate=False)
    for name, cut in [
        ("youden", cuts[np.argmax(true - false)]),
        ("sensitivity_0.9", cuts[true >= 0.9][0]),
    ]:
        np.testing.assert_array_equal(risk >= points[name], risk >= cut)


def test_subgroup_levels():
    def named(values, **group):
        cases = pd.DataFrame(
            {f"{ATTRIBUTE}x": values, "unit": range(len(values)), "cohort": "train"}
        )
        return levels(cases, Subgroup(column="x", **group)).tolist()

    assert named(["39,5", "40", "60", ""], cuts=[60, 40]) == [
        "under 40",
        "40 to under 60",
        "60 or more",
        "missing",
    ]
    assert named([*"aaaaabbbb", ""]) == [*"aaaaa", *["other (pooled)"] * 4, "missing"]
    assert named(list(map(str, range(11)))) == ["under 5"] * 5 + ["5 or more"] * 6
    with pytest.raises(UserError, match="'unknown'"):
        named(["40", "unknown"], cuts=[50])


def case_table(labels, cohort):
    table = pd.DataFrame(
        {
            "hospital": "h",
            "patient_id": [f"p{k:03d}" for k in range(len(labels))],
            "case_id": "",
            "side": "",
        }
    )
    return table.assign(unit=table["patient_id"], label=labels, cohort=cohort)


def test_the_clinical_baseline_is_fitted_on_development_data_alone():
    random, labels = np.random.default_rng(0), np.arange(900) % 2
    cases = case_table(np.array(CLASSES)[labels], np.repeat(["train", "validation", "south"], 300))
    age, risk = (
        50 + 10 * (labels + random.normal(size=900)),
        expit(labels - 0.5 + random.normal(size=900)),
    )
    cases[f"{ATTRIBUTE}age"] = age.astype(str)
    study = load(config_for({"h": cases}, covariates=["age"])).studies["study"]

    def fitted(cases):
        scores = np.column_stack([1 - risk, risk])
        everyone = Scored(cases, CLASSES, scores, decide(scores))
        image = {
            c: everyone.subset((cases["cohort"] == c).to_numpy()) for c in ("validation", "south")
        }
        return {
            name: s.probabilities[:, 1]
            for name, s in clinical_models(cases, image, study)["south"].items()
        }

    results = fitted(cases)
    expected = (
        sm.Logit(labels[:300], sm.add_constant(age[:300]))
        .fit(disp=0)
        .predict(sm.add_constant(age[600:]))
    )
    np.testing.assert_allclose(results["clinical only"], expected, atol=0.01)
    areas = [roc_auc_score(labels[600:], s) for s in (*results.values(), risk[600:])]
    assert areas[1] > max(areas[0], areas[2]) + 0.03
    relabelled = fitted(
        cases.assign(label=cases["label"].mask(cases["cohort"] == "south", "benign"))
    )
    np.testing.assert_array_equal(relabelled["clinical + image"], results["clinical + image"])


def test_fleiss_kappa_matches_statsmodels():
    random = np.random.default_rng(0)
    calls = (random.integers(4, size=(50, 1)) + (random.random((50, 6)) < 0.3)) % 4
    expected = inter_rater.fleiss_kappa(inter_rater.aggregate_raters(calls)[0])
    assert fleiss_kappa(calls, 4, np.ones((1, 50)))["kappa"][0] == pytest.approx(expected)


def test_a_tied_vote_goes_to_the_most_experienced_reader_in_the_tie():
    calls = np.array([[0, 0, 1, 1, 2], [0, 0, 0, 1, 1]])
    votes, ties = majority_vote(calls, np.array([1, 2, 9, 3, 20]), 3)
    assert (votes.tolist(), ties) == ([1, 0], 1)
    assert majority_vote(calls, np.full(5, np.nan), 3)[0].tolist() == [0, 0]


def study_of(text, target, labels, **readers):
    Path("reads.csv").write_text(text)
    cases, target = case_table(labels, "test"), Target(column="x", classes=target)
    scores = np.tile([0.3, 0.7], (len(cases), 1))
    model = contender(Scored(cases, target.names, scores, decide(scores)))
    reads = match_reads(
        Readers(sheet="reads.csv", hospital="h", **readers), Sources(), target, cases
    )
    study = reader_study(reads, [model], Evaluation())
    return study, {(row["model"], row["metric"]): row["value"] for row in study["metrics"]}


def test_calls_collapse_before_the_vote_and_models_get_only_the_cases_read():
    text = "patient_id,A,B,C\np001,TN,Luminal A,luminal b\np000,TN,TN,Luminal A\n"
    text += "p002,TN,,TN\nother,TN,TN,TN\n"
    target = {"non": ["TN"], "Luminal": ["Luminal A", "Luminal B"]}
    study, values = study_of(text, target, ["non", "Luminal", "non", "non"], calls=list("ABC"))
    assert (study["cases"], study["left_out"], study["ties"]) == (2, 2, 0)
    assert [values[name, "accuracy"] for name in ("A", "B", "panel", "model")] == [0.5, 1, 1, 0.5]
    assert study["comparisons"][-1]["mean_difference"] == pytest.approx(0.5 - 2 / 3)
    with pytest.raises(UserError, match="row 2: 'TNN'"):
        study_of(text.replace("p001,TN", "p001,TNN"), target, ["non", "Luminal"], calls=list("ABC"))


def test_grades_give_a_reader_an_auc():
    text = "patient_id,reader,call\np000,R,2\np001,R,4a\np002,R,4B\np003,R,5\n"
    grades = {"grades": [2, 3, "4a", "4b", 5], "positive_from": "4a"}
    _, values = study_of(text, CLASSES, CLASSES * 2, **grades)
    assert [values["R", metric] for metric in ("auc", "sensitivity", "specificity")] == [
        0.75,
        1,
        0.5,
    ]
