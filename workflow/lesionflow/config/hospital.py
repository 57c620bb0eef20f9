"""Where a hospital's images and sheets are, and how to read them."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from lesionflow.config.base import Criteria, Name, Settings, Several, Text, View
from lesionflow.config.sheet import JoinedSheet, Sheet

Unwanted = Literal[
    "secondary_capture",
    "doppler",
    "colour",
    "elastography",
    "rendering_3d",
    "m_mode",
    "for_processing",
    "tomosynthesis",
    "synthetic_2d",
    "contrast",
    "spot_or_magnified",
    "rolled_or_tangential",
    "biopsy",
    "specimen",
]
KINDS: tuple[str, ...] = get_args(Unwanted)
IMAGE_COLUMNS = ["patient_id", "image", "case_id", "side", "view", "device", "mask", "box", "frame"]


def _as_mask_label(label: str) -> str:
    if not re.fullmatch(r"[0-9]+|#[0-9a-fA-F]{6}|(?!#).*[^\W\d].*", label):
        raise ValueError(f'{label!r} is not a name, a whole number or a colour such as "#ff0000"')
    return label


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
    annotations: Several[Text] = []
    mask_suffix: str = Field(default="_mask", min_length=1)
    mask_labels: Several[Annotated[Text, AfterValidator(_as_mask_label)]] = []
    bit_depth: int = Field(default=16, ge=9, le=16)
    device_crops: dict[Text, tuple[int, int, int, int]] = {}
    keep: Several[Unwanted] = []
    trust_sheet: Several[Literal["patient_id", "side", "view"]] = []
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
