# Hands the graph in lesionflow/pipeline/graph to Snakemake. Receipts under results/ decide what is
# out of date, because Snakemake's own records lie in .snakemake/, which is easily left behind.
import atexit

from snakemake.settings.types import DeploymentMethod, RerunTrigger

from lesionflow.pipeline import resources as sizing
from lesionflow.pipeline.call import Call
from lesionflow.pipeline.environment import conda_environment
from lesionflow.pipeline.jobs import STAGES

ENVIRONMENT = conda_environment(Path(workflow.snakefile).parents[2] / "envs")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
RUN_JOB = "lesionflow job {params.job:q} --threads {threads} 2>&1 | tee {log:q}"

shell.prefix(opening.shell_prefix(USES_CONDA).replace("{", "{{").replace("}", "}}"))


wildcard_constraints:
    hospital="[^/]+",
    study="[^/]+",
    model="[^/]+",
    geometry="[^/]+",
    part="[^/]+",
    cohort="[^/]+",
    seed=r"\d+",


def wait_for(job):
    getattr(checkpoints, job.stage.rule).get(**job.wildcards)


def is_forced(job):
    asked = workflow.dag_settings
    named = {*asked.forcerun, *(asked.targets if asked.forcetargets else [])}
    own = {job.stage.rule, *map(os.path.abspath, job.outputs.values())}
    return asked.forceall or any({name, os.path.abspath(name)} & own for name in named)


def leave_reruns_to_receipts():
    """Snakemake has these settings only once it builds its graph."""
    workflow.dag_settings.rerun_triggers = frozenset([RerunTrigger.MTIME])
    workflow.dag_settings.force_incomplete = True


def inputs(name):
    def of_job(wildcards):
        leave_reruns_to_receipts()
        job = STAGES[name](plan, **wildcards)
        if workflow.is_main_process and call.enrol(job):
            workflow.dag.forcefiles.update(job.outputs.values())
        return call.inputs(job)

    return unpack(of_job)


def outputs(name):
    paths = STAGES[name].outputs.items()
    files = {key: directory(path[:-1]) if path.endswith("/") else path for key, path in paths}
    return files or {"marker": touch(call.marker(STAGES[name].name))}


def log_file(name):
    return f"results/logs/{STAGES[name].name}.log"


def job_file(name):
    return call.job_file(STAGES[name].name)


def network_request(size):
    return lambda w, attempt: size(plan, attempt, w.study, w.model, w.get("cohort"))


call = Call(plan, wait_for, is_forced)

# This is all that a cluster job is told of the config.
workflow.config_settings.configfiles = []
workflow.config_settings.config_args = [f"snapshot={plan.snapshot.name}"]

atexit.register(lambda: workflow.dryrun and call.explain_dry_run())
