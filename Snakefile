import atexit
import gc
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
sys.path.insert(0, str(Path(workflow.snakefile).parent / "workflow"))
# What a call builds lasts until its end, so collecting garbage as often as usual only costs time.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

from lesionflow.pipeline import opening

# Snakemake's own reading would make 010 the number 8. A --configfile replaces the default.
if workflow.is_main_process:
    config = opening.open_config(
        workflow.overwrite_configfiles or [Path(workflow.basedir, "config/config.yaml")],
        workflow.config_settings.config,
    )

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
    start_servers()
    call.start()


onsuccess:
    call.finish()
    call.show_doctors_report(was_shown=workflow.local_exec and not IS_BRIEF)
    terminal.succeed()


onerror:
    call.finish_after_failure()
