"""The stages that form a study's cohorts."""

from lesionflow.config.jobs import Cataloguing, Eligibility, Geometry, Splitting
from lesionflow.config.study import Subset
from lesionflow.files import Json
from lesionflow.pipeline.graph.hospitals import decode, reading
from lesionflow.pipeline.jobs import File, Job, stage
from lesionflow.pipeline.plan import DEVELOPMENT, EXTERNAL, Plan

STUDY = "results/studies/{study}"


def _part_files(name: str) -> dict[str, str]:
    return {t: f"{STUDY}/parts/{name}/{t}.parquet" for t in ("members", "rows", "duplicates")}


def part_job(plan: Plan, study: str, part: str) -> Job:
    if part == DEVELOPMENT:
        return split(plan, study)
    # A subset admits no one anew: a patient whom it leaves out of training must not get in.
    settings = plan.studies[study]
    owner = settings.split.like if isinstance(settings, Subset) else study
    return admit(plan, owner, part.removeprefix(EXTERNAL))


def decoded(plan: Plan, study: str, parts: list[str]) -> list[File]:
    key = Geometry.decoded(plan.studies[study]).key
    return [decode(plan, hospital, key)["folder"] for hospital in plan.hospitals(study, parts)]


def _forming(plan: Plan, study: str, part: str) -> Json:
    model = plan.studies[study].split.like
    is_shared = model is not None and part in plan.parts(model)
    return {
        "like": part_job(plan, str(model), part)["members"] if is_shared else None,
        "folder": f"{STUDY}/parts/{part}".format(study=study),
    }


@stage(
    "cohorts.parts:split_development",
    "studies/{study}/parts/development",
    **_part_files(DEVELOPMENT),
)
def split(plan: Plan, study: str) -> Json:
    settings = Splitting.of(plan.config, plan.studies[study])
    others = [settings.split.frozen, settings.readers.sheet if settings.readers else None]
    return {
        "settings": settings,
        "decoded": decoded(plan, study, [DEVELOPMENT]),
        **reading(plan, plan.studies[study].development, *others),
        **_forming(plan, study, DEVELOPMENT),
    }


@stage(
    "cohorts.parts:admit_external",
    "studies/{study}/parts/external.{cohort}",
    **_part_files("external.{cohort}"),
)
def admit(plan: Plan, study: str, cohort: str) -> Json:
    part, parts = EXTERNAL + cohort, plan.parts(study)
    earlier, hospitals = parts[: parts.index(part)], plan.hospitals(study, [part])
    return {
        "settings": Eligibility.of(plan.config, plan.studies[study], hospitals),
        "cohort": cohort,
        "decoded": decoded(plan, study, [*earlier, part]),
        "earlier": [part_job(plan, study, other)["members"] for other in earlier],
        **reading(plan, hospitals),
        **_forming(plan, study, part),
    }


def _cataloguing(plan: Plan, study: str) -> Json:
    parts = [part_job(plan, study, part) for part in plan.parts(study)]
    return reading(plan, plan.studies[study].hospitals) | {
        "settings": Cataloguing.of(plan.config, plan.studies[study]),
        "rows": [part["rows"] for part in parts],
        "duplicates": [part["duplicates"] for part in parts],
    }


@stage(
    "cohorts.summary:summarise_cohorts",
    "studies/{study}/cohorts",
    cohorts=f"{STUDY}/cohorts.parquet",
    exclusions=f"{STUDY}/exclusions.csv",
    equipment=f"{STUDY}/equipment.csv",
    audit=f"{STUDY}/audit.json",
    cases=f"{STUDY}/private/cases.parquet",
)
def cohorts(plan: Plan, study: str) -> Json:
    return _cataloguing(plan, study) | {
        "folder": STUDY.format(study=study),
        "is_sibling": study not in plan.config.studies,
    }


@stage(
    "report.check:write_check_page",
    "studies/{study}/private/check",
    page=f"{STUDY}/private/check.html",
)
def check_page(plan: Plan, study: str) -> Json:
    settings = plan.studies[study]
    return _cataloguing(plan, study) | {
        "name": study,
        "names": settings.names,
        "image_size": (settings.finder or settings).training.image_size,
        "decoded": decoded(plan, study, plan.parts(study)),
        "audit": cohorts(plan, study)["audit"],
    }
