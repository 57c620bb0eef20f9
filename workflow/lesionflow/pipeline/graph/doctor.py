"""The stage that tries the machine where training would run. It needs no image to be read."""

from lesionflow.config.jobs import finder_settings, run_settings
from lesionflow.files import Json
from lesionflow.pipeline.jobs import stage
from lesionflow.pipeline.plan import Plan


def _workload(plan: Plan, name: str, model: str) -> Json:
    """A fold counts as one more set of its study's runs."""
    study, cases = plan.studies[name], plan.snapshot.survey["cases"][name]
    development = sum(cases[hospital] for hospital in study.development)
    fitted = development * (1 - study.split.test)
    return {
        "study": name,
        "settings": run_settings(study, model, study.seeds[0]),
        "training": round(fitted * (1 - study.split.validation)),
        "validation": round(fitted * study.split.validation),
        "scored": round(sum(cases.values()) - fitted),
        "runs": len(study.seeds) * (1 + len(plan.folds(name))),
        "shares": study.learning_curve * len(study.seeds),
    }


def _workloads(plan: Plan, name: str) -> list[Json]:
    study = plan.studies[name]
    runs = [_workload(plan, name, model) for model in study.models]
    if study.finder:
        own = {"settings": finder_settings(study.finder), "runs": 1 + len(plan.folds(name))}
        runs.append(runs[0] | own | {"shares": study.learning_curve})
    return runs


@stage("training.doctor:examine", "doctor", report="results/doctor.txt")
def doctor(plan: Plan) -> Json:
    return {
        "runs": [run for name in plan.config.studies for run in _workloads(plan, name)],
        "compute": plan.config.compute.model_dump(),
        "call": plan.snapshot.name,  # so that it runs each time
    }
