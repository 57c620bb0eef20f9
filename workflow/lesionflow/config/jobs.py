"""What each stage is told. A stage reruns when these change, so each holds only its own part."""

from typing import Self

from lesionflow.catalog import MODALITY
from lesionflow.config.base import SUBTYPE, Criteria, Crop, MissingViews, Settings, View
from lesionflow.config.design import External, Split
from lesionflow.config.duplicates import Duplicates
from lesionflow.config.evaluation import Evaluation, Readers
from lesionflow.config.hospital import Hospital
from lesionflow.config.root import Config
from lesionflow.config.study import Fold, Study, Subset
from lesionflow.config.target import Markers, Target
from lesionflow.config.training import Finder
from lesionflow.files import Json
from lesionflow.schema.runs import RunSettings

MARKER_COLUMNS = ["er", "pr", "her2", "ish", "ki67"]


class Geometry(Settings):
    """How a picture becomes a square. A `margin` of None keeps the whole picture."""

    size: int
    margin: float | None
    orient: bool
    checks_lesions: bool = False  # whether masks and boxes are read even for a whole picture

    @classmethod
    def for_finder(cls, size: int) -> Self:
        return cls(size=size, margin=None, orient=False, checks_lesions=True)

    @classmethod
    def decoded(cls, study: Study) -> Self:
        """Of the hospitals' images, before any is split or trained on."""
        return cls.for_finder(study.finder.training.image_size) if study.finder else cls.of(study)

    @classmethod
    def of(cls, study: Study) -> Self:
        """Of what the classifier sees."""
        has_mammograms = any(MODALITY[view] == "MG" for view in study.views)
        return cls(
            size=study.training.stored_size,
            margin=None if study.crop == "none" else study.margin,
            orient=study.training.orient_mammograms and has_mammograms,
        )

    @property
    def key(self) -> str:
        crop = "whole" if self.margin is None else f"lesion{self.margin}"
        return f"{self.size}px-{crop}" + "-oriented" * self.orient + "-finder" * self.checks_lesions


def source_columns(columns: list[str]) -> list[str]:
    """The sheet columns that may be read to fill these."""
    return [*columns, *MARKER_COLUMNS] if SUBTYPE in columns else columns


class Eligibility(Settings):
    """Which cases of some hospitals enter a study, and which cohort claims them."""

    hospitals: dict[str, Hospital]
    external: list[External]
    in_development: bool
    target: Target
    markers: Markers
    views: list[View]
    missing_views: MissingViews
    crop: Crop
    where: Criteria
    duplicates: Duplicates

    @classmethod
    def of(cls, config: Config, study: Study, hospitals: list[str]) -> Self:
        columns = [study.target.column, *study.where, "split"]
        return cls(
            hospitals={h: config.hospitals[h].reading(source_columns(columns)) for h in hospitals},
            external=[entry for entry in study.external if entry.hospital in hospitals],
            in_development=hospitals[0] in study.development,
            target=study.target,
            markers=study.markers if SUBTYPE in columns else Markers(),
            views=study.views,
            missing_views=study.missing_views,
            crop=study.crop,
            where=study.where,
            duplicates=study.duplicates.of_hospitals(hospitals, any),
        )


class Splitting(Settings):
    eligibility: Eligibility
    split: Split
    fold: tuple[int, int] | None
    share: float | None
    readers: Readers | None

    @classmethod
    def of(cls, config: Config, study: Study) -> Self:
        readers = None
        if study.readers and study.readers.hospital in study.development:
            # Only who was read matters to the split, not how the calls are scored.
            blank: Json = {"grades": [], "positive_from": None}
            readers = study.readers.model_copy(update=blank)
        internal = study.duplicates.of_hospitals(study.development, all)
        sealed = study.model_copy(update={"duplicates": internal})
        return cls(
            eligibility=Eligibility.of(config, sealed, study.development),
            split=study.split,
            fold=study.fold if isinstance(study, Fold) else None,
            share=study.share if isinstance(study, Subset) else None,
            readers=readers,
        )


class Cataloguing(Settings):
    """What describes a study's cases, whichever models are trained on them."""

    hospitals: dict[str, Hospital]
    classes: list[str]
    crop: Crop
    markers: Markers
    columns: list[str]
    numeric_columns: list[str]
    covariates: list[str]
    target_columns: list[str]
    uses_subtype: bool

    @classmethod
    def of(cls, config: Config, study: Study) -> Self:
        return cls(
            hospitals={name: config.hospitals[name] for name in study.hospitals},
            classes=study.target.names,
            crop=study.crop,
            markers=study.markers,
            columns=study.descriptive_columns,
            numeric_columns=[group.column for group in study.subgroups if group.cuts],
            covariates=study.covariates,
            target_columns=source_columns([study.target.column]),
            uses_subtype=SUBTYPE in study.columns,
        )


class Tuning(Settings):
    """What is fitted on development cohorts. It names no other hospital."""

    cataloguing: Cataloguing
    evaluation: Evaluation
    primary: str | None

    @classmethod
    def of(cls, config: Config, study: Study) -> Self:
        # A subgroup's `cuts` make its column a number, also where it is a covariate.
        subgroups = [group for group in study.subgroups if group.column in study.covariates]
        sealed = study.model_copy(
            update={"external": [], "subgroups": subgroups, "characteristics": []}
        )
        return cls(
            cataloguing=Cataloguing.of(config, sealed),
            evaluation=study.evaluation,
            primary=study.primary,
        )


class Description(Settings):
    """A whole study, for the stages that follow training."""

    name: str
    study: Study
    synthetic: bool

    @classmethod
    def of(cls, config: Config, name: str, study: Study) -> Self:
        own = {"duplicates": study.duplicates.of_hospitals(study.hospitals, all)}
        plain = Study.model_validate(
            study.model_dump(include=set(Study.model_fields) - {"explain"}) | own
        )
        synthetic = any(config.hospitals[hospital].synthetic for hospital in study.hospitals)
        return cls(name=name, study=plain, synthetic=synthetic)


def run_settings(study: Study, model: str, seed: int) -> RunSettings:
    return {
        "model": model,
        "seed": seed,
        "views": list(study.views),
        "classes": study.target.names,
        "training": study.training.model_dump(),
    }


def finder_settings(finder: Finder) -> RunSettings:
    """One finder serves every model and seed of a study, and every modality."""
    training = finder.training.model_dump()
    return {"model": finder.model, "seed": 0, "views": [], "classes": [], "training": training}
