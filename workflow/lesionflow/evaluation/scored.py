"""The scores that one model, or one reader, gave to one set of cases."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from lesionflow.catalog import CASE, probability_columns
from lesionflow.metrics import decide


@dataclass(frozen=True)
class Scored:
    """`cases` has the `unit` to resample. Readers have `calls`, and `scores` only if they grade."""

    cases: pd.DataFrame
    classes: list[str]
    scores: np.ndarray | None
    calls: np.ndarray

    @classmethod
    def of(
        cls, predictions: pd.DataFrame, cases: pd.DataFrame, classes: list[str], threshold: float
    ) -> Self:
        columns = probability_columns(classes)
        table = predictions[[*CASE, *columns]].merge(cases, on=CASE, validate="1:1")
        table = table.sort_values(CASE, ignore_index=True)
        scores = table[columns].to_numpy()
        return cls(table.drop(columns=columns), classes, scores, decide(scores, threshold))

    @cached_property
    def labels(self) -> np.ndarray:
        return np.asarray(self.cases["label"].map(self.classes.index), int)

    @cached_property
    def units(self) -> np.ndarray:
        return np.asarray(pd.factorize(self.cases["unit"], sort=True)[0])

    @property
    def probabilities(self) -> np.ndarray:
        assert self.scores is not None, "only models are asked for probabilities"
        return self.scores

    @property
    def is_clustered(self) -> bool:
        return bool(self.units.max() + 1 < len(self.units))

    @property
    def patients_per_class(self) -> list[int]:
        return [len(np.unique(self.units[self.labels == k])) for k in range(len(self.classes))]

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.calls == self.labels)

    def rescored(self, scores: np.ndarray, threshold: float) -> Self:
        return replace(self, scores=scores, calls=decide(scores, threshold))

    def subset(self, keep: np.ndarray) -> Self:
        scores = None if self.scores is None else self.scores[keep]
        cases = self.cases[keep].reset_index(drop=True)
        return replace(self, cases=cases, scores=scores, calls=self.calls[keep])

    def among(self, cases: pd.MultiIndex) -> Self:
        return self.subset(pd.MultiIndex.from_frame(self.cases[cases.names]).isin(cases))

    def against_rest(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each class's truth and score; of two classes, only the positive one's."""
        first = 1 if len(self.classes) == 2 else 0
        return {
            name: (self.labels == k, self.probabilities[:, k])
            for k, name in list(enumerate(self.classes))[first:]
        }
