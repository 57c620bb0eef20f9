import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, softmax
from scipy.stats import binomtest, norm
from sklearn import metrics as reference

from lesionflow.evaluation.estimates import all_metrics, values_of
from lesionflow.evaluation.selection import mark_median
from scores import binormal, from_counts, scored, table
from support import ROOT

READER_TABLE = pd.read_csv(ROOT / "tests/data/reader-table.csv").to_dict("records")


@given(seed=st.integers(0, 999), classes=st.integers(2, 4))
def test_weighted_metrics_match_scikit_learn(seed, classes):
    random = np.random.default_rng(seed)
    labels, weights = np.arange(120) % classes, random.integers(0, 3, 120)
    counts = random.multinomial(7, np.ones(classes) / classes, 120) + np.eye(classes)[labels]
    scores = scored(labels, counts / 8)  # coarse, so that scores tie
    pair, weighted = (labels, scores.calls), {"sample_weight": weights}
    expected = {
        "accuracy": reference.accuracy_score(*pair, **weighted),
        "mcc": reference.matthews_corrcoef(*pair, **weighted),
    }
    if classes == 2:
        precision, recall, f1, _ = reference.precision_recall_fscore_support(*pair, **weighted)
        expected |= {
            "npv": precision[0],
            "ppv": precision[1],
            "specificity": recall[0],
            "sensitivity": recall[1],
            "f1": f1[1],
        }
        expected["auc"] = reference.roc_auc_score(labels, counts[:, 1], **weighted)
    else:
        macro = reference.precision_recall_fscore_support(*pair, average="macro", **weighted)
        expected |= dict(zip(["precision", "recall", "f1"], macro[:3], strict=True))
        expected["auc"] = reference.roc_auc_score(labels, counts / 8, multi_class="ovr", **weighted)
    ours = all_metrics(scores, weights[None].astype(float))
    assert {name: ours[name][0] for name in expected} == pytest.approx(expected)


def test_the_largest_probability_wins_when_none_reaches_a_half():
    assert scored([2], [[0.3, 0.3, 0.4]]).calls.tolist() == [2]


@pytest.mark.parametrize("row", READER_TABLE, ids=lambda row: row["row"])
def test_the_subtype_papers_reader_table(row):
    ours = table(
        from_counts(row["tp"], row["fn"], row["tn"], row["fp"]),
        intervals="bootstrap",
        resamples=10_000,
    )
    for metric in ("accuracy", "sensitivity", "specificity", "ppv", "npv"):
        assert 100 * ours[metric]["value"] == pytest.approx(row[metric], abs=0.5)
        limits = [100 * ours[metric]["ci_low"], 100 * ours[metric]["ci_high"]]
        assert limits == pytest.approx([row[f"{metric}_low"], row[f"{metric}_high"]], abs=2)


def test_the_til_papers_external_result():
    printed = {"accuracy": 0.795, "sensitivity": 0.907, "specificity": 0.659, "f1": 0.830}
    ours = values_of(from_counts(49, 5, 29, 15))
    assert {metric: ours[metric] for metric in printed} == pytest.approx(printed, abs=0.001)


@pytest.mark.parametrize("found", [0, 49, 54])
def test_wilson_intervals_match_scipy(found):
    row = table(from_counts(found, 54 - found, 29, 15))["sensitivity"]
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(
        binomtest(found, 54).proportion_ci(method="wilson")
    )
    assert row["ci_low"] <= row["value"] <= row["ci_high"]


def test_the_auc_interval_matches_delongs_pairwise_formula():
    scores = binormal(np.random.default_rng(0), 30, 20)
    scores = scored(scores.labels, scores.probabilities[:, 1].round(1))
    wins = (1 + np.sign(scores.probabilities[30:, 1, None] - scores.probabilities[:30, 1])) / 2
    area, error = (
        wins.mean(),
        np.sqrt(wins.mean(1).var(ddof=1) / 20 + wins.mean(0).var(ddof=1) / 30),
    )
    row = table(scores)["auc"]
    expected = norm.interval(0.95, logit(area), error / (area * (1 - area)))
    assert logit([row["ci_low"], row["ci_high"]]) == pytest.approx(expected)


def test_repeating_each_patients_case_does_not_narrow_an_interval():
    once = binormal(np.random.default_rng(0), 50, 50)
    thrice = table(
        scored(once.labels.repeat(3), once.probabilities.repeat(3, axis=0), once.units.repeat(3))
    )
    for metric, row in table(once).items():
        assert (thrice[metric]["ci_low"], thrice[metric]["ci_high"]) == pytest.approx(
            (row["ci_low"], row["ci_high"]), abs=0.003
        )


def test_undefined_values_say_why_and_are_never_zero():
    rows = table(from_counts(0, 0, 9, 0))
    assert {metric for metric, row in rows.items() if np.isnan(row["value"])} == {
        "auc",
        "sensitivity",
        "ppv",
        "f1",
        "mcc",
    }
    assert rows["auc"]["note"] == "undefined: no case of b"
    assert rows["ppv"]["note"] == "undefined: no case was called b"


@pytest.mark.parametrize("intervals", ["analytic", "bootstrap"])
def test_perfect_scores_get_no_interval_of_zero_width(intervals):
    rows = table(from_counts(20, 0, 30, 0), intervals=intervals)
    assert all(
        rows[metric]["ci_low"] < 0.95 for metric in ("auc", "accuracy", "sensitivity", "ppv", "f1")
    )
    assert rows["mcc"]["note"].startswith("no interval")


def assert_coverage(truth, samples):
    covered = [
        {
            m: row["ci_low"] <= truth[m] <= row["ci_high"]
            for m, row in table(sample, resamples=1000).items()
        }
        for sample in samples
    ]
    coverage = pd.DataFrame(covered).mean()
    print(coverage.round(3).to_dict())
    assert coverage.between(0.93, 0.98).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("negatives", "positives", "most_cases"), [(50, 55, 1), (52, 116, 1), (50, 55, 4)]
)
def test_intervals_cover_the_truth(negatives, positives, most_cases):
    random, right, share = (
        np.random.default_rng(1),
        norm.cdf(0.9),
        positives / (negatives + positives),
    )
    truth = values_of(
        from_counts(
            *np.rint(
                1e5
                * np.array(
                    [
                        share * right,
                        share * (1 - right),
                        (1 - share) * right,
                        (1 - share) * (1 - right),
                    ]
                )
            ).astype(int)
        )
    )
    truth["auc"] = norm.cdf(1.8 / 2**0.5)
    total = negatives + positives
    counts = random.binomial(total, share, 1500)
    assert_coverage(truth, (binormal(random, total - n, n, 1.8, most_cases) for n in counts))


@pytest.mark.slow
def test_intervals_cover_the_truth_with_four_classes():
    def drawn(random, patients):
        units = np.repeat(np.arange(patients), random.integers(1, 3, patients))
        labels, shared = random.integers(4, size=patients), random.normal(size=(patients, 4))
        logits = (2.5 * np.eye(4)[labels] + shared)[units] + random.normal(size=(len(units), 4))
        return scored(labels[units], softmax(logits, axis=1), units)

    random = np.random.default_rng(1)
    assert_coverage(values_of(drawn(random, 300_000)), (drawn(random, 220) for _ in range(1000)))


@pytest.mark.parametrize(
    ("scores", "seed"),
    [([0.9, 0.7, 0.8], 3), ([0.9, 0.6, 0.8, 0.7], 4), ([0.9, 0.8, 0.8, 0.8, 0.7], 2), ([0.5], 1)],
)
def test_the_median_seed_is_the_lower_middle_and_ties_go_to_the_lower_seed(scores, seed):
    runs = pd.DataFrame({"model": "m", "seed": range(1, len(scores) + 1), "score": scores})
    assert mark_median(runs[::-1]).query("selected")["seed"].tolist() == [seed]
