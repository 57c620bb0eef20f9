"""Opens the config for the Snakefile, or ends the call with one plain message."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from lesionflow.config.recipes import overlay
from lesionflow.config.typed import read_config
from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.snapshot import Snapshot
from lesionflow.pipeline.survey import launcher


def open_config(paths: Iterable[Path], overrides: Mapping[str, Any]) -> Json:
    """Each file overrides those before it, and `--config` all of them, as in Snakemake."""
    try:
        return reduce(overlay, [*map(read_config, paths), dict(overrides)])
    except UserError as error:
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
        f'set -euo pipefail; lesionflow() {{ {command} "$@" || explain $?; }}; '
        f'explain() {{ [ $1 != 137 ] || echo "Killed, most likely for memory."; return $1; }}; '
        # tee outlives a time limit's SIGTERM, so that the job's last words reach its log.
        'tee() { trap "" TERM; command tee "$@"; }; '
    )
