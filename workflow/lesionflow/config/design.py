"""Where a study's cohorts come from."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesionflow.config.base import Name, Settings, Several, Text


class Split(Settings):
    validation: float = Field(default=0.25, gt=0, lt=1)
    test: float = Field(default=0, ge=0, lt=1)
    seed: int = 0
    like: Name | None = None
    frozen: str | None = None


class External(Settings):
    name: Name
    hospital: Name
    device: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        given = given if isinstance(given, dict) else {"hospital": given}
        return {"name": given.get("hospital")} | given


class Remote(Settings):
    """An external cohort that was scored at its own hospital, by `lesionflow validate`."""

    name: Name
    validation: str


def is_remote(entry: Any) -> bool:
    return isinstance(entry, dict) and "validation" in entry


class CrossValidation(Settings):
    folds: int | None = Field(default=None, ge=2)
    hold_out: Literal["hospital", "device"] | Several[Text] | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if (self.folds is None) == (self.hold_out is None):
            raise ValueError("give either `folds` or `hold_out`")
        return self

    @property
    def scored_cohort(self) -> str:
        """The cohort that each sibling study leaves out."""
        return "test" if self.folds else "held-out"
