import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(Path(workflow.snakefile).parent / "workflow"))

from lesionflow.pipeline import session

DEFAULT_CONFIG = Path(workflow.basedir, "config/config.yaml")
for path in workflow.overwrite_configfiles or [DEFAULT_CONFIG]:
    session.check_yaml(path)

# Snakemake would merge a --configfile into this one; it should replace it.
if not workflow.overwrite_configfiles:

    configfile: DEFAULT_CONFIG


plan = session.open_plan(config, workflow.is_main_process)


include: "workflow/rules/common.smk"
include: "workflow/rules/hospitals.smk"
include: "workflow/rules/cohorts.smk"
include: "workflow/rules/caches.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/evaluation.smk"
include: "workflow/rules/reports.smk"
include: "workflow/rules/tracking.smk"


rule all:
    default_target: True
    input:
        plan.final_outputs(),
    localrule: True


onstart:
    session.close_results()


onsuccess:
    session.retry_tracking_next_time()


onerror:
    session.track_after_failure(plan)
