"""How scores become results. None of this reaches training."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesionflow.config.base import ColumnName, Name, Settings, Several, Text
from lesionflow.config.sheet import JoinedSheet
from lesionflow.metrics import DEFAULT_THRESHOLD


class Evaluation(Settings):
    threshold: float = Field(default=DEFAULT_THRESHOLD, gt=0, lt=1)
    youden: bool = False
    sensitivity: float | None = Field(default=None, gt=0, le=1)
    intervals: Literal["analytic", "bootstrap"] = "analytic"
    resamples: int = Field(default=2000, ge=100, le=100_000)


class Subgroup(Settings):
    column: ColumnName
    cuts: Several[float] = []

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str | int | float) else given


class Readers(JoinedSheet):
    hospital: Name
    calls: Several[Text] = []
    grades: Several[Text] = []
    positive_from: Text | None = None

    @model_validator(mode="after")
    def _grades_have_a_threshold(self) -> Self:
        if (self.grades or self.positive_from) and self.positive_from not in self.grades:
            raise ValueError("`positive_from` must be one of `grades`, which run from low to high")
        return self
