"""Training settings. The defaults are plain; each recipe says where it differs."""

from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lesionflow.catalog import MODELS, TIMM_PREFIX, architecture
from lesionflow.config.base import Settings, Share


def _known_model(name: str) -> str:
    if name in MODELS or (name.startswith(TIMM_PREFIX) and "/" not in name):
        return name
    choices = get_close_matches(name, MODELS) or list(MODELS)
    raise ValueError(f"unknown model {name!r}; use {', '.join(choices)} or timm:<name>")


ModelName = Annotated[str, AfterValidator(_known_model)]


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
    drop_views: float = Field(default=0, ge=0, lt=1)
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

    def require_fit(self, model: str) -> None:
        if self.image_size % (multiple := architecture(model).size_multiple):
            raise ValueError(f"{model} needs a `training.image_size` divisible by {multiple}")

    @property
    def stored_size(self) -> int:
        """The size before the centre crop, which leaves the same border on every side."""
        return self.image_size + 2 * round(self.image_size * (1 / self.centre_crop - 1) / 2)


class Finder(Settings):
    """The network that places the crops of `crop: found`."""

    model: ModelName
    training: Training
    windows: int = Field(ge=1, le=5)

    @model_validator(mode="after")
    def _sees_whole_pictures(self) -> Self:
        self.training.require_fit(self.model)
        chosen = self.training
        if chosen.centre_crop < 1 or chosen.keep_from_last or chosen.normalisation != "minmax":
            raise ValueError("a finder takes no `centre_crop`, `keep_from_last` or `normalisation`")
        return self
