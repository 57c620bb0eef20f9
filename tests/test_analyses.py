from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import binomtest, norm
from sklearn.calibration import calibration_curve as reference_curve
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.stats import inter_rater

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
from lesionflow.evaluation.clinical import clinical_scores, fit_clinical
from lesionflow.evaluation.comparisons import compare
from lesionflow.evaluation.predictions import out_of_fold
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.readers import fleiss_kappa, majority_vote, reader_study
from lesionflow.evaluation.scored import Scored
from lesionflow.evaluation.subgroups import levels
from lesionflow.evaluation.thresholds import operating_points, roc_curves
from lesionflow.metrics import decide
from lesionflow.sources import Sources
from scores import binormal, scored
from support import CLASSES, TINY_MODEL, config_for, hospital


def rater(*runs):
    return Rater("model", runs[0], list(runs), 2000)


def compared(first, second):
    return {row["metric"]: row for row in compare([(first, second)])}


@pytest.fixture
def pair():
    first = binormal(np.random.default_rng(0), 60, 40, 2)
    noise = np.random.default_rng(1).normal(size=100)
    return first, scored(first.labels, expit(logit(first.probabilities[:, 1]) + noise))


def test_delong_and_mcnemar_match_their_references(pair):
    rows = compared(*map(rater, pair))
    only_right = [(a.correct & ~b.correct).sum() for a, b in (pair, pair[::-1])]
    assert rows["accuracy"]["p"] == pytest.approx(binomtest(only_right[0], sum(only_right)).pvalue)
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
    once, fourfold = (compared(*map(rater, scores))["auc"] for scores in (pair, repeated))
    assert fourfold["test"] == "paired patient bootstrap"
    assert [fourfold[k] for k in ("ci_low", "ci_high", "p")] == pytest.approx(
        [once[k] for k in ("ci_low", "ci_high", "p")], abs=0.02
    )


def test_a_model_does_not_differ_from_itself(pair):
    assert [row["p"] for row in compared(rater(pair[0]), rater(pair[0])).values()] == [1, 1]


def test_unlike_seeds_widen_the_interval_over_seeds(pair):
    good, reversed_ = pair[0], scored(pair[0].labels, pair[0].probabilities[:, 0])
    alike, unlike = (
        compared(rater(good, other), rater(pair[1]))["auc"] for other in (good, reversed_)
    )
    assert unlike["mean_ci_high"] - unlike["mean_ci_low"] > 4 * (
        alike["mean_ci_high"] - alike["mean_ci_low"]
    )
    assert unlike["mean_difference"] == pytest.approx(
        0.5 - roc_auc_score(good.labels, pair[1].probabilities[:, 1])
    )


def test_holm_corrects_each_metrics_family():
    labels = np.arange(20) % 2

    def wrong_on(count):
        return rater(scored(labels, np.where(np.arange(20) < count, 1 - labels, labels)))

    rows = compare([(wrong_on(0), wrong_on(count)) for count in (5, 8, 1, 5)])
    accuracy = [row for row in rows if row["metric"] == "accuracy"]
    # Losing all of k discordant cases has p = 2 / 2^k. Holm multiplies by 4, 3, 2, 1, in order.
    assert [row["p"] for row in accuracy] == pytest.approx([1 / 16, 1 / 128, 1, 1 / 16])
    assert [row["p_holm"] for row in accuracy] == pytest.approx([3 / 16, 4 / 128, 1, 3 / 16])


def calibration_of(scores):
    rows = calibration_metrics(*scores.against_rest()["b"], scores.units, 100)
    return {row["metric"]: row for row in rows}


def limits(row):
    return [row["value"], row["ci_low"], row["ci_high"]]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("odds", [0.01, 1, 20])
def test_the_slope_of_two_scores_is_their_log_odds_ratio_with_woolfs_error(odds, copies):
    counts = np.array([30, 10, 15, 45])
    labels, risk = np.repeat([1, 0, 1, 0], counts), expit(np.repeat([1, 1, -1, -1], counts) * odds)
    scores = scored(labels.repeat(copies), risk.repeat(copies), np.arange(100).repeat(copies))
    ratio, error = np.log(30 * 45 / (10 * 15)), np.sqrt((1 / counts).sum() * 100 / 99)
    expected = np.array([ratio, *norm.interval(0.95, ratio, error)]) / (2 * odds)
    assert limits(calibration_of(scores)["slope"]) == pytest.approx(expected)


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (6, 0), (1, -15)])
def test_the_intercept_makes_expected_and_observed_cases_equal(stretch, shift):
    scores = binormal(np.random.default_rng(0), 80, 60, most_cases=3)
    odds = stretch * logit(scores.probabilities[:, 1]) + shift
    intercept = brentq(lambda a: (expit(odds + a) - scores.labels).sum(), -50, 50)
    risk = expit(odds + intercept)
    residuals = np.bincount(scores.units, scores.labels - risk)
    error = np.sqrt((residuals**2).sum() * 140 / 139) / (risk * (1 - risk)).sum()
    row = calibration_of(scored(scores.labels, expit(odds), scores.units))["intercept"]
    assert limits(row) == pytest.approx([intercept, *norm.interval(0.95, intercept, error)])


def test_brier_score_curve_and_temperature_match_their_references():
    scores = binormal(np.random.default_rng(0), 80, 60, most_cases=3)
    truth, risk = scores.against_rest()["b"]
    assert calibration_of(scores)["brier"]["value"] == pytest.approx(brier_score_loss(truth, risk))
    observed, predicted = reference_curve(truth, risk, n_bins=10, strategy="quantile")
    curve = calibration_curve("b", truth, risk)
    np.testing.assert_allclose([curve["observed"], curve["predicted"]], [observed, predicted])
    assert fit_temperature(scores) == pytest.approx(
        1 / sm.Logit(truth, logit(risk)).fit(disp=0).params[0], rel=1e-3
    )


@pytest.mark.parametrize(
    ("labels", "risk"),
    [
        ([0, 0, 1, 1], [0.1, 0.3, 0.6, 0.8]),
        ([1, 1, 0, 0], [0.1, 0.3, 0.6, 0.8]),
        ([0, 0, 1, 1], [0.1, 0.6, 0.6, 0.8]),
        ([0, 0, 1, 1], [0, 0, 1, 1]),
        ([0, 1, 0, 1], [0.4] * 4),
        ([0, 0, 0, 0], [0.1, 0.3, 0.6, 0.8]),
    ],
)
def test_separated_classes_and_constant_scores_have_no_slope(labels, risk, recwarn):
    slope = calibration_of(scored(labels, risk))["slope"]
    assert np.isnan(limits(slope)).all()
    assert "undefined" in slope["note"]
    assert [w.message for w in recwarn] == []


def test_scores_without_a_wrong_call_have_no_temperature():
    assert fit_temperature(scored([0, 0, 1, 1], [0.1, 0.3, 0.6, 0.8])) is None


def test_net_benefit_matches_the_worked_example_of_vickers_and_elkin():
    # 902 men, 87 with invasion; at a threshold of 10%, 65 true and 225 false positives.
    counts = [65, 22, 225, 590]
    curve = decision_curve(
        "b", np.repeat([True, True, False, False], counts), np.repeat([0.5, 0, 0.5, 0], counts)
    )
    assert curve["net_benefit"][curve["threshold"].index(0.1)] == pytest.approx(0.0443, abs=1e-4)


def test_the_roc_curve_and_operating_points_of_a_worked_example():
    scores = scored([1, 1, 1, 0, 1, 0, 0, 1, 0], [0.9, 0.8, 0.7, 0.6, 0.6, 0.5, 0.4, 0.2, 0.1])
    [curve] = roc_curves(scores)
    assert curve["fpr"] == [0, 0, 0, 0, 0.25, 0.5, 0.75, 0.75, 1]
    assert curve["tpr"] == [0, 0.2, 0.4, 0.6, 0.8, 0.8, 0.8, 1, 1]
    assert operating_points(scores, Evaluation(youden=True, sensitivity=0.8)) == pytest.approx(
        {"default": 0.5, "youden": 0.65, "sensitivity_0.8": 0.55}
    )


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


def clinical_cohorts(labels, classes, scores, **covariates):
    """Training cases, then scored validation and external cases: a third each."""
    cohorts = np.repeat(["train", "validation", "south"], len(labels) // 3)
    cases = case_table(np.array(classes)[labels], cohorts)
    cases = cases.assign(**{ATTRIBUTE + name: values for name, values in covariates.items()})
    everyone = Scored(cases, classes, scores, decide(scores))
    return cases[cohorts == "train"], *(everyone.subset(cohorts == c) for c in cohorts[[300, 600]])


def fitted_scores(train, validation, external, name):
    return clinical_scores(fit_clinical(train, validation, [name]), external.cases, external.scores)


def test_the_clinical_model_is_logistic_and_adds_to_the_image():
    random, labels = np.random.default_rng(0), np.arange(900) % 2
    age = 50 + 10 * (labels + random.normal(size=900))
    risk = expit(labels - 0.5 + random.normal(size=900))
    train, validation, south = clinical_cohorts(
        labels, CLASSES, np.column_stack([1 - risk, risk]), age=age.astype(str)
    )
    results = fitted_scores(train, validation, south, "age")
    fit = sm.Logit(labels[:300], sm.add_constant(age[:300])).fit(disp=0)
    expected = fit.predict(sm.add_constant(age[600:]))
    np.testing.assert_allclose(results["clinical only"][:, 1], expected, atol=0.01)
    areas = [roc_auc_score(south.labels, s[:, 1]) for s in (*results.values(), south.scores)]
    assert areas[1] > max(areas[0], areas[2]) + 0.03


def test_a_level_keeps_its_class_shares_however_another_hospital_spells_it():
    labels = np.tile(np.repeat([0, 1, 2, 0, 1, 2], [90, 45, 15, 15, 45, 90]), 3)
    shape = np.repeat(["Oval", "Not oval"] * 2 + ["OVAL", "not_oval"], 150)
    train, validation, south = clinical_cohorts(
        labels, list("abc"), np.full((900, 3), 1 / 3), shape=shape
    )
    alone = fitted_scores(train, validation, south, "shape")["clinical only"]
    np.testing.assert_allclose(alone[[0, -1]], [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]], atol=0.01)


def test_a_missing_number_has_a_risk_of_its_own():
    labels = np.tile(np.repeat([0, 1, 0, 1], [100, 100, 10, 90]), 3)
    age = np.tile([str(30 + k % 20) for k in range(200)] + [""] * 100, 3)
    train, validation, south = clinical_cohorts(labels, CLASSES, np.full((900, 2), 0.5), age=age)
    alone = fitted_scores(train, validation, south, "age")["clinical only"]
    assert alone[[0, -1], 1] == pytest.approx([0.5, 0.9], abs=0.01)


def test_pooled_cases_name_what_was_held_out_unless_it_is_rare():
    sheet = hospital("n", 12).assign(device=["common"] * 8 + ["rare"] * 4)
    cases = sheet.assign(hospital="north", case_id="", label=sheet["diagnosis"], unit=sheet.index)
    run = {"model": TINY_MODEL, "seed": 1}
    for device, rows in cases.groupby("device"):
        Path(device).mkdir()
        scores = rows.assign(**run, cohort="held-out", p_benign=0.5, p_malignant=0.5)
        scores.to_parquet(f"{device}/predictions.parquet")
        pd.DataFrame([run | {"selected": True}]).to_csv(f"{device}/selection.csv")
    config = load(config_for({"north": sheet}, cross_validation={"hold_out": ["common", "rare"]}))
    folds = [Path(device, "predictions.parquet") for device in ("common", "rare")]
    [model] = out_of_fold(folds, cases, config.studies["study"])
    assert model.chosen.cases["fold"].value_counts().to_dict() == {"common": 8, "other (pooled)": 4}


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
    model = rater(Scored(cases, target.names, scores, decide(scores)))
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
    against_panel = {row["metric"]: row for row in study["comparisons"] if row["second"] == "panel"}
    assert against_panel["accuracy"]["mean_difference"] == pytest.approx(0.5 - 2 / 3)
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
