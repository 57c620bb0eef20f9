"""The stages that make what a network sees: found crops, statistics and caches."""

from lesionflow.catalog import architecture
from lesionflow.config.jobs import Geometry, finder_settings
from lesionflow.files import Json
from lesionflow.pipeline.graph.cohorts import STUDY, decoded, part_job, split
from lesionflow.pipeline.identity import FINDER_TRAINING, recipe_of
from lesionflow.pipeline.jobs import File, Job, stage
from lesionflow.pipeline.plan import DEVELOPMENT, Plan
from lesionflow.pipeline.survey import weights_path

FOUND = f"{STUDY}/parts/{{part}}/found"


@stage(
    "pipeline.finders:find_or_train_finder",
    "studies/{study}/finder",
    record=f"{STUDY}/finder/finder.json",
    weights=f"{STUDY}/finder/weights.safetensors",
)
def finder(plan: Plan, study: str) -> Json:
    settings = plan.studies[study].finder
    assert settings
    start = File(weights_path(plan.config, architecture(settings.model).backbone))
    return {
        "study": STUDY.format(study=study),
        "recipe": recipe_of(finder_settings(settings), FINDER_TRAINING),
        "pretrained": start if settings.training.pretrained else None,
        "compute": plan.config.compute.model_dump(),
        "rows": split(plan, study)["rows"],
        "decoded": decoded(plan, study, [DEVELOPMENT]),
    }


def cropping(plan: Plan, study: str) -> Json:
    settings = plan.studies[study]
    assert settings.finder
    return {
        "geometry": Geometry.of(settings),
        "windows": settings.finder.windows,
        "compute": plan.config.compute.model_dump(),
    }


@stage(
    "finding.stages:find_lesions",
    "studies/{study}/found/{part}",
    folder=f"{FOUND}/crops/",
    members=f"{FOUND}/windows.parquet",
    lesions=f"{FOUND}/lesions.parquet",
)
def find(plan: Plan, study: str, part: str) -> Json:
    return cropping(plan, study) | {
        "rows": part_job(plan, study, part)["rows"],
        "decoded": decoded(plan, study, [part]),
        "finder": finder(plan, study)["record"],
        "weights": finder(plan, study)["weights"],
    }


def members(plan: Plan, study: str, part: str) -> File:
    """A row for each picture that the classifier sees, in the order of the cache."""
    return (find if plan.studies[study].finder else part_job)(plan, study, part)["members"]


def _pictures(plan: Plan, study: str, part: str) -> Json:
    is_found = plan.studies[study].finder is not None
    folders = [find(plan, study, part)["folder"]] if is_found else decoded(plan, study, [part])
    return {"members": members(plan, study, part), "decoded": folders}


@stage(
    "cohorts.normalisation:compute_statistics",
    "studies/{study}/statistics",
    statistics=f"{STUDY}/statistics.json",
)
def statistics(plan: Plan, study: str) -> Json:
    return _pictures(plan, study, DEVELOPMENT)


def _caching(plan: Plan, study: str, part: str, method: str) -> Json:
    return _pictures(plan, study, part) | {
        "method": method,
        "statistics": statistics(plan, study)["statistics"],
    }


def _cache_files(method: str) -> dict[str, str]:
    stem = f"{STUDY}/cache/{method}/{{part}}"
    return {"cache": f"{stem}.npy", "fingerprint": f"{stem}.json"}


@stage("pipeline.store:cache_part", "studies/{study}/cache/minmax/{part}", **_cache_files("minmax"))
def cache_minmax(plan: Plan, study: str, part: str) -> Json:
    return _caching(plan, study, part, "minmax")


@stage("pipeline.store:cache_part", "studies/{study}/cache/zscore/{part}", **_cache_files("zscore"))
def cache_zscore(plan: Plan, study: str, part: str) -> Json:
    return _caching(plan, study, part, "zscore")


def cache(plan: Plan, study: str, part: str) -> Job:
    is_zscore = plan.studies[study].training.normalisation == "zscore"
    return (cache_zscore if is_zscore else cache_minmax)(plan, study, part)
