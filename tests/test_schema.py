from typing import get_args

import pandas as pd
import pytest

from lesionflow.config.hospital import Unwanted
from lesionflow.schema.columns import DECODED
from lesionflow.schema.reasons import WORDING, Reason, exclude, why_excluded

SCHEMA = DECODED.only("image", "slot", "masks", "excluded", "excluded_detail")


@pytest.fixture
def rows():
    return SCHEMA.fill(pd.DataFrame({"image": ["a", None], "slot": [3, None], "stray": 1}))


def test_gaps_take_their_columns_empty_values(rows):
    assert SCHEMA.check(rows).to_numpy().tolist() == [["a", 3, [], "", ""], ["", -1, [], "", ""]]


@pytest.mark.parametrize(
    "change",
    [{"stray": 1}, {"image": ["a", None]}, {"image": 7}, {"slot": 0.5}, {"excluded": "no label"}],
)
def test_a_table_that_departs_from_its_declaration_is_refused(rows, change):
    [column] = change
    with pytest.raises(TypeError, match=column):
        SCHEMA.check(rows.assign(**change))


def test_a_row_keeps_its_first_reason_and_the_given_table_is_untouched(rows):
    first = exclude(rows, rows["image"] == "a", Reason.OTHER_VIEW, "CC")
    both = exclude(first, rows["slot"] < 9, Reason.NO_IMAGE)
    assert why_excluded(both).tolist() == ["view not in the study: CC", "no image named"]
    assert not rows["excluded"].any()


def test_every_reason_has_words_and_keep_lists_codes():
    assert set(get_args(Unwanted)) < set(WORDING) == set(Reason)
