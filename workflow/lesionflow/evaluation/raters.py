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
    """`chosen` is a model's selected run or a panel's vote; `members` are the seeds or readers."""

    name: str
    chosen: Scored
    members: list[Scored]
    resamples: int
    ensemble_of: str | None = None

    @classmethod
    def single(cls, name: str, scored: Scored, resamples: int) -> Self:
        return cls(name, scored, [scored], resamples)

    @cached_property
    def replicates(self) -> dict[str, np.ndarray]:
        return replicates_of(self.chosen, self.resamples)

    @cached_property
    def member_replicates(self) -> list[dict[str, np.ndarray]]:
        return [replicates_of(member, self.resamples) for member in self.members]

    def among(self, cases: pd.MultiIndex) -> Self:
        members = [member.among(cases) for member in self.members]
        return replace(self, chosen=self.chosen.among(cases), members=members)
