"""Every subcommand's function, by name, so that nothing is imported until it is needed."""

USER_COMMANDS = {
    "init": "lesionflow.pipeline.scaffold:init",
    "predict": "lesionflow.inference.predict:predict",
    "ui": "lesionflow.tracking.ui:open_ui",
}
STAGES = {
    "check-backbones": "lesionflow.models.hub:check_backbones",
    "weights": "lesionflow.models.hub:fetch_weights",
    "phantoms": "lesionflow.pipeline.phantoms:make_phantoms",
    "index": "lesionflow.images.index:index_hospital",
    "describe": "lesionflow.images.index:describe_hospital",
    "decode": "lesionflow.images.decode:decode_hospital",
    "split": "lesionflow.cohorts.parts:split_development",
    "admit": "lesionflow.cohorts.parts:admit_external",
    "cohorts": "lesionflow.cohorts.summary:summarise_cohorts",
    "statistics": "lesionflow.cohorts.normalisation:compute_statistics",
    "cache": "lesionflow.cohorts.normalisation:build_cache",
    "train": "lesionflow.training.run:train",
    "score": "lesionflow.training.scoring:predict_cohort",
    "select": "lesionflow.evaluation.selection:select_runs",
    "gather": "lesionflow.evaluation.selection:gather_predictions",
    "evaluate": "lesionflow.evaluation.study:evaluate_study",
    "export": "lesionflow.report.export:export_models",
    "check-page": "lesionflow.report.check:write_check_page",
    "explain": "lesionflow.report.explain:write_gradcam_page",
    "report": "lesionflow.report.page:write_report",
    "track": "lesionflow.tracking.sync:track",
}
