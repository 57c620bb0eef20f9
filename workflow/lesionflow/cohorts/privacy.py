"""The rule that keeps rare text from a sheet out of everything shared."""

import pandas as pd

FEWEST_PATIENTS = 5
POOLED = "other (pooled)"


def pool_rare(levels: pd.Series, patients: pd.Series) -> pd.Series:
    """Replace text that fewer than five patients share, since it may be a name or a note."""
    rare = patients.groupby(levels).transform("nunique") < FEWEST_PATIENTS
    return levels.mask(rare & (levels != ""), POOLED)
