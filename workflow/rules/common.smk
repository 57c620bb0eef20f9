# Hands the graph in lesionflow/pipeline/graph to Snakemake. Receipts under results/ decide what is
# out of date, because Snakemake's own records lie in .snakemake/, which is easily left behind.
import atexit
from functools import cache

from snakemake.logging import logger
from snakemake.settings.types import DeploymentMethod, RerunTrigger

from lesionflow.pipeline import resources as sizing
from lesionflow.pipeline.call import Call
from lesionflow.pipeline.environment import conda_environment
from lesionflow.pipeline.handover import SERVER
from lesionflow.pipeline.jobs import STAGES
from lesionflow.pipeline.outcome import closing_lines
from lesionflow.pipeline.runner import receipt_path
from lesionflow.pipeline.servers import SERVER_OF, Servers
from lesionflow.pipeline.slurm import watch_jobs
from lesionflow.pipeline.terminal import Terminal
from lesionflow.training.cards import count_cards

ENVIRONMENT = conda_environment(Path(workflow.snakefile).parents[2] / "envs")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
OUTPUT = workflow.output_settings
IS_WATCHED = workflow.is_main_process and not OUTPUT.dryrun
IS_BRIEF = IS_WATCHED and not (OUTPUT.verbose or OUTPUT.printshellcmds or OUTPUT.debug_dag)
TO_LOG = "> {log:q} 2>&1" if IS_BRIEF else "2>&1 | tee {log:q}"
# Under conda or in a container, a job must start in its own environment.
USES_SERVERS = IS_WATCHED and not workflow.deployment_settings.deployment_method
TO_SERVER = "%s={params.server}" % SERVER if USES_SERVERS else ""
RUN_JOB = " ".join([TO_SERVER, "lesionflow job {params.job:q} --threads {threads}", TO_LOG]).strip()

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


@cache
def adjust_snakemake():
    """Snakemake has these settings only once it builds its graph."""
    workflow.dag_settings.rerun_triggers = frozenset([RerunTrigger.MTIME])
    workflow.dag_settings.force_incomplete = True
    if not workflow.is_main_process or workflow.dryrun:
        return
    if workflow.local_exec:  # this limit's timer holds up the end of a call
        workflow.scheduling_settings.max_jobs_per_timespan = None
    if workflow.executor_plugin and workflow.executor_plugin.name == "slurm":
        watch_jobs(workflow.executor_plugin.executor)
    elif workflow.local_exec and plan.config.compute.device != "cpu":
        if "gpu" not in workflow.global_resources and (cards := count_cards()):
            workflow.register_resource("gpu", cards)


def inputs(name):
    def of_job(wildcards):
        adjust_snakemake()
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


def job_parameters(name):
    pattern = STAGES[name].name
    may_fork = sizing.auditing_threads(plan, name) == 1  # in a fork, numpy has one thread
    return {
        "job": call.job_file(pattern),
        "receipt": str(receipt_path(pattern)),
        "server": servers.address(name) if may_fork else "",
    }


def start_servers():
    rules = {job.rule.name for job in workflow.dag.needrun_jobs() if job.rule.name in STAGES}
    if USES_SERVERS:
        atexit.register(servers.stop)
        # On a login node, torch and MLflow would hold memory for hours, for one job each.
        servers.start(rules if workflow.local_exec else rules - SERVER_OF.keys())


def request(size):
    """Memory and time, which only a cluster heeds."""
    return {
        "mem_mb": lambda w, attempt: size(plan, **w).memory(attempt),
        "runtime": lambda w, attempt: size(plan, **w).runtime(attempt),
    }


def outcome():
    jobs = {(job.rule.name, job.wildcards.get("study")) for job in workflow.dag.jobs}
    return closing_lines(plan.config.studies, jobs)


servers = Servers()
call = Call(plan, wait_for, is_forced)
terminal = Terminal(outcome, IS_BRIEF, is_quiet=bool(OUTPUT.quiet))
if IS_WATCHED:
    terminal.attach(logger)
    atexit.register(terminal.conclude)

# This is all that a cluster job is told of the config.
workflow.config_settings.configfiles = []
workflow.config_settings.config_args = [f"snapshot={plan.snapshot.name}"]

atexit.register(lambda: workflow.dryrun and call.explain_dry_run())
