import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(Path(workflow.snakefile).parent / "workflow"))

from lesionflow.pipeline import opening

if workflow.is_main_process:
    DEFAULT_CONFIG = Path(workflow.basedir, "config/config.yaml")
    for path in workflow.overwrite_configfiles or [DEFAULT_CONFIG]:
        opening.check_yaml(path)

    # Snakemake would merge a --configfile into this one; it should replace it.
    if not workflow.overwrite_configfiles:

        configfile: DEFAULT_CONFIG


plan = opening.open_plan(config, workflow.is_main_process)


include: "workflow/rules/common.smk"
include: "workflow/rules/local.smk"
include: "workflow/rules/cluster.smk"


rule all:
    default_target: True
    input:
        call.final_outputs(),
    localrule: True


rule check:
    input:
        call.check_outputs(),
    localrule: True


rule weights:
    input:
        plan.all_weights(),
    localrule: True


onstart:
    call.start()


onsuccess:
    call.finish()


onerror:
    call.finish_after_failure()
