"""Answers the rules' questions: which files a job needs, and which settings it is told.

A part is a set of cohorts that is cached together: `development`, or `external.<name>`.
"""

import json

from lesionflow.catalog import UNKNOWN_DEVICE, architecture
from lesionflow.config.jobs import (
    Cataloguing,
    Description,
    Eligibility,
    Geometry,
    Splitting,
    run_settings,
    source_columns,
)
from lesionflow.config.root import Config
from lesionflow.files import Json
from lesionflow.folders import fingerprint
from lesionflow.pipeline.resources import network_megabytes, network_minutes
from lesionflow.pipeline.survey import content_state, needed_backbones, side_files, weights_path

DEVELOPMENT = "development"


def folder(study: str) -> str:
    return f"results/studies/{study}"


class Plan:
    def __init__(self, config: Config, survey: Json) -> None:
        config = config.with_devices(survey["devices"])
        self.config, self.survey = config, survey
        self.studies = config.all_studies()
        self.geometries = {(g := Geometry.of(study)).key: g for study in self.studies.values()}
        self.hospitals = list(dict.fromkeys(h for s in self.studies.values() for h in s.hospitals))

    def final_outputs(self) -> list[str]:
        pages = [f"{folder(study)}/private/gradcam.html" for study in self.config.studies]
        store = [] if self.config.mlflow.tracking_uri else ["results/mlflow.db"]
        return [*self.check_outputs(), *self.shared_outputs(), *pages, *store, "results/.tracked"]

    def check_outputs(self) -> list[str]:
        return [
            *(f"results/hospitals/{hospital}/index.parquet" for hospital in self.hospitals),
            *(f"{folder(study)}/private/check.html" for study in self.config.studies),
            *(f"{folder(study)}/cohorts.parquet" for study in self.studies),
        ]

    def shared_outputs(self) -> list[str]:
        return [
            f"{folder(s)}/{name}" for s in self.config.studies for name in ("report.html", "models")
        ]

    def all_weights(self) -> list[str]:
        return [weights_path(self.config, backbone) for backbone in needed_backbones(self.config)]

    # Hospitals

    def made_sheets(self, hospitals: list[str]) -> list[str]:
        """Synthetic sheets are inputs. Users' own are followed by content, through `state`."""
        return [
            str(self.config.hospitals[h].sheet)
            for h in hospitals
            if self.config.hospitals[h].synthetic
        ]

    def state(self, hospital: str) -> str:
        return str(self.survey["hospitals"].get(hospital, {}).get("state"))

    def file_count(self, hospitals: list[str]) -> int:
        return sum(self.survey["hospitals"].get(h, {}).get("files", 0) for h in hospitals)

    def index_settings(self, hospital: str) -> str:
        return self.config.hospitals[hospital].reading([]).model_dump_json()

    def columns_in_use(self, hospital: str) -> str:
        studies = [study for study in self.studies.values() if hospital in study.hospitals]
        named = [c for s in studies for c in s.columns]
        columns = source_columns(
            [*named, *self.config.hospitals[hospital].where, "split", "mask", "box"]
        )
        return json.dumps(list(dict.fromkeys(columns)))

    # Cohorts

    def parts(self, study: str) -> list[str]:
        return [DEVELOPMENT, *(f"external.{entry.name}" for entry in self.studies[study].external)]

    def parts_through(self, study: str, cohort: str) -> list[str]:
        return self.parts(study)[: self.parts(study).index(f"external.{cohort}") + 1]

    def part_files(self, study: str, name: str) -> list[str]:
        return [f"{folder(study)}/parts/{part}/{name}" for part in self.parts(study)]

    def part_hospitals(self, study: str, parts: list[str]) -> list[str]:
        settings = self.studies[study]
        sources = {f"external.{entry.name}": [entry.hospital] for entry in settings.external}
        sources[DEVELOPMENT] = settings.development
        return list(dict.fromkeys(hospital for part in parts for hospital in sources[part]))

    def decoded(self, study: str, parts: list[str]) -> list[str]:
        key = Geometry.of(self.studies[study]).key
        return [f"results/hospitals/{h}/decoded/{key}" for h in self.part_hospitals(study, parts)]

    def members(self, study: str, parts: list[str]) -> list[str]:
        return [f"{folder(study)}/parts/{part}/members.parquet" for part in parts]

    def like(self, study: str, part: str) -> list[str]:
        model = self.studies[study].split.like
        return self.members(model, [part]) if model and part in self.parts(model) else []

    def split_settings(self, study: str) -> str:
        return Splitting.of(self.config, self.studies[study]).model_dump_json()

    def split_state(self, study: str) -> str:
        frozen, readers = side_files(self.config, study)
        return content_state(
            [frozen, readers if Splitting.of(self.config, self.studies[study]).readers else None]
        )

    def readers_state(self, study: str) -> str:
        return content_state(side_files(self.config, study))

    def admit_settings(self, study: str, part: str) -> str:
        hospitals = self.part_hospitals(study, [part])
        return Eligibility.of(self.config, self.studies[study], hospitals).model_dump_json()

    def description(self, study: str) -> str:
        return Description.of(self.config, study, self.studies[study]).model_dump_json()

    def cataloguing(self, study: str) -> str:
        return Cataloguing.of(self.config, self.studies[study]).model_dump_json()

    # Runs

    def cache(self, study: str, part: str) -> str:
        return f"{folder(study)}/cache/{self.studies[study].training.normalisation}/{part}.npy"

    def pretrained(self, study: str, model: str) -> list[str]:
        wanted = self.studies[study].training.pretrained
        return [weights_path(self.config, architecture(model).backbone)] if wanted else []

    def pretrained_state(self, study: str, model: str) -> str:
        return fingerprint(self.pretrained(study, model) if self.config.weights_folder else [])

    def run_settings(self, study: str, model: str, seed: str) -> str:
        return json.dumps(run_settings(self.studies[study], model, int(seed)))

    def run_files(self, study: str, name: str) -> list[str]:
        settings = self.studies[study]
        return [
            f"{folder(study)}/runs/{m}/seed{s}/{name}"
            for m in settings.models
            for s in settings.seeds
        ]

    def predictions(self, study: str) -> list[str]:
        return [
            f
            for part in self.parts(study)
            for f in self.run_files(study, f"predictions/{part}.parquet")
        ]

    # Results

    def folds(self, study: str, name: str) -> list[str]:
        return [
            f"{folder(other)}/{name}" for other in self.studies if other.startswith(f"{study}.")
        ]

    def rivals(self, study: str, name: str) -> list[str]:
        return [f"{folder(other)}/{name}" for other in self.studies[study].compare_with]

    def device_crops(self, study: str) -> str:
        """The crops that an exported model may apply: those that no hospital contradicts."""
        each = [self.config.hospitals[name].device_crops for name in self.studies[study].hospitals]
        agreed = {
            device: crop
            for crops in each
            for device, crop in crops.items()
            if all(
                other.get(device, None if device == UNKNOWN_DEVICE else crop) == crop
                for other in each
            )
        }
        return json.dumps(agreed)

    def explained_part(self, study: str) -> str:
        return self.parts(study)[:2][-1]

    # Resources

    def minutes(self, study: str, model: str, part: str, attempt: int) -> int:
        settings = self.studies[study]
        passes = 3 * settings.training.epochs if part == DEVELOPMENT else 2
        images = self.file_count(self.part_hospitals(study, [part]))
        return network_minutes(settings, model, self.config.compute, passes * images, attempt)

    def megabytes(self, study: str, model: str, part: str, attempt: int) -> int:
        images = self.file_count(self.part_hospitals(study, [part]))
        return network_megabytes(self.studies[study], model, self.config.compute, images, attempt)
