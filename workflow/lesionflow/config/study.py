"""One study: its cases, cohorts, models and analyses."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from lesionflow.catalog import INTERNAL_COHORTS, architecture
from lesionflow.config.base import Crop, MissingViews, Name, Several, Text, View
from lesionflow.config.design import CrossValidation, External, Remote, Split, is_remote
from lesionflow.config.duplicates import Duplicates, hospital_of
from lesionflow.config.evaluation import Evaluation, Readers, Subgroup
from lesionflow.config.protocol import Protocol
from lesionflow.config.recipes import DEFAULT_RECIPE, RECIPES, with_defaults
from lesionflow.config.training import Finder, ModelName, Training

CROSS_VALIDATION = "cross-validation"
RESERVED_NAMES = (*INTERNAL_COHORTS, CROSS_VALIDATION)


def _smaller_shares(shares: list[float]) -> list[float]:
    """All the training patients are the study itself."""
    return sorted(share for share in shares if share < 1)


class Study(Protocol):
    recipe: Literal["til", "mdl_iia", "robust", "quick"]
    views: Several[View] = Field(default=["US"], min_length=1)
    missing_views: MissingViews = "exclude"
    crop: Crop = "none"
    finder: Finder | None = None
    margin: float = Field(default=0.25, ge=0, le=5)
    development: Several[Name] = Field(min_length=1)
    split: Split = Split()
    external: list[External] = []
    remote: SkipJsonSchema[list[Remote]] = []  # users list these under `external`
    partner_subgroups: list[Subgroup] = []
    duplicates: Duplicates = Duplicates()
    cross_validation: CrossValidation | None = None
    models: Several[ModelName] = Field(min_length=1)
    seeds: Several[Annotated[int, Field(ge=0, lt=2**32)]] = Field(
        default=[1, 2, 3, 4, 5], min_length=1
    )
    training: Training
    final_model: Literal["median", "ensemble"] = "median"
    primary: str | None = None
    learning_curve: Annotated[
        Several[Annotated[float, Field(gt=0, le=1)]], AfterValidator(_smaller_shares)
    ] = []
    readers: Readers | None = None
    compare_with: Several[Name] = []
    explain: Several[Text] = []

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        recipe = str(given.get("recipe", DEFAULT_RECIPE))
        if recipe not in RECIPES:
            raise ValueError(f"unknown recipe {recipe!r}; use one of {', '.join(RECIPES)}")
        listed = given.get("external")
        if isinstance(listed, list) and (remote := list(filter(is_remote, listed))):
            given = given | {"remote": remote, "external": [e for e in listed if e not in remote]}
        return with_defaults(given, recipe)

    @model_validator(mode="after")
    def _models_fit(self) -> Self:
        for model in self.models:
            if not (seen := architecture(model).views(self.views)):
                raise ValueError(f"{model} uses none of `views`; add its view or remove the model")
            if self.missing_views == "keep" and seen != self.views:
                raise ValueError(
                    f"{model} sees only some of `views`, so under `missing_views: keep` it could "
                    "not score every case; give it a study of its own"
                )
            self.training.require_fit(model)
        if self.primary not in [None, *self.models]:
            raise ValueError(f"`primary` must be one of `models`, and {self.primary!r} is not")
        return self

    @model_validator(mode="after")
    def _cohorts_are_distinct(self) -> Self:
        for name in (names := self.external_cohorts):
            if name in RESERVED_NAMES or names.count(name) > 1:
                raise ValueError(f"the cohort name {name!r} is taken; give another `name`")
        if taken := {entry.name for entry in self.remote}.intersection(self.hospitals):
            raise ValueError(f"{min(taken)!r} is a hospital of the study; give another `name`")
        sources = [(entry.hospital, entry.device) for entry in self.external]
        for entry, source in zip(self.external, sources, strict=True):
            if sources.count(source) > 1:
                raise ValueError(f"`external` lists the cases of {entry.name!r} twice; remove one")
            if entry.hospital in self.development and entry.device is None:
                raise ValueError(
                    f"{entry.hospital!r} is under both `development` and `external`; "
                    "remove one, or hold out only a `device`"
                )
        if self.readers and self.readers.hospital not in self.hospitals:
            raise ValueError("`readers.hospital` must be under `development` or `external`")
        return self

    @model_validator(mode="after")
    def _duplicates_are_its_own(self) -> Self:
        strangers = [p for p in self.duplicates.pictures if hospital_of(p) not in self.hospitals]
        # A fold inherits its parent's pairs, but not all of its hospitals.
        if strangers and not isinstance(self, Fold):
            raise ValueError(
                f"`duplicates` names {strangers[0]!r}; start each picture's name with its "
                f"hospital, one of {', '.join(self.hospitals)}"
            )
        return self

    @model_validator(mode="after")
    def _cross_validation_fits(self) -> Self:
        rotation = self.cross_validation
        if rotation and rotation.hold_out == "hospital" and len(self.development) < 2:
            raise ValueError("`hold_out: hospital` needs two or more `development` hospitals")
        if rotation and rotation.hold_out not in (None, "hospital") and len(self.development) > 1:
            raise ValueError("holding out devices in turn needs a single `development` hospital")
        if rotation and self.split.like:
            raise ValueError("`cross_validation` makes its own splits; remove `split.like`")
        return self

    @model_validator(mode="after")
    def _thresholds_have_two_classes(self) -> Self:
        chosen = self.evaluation
        moved = chosen.youden or chosen.sensitivity or chosen.threshold != Evaluation().threshold
        if len(self.target.classes) > 2 and (moved or (self.readers and self.readers.grades)):
            raise ValueError("thresholds and reader `grades` need a target with two classes")
        return self

    @property
    def hospitals(self) -> list[str]:
        return list(dict.fromkeys([*self.development, *(e.hospital for e in self.external)]))

    @property
    def external_cohorts(self) -> list[str]:
        return [entry.name for entry in self.external] + [entry.name for entry in self.remote]

    @property
    def is_ensemble(self) -> bool:
        return self.final_model == "ensemble" and len(self.seeds) > 1

    @property
    def networks(self) -> list[tuple[str, Training]]:
        """Each model, and any finder, with its training."""
        own = [(model, self.training) for model in self.models]
        return own + ([(self.finder.model, self.finder.training)] if self.finder else [])

    @property
    def sheets(self) -> list[str]:
        """The files that it reads beside its hospitals' own."""
        named = [self.split.frozen, self.readers and self.readers.sheet]
        return [
            *(str(name) for name in named if name),
            *(entry.validation for entry in self.remote),
        ]

    @property
    def held_out_in_turn(self) -> list[str]:
        """The hospitals or devices. `device` has none until the data have been surveyed."""
        named = self.cross_validation and self.cross_validation.hold_out
        return self.development if named == "hospital" else named if isinstance(named, list) else []


class Fold(Study):
    """A sibling study that leaves out one fold, hospital or device of its parent."""

    fold: tuple[int, int] | None = None


class Subset(Study):
    """A sibling study that trains on a share of the training patients of `split.like`."""

    share: float
