"""How a table's columns are declared, and how a table is held to its declaration."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
from pandas.api.types import infer_dtype

INFERRED = {str: "string", int: "integer", float: "floating", bool: "boolean", object: "mixed"}


@dataclass(frozen=True)
class Column:
    """No cell is ever null: one with nothing to say holds `empty`. Lists have the type `object`."""

    dtype: type
    empty: object
    allowed: frozenset[str] | None = None

    def filled(self, values: pd.Series) -> pd.Series:
        if values.hasnans:
            cells = zip(values, values.isna(), strict=True)
            values = pd.Series([self.empty if gap else cell for cell, gap in cells], values.index)
        return values.astype(self.dtype)

    def admits(self, values: pd.Series) -> bool:
        is_typed = values.empty or infer_dtype(values) == INFERRED[self.dtype]
        is_known = self.allowed is None or set(values.unique()) <= self.allowed
        return bool(is_typed and is_known and not values.hasnans)


@dataclass(frozen=True)
class Schema:
    columns: Mapping[str, Column]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def plus(self, **columns: Column) -> "Schema":
        return Schema({**self.columns, **columns})

    def only(self, *names: str) -> "Schema":
        return Schema({name: self.columns[name] for name in names})

    def check(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table in the declared order. Any departure is a fault of ours, not of the user's."""
        if odd := set(table.columns) ^ set(self.columns):
            raise TypeError(f"Columns missing or undeclared: {sorted(odd)}")
        if wrong := [name for name, kind in self.columns.items() if not kind.admits(table[name])]:
            raise TypeError(f"Columns with values that are not as declared: {wrong}")
        return table[self.names].astype({name: kind.dtype for name, kind in self.columns.items()})

    def fill(self, table: pd.DataFrame) -> pd.DataFrame:
        """The declared columns alone, with empty values wherever the table has none."""
        table = table.reindex(columns=self.names)
        return pd.DataFrame({name: kind.filled(table[name]) for name, kind in self.columns.items()})
