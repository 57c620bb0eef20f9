"""All that a report may draw on. These are aggregates, so it cannot show a patient."""

from dataclasses import dataclass

from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.report.names import Names
from lesionflow.report.wording import calls_note, overall, pick
from lesionflow.schema.audit import Audit
from lesionflow.schema.results import MetricRow, Results, RunSummary


@dataclass(frozen=True)
class Facts:
    study: Study
    results: Results
    audit: Audit

    @property
    def names(self) -> Names:
        return Names(self.study.names)

    @property
    def headline(self) -> str:
        """The headline model, as readers see it."""
        return self.names.model(self.results["headline"])

    @property
    def classes(self) -> list[str]:
        return [self.names.label(name) for name in self.results["classes"]]

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def calls_note(self) -> str:
        return calls_note(self.classes, self.study.evaluation.threshold)

    @property
    def independent(self) -> list[str]:
        """The cohorts that had no say in any choice, the most independent first."""
        return [cohort for cohort in self.results["cohorts"] if cohort != "validation"]

    @property
    def held_out(self) -> list[str]:
        """Where the final models are compared: on internal validation only for want of others."""
        return [cohort for cohort in self.independent if cohort != CROSS_VALIDATION] or [
            "validation"
        ]

    @property
    def selected_runs(self) -> list[RunSummary]:
        return pick(self.results["runs"], selected=True)

    def metric(self, cohort: str, metric: str = "auc", model: str = "") -> MetricRow:
        """On a whole cohort, of the headline model unless another is named."""
        tables = self.results["tables"]
        rows = tables["metrics"] + tables.get("derived_metrics", [])
        [row] = overall(rows, cohort=cohort, metric=metric, model=model or self.results["headline"])
        return row
