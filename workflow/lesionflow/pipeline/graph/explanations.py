"""The stage that shows what the selected runs look at."""

from lesionflow.files import Json
from lesionflow.pipeline.graph.cohorts import STUDY
from lesionflow.pipeline.graph.pixels import cache, members
from lesionflow.pipeline.graph.runs import gather, run_files, select
from lesionflow.pipeline.jobs import stage
from lesionflow.pipeline.plan import Plan


@stage(
    "report.explain:write_gradcam_page",
    "studies/{study}/private/gradcam",
    page=f"{STUDY}/private/gradcam.html",
)
def explain(plan: Plan, study: str) -> Json:
    settings, parts = plan.studies[study], plan.parts(study)
    return {
        "name": study,
        "names": settings.names,
        "explain": settings.explain,
        "threshold": settings.evaluation.threshold,
        "primary": settings.primary,
        "selection": select(plan, study)["selection"],
        "predictions": gather(plan, study)["predictions"],
        "members": [members(plan, study, part) for part in parts],
        "caches": [cache(plan, study, part)["cache"] for part in parts],
        "runs": run_files(plan, study, "record"),
        "weights": run_files(plan, study, "weights"),
    }
