"""Building blocks of the schema."""

import re
import unicodedata
from collections.abc import Hashable
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Item = TypeVar("Item", bound=Hashable)
SUBTYPE = "subtype"
VIEWS_PRESENT = "views present"  # a column that every case has, whatever its sheet holds


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def plain_header(header: str) -> str:
    """`Patient ID`, `patient_id` and `PatientID` are one header."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def column_name(name: str) -> str:
    """The subtype may be derived, not read, so it has one spelling."""
    return SUBTYPE if plain_header(name) == SUBTYPE else name


def as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(items: list[Item]) -> list[Item]:
    if repeated := [item for item in items if items.count(item) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice; remove one")
    return items


def _as_name(name: str) -> str:
    if not name.replace("_", "").replace("-", "").isalnum() or name.startswith("-"):
        raise ValueError(f"{name!r} becomes a folder name; use only letters, digits, _ and -")
    return name


Text = Annotated[str, BeforeValidator(as_text)]
ColumnName = Annotated[Text, AfterValidator(column_name)]
Name = Annotated[Text, AfterValidator(_as_name)]
Several = Annotated[list[Item], BeforeValidator(_as_list), AfterValidator(_distinct)]
Share = Annotated[float, Field(ge=0, le=1)]
View = Literal["MLO", "CC", "US"]
Crop = Literal["none", "lesion", "found"]
MissingViews = Literal["exclude", "keep"]
Criteria = dict[ColumnName, Several[Text]]
