"""Training settings. The defaults are plain; each recipe says where it differs."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lesionflow.config.base import Settings, Share


class Augmentation(Settings):
    horizontal_flip: Share = 0
    vertical_flip: Share = 0
    rotation: float = Field(default=0, ge=0, le=180)
    scale: Share = 0
    shift: Share = 0
    gamma: Share = 0
    sharpness: Share = 0
    speckle: Share = 0
    gain: Share = 0
    noise: Share = 0


class Training(Settings):
    epochs: int = Field(ge=1)
    batch_size: int = Field(default=16, ge=2)
    image_size: int = Field(ge=16, le=2048)
    centre_crop: float = Field(default=1, ge=0.5, le=1)
    pretrained: bool = True
    normalisation: Literal["minmax", "zscore"] = "minmax"
    per_image_zscore: bool = False
    backbone_scaling: bool = False
    orient_mammograms: bool = False
    augmentation: Augmentation = Augmentation()
    learning_rate: float = Field(gt=0)
    schedule: Literal["constant", "step", "cosine"] = "constant"
    step_epochs: int = Field(default=10, ge=1)
    step_factor: Share = 0.9
    warmup: Share = 0
    weight_decay: float = Field(default=0, ge=0)
    layer_decay: float = Field(default=1, gt=0, le=1)
    frozen_blocks: int = Field(default=0, ge=0)
    gradient_clip: float = Field(default=0, ge=0)
    select_by: Literal["auc", "f1"] = "auc"
    keep_from_last: Share = 1
    score_mirrored: bool = False
    precision: Literal["auto", "float32"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _scale_once(cls, given: Any) -> Any:
        """A backbone's own scaling starts from [0, 1], which a z-score has left."""
        if not isinstance(given, dict):
            return given
        is_zscored = given.get("normalisation") == "zscore" or given.get("per_image_zscore")
        return given | {"backbone_scaling": False} if is_zscored else given

    @model_validator(mode="after")
    def _intensities_lie_in_unit_range(self) -> Self:
        ranges = self.augmentation
        if self.normalisation == "zscore" and (ranges.gamma or ranges.gain):
            raise ValueError("gamma and gain augmentation need `normalisation: minmax`")
        return self

    @property
    def stored_size(self) -> int:
        """The size before the centre crop, which leaves the same border on every side."""
        return self.image_size + 2 * round(self.image_size * (1 / self.centre_crop - 1) / 2)
