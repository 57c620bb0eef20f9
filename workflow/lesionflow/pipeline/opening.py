"""Opens the config for the Snakefile, or ends the call with one plain message."""

import shlex
import sys
from pathlib import Path

import yaml

from lesionflow.errors import UserError, refuse
from lesionflow.files import Json
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.snapshot import Snapshot
from lesionflow.pipeline.survey import launcher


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
    """A cluster job parses the Snakefile again, and its whole config is a snapshot's name."""
    try:
        return Plan(Snapshot.take(raw) if is_main_process else Snapshot.open(raw["snapshot"]))
    except UserError as error:
        sys.exit(f"Error: {error}")


def shell_prefix(uses_conda: bool) -> str:
    """Defines `lesionflow` for rules."""
    command = shlex.join(launcher("python" if uses_conda else sys.executable))
    return (
        f'set -euo pipefail; lesionflow() {{ {command} "$@"; }}; '
        # tee outlives a time limit's SIGTERM, so that the job's last words reach its log.
        'tee() { trap "" TERM; command tee "$@"; }; '
    )
