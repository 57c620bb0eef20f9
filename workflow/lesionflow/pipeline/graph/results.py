"""The stages that turn scores into a study's results."""

from lesionflow.config.jobs import Description, Eligibility
from lesionflow.files import Json
from lesionflow.pipeline.graph.cohorts import STUDY, cohorts, split
from lesionflow.pipeline.graph.hospitals import reading
from lesionflow.pipeline.graph.pixels import cache, finder
from lesionflow.pipeline.graph.runs import gather, predict_drawn, run_files, select, tune
from lesionflow.pipeline.jobs import Aside, stage
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.store import TRACK


def _description(plan: Plan, study: str) -> Description:
    return Description.of(plan.config, study, plan.studies[study])


@stage(
    "evaluation.study:evaluate_study",
    "studies/{study}/metrics",
    metrics=f"{STUDY}/metrics.csv",
    evaluation=f"{STUDY}/evaluation.json",
)
def evaluate(plan: Plan, study: str) -> Json:
    readers = plan.studies[study].readers
    folds, rivals = plan.folds(study), plan.studies[study].compare_with
    subsets, drawn = plan.subsets(study), predict_drawn(plan, study)
    sent = [entry.validation for entry in plan.studies[study].remote]
    return reading(plan, [], readers.sheet if readers else None, *sent) | {
        "settings": _description(plan, study),
        "cases": cohorts(plan, study)["cases"],
        "selection": select(plan, study)["selection"],
        "predictions": gather(plan, study)["predictions"],
        "tuning": tune(plan, study)["tuning"],
        "runs": run_files(plan, study, "record"),
        "folds": [gather(plan, other)["predictions"] for other in folds],
        "rivals": [gather(plan, other)["predictions"] for other in rivals],
        "subsets": [gather(plan, other)["predictions"] for other in subsets],
        "subset_members": [split(plan, other)["members"] for other in subsets],
        "their_selections": [select(plan, name)["selection"] for name in folds + rivals + subsets],
        "finding": []
        if plan.studies[study].finder is None
        else [finder(plan, study)["record"], drawn["lesions"], drawn["predictions"]],
    }


@stage("report.export:export_models", "studies/{study}/models", folder=f"{STUDY}/models/")
def export(plan: Plan, study: str) -> Json:
    settings = plan.studies[study]
    return reading(plan, settings.development) | {
        "settings": _description(plan, study),
        "development": Eligibility.of(plan.config, settings, settings.development),
        "device_crops": plan.device_crops(study),
        "finder": settings.finder and finder(plan, study)["record"],
        "rows": split(plan, study)["rows"],
        "cases": cohorts(plan, study)["cases"],
        "tuning": tune(plan, study)["tuning"],
        "evaluation": evaluate(plan, study)["evaluation"],
        "runs": run_files(plan, study, "record"),
        "weights": run_files(plan, study, "weights"),
    }


@stage(
    "pipeline.versions:report_and_keep",
    "studies/{study}/report",
    page=f"{STUDY}/report.html",
    manuscript=f"{STUDY}/manuscript.docx",
    workbook=f"{STUDY}/tables.xlsx",
    figures=f"{STUDY}/figures/",
)
def report(plan: Plan, study: str) -> Json:
    family = [study, *plan.folds(study), *plan.subsets(study)]
    return {
        "settings": _description(plan, study),
        "hospitals": {
            name: plan.config.hospitals[name].model_dump(
                mode="json", exclude={"sheet", "folder", "annotations"}
            )
            for name in plan.studies[study].hospitals
        },
        "config": Aside(plan.snapshot.config),
        "evaluation": evaluate(plan, study)["evaluation"],
        "audit": cohorts(plan, study)["audit"],
        "fingerprints": [cache(plan, study, part)["fingerprint"] for part in plan.parts(study)],
        "runs": [record for name in family for record in run_files(plan, name, "record")],
        "also_kept": [
            export(plan, study)["folder"],
            *(cohorts(plan, name)["cohorts"] for name in family),
            *(weights for name in family for weights in run_files(plan, name, "weights")),
            gather(plan, study)["predictions"],
            evaluate(plan, study)["metrics"],
        ],
    }


@stage("tracking.sync:track", TRACK, marker="results/.tracked")
def track(plan: Plan) -> Json:
    return {
        "uri": plan.config.mlflow.tracking_uri,
        "finished": list(plan.config.studies),
        "reports": [report(plan, study)["page"] for study in plan.config.studies],
    }
