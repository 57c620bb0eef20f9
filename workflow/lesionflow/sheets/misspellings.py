"""Settings that nothing in the data answers to. The study would run on other cases than meant."""

from collections.abc import Callable
from difflib import get_close_matches

import pandas as pd

from lesionflow.config.base import SUBTYPE, plain_header
from lesionflow.config.hospital import IMAGE_COLUMNS, Hospital
from lesionflow.config.jobs import MARKER_COLUMNS
from lesionflow.config.target import Markers
from lesionflow.errors import examples, refuse
from lesionflow.sheets.hospital import INDEXED_COLUMNS, HospitalSheets
from lesionflow.sheets.subtypes import OR
from lesionflow.sheets.text import plain

MOST_VALUES_SHOWN = 12


def refuse_misspelt_mappings(hospital: Hospital, named: list[str]) -> None:
    """Nothing would read `case: Lesion`."""
    optional = [*IMAGE_COLUMNS, "split", "ish"]
    known = set(map(plain_header, [*optional, *MARKER_COLUMNS, *hospital.where, *named]))
    refuse(
        "`columns` or `words` has names that nothing reads",
        [
            f"`{key}`: did you mean `{close[0]}`?"
            for source in [hospital, *hospital.join]
            for key in [*source.columns, *source.words]
            if key not in known and (close := get_close_matches(key, optional, cutoff=0.7))
        ]
        + [
            f"`words.{key}`: the column that it maps is called `{ours}` here"
            for source in [hospital, *hospital.join]
            for ours, header in source.columns.items()
            if (key := plain_header(header or "")) in source.words.keys() - known
        ],
        "Our name goes on the left, and the sheet's on the right.",
        most=None,
    )


def refuse_unmatched(
    column: str,
    wanted: list[str],
    markers: Markers,
    hospitals: dict[str, HospitalSheets],
    index_of: Callable[[str], pd.DataFrame],
) -> None:
    """Each value of a `where` must be in some row of one of the hospitals that it applies to."""
    found: set[str] = set()
    for name, sheets in hospitals.items():
        if column == SUBTYPE and sheets.derives_subtype:
            subtypes = sheets.criterion(index_of(name), column, wanted, markers).unique()
            found.update(each for text in subtypes for each in text.split(OR))
        elif column in INDEXED_COLUMNS:
            found.update(index_of(name)[column].unique())
        elif sheets.has(column):
            for table in sheets.holders(column):
                found.update(table.seeking(wanted).read([column])[column].unique())
        else:
            return  # the missing column is the cause, and is reported as such
    spellings = set(map(plain, found))
    shown = examples(map(repr, sorted(found - {""})), MOST_VALUES_SHOWN)
    refuse(
        f"`where` lists values of `{column}` that match no row",
        [repr(value) for value in wanted if plain(value) not in spellings],
        f"Correct or remove them. The column holds {', '.join(shown) or 'nothing'}.",
    )
