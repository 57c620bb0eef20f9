"""Memory and time to ask a cluster for. The guesses are generous, and double on each retry."""

import math

from lesionflow.catalog import architecture
from lesionflow.config.root import Compute
from lesionflow.config.study import Study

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


def network_minutes(
    study: Study, model: str, compute: Compute, image_passes: int, attempt: int
) -> int:
    minutes = image_passes * _work_per_view(study, model) / GFLOPS_PER_MINUTE[_processor(compute)]
    return _time_limit(minutes, attempt)


def network_megabytes(study: Study, model: str, compute: Compute, images: int, attempt: int) -> int:
    cache = min(images * study.training.stored_size**2 * 2 / 1e6, 1100)
    state = 1500 * (2 if architecture(model).fusion else 1)
    activations = 15 * _work_per_view(study, model) * study.training.batch_size * len(study.views)
    return _doubled(2500 + cache + state + activations * (_processor(compute) == "cpu"), attempt)


def reading_minutes(files: int, attempt: int) -> int:
    return _time_limit(files / 100, attempt)


def reading_megabytes(files: int, threads: int, attempt: int) -> int:
    return _doubled(1000 + 700 * threads + files / 100, attempt)
