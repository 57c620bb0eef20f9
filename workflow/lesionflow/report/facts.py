"""All that a report may draw on. These are aggregates, so it cannot show a patient."""

from dataclasses import dataclass

from lesionflow.config.protocol import Protocol
from lesionflow.config.study import CROSS_VALIDATION, Study
from lesionflow.report.names import Names
from lesionflow.report.wording import calls_note, overall, pick
from lesionflow.schema.audit import Audit
from lesionflow.schema.results import Performance, Results, RunSummary
from lesionflow.schema.rows import MetricRow


@dataclass(frozen=True)
class Scores:
    """What a partner hospital's report has too."""

    study: Protocol
    results: Performance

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

    def metric(self, cohort: str, metric: str = "auc", model: str = "") -> MetricRow:
        """On a whole cohort, of the headline model unless another is named."""
        tables = self.results["tables"]
        rows = tables["metrics"] + tables["derived_metrics"]
        [row] = overall(rows, cohort=cohort, metric=metric, model=model or self.results["headline"])
        return row


@dataclass(frozen=True)
class Facts(Scores):
    study: Study
    results: Results
    audit: Audit

    @property
    def selected_runs(self) -> list[RunSummary]:
        """One for each model: of an ensemble, its first."""
        runs = self.results["runs"]
        return [pick(runs, model=model, selected=True)[0] for model in self.study.models]


def with_remote(audit: Audit, results: Results) -> Audit:
    """The audit, with the enrolment and equipment of the hospitals that kept their images."""
    remote = results["remote"]
    return {
        **audit,
        "enrolment": audit["enrolment"] + [cohort["enrolment"] for cohort in remote.values()],
        "equipment": audit["equipment"] + [r for c in remote.values() for r in c["equipment"]],
        "hospitals_without_ids": audit["hospitals_without_ids"]
        + [name for name, cohort in remote.items() if not cohort["has_patient_ids"]],
    }
