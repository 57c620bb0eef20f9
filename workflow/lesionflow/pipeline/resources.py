"""Memory and time to ask a cluster for. The guesses are generous, and double on each retry."""

import math

from lesionflow.catalog import architecture
from lesionflow.config.root import Compute
from lesionflow.config.study import Study
from lesionflow.pipeline.plan import DEVELOPMENT, EXTERNAL, Plan

START_UP_MINUTES = 10
GFLOPS_PER_MINUTE = {"gpu": 60_000, "cpu": 2_400}
LONGEST_MINUTES = 24 * 60  # most partitions allow a day, and a retry resumes from its checkpoint


def _doubled(amount: float, attempt: int) -> int:
    return math.ceil(amount * 2.0 ** (attempt - 1))


def _time_limit(working_minutes: float, attempt: int) -> int:
    return min(_doubled(START_UP_MINUTES + working_minutes, attempt), LONGEST_MINUTES)


def _work_per_view(study: Study, model: str) -> float:
    return architecture(model).gflops * (study.training.image_size / 224) ** 2


def _processor(compute: Compute) -> str:
    return "gpu" if compute.gpus and compute.device != "cpu" else "cpu"


def _images(plan: Plan, study: str, cohort: str | None) -> int:
    return plan.file_count(plan.hospitals(study, [EXTERNAL + cohort if cohort else DEVELOPMENT]))


def network_minutes(plan: Plan, attempt: int, study: str, model: str, cohort: str | None) -> int:
    """For training, or for scoring an external `cohort`."""
    settings = plan.studies[study]
    passes = _images(plan, study, cohort) * (2 if cohort else 3 * settings.training.epochs)
    speed = GFLOPS_PER_MINUTE[_processor(plan.config.compute)]
    return _time_limit(passes * _work_per_view(settings, model) / speed, attempt)


def network_megabytes(plan: Plan, attempt: int, study: str, model: str, cohort: str | None) -> int:
    settings, on_cpu = plan.studies[study], _processor(plan.config.compute) == "cpu"
    cache = min(_images(plan, study, cohort) * settings.training.stored_size**2 * 2 / 1e6, 1100)
    state = 1500 * (2 if architecture(model).fusion else 1)
    pictures = settings.training.batch_size * len(settings.views)
    activations = 15 * _work_per_view(settings, model) * pictures
    return _doubled(2500 + cache + state + activations * on_cpu, attempt)


def reading_minutes(files: int, attempt: int) -> int:
    return _time_limit(files / 100, attempt)


def reading_megabytes(files: int, threads: int, attempt: int) -> int:
    return _doubled(1000 + 700 * threads + files / 100, attempt)
