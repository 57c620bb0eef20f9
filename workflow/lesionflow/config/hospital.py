"""Where a hospital's images and sheets are, and how to read them."""

import codecs
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from lesionflow.config.base import Criteria, Name, Settings, Several, Text, View, plain_header

Unwanted = Literal["doppler", "for_processing", "tomosynthesis", "spot_or_magnified"]
IMAGE_COLUMNS = ["patient_id", "image", "case_id", "side", "view", "device", "mask", "box", "frame"]


class Sheet(Settings):
    sheet: str | None = None
    worksheet: Text | None = None
    encoding: str = "utf-8"
    columns: dict[Text, Text | None] = {}
    missing: Several[Text] = []

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"unknown encoding {name!r}; try cp1252, utf-16 or gb18030") from None

    @field_validator("columns")
    @classmethod
    def _plain_names(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        return {plain_header(name): source for name, source in columns.items()}

    def maps(self, column: str) -> bool:
        return plain_header(column) in self.columns

    def source_of(self, column: str) -> str | None:
        """The header or pattern that fills a column; None if it is to be ignored."""
        return self.columns.get(plain_header(column), column)

    def mapping(self, columns: dict[str, str | None]) -> Self:
        return self.model_copy(update={"columns": self.columns | self._plain_names(columns)})

    def reading(self, columns: list[str]) -> Self:
        """These settings without the mappings of other columns, which then cause no rerun."""
        kept = {
            plain_header(name): self.source_of(name) for name in sorted(columns) if self.maps(name)
        }
        return self.model_copy(update={"columns": kept})


class JoinedSheet(Sheet):
    sheet: str


class Phantoms(Settings):
    patients: int = Field(ge=1)
    seed: int = Field(default=0, ge=0)
    devices: Several[Text] = Field(default=["synthetic scanner"], min_length=1)
    views: Several[View] = ["US"]


class Hospital(Sheet):
    folder: str | None = None
    synthetic: Phantoms | None = None
    join: list[JoinedSheet] = []
    views: dict[View, dict[Literal["image", "mask", "box", "device", "frame"], Text]] = {}
    where: Criteria = {}
    box_format: Literal["xywh", "xyxy"] | None = None
    mask_suffix: str = Field(default="_mask", min_length=1)
    bit_depth: int = Field(default=16, ge=9, le=16)
    device_crops: dict[Text, tuple[int, int, int, int]] = {}
    keep: Several[Unwanted] = []
    exam: Literal["first", "last"] | None = None
    unknown_side: Literal["exclude", "only_row"] = "exclude"
    bad_images: Literal["stop", "exclude"] = "stop"
    shared_ids: Name | None = None

    @model_validator(mode="after")
    def _has_images(self) -> Self:
        if not (self.sheet or self.folder or self.synthetic):
            raise ValueError("give a `sheet`, a `folder` of class folders, or both")
        if any("image" not in columns for columns in self.views.values()):
            raise ValueError("each entry of `views` needs an `image` column")
        return self

    @property
    def is_export(self) -> bool:
        """Whether images are found by scanning a DICOM export, not listed in the sheet."""
        return bool(self.sheet and self.folder)

    @property
    def sheets(self) -> list[str]:
        return [source.sheet for source in [self, *self.join] if source.sheet]

    def reading(self, columns: list[str]) -> Self:
        columns = [*IMAGE_COLUMNS, *self.where, *columns]
        joined = [source.reading(columns) for source in self.join]
        return super().reading(columns).model_copy(update={"join": joined})
