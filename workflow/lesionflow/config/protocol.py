"""The part of a study that travels with its models: how cases are labelled and evaluated."""

from lesionflow.config.base import ColumnName, Criteria, Settings, Several, Text
from lesionflow.config.evaluation import Evaluation, Subgroup
from lesionflow.config.target import Markers, Target
from lesionflow.files import digest

NOTATION = {"unit", "her2_plus"}  # keys that say how a sheet writes values, not what a label is


class Protocol(Settings):
    target: Target
    markers: Markers = Markers()
    where: Criteria = {}
    evaluation: Evaluation = Evaluation()
    subgroups: list[Subgroup] = []
    covariates: Several[ColumnName] = []
    characteristics: Several[ColumnName] = []
    names: dict[Text, Text] = {}

    @property
    def target_hash(self) -> str:
        """The same wherever labels mean the same, whatever their column is called."""
        target, cutoffs = self.target, self.markers.model_dump(exclude=NOTATION).values()
        return digest(list(target.classes.items()), target.cutoff, list(map(float, cutoffs)))

    @property
    def descriptive_columns(self) -> list[str]:
        subgroups = [group.column for group in self.subgroups]
        return list(dict.fromkeys([*subgroups, *self.covariates, *self.characteristics]))

    @property
    def columns(self) -> list[str]:
        """Every sheet column that the study names."""
        return [self.target.column, *self.where, *self.descriptive_columns]
