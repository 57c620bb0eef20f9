"""Reads a sheet of readers' calls, whether it has a row per call or a column per reader."""

import pandas as pd

from lesionflow.config.evaluation import Readers
from lesionflow.sheets.joins import keyed_rows
from lesionflow.sheets.tables import open_table
from lesionflow.sheets.text import one_spelling
from lesionflow.sources import Sources


def call_rows(settings: Readers, sources: Sources) -> tuple[pd.DataFrame, list[str]]:
    """A row per call, and the columns that say whose case each is."""
    table = open_table(settings, sources)
    if settings.calls:
        rows, keys = keyed_rows(table, settings.calls)
        rows = rows.melt(["patient_id", "side", "case_id", "row"], settings.calls, "reader", "call")
        return rows[rows["call"] != ""].assign(experience=""), keys
    rows, keys = keyed_rows(table, ["reader", "call"])
    experience = table.read([], ["experience"])["experience"]
    rows = rows.assign(reader=one_spelling(rows["reader"]), experience=experience)
    return rows[rows["call"] != ""], keys
