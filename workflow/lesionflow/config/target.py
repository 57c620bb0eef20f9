"""What a study predicts, and how markers become a subtype."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesionflow.config.base import (
    SUBTYPE,
    ColumnName,
    Settings,
    Several,
    Text,
    as_text,
    column_name,
)
from lesionflow.config.recipes import SUBTYPES

DEFAULT_TIL_CUTOFF = 10.0


class Target(Settings):
    column: ColumnName
    classes: dict[Text, Several[Text]] = Field(min_length=2)
    cutoff: float | None = None
    unit: Literal["percent", "fraction", "number"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _spell_out_classes(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if "classes" not in given:
            is_subtype = column_name(str(given.get("column"))) == SUBTYPE
            by_cutoff = {"classes": ["low", "high"], "cutoff": DEFAULT_TIL_CUTOFF}
            given = ({"classes": SUBTYPES} if is_subtype else by_cutoff) | given
        if isinstance(given["classes"], list):
            return given | {"classes": {str(as_text(name)): [name] for name in given["classes"]}}
        return given

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if self.cutoff is not None and len(self.classes) != 2:
            raise ValueError("a `cutoff` makes two classes; name the low one, then the high one")
        low, high = self.names[0].lower(), self.names[-1].lower()
        if self.cutoff is not None and ("high" in low or "low" in high):
            raise ValueError("with a `cutoff`, name the low class first and the high one last")
        if self.unit == "fraction" and self.cutoff is not None and 0 < self.cutoff < 1:
            raise ValueError("`cutoff` is in percent even when the sheet holds fractions")
        return self

    @property
    def names(self) -> list[str]:
        return list(self.classes)


class Markers(Settings):
    er_cutoff: float = Field(default=1, ge=1, le=100)
    pr_cutoff: float = Field(default=1, ge=1, le=100)
    ki67_cutoff: float = Field(default=14, ge=1, le=100)
    her2_plus: Literal["positive", "1+"] | None = None
    unit: Literal["percent", "fraction"] | None = None
