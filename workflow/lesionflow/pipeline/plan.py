"""A snapshot's config, spelled out: its studies, their parts and their runs.

A part is a set of cohorts that is cached together: `development`, or `external.<name>`.
"""

from functools import cache
from itertools import product

from lesionflow.catalog import UNKNOWN_DEVICE, architecture
from lesionflow.config.folds import folds, subsets
from lesionflow.config.jobs import Geometry
from lesionflow.config.root import load
from lesionflow.files import Json, file_hash
from lesionflow.pipeline.snapshot import Snapshot
from lesionflow.pipeline.survey import needed_backbones, weights_path

DEVELOPMENT, EXTERNAL = "development", "external."


class Plan:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.config = load(snapshot.config).with_devices(snapshot.survey["devices"])
        self.studies = self.config.all_studies()
        self.geometries = {(g := Geometry.decoded(study)).key: g for study in self.studies.values()}
        self.hash_of = cache(file_hash)

    def parts(self, study: str) -> list[str]:
        return [DEVELOPMENT, *(EXTERNAL + entry.name for entry in self.studies[study].external)]

    def hospitals(self, study: str, parts: list[str]) -> list[str]:
        settings = self.studies[study]
        sources = {EXTERNAL + entry.name: [entry.hospital] for entry in settings.external}
        sources[DEVELOPMENT] = settings.development
        return list(dict.fromkeys(hospital for part in parts for hospital in sources[part]))

    def runs(self, study: str) -> list[tuple[str, int]]:
        return list(product(self.studies[study].models, self.studies[study].seeds))

    def folds(self, study: str) -> list[str]:
        return list(folds(study, self.studies[study]))

    def subsets(self, study: str) -> list[str]:
        """The learning curve's sibling studies, by rising share."""
        return list(subsets(study, self.studies[study]))

    def file_count(self, hospitals: list[str]) -> int:
        return sum(self.snapshot.survey["files"][hospital]["count"] for hospital in hospitals)

    def pretrained(self, study: str, model: str) -> str | None:
        wanted = self.studies[study].training.pretrained
        return weights_path(self.config, architecture(model).backbone) if wanted else None

    def all_weights(self) -> list[str]:
        return [weights_path(self.config, backbone) for backbone in needed_backbones(self.config)]

    def device_crops(self, study: str) -> Json:
        """The crops that an exported model may apply: those that no hospital contradicts."""
        each = [self.config.hospitals[name].device_crops for name in self.studies[study].hospitals]
        return {
            device: crop
            for crops in each
            for device, crop in crops.items()
            if all(
                other.get(device, None if device == UNKNOWN_DEVICE else crop) == crop
                for other in each
            )
        }
