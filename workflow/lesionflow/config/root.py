"""The whole config, and the plain messages for a wrong one."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from lesionflow.config.base import Name, Settings
from lesionflow.config.design import CrossValidation, is_remote
from lesionflow.config.folds import siblings
from lesionflow.config.hospital import Hospital
from lesionflow.config.study import RESERVED_NAMES, Study
from lesionflow.errors import refuse
from lesionflow.files import Json

SYNTHETIC = "results/synthetic"


class Compute(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    gpus: int = Field(default=1, ge=0, le=1)
    cpu_fallback: bool = False


class Mlflow(Settings):
    tracking_uri: str | None = Field(default=None, pattern="^https?://")


class Config(Settings):
    hospitals: dict[Name, Hospital] = Field(min_length=1)
    studies: dict[Name, Study] = Field(min_length=1)
    compute: Compute = Compute()
    weights_folder: str | None = None
    mlflow: Mlflow = Mlflow()

    @model_validator(mode="before")
    @classmethod
    def _inherit_cohorts(cls, given: Any) -> Any:
        """A study that is split like another takes its hospitals, unless it names its own."""
        if not isinstance(studies := given.get("studies"), dict):
            return given

        def completed(study: Any) -> Any:
            try:
                model = studies[str(study["split"]["like"])]
                # A validation.json is of one study's weights, so it is not passed on.
                local = [entry for entry in model.get("external", []) if not is_remote(entry)]
                return {"development": model["development"], "external": local} | study
            except (AttributeError, KeyError, TypeError):
                return study

        return given | {"studies": {name: completed(study) for name, study in studies.items()}}

    @field_validator("hospitals")
    @classmethod
    def _name_synthetic_sheets(cls, hospitals: dict[str, Hospital]) -> dict[str, Hospital]:
        return hospitals | {
            name: hospital.model_copy(update={"sheet": f"{SYNTHETIC}/{name}/sheet.csv"})
            for name, hospital in hospitals.items()
            if hospital.synthetic
        }

    @model_validator(mode="after")
    def _references_resolve(self) -> Self:
        if problems := list(self._broken_references()):
            raise ValueError("\n".join(problems))
        for name, study in self.studies.items():
            siblings(name, study)
        return self

    def _broken_references(self) -> Iterator[str]:
        for name in self.hospitals:
            if name in RESERVED_NAMES:
                yield f"hospitals.{name}: this name is reserved; choose another"
        for name, study in self.studies.items():
            yield from _unknown(f"studies.{name}", "hospital", study.hospitals, self.hospitals)
            others = {key: value for key, value in self.studies.items() if key != name}
            yield from _unknown(f"studies.{name}.compare_with", "study", study.compare_with, others)
            compared = [others[key] for key in study.compare_with if key in others]
            if any(other.target.names != study.target.names for other in compared):
                yield f"studies.{name}.compare_with: the studies' classes must match"
            if like := study.split.like:
                yield from _unknown(f"studies.{name}.split.like", "study", [like], others)
                model = others.get(like)
                if model and (model.split.like or model.development != study.development):
                    yield (
                        f"studies.{name}.split.like: name a study that makes its own split "
                        "of the same `development` hospitals"
                    )

    def with_devices(self, devices: dict[str, list[str]]) -> Self:
        """Spell out each study's `hold_out: device`, once the data have shown its devices."""
        named = {
            name: self.studies[name].model_copy(
                update={"cross_validation": CrossValidation(hold_out=found)}
            )
            for name, found in devices.items()
        }
        return self.model_copy(update={"studies": self.studies | named})

    @property
    def hospitals_in_use(self) -> list[str]:
        return list(dict.fromkeys(h for study in self.studies.values() for h in study.hospitals))

    def all_studies(self) -> dict[str, Study]:
        """The configured studies and their siblings: folds and subsets."""
        studies = dict(self.studies)
        for name, study in self.studies.items():
            studies |= siblings(name, study)
        return studies


def _unknown(place: str, kind: str, names: list[str], known: Json) -> list[str]:
    absent = [name for name in names if name not in known]
    return [f"{place}: there is no {kind} {name!r}; use one of {list(known)}" for name in absent]


def schema_keys() -> set[str]:
    schema = Config.model_json_schema()
    return {key for model in [schema, *schema["$defs"].values()] for key in model["properties"]}


def explain(error: ErrorDetails) -> str:
    place = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
    place = re.sub(r"\.remote\.\d+", ".external", place)
    if error["type"] == "extra_forbidden":
        key = str(error["loc"][-1])
        close = get_close_matches(key, schema_keys(), n=1)
        hint = f"did you mean `{close[0]}`?" if close else "remove it"
        message = "this key belongs at another level" if close == [key] else f"unknown key; {hint}"
    elif error["type"] == "missing":
        message = "this key is required; add it"
    elif error["type"] == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    elif error["type"] in ("model_type", "dict_type"):
        message = f"expected `key: value` pairs, not {error['input']!r}"
    else:
        message = f"{error['msg']}, not {error['input']!r}"
    return f"{place}: {message}" if place else message


def load(raw: Json) -> Config:
    try:
        return Config.model_validate(raw)
    except ValidationError as error:
        problems = [explain(details) for details in error.errors()]
    lines = [line for problem in problems for line in problem.splitlines()]
    refuse("The config needs correcting", lines, "config/README.md describes every key.", most=None)
    raise AssertionError("a validation error lists at least one problem")
