"""The analyses that a reviewer asks for, against published examples, libraries and simulation."""

from dataclasses import replace
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit, ndtr, ndtri
from sklearn.metrics import roc_auc_score, roc_curve

from lesionflow.cohorts.precision import expected_intervals
from lesionflow.config.study import Study
from lesionflow.evaluation.added_value import clinical_results
from lesionflow.evaluation.characteristics import characteristics, characteristics_by_class
from lesionflow.evaluation.clinical import clinical_scores, fit_clinical
from lesionflow.evaluation.comparisons import CLASS_OF, compare
from lesionflow.evaluation.contrasts import of_levels, of_numbers
from lesionflow.evaluation.heterogeneity import equal_aucs, logit_auc, pooled_aucs, random_effects
from lesionflow.evaluation.intervals import Z, auc_interval, proportion_interval
from lesionflow.evaluation.paired import mcnemar
from lesionflow.evaluation.raters import Rater
from lesionflow.evaluation.resampling import percentile_test
from lesionflow.evaluation.selection import headline_ties
from lesionflow.evaluation.verdicts import matched_specificity, verdict
from scores import binormal, from_counts, scored
from support import CLASSES, TINY_MODEL, config_for


def study_with(**settings):
    return Study.model_validate(
        config_for({"north": pd.DataFrame()}, **settings)["studies"]["study"]
    )


def rater(name, scores, resamples=200):
    return Rater.single(name, scores, resamples)


def contrast(of, first, second, copies=1):
    values = pd.Series([*first, *second]).repeat(copies)
    return of(values.reset_index(drop=True), values.index >= len(first), pd.Series(values.index))


@pytest.mark.parametrize("copies", [1, 3])
def test_contrasts_are_scipys_however_often_a_patient_is_repeated(copies):
    first, second = np.random.default_rng(0).normal([[50], [56]], 10, (2, 40)).round()
    numbers = contrast(of_numbers, first, second, copies)
    expected = stats.mannwhitneyu(first, second, use_continuity=False).pvalue
    assert numbers["p"] == pytest.approx(expected, rel=0.1 * (copies > 1) + 1e-9)
    cohens_d = stats.ttest_ind(second, first).statistic * np.sqrt(2 / 40)
    assert numbers["smd"] == pytest.approx(cohens_d, rel=0.01)
    counts = [[30, 20, 10], [15, 25, 20]]
    levels = contrast(of_levels, *(np.repeat(range(3), row) for row in counts), copies)
    assert levels["p"] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert levels["test"] == "chi-squared" + ", adjusted for patients" * (copies > 1)
    tea = contrast(of_levels, "aaab", "abbb", copies)  # the lady tasting tea
    assert tea["p"] == pytest.approx(34 / 70, abs=0.015 * (copies > 1) + 1e-9)
    assert tea["test"] == ("permutation by patient" if copies > 1 else "Fisher")


def test_a_sparse_table_counts_every_way_to_deal_patients():
    units, levels = np.repeat(range(8), [2, 1, 3, 1, 1, 2, 1, 1]), pd.Series([*"aaaaabbbbcba"])

    def pearson(patients):
        table = stats.contingency.crosstab(np.isin(units, patients), levels).count
        return stats.chi2_contingency(table).statistic

    exact = np.mean([pearson(c) >= pearson([4, 5, 6]) - 1e-9 for c in combinations(range(8), 3)])
    found = of_levels(levels, np.isin(units, [4, 5, 6]), pd.Series(units))
    assert found["p"] == pytest.approx(exact, abs=0.015)


def test_patients_with_a_case_in_each_group_get_the_sign_test():
    found = of_levels(pd.Series([*"ab" * 4]), np.arange(8) % 2 == 1, pd.Series(np.arange(8) // 2))
    assert found["p"] == pytest.approx(2 / 2**4, abs=0.01)


def test_a_sparse_table_of_three_levels_gets_fishers_test():
    # Of the 10 ways to pick the second group's two cases, two are as unlikely: aa and cc.
    assert contrast(of_levels, "aab", "cc")["p"] == pytest.approx(2 / 10, abs=0.01)


def test_the_standardised_difference_of_levels():
    binary = contrast(of_levels, "a" * 70 + "b" * 30, "a" * 25 + "b" * 25)["smd"]
    assert binary == pytest.approx(0.2 / np.sqrt((0.3 * 0.7 + 0.5 * 0.5) / 2))
    # Which level is dropped must not matter, and groups with nothing in common are not alike.
    assert contrast(of_levels, "aabbbc", "abcccc")["smd"] == pytest.approx(
        contrast(of_levels, "zzbbbc", "zbcccc")["smd"]
    )
    assert np.isnan(contrast(of_levels, "aab", "ccd")["smd"])


@pytest.fixture
def cases():
    number = np.arange(60)
    return pd.DataFrame(
        {
            "hospital": "north",
            "patient_id": number,
            "unit": number,
            "cohort": np.where(number < 40, "train", "validation"),
            "label": CLASSES * 30,
            "attribute:size": ["", *map(str, number[1:])],
            "attribute:shape": ["Zebedea", "", *["Oval", "Round"] * 29],
        }
    )


def test_any_column_is_described_by_cohort_and_class_without_rare_text(cases):
    study, cohorts = study_with(characteristics=["size", "shape"]), ["train", "validation"]
    table = characteristics(cases, study, cohorts)
    assert [(row["level"], *row["cells"]) for row in table["rows"][4:]] == [
        ("median (quartiles)", "20 (10.5 to 29.5)", "49.5 (44.75 to 54.25)"),
        ("missing", "1 (2%)", "0 (0%)"),
        ("Oval", "19 (48%)", "10 (50%)"),
        ("Round", "19 (48%)", "10 (50%)"),
        ("other (pooled)", "1 (2%)", "0 (0%)"),
        ("missing", "1 (2%)", "0 (0%)"),
    ]
    assert [len(row["contrasts"]) for row in table["rows"]] == [0, 0, 1, 0, 1, 0, 1, 0, 0, 0]
    by_class = characteristics_by_class(cases, study, cohorts)["validation"]
    assert (by_class["columns"], by_class["rows"][3]["cells"]) == (CLASSES, ["10 (100%)", "0 (0%)"])
    assert by_class["rows"][3]["contrasts"][0]["p"] == pytest.approx(stats.chi2.sf(20, 1))


def test_a_rare_level_is_no_part_of_the_clinical_model(cases):
    train, validation = cases[:40], cases[40:].reset_index(drop=True)
    image = replace(scored([0, 1] * 10, [0.3, 0.6] * 10), cases=validation, classes=CLASSES)
    models = fit_clinical(train, image, ["size", "shape"])
    scores = clinical_scores(models, validation, image.probabilities)
    derived = [rater(n, image.rescored(p, 0.5)) for n, p in scores.items()]
    results = clinical_results(models, {"validation": derived}, cases, CLASSES)
    terms = {(t["kind"], t["level"]): t["coefficient"] for t in results["terms"][:6]}
    assert "zebedea" not in str([models, results]).lower()
    odds = terms["intercept", ""] + 40 * terms["number", ""] + terms["level", "Oval"]
    assert derived[0].chosen.probabilities[0, 1] == pytest.approx(expit(odds))


def test_pooling_gives_the_published_result_of_the_bcg_trials():
    """Colditz's (1994) trials, as R's metafor pools their log risk ratios with `method = "PM"`."""
    ill, well, ill_controls, well_controls = np.array(
        [
            [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
            [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
            [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
            [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
        ]
    )
    treated, controls = ill + well, ill_controls + well_controls
    effects = np.log(ill / treated * controls / ill_controls)
    variances = 1 / ill - 1 / treated + 1 / ill_controls - 1 / controls
    pooled = random_effects(effects, variances, list("abcdefghijklm"))
    found = [logit(pooled["value"]), pooled["tau"] ** 2, pooled["q"], pooled["i_squared"]]
    assert found == pytest.approx([-0.7150, 0.3181, 152.2330, 0.9212], abs=1e-4)
    assert logit(pooled["ci_high"]) == pytest.approx(-0.7150 + 2.1788 * 0.1809, abs=1e-3)


@pytest.mark.parametrize("hospitals", [2, 3])
def test_the_pooled_interval_covers_with_few_hospitals_that_differ(hospitals):
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        areas = expit(random.normal(logit(0.8), 0.5, hospitals))
        each = np.array([logit_auc(binormal(random, 50, 50, 2**0.5 * ndtri(a)))[:2] for a in areas])
        pooled = random_effects(*each.T, list("abc")[:hospitals])
        covered.append(pooled["ci_low"] < 0.8 < pooled["ci_high"])
    print(f"{hospitals} hospitals: covered {np.mean(covered):.1%}")
    assert np.mean(covered) > 0.93


def test_only_other_hospitals_are_pooled_and_a_perfect_one_counts():
    scores = {"south": binormal(np.random.default_rng(0), 20, 20), "east": from_counts(9, 0, 9, 0)}
    trained = {cohort: [rater(TINY_MODEL, own)] for cohort, own in scores.items()}
    device = {"name": "new", "hospital": "north", "device": "A"}
    assert pooled_aucs(trained, {}, study_with(external=["south", device])) == {}
    pooled = pooled_aucs(trained, {}, study_with(external=["south", device, "east"]))[TINY_MODEL]
    assert list(pooled["weights"]) == ["south", "east"]
    assert expit(logit_auc(scores["south"])[0]) < pooled["value"] < pooled["ci_high"] <= 1


def test_interaction_of_two_levels_is_the_z_test_of_their_intervals():
    scores = binormal(np.random.default_rng(1), 60, 60)
    levels = pd.Series(["x", "y", "missing"] * 39 + ["few"] * 3)
    logits, errors = [], []
    for part in (scores.subset((levels == level).to_numpy()) for level in "xy"):
        logits.append(logit(roc_auc_score(part.labels, part.probabilities[:, 1])))
        high = auc_interval(part.labels == 1, part.probabilities[:, 1], part.units)[1]
        errors.append((logit(high) - logits[-1]) / Z)
    z = (logits[0] - logits[1]) / np.hypot(*errors)
    assert equal_aucs(scores, levels) == pytest.approx((2, z**2, 2 * ndtr(-abs(z))))


@pytest.mark.parametrize("by_patient", [True, False])
def test_interaction_keeps_its_level_with_several_cases_per_patient(by_patient):
    random, rejected = np.random.default_rng(0), []
    for _ in range(300):
        scores = binormal(random, 90, 90, shift=1, most_cases=4)
        levels = (scores.units if by_patient else np.arange(len(scores.units))) % 3
        rejected.append(equal_aucs(scores, pd.Series(levels))[2] < 0.05)
    print(f"rejected {np.mean(rejected):.1%}")
    assert 0.02 < np.mean(rejected) < 0.08


def paired(positives, negatives, copies=1):
    """A model and a reader. Each class has so many cases right by both, model, reader, neither."""
    counts = np.array([*positives, *negatives])
    labels = np.repeat([1] * 4 + [0] * 4, counts).repeat(copies)
    units = np.arange(counts.sum()).repeat(copies)
    model, reader = (
        scored(labels, np.repeat(right * 2, counts).repeat(copies) == labels, units)
        for right in ([1, 1, 0, 0], [1, 0, 1, 0])
    )
    return rater("model", model), rater("reader", reader)


@pytest.mark.parametrize("copies", [1, 2])
def test_sensitivity_and_specificity_get_exact_paired_tests_as_one_family(copies):
    rows = compare([paired((20, 9, 1, 0), (30, 3, 7, 0), copies)], [tuple(CLASS_OF)])
    exact = [stats.binomtest(9, 10).pvalue, stats.binomtest(3, 10).pvalue]
    assert [row["difference"] for row in rows] == pytest.approx([8 / 30, -4 / 40])
    assert [row["p"] for row in rows] == pytest.approx(exact)
    assert [row["p_holm"] for row in rows] == pytest.approx([2 * exact[0], exact[1]])


def test_the_paired_test_by_patient_counts_every_way_to_swap_patients():
    leads = np.array([3, 2, 2, 1, 1, -1, -2, 3])
    units, calls = np.arange(8).repeat(abs(leads)), (leads > 0).repeat(abs(leads))
    pair = [rater("", scored(np.ones_like(units), c, units)) for c in (calls, ~calls)]
    sums = np.array(list(product([1, -1], repeat=8))) @ leads
    [row] = compare([pair], [("sensitivity",)])
    assert row["p"] == pytest.approx(np.mean(abs(sums) >= leads.sum()))


@pytest.mark.parametrize(("wins", "losses", "p"), [(4, 0, 0.125), (3, 3, 1)])
def test_accuracy_gets_the_exact_test_by_patient(wins, losses, p):
    [row] = compare([paired((20, wins, 0, 0), (30, 0, losses, 0), 2)], [("accuracy",)])
    assert (row["test"], row["p"]) == ("McNemar by patient", pytest.approx(p))
    assert row["mean_ci_low"] == row["ci_low"] < 0 < row["ci_high"] == row["mean_ci_high"]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(("wins", "losses"), [(0, 5), (9, 1), (3, 7)])
def test_the_paired_interval_is_the_melded_one(wins, losses, copies):
    def lower(wins, losses):
        beta, discordant = partial(np.random.default_rng(0).beta, size=200_000), wins + losses
        lead = 2 * beta(wins, losses + 1) - 1 if wins else -1
        shares = beta(discordant, 22 - discordant), beta(discordant + 1, 21 - discordant)
        return np.quantile(lead * np.where(lead > 0, *shares), 0.025)

    pair = paired((21 - wins - losses, wins, losses, 0), (5, 0, 0, 0), copies)
    [row] = compare([pair], [("sensitivity",)])
    expected = lower(wins, losses), -lower(losses, wins)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected, abs=0.004)


def test_paired_limits_at_the_extremes_are_clopper_and_pearsons():
    right, units = np.ones(20, bool), np.arange(20)
    most = stats.binomtest(0, 20).proportion_ci().high
    assert mcnemar(right, right, units) == pytest.approx((-most, most, 1), abs=0.002)
    assert mcnemar(right, ~right, units)[1:] == pytest.approx((1, 2 / 2**20))


@pytest.mark.parametrize(("wins", "losses"), [(0.15, 0.01), (0.4, 0.15)])
def test_the_paired_interval_covers_and_agrees_with_its_test(wins, losses):
    random, covered = np.random.default_rng(0), []
    for _ in range(100):
        units = np.arange(25).repeat(random.integers(1, 5, 25))
        own, shared = random.random(len(units)), random.random(25)[units]
        luck = np.where(random.random(len(units)) < 0.7, shared, own)
        first, second = luck < 1 - losses, luck > wins
        low, high, p = mcnemar(first, second, units)
        assert low < first.mean() - second.mean() < high
        assert (low > 0 or high < 0) == (p < 0.05)
        covered.append(low < wins - losses < high)
    print(f"covered {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.94


@pytest.mark.parametrize("resamples", [100, 199, 200, 2000])
def test_bootstrap_limits_exclude_zero_exactly_when_p_is_significant(resamples):
    for below, sign in product(np.arange(0, 60, 0.5), [1, -1]):
        low, high, p = percentile_test(sign * (np.arange(resamples) - below))
        assert (low > 0 or high < 0) == (p < 0.05)
    assert percentile_test(np.arange(200) - 4.5) == pytest.approx((-0.5, 190.5, 12 / 201))


@pytest.mark.parametrize(
    ("positives", "negatives", "outcome"),
    [
        ((20, 12, 0, 0), (30, 3, 3, 0), "model_better"),
        ((20, 1, 2, 0), (30, 0, 12, 0), "reader_better"),
        ((20, 12, 0, 0), (30, 0, 12, 0), "mixed"),
        ((20, 0, 4, 0), (30, 12, 0, 0), "mixed"),  # four more cancers missed is no win
        ((20, 6, 0, 0), (30, 3, 3, 0), "cannot_tell"),  # p = 0.03, but as one of two tests
        ((0, 0, 0, 0), (30, 12, 0, 0), "cannot_tell"),
    ],
)
def test_the_verdict(positives, negatives, outcome):
    metrics = tuple(CLASS_OF)
    rows = compare([paired(positives, negatives)], [metrics])
    assert verdict("model", "reader", rows, metrics)["outcome"] == outcome


def against_reader(random, sensitivity):
    model = binormal(random, 80, 60, most_cases=2)
    impression = random.normal(size=model.units.max() + 1)[model.units]
    calls = impression < ndtri(np.where(model.labels, sensitivity, 0.3))
    return rater("model", model), rater("reader", replace(model, calls=calls.astype(int)))


def test_matched_specificity_lies_on_scikit_learns_curve():
    model, reader = against_reader(np.random.default_rng(0), 0.8)
    labels, calls = model.chosen.labels, reader.chosen.calls
    false, true, _ = roc_curve(labels, model.chosen.probabilities[:, 1], drop_intermediate=False)
    expected = 1 - false[true >= calls[labels == 1].mean()].min()
    found = matched_specificity(model, reader)
    assert found["specificity"]["value"] == pytest.approx(expected)
    assert found["difference"]["value"] == pytest.approx(expected - 1 + calls[labels == 0].mean())


@pytest.mark.parametrize("sensitivity", [0.8, 0.98])
def test_matched_specificity_covers_even_against_a_reader_who_misses_few(sensitivity):
    random, truth = np.random.default_rng(0), ndtr(1.5 - ndtri(sensitivity))
    found = [matched_specificity(*against_reader(random, sensitivity)) for _ in range(300)]
    covered = np.mean(
        [f["specificity"]["ci_low"] < truth < f["specificity"]["ci_high"] for f in found]
    )
    print(f"sensitivity {sensitivity}: covered {covered:.1%}")
    assert 0.92 < covered < 0.995


@pytest.mark.parametrize(("negatives", "positives", "copies"), [(30, 30, 1), (200, 50, 2)])
def test_expected_intervals_are_as_wide_as_simulated_ones(negatives, positives, copies):
    random, widths = np.random.default_rng(0), []
    units = np.arange(negatives + positives).repeat(copies)
    truth = units >= negatives
    for _ in range(200):
        noise = random.normal(size=negatives + positives)[units]
        limits = [auc_interval(truth, noise + truth * 2**0.5 * ndtri(0.85), units)[:2]]
        limits += [proportion_interval(noise[m] < ndtri(0.8), units[m]) for m in (truth, ~truth)]
        widths.append(np.ptp(limits, axis=1))
    cases = pd.DataFrame({"cohort": "south", "unit": units, "label": np.take(CLASSES, truth)})
    expected = [row["ci_high"] - row["ci_low"] for row in expected_intervals(cases, CLASSES)]
    print(np.round(expected / np.mean(widths, axis=0), 3))
    assert expected == pytest.approx(np.mean(widths, axis=0), rel=0.05)


def test_a_tie_for_the_headline_is_recorded_unless_the_user_chose():
    path = Path("selection.csv")
    path.write_text("model,score,selected\na,0.9,True\nb,0.9,True\nc,0.9,False\nc,0.8,True\n")
    assert (headline_ties(path, None), headline_ties(path, "a")) == (["b"], [])
