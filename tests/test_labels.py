import pandas as pd
import pytest

from lesionflow.cohorts.labels import read_labels
from lesionflow.config.target import Markers, Target
from lesionflow.errors import UserError
from lesionflow.schema.reasons import Reason
from lesionflow.sheets.subtypes import derive_subtypes


def labels(values, **target):
    table = pd.DataFrame({"x": values, "row": range(2, len(values) + 2)})
    read = read_labels(table, Target(column="x", **target))
    return (read["label"] + read["excluded"]).tolist()


def subtype(*values, **settings):
    table = pd.DataFrame([values], columns=["er", "pr", "her2", "ish", "ki67"]).assign(row=2)
    [name], [reason] = derive_subtypes(table, Markers(**settings))
    return name or reason


def test_til_of_ten_percent_or_less_is_low():
    low, high = (
        ["0", "10", "10 %", "<10%", "≤10", "5-10%", "0.5%", "Low"],
        ["10,5", "1.25E+01", ">10%", "11 - 20%", "100"],
    )
    assert labels(low + high) == ["low"] * len(low) + ["high"] * len(high)


def test_rows_without_a_class_get_a_reason():
    straddles, unknown = Reason.STRADDLES_CUTOFF, Reason.NOT_A_CLASS
    assert labels(["5-15%", "10-20%", "<20%", "", "many"]) == [
        *[straddles] * 3,
        Reason.NO_LABEL,
        unknown,
    ]


@pytest.mark.parametrize("values", [["0.2", "0.05"], ["0.2", "30"], ["0", "1"]])
def test_undeclared_fractions_are_refused(values):
    with pytest.raises(UserError, match=r"target\.unit"):
        labels(values)


def test_declared_units():
    assert labels(["0.1", "0.2", "5%"], unit="fraction") == ["low", "high", "low"]
    assert labels(["0.2", "-4", "250"], unit="number", cutoff=0) == ["high", "low", "high"]


def test_a_class_can_group_values():
    groups = {"other": ["TN"], "Luminal": ["Luminal A", "Luminal B"]}
    assert labels(["luminal b", "tn", "LUMINAL"], classes=groups) == ["Luminal", "other", "Luminal"]
    with pytest.raises(UserError, match="two classes"):
        labels(["a"], classes={"x": ["a"], "y": ["A"]})


@pytest.mark.parametrize(
    ("markers", "expected"),
    [
        (("+", "neg", "0", "", "13%"), "Luminal A"),
        (("90%", "", "1+", "", "14%"), "Luminal B"),
        (("<1%", "1%", "-", "", "<10%"), "Luminal A"),
        (("Positive (90%)", "-", "Negative (1+)", "", "5-10%"), "Luminal A"),
        (("80% +++", "-", "3+", "", ""), "Luminal B"),
        (("+", "+", "2+", "", "40"), "Luminal B"),
        (("+", "+", "++", "not amplified", "low"), "Luminal A"),
        (("neg", "0", "+++", "", ""), "HER2-enriched"),
        (("neg", "<1%", "2+", "Amplified", ""), "HER2-enriched"),
        (("Negative", "0%", "1+", "", ""), "Triple-negative"),
        (("+", "+", "0", "", "10-20%"), "Ki-67 '10-20%' does not decide"),
        (("+", "+", "0", "", "+"), "Ki-67 '+' does not decide"),
        (("-", "", "0", "", "50%"), "PR is missing"),
        (("negative (40%)", "-", "0", "", "5%"), "ER 'negative (40%)' does not decide"),
        (("-", "-", "2+", "", "50%"), "HER2 '2+' does not decide with ISH missing"),
        (("-", "-", "1+", "amplified", ""), "HER2 '1+' does not decide with ISH amplified"),
    ],
)
def test_subtypes_from_markers(markers, expected):
    assert subtype(*markers) == expected


def test_cutoffs_are_settings():
    assert subtype("+", "+", "0", "", "15%", ki67_cutoff=20) == "Luminal A"
    assert subtype("5%", "-", "0", "", "", er_cutoff=10) == "Triple-negative"
    assert subtype("0.9", "-", "0", "", "0.14", unit="fraction") == "Luminal B"


def test_a_bare_her2_plus_needs_its_meaning():
    with pytest.raises(UserError, match="her2_plus"):
        subtype("-", "-", "+", "", "")
    assert subtype("-", "-", "+", "", "", her2_plus="positive") == "HER2-enriched"
    assert subtype("-", "-", "+", "", "", her2_plus="1+") == "Triple-negative"


@pytest.mark.parametrize(
    "markers",
    [
        ("+", "+", "0", "", "0.2"),
        ("2", "-", "0", "", "5%"),
        ("9", "-", "0", "", "5%"),
        ("+", "-", "0", "", "2"),
    ],
)
def test_fractions_and_allred_scores_are_refused(markers):
    with pytest.raises(UserError, match=r"markers\.unit"):
        subtype(*markers)


def test_a_comma_before_three_digits_needs_a_unit():
    with pytest.raises(UserError, match=r"thousands or decimals:\n  - row 2: '2,000'"):
        labels(["2,000", "30"])
    assert labels(["2,000", "12,500"], unit="percent") == ["low", "high"]


def test_a_point_that_may_mark_thousands_is_refused():
    with pytest.raises(UserError, match=r"thousands or decimals:\n  - '1.200'"):
        labels(["850", "1.200"], unit="number")
    assert labels(["850", "1.200", "0.125"], unit="number") == ["high", "low", "low"]


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("2,000 mm3", "number", "no plain number"),
        ("130", None, "no percentage"),
        ("2021-05-10", None, "a date"),
        ("10-May", "number", "a date"),
    ],
)
def test_a_number_that_cannot_be_read_is_not_just_left_out(text, unit, cause):
    with pytest.raises(UserError, match=f"cutoff:\n  - row 3: '{text}' is {cause}"):
        labels(["30", text], unit=unit)
    assert labels([text], unit=unit, cutoff=10, classes={"low": [], "high": [text]}) == ["high"]
