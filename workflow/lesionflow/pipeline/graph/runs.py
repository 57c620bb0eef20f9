"""The stages that train, score and tune.

`train` and `predict` write into the study's store, and have no outputs for Snakemake to delete.
`link` and `gather` take from the store, and ask for those two only when it lacks something.
"""

from lesionflow.config.jobs import Tuning, run_settings
from lesionflow.files import Json
from lesionflow.pipeline.code import behaviour
from lesionflow.pipeline.graph.cohorts import STUDY, cohorts, split
from lesionflow.pipeline.graph.hospitals import reading
from lesionflow.pipeline.graph.pixels import cache, cropping, find, members, statistics
from lesionflow.pipeline.identity import SCORING, recipe_of
from lesionflow.pipeline.jobs import File, stage
from lesionflow.pipeline.plan import DEVELOPMENT, EXTERNAL, Plan

RUN = "studies/{study}/runs/{model}/seed{seed}"


@stage(
    "models.hub:fetch_weights",
    "weights/{backbone}",
    weights="resources/weights/{backbone}.safetensors",
)
def fetch_weights(plan: Plan, backbone: str) -> Json:
    return {"backbone": backbone}


def _reading_cache(plan: Plan, study: str, part: str) -> Json:
    caching = cache(plan, study, part)
    return {
        "compute": plan.config.compute.model_dump(),
        "members": members(plan, study, part),
        "cache": caching["cache"],
        "fingerprint": caching["fingerprint"],
        "cache_job": caching.name,
    }


def _identifying(plan: Plan, study: str, model: str, seed: str) -> Json:
    pretrained = plan.pretrained(study, model)
    return {
        "study": STUDY.format(study=study),
        "recipe": recipe_of(run_settings(plan.studies[study], model, int(seed))),
        "fingerprint": cache(plan, study, DEVELOPMENT)["fingerprint"],
        "pretrained": File(pretrained) if pretrained else None,
    }


@stage("pipeline.store:train_run", f"{RUN}/train")
def train(plan: Plan, study: str, model: str, seed: str) -> Json:
    return {
        **_identifying(plan, study, model, seed),
        **_reading_cache(plan, study, DEVELOPMENT),
        "statistics": statistics(plan, study)["statistics"],
    }


@stage(
    "pipeline.store:link_run",
    f"{RUN}/link",
    weights=f"results/{RUN}/weights.safetensors",
    history=f"results/{RUN}/history.csv",
    record=f"results/{RUN}/run.json",
    predictions=f"results/{RUN}/predictions/development.parquet",
)
def link(plan: Plan, study: str, model: str, seed: str) -> Json:
    folder = f"results/{RUN}".format(study=study, model=model, seed=seed)
    return _identifying(plan, study, model, seed) | {"folder": folder}


def run_files(plan: Plan, study: str, output: str) -> list[File]:
    return [link(plan, study, model, seed)[output] for model, seed in plan.runs(study)]


@stage("pipeline.store:score_runs", "studies/{study}/predictions/external.{cohort}")
def predict(plan: Plan, study: str, cohort: str) -> Json:
    return _reading_cache(plan, study, EXTERNAL + cohort) | {
        "study": STUDY.format(study=study),
        "code": behaviour(SCORING),
        "records": run_files(plan, study, "record"),
        "weights": run_files(plan, study, "weights"),
    }


@stage(
    "evaluation.selection:select_runs",
    "studies/{study}/selection",
    selection=f"{STUDY}/selection.csv",
)
def select(plan: Plan, study: str) -> Json:
    return {
        "runs": run_files(plan, study, "record"),
        "is_ensemble": plan.studies[study].is_ensemble,
    }


@stage(
    "finding.stages:score_drawn",
    "studies/{study}/predictions/drawn",
    lesions=f"{STUDY}/private/lesions.parquet",
    predictions=f"{STUDY}/private/drawn-predictions.parquet",
)
def predict_drawn(plan: Plan, study: str) -> Json:
    return cropping(plan, study) | {
        "found": [find(plan, study, part)["lesions"] for part in plan.parts(study)],
        "statistics": statistics(plan, study)["statistics"],
        "selection": select(plan, study)["selection"],
        "records": run_files(plan, study, "record"),
        "weights": run_files(plan, study, "weights"),
    }


@stage(
    "evaluation.tuning:tune_models", "studies/{study}/tuning", tuning=f"{STUDY}/private/tuning.json"
)
def tune(plan: Plan, study: str) -> Json:
    return reading(plan, plan.studies[study].development) | {
        "settings": Tuning.of(plan.config, plan.studies[study]),
        "rows": split(plan, study)["rows"],
        "predictions": run_files(plan, study, "predictions"),
        "selection": select(plan, study)["selection"],
    }


@stage(
    "pipeline.store:gather_scores",
    "studies/{study}/predictions",
    predictions=f"{STUDY}/predictions.parquet",
)
def gather(plan: Plan, study: str) -> Json:
    clinical = []
    if study in plan.config.studies and plan.studies[study].covariates:  # no sibling is tuned
        clinical = [
            select(plan, study)["selection"],
            tune(plan, study)["tuning"],
            cohorts(plan, study)["cases"],
        ]
    return {
        "clinical": clinical,
        "study": STUDY.format(study=study),
        "code": behaviour(SCORING),
        "records": run_files(plan, study, "record"),
        "development": run_files(plan, study, "predictions"),
        "fingerprints": [cache(plan, study, part)["fingerprint"] for part in plan.parts(study)[1:]],
    }
