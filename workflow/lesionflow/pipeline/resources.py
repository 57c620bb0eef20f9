"""Memory and time to ask a cluster for. The guesses are generous, and double on each retry."""

import math
from dataclasses import dataclass

from lesionflow.catalog import CASES_OF_EACH_KIND, MOST_EMBEDDED, architecture
from lesionflow.config.root import Compute
from lesionflow.config.study import Study
from lesionflow.pipeline.plan import DEVELOPMENT, EXTERNAL, Plan

START_UP_MINUTES = 10
DECODING_THREADS = 8
AUDITING_THREADS = 8
GPU_RULES = ("finder", "find", "train", "predict", "predict_drawn")
PIXEL_RULES = ("statistics", "cache_minmax", "cache_zscore")
GFLOPS_PER_MINUTE = {"gpu": 60_000, "cpu": 2_400}
LONGEST_MINUTES = 24 * 60  # most partitions allow a day, and a retry resumes from its checkpoint


@dataclass(frozen=True)
class Request:
    minutes: float  # of work, after start-up
    megabytes: float

    def runtime(self, attempt: int) -> int:
        minutes = math.ceil((START_UP_MINUTES + self.minutes) * 2.0 ** (attempt - 1))
        return min(minutes, LONGEST_MINUTES)

    def memory(self, attempt: int) -> int:
        return math.ceil(self.megabytes * 2.0 ** (attempt - 1))


def _work_per_view(study: Study, model: str) -> float:
    return architecture(model).gflops * (study.training.image_size / 224) ** 2


def _processor(compute: Compute) -> str:
    return "gpu" if compute.gpus and compute.device != "cpu" else "cpu"


def _windows(study: Study) -> int:
    return study.finder.windows if study.finder else 1


def _images(plan: Plan, study: str, part: str) -> int:
    return plan.file_count(plan.hospitals(study, [part]))


def _network_request(plan: Plan, study: str, models: list[str], part: str, passes: int) -> Request:
    settings, images = plan.studies[study], _images(plan, study, part)
    images *= _windows(settings)
    processor, work = _processor(plan.config.compute), [_work_per_view(settings, m) for m in models]
    cache = min(images * settings.training.stored_size**2 * 2 / 1e6, 1100)
    state = 1500 * (2 if any(architecture(model).fusion for model in models) else 1)
    activations = 15 * max(work) * settings.training.batch_size * len(settings.views)
    return Request(
        minutes=images * passes * sum(work) / GFLOPS_PER_MINUTE[processor],
        megabytes=2500 + cache + state + activations * (processor == "cpu"),
    )


def training(plan: Plan, study: str, model: str, **_: str) -> Request:
    passes = 3 * plan.studies[study].training.epochs
    return _network_request(plan, study, [model], DEVELOPMENT, passes)


def scoring(plan: Plan, study: str, cohort: str) -> Request:
    settings = plan.studies[study]
    passes = 2 * len(settings.seeds)
    return _network_request(plan, study, settings.models, EXTERNAL + cohort, passes)


def training_finder(plan: Plan, study: str) -> Request:
    settings = plan.studies[study]
    assert settings.finder
    own, images = settings.finder.training, _images(plan, study, DEVELOPMENT)
    work = architecture(settings.finder.model).gflops * (own.image_size / 224) ** 2
    pace = GFLOPS_PER_MINUTE[_processor(plan.config.compute)]
    return Request(
        images * (3 * own.epochs * work / pace + 0.01), 5500 + 15 * work * own.batch_size
    )


def finding(plan: Plan, study: str, **_: str) -> Request:
    """Reading and cropping the files takes longer than the networks."""
    settings = plan.studies[study]
    files = plan.file_count(settings.hospitals) * _windows(settings)
    scored = _network_request(plan, study, settings.models, DEVELOPMENT, 2 * len(settings.seeds))
    return Request(files / 100 + scored.minutes, scored.megabytes + 700 * DECODING_THREADS)


def examining(plan: Plan) -> Request:
    """The doctor also runs each model on the CPU, for comparison."""
    runs = [(name, model) for name, study in plan.config.studies.items() for model in study.models]
    return Request(2 * len(runs), 4000 + max(training(plan, *run).megabytes for run in runs))


def indexing(plan: Plan, hospital: str) -> Request:
    files = plan.file_count([hospital])
    return Request(files / 100, 1700 + files / 100)


def decoding(plan: Plan, hospital: str, **_: str) -> Request:
    files = plan.file_count([hospital])
    return Request(files / 100, 1000 + 700 * DECODING_THREADS + files / 100)


def _explaining_work(study: Study) -> float:
    """One model places the cases, and each draws heat maps, which cost three passes apiece."""
    work = [_work_per_view(study, model) * len(study.views) for model in study.models]
    heat_maps = CASES_OF_EACH_KIND * len(study.target.names) + len(study.explain)
    return MOST_EMBEDDED * max(work) + 3 * heat_maps * sum(work)


def explaining(plan: Plan, study: str) -> Request:
    return Request(10 + _explaining_work(plan.studies[study]) / GFLOPS_PER_MINUTE["cpu"], 6000)


def summarising(plan: Plan, study: str = "", hospital: str = "", **_: str) -> Request:
    if not study:
        return indexing(plan, hospital) if hospital else Request(10, 4000)
    files = plan.file_count(plan.studies[study].hospitals)
    return Request(files / 500 + _scores(plan, study) / 50_000, 4000 + files / 50)


def _scores(plan: Plan, study: str) -> int:
    """The work of `evaluate`, whose tables of one model cost about as much as ten runs."""
    return sum(plan.snapshot.survey["cases"][study].values()) * (len(plan.runs(study)) + 10)


def _bytes(plan: Plan, hospitals: list[str]) -> int:
    return sum(plan.snapshot.survey["files"][name]["size"] for name in hospitals)


def auditing_threads(plan: Plan, rule: str) -> int:
    """The duplicate audit compares every pair of images, in matrix products that threads share."""
    return AUDITING_THREADS if rule in ("split", "admit") and not is_light(plan, rule) else 1


def is_light(plan: Plan, rule: str) -> bool:
    """Whether a rule stays within about a minute and 2 GB, and so may run on the login node."""
    for name, study in plan.studies.items():
        files = plan.file_count(study.hospitals)
        is_heavy = {
            **dict.fromkeys(["decode", "doctor", *GPU_RULES], True),
            "index": files > 30_000 or _bytes(plan, study.hospitals) > 5e9,
            "explain": _explaining_work(study) > 2 * GFLOPS_PER_MINUTE["cpu"],
            **dict.fromkeys(["split", "admit"], files > 30_000),
            **dict.fromkeys(["describe", "cohorts", "check_page"], files > 300_000),
            **dict.fromkeys(PIXEL_RULES, files * study.training.stored_size**2 * 2 > 5e9),
            "evaluate": _scores(plan, name) > 400_000,
        }
        if is_heavy.get(rule):
            return False
    return True
