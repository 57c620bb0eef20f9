"""The start and the end of one `snakemake` call."""

import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from lesionflow.config.root import load
from lesionflow.errors import UserError, refuse
from lesionflow.files import Json
from lesionflow.folders import RESULTS
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.survey import last_survey, launcher, take_survey

MARKER = RESULTS / ".tracked"


def _repeated_keys(node: yaml.Node | None) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [problem for item in node.value for problem in _repeated_keys(item)]
    if not isinstance(node, yaml.MappingNode):
        return []
    names = [key.value for key, _ in node.value]
    return [
        f"line {key.start_mark.line + 1}: `{key.value}`"
        for position, (key, _) in enumerate(node.value)
        if key.value in names[:position]
    ] + [problem for _, value in node.value for problem in _repeated_keys(value)]


def check_yaml(path: str | Path) -> None:
    """Snakemake's own message for broken YAML names no line, and it lets repeated keys pass."""
    try:
        repeated = _repeated_keys(yaml.compose(Path(path).read_bytes()))
        refuse(f"{path} repeats keys, so one hides the other", repeated, "Remove or rename one.")
    except yaml.YAMLError as error:
        sys.exit(
            f"Error: {path} is not valid YAML: {error}\nIndent with spaces, and quote odd text."
        )
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")


def open_plan(raw: Json, is_main_process: bool) -> Plan:
    """Check the config and the files, or end the run with one plain message."""
    try:
        config = load(raw)
        # Cluster jobs parse the Snakefile again, and the main process has checked for them.
        return Plan(config, take_survey(config) if is_main_process else last_survey())
    except UserError as error:
        sys.exit(f"Error: {error}")


def shell_prefix(plan: Plan, uses_conda: bool) -> str:
    """Defines `lesionflow` and $COMPUTE for rules. As params, a change would retrain everything."""
    command = shlex.join(launcher("python" if uses_conda else sys.executable))
    compute = shlex.quote(plan.config.compute.model_dump_json())
    return (
        f'set -euo pipefail; COMPUTE={compute}; lesionflow() {{ {command} "$@"; }}; '
        # tee outlives a time limit's SIGTERM, so that the job's last words reach its log.
        'tee() { trap "" TERM; command tee "$@"; }; '
    )


def close_results() -> None:
    """Keep patient data from other users and from git. Rights granted later are left alone."""
    for folder in (RESULTS, Path(".snakemake")):
        folder.mkdir(exist_ok=True)
        if not (folder / ".gitignore").exists():
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")


def retry_tracking_next_time() -> None:
    """A marker that holds a message stands for a tracking server that could not be reached."""
    if MARKER.exists() and (message := MARKER.read_text()):
        print(f"Warning: {message}", file=sys.stderr)
        MARKER.unlink()


def track_after_failure(plan: Plan) -> None:
    """No rule runs after a failure, and yet MLflow should show it."""
    if any(RESULTS.glob("studies/*/runs/*/*/progress.json")):
        uri = plan.config.mlflow.tracking_uri
        command = [*launcher(), "track", *(["--uri", uri] if uri else [])]
        subprocess.run(command, check=False)
    retry_tracking_next_time()
    print(
        "A job failed; the end of its log under results/logs says what to do. "
        "The same command then continues from there.",
        file=sys.stderr,
    )
