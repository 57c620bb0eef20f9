"""The stage that shows what the selected runs look at."""

from lesionflow.files import Json
from lesionflow.pipeline.graph.cohorts import STUDY, cache, part_job
from lesionflow.pipeline.graph.runs import gather, run_files, select
from lesionflow.pipeline.jobs import stage
from lesionflow.pipeline.plan import Plan


@stage(
    "report.explain:write_gradcam_page",
    "studies/{study}/private/gradcam",
    page=f"{STUDY}/private/gradcam.html",
)
def explain(plan: Plan, study: str) -> Json:
    part = plan.parts(study)[:2][-1]
    return {
        "name": study,
        "threshold": plan.studies[study].evaluation.threshold,
        "selection": select(plan, study)["selection"],
        "predictions": gather(plan, study)["predictions"],
        "members": part_job(plan, study, part)["members"],
        "cache": cache(plan, study, part)["cache"],
        "runs": run_files(plan, study, "record"),
        "weights": run_files(plan, study, "weights"),
    }
