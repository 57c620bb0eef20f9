"""A rater is whatever scores cases: a model, a reader, or a panel of readers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from lesionflow.evaluation.estimates import replicates_of
from lesionflow.evaluation.scored import Scored


@dataclass(frozen=True)
class Rater:
    """`members` are seeds or readers. `chosen` is the median seed, their mean, or their vote."""

    name: str
    chosen: Scored
    members: list[Scored]
    resamples: int
    ensemble_of: str | None = None

    @classmethod
    def single(cls, name: str, scored: Scored, resamples: int) -> Self:
        return cls(name, scored, [scored], resamples)

    @property
    def is_pooled(self) -> bool:
        return all(member is not self.chosen for member in self.members)

    @cached_property
    def replicates(self) -> dict[str, np.ndarray]:
        return replicates_of(self.chosen, self.resamples)

    @cached_property
    def member_replicates(self) -> list[dict[str, np.ndarray]]:
        return [replicates_of(member, self.resamples) for member in self.members]

    def among(self, cases: pd.MultiIndex) -> Self:
        members = [member.among(cases) for member in self.members]
        return replace(self, chosen=self.chosen.among(cases), members=members)
