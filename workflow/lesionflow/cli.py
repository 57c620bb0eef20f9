"""The command line. A subcommand's options are its function's parameters."""

import argparse
import errno
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from lesionflow import __version__
from lesionflow.errors import UserError, is_out_of_memory
from lesionflow.pipeline.importing import import_for_good

# By name, so that nothing is imported until it is needed.
COMMANDS = {
    "init": "lesionflow.pipeline.scaffold:init",
    "predict": "lesionflow.inference.predict:predict",
    "validate": "lesionflow.inference.validate:validate",
    "ui": "lesionflow.pipeline.browse:browse",
    "versions": "lesionflow.pipeline.history:versions",
    "job": "lesionflow.pipeline.runner:run_job",
    "check-backbones": "lesionflow.models.hub:check_backbones",
}
USAGE = """commands:
  init FOLDER           write a new study folder
  predict MODEL INPUT   score new images with an exported model
  validate MODEL SHEET  evaluate an exported model on your hospital's labelled cases
  ui                    browse the runs in MLflow
  versions [STUDY]      list a study's finished results, or delete one

Studies run through `snakemake`, whose rules call the other subcommands."""


def _conversion(kind: Any) -> dict[str, Any]:
    if kind is bool:
        return {"action": "store_true"}
    if bool in get_args(kind):
        return _conversion(get_args(kind)[0]) | {"nargs": "?", "const": True}
    if type(None) in get_args(kind):
        return _conversion(get_args(kind)[0])
    return {"type": kind if kind in (Path, str, int, float) else json.loads}


def _parse(name: str, function: Callable[..., None], words: list[str]) -> Callable[[], None]:
    parser = argparse.ArgumentParser(prog=f"lesionflow {name}", description=function.__doc__)
    positional = []
    for parameter in inspect.signature(function).parameters.values():
        is_described = get_origin(parameter.annotation) is Annotated
        kind, text = (
            get_args(parameter.annotation) if is_described else (parameter.annotation, None)
        )
        options = _conversion(kind) | {"help": text}
        if parameter.kind is parameter.POSITIONAL_ONLY:
            positional.append(parameter.name)
            options |= {} if parameter.default is parameter.empty else {"nargs": "?"}
            parser.add_argument(parameter.name, **options)
        else:
            required = parameter.default is parameter.empty
            flag = "--" + parameter.name.replace("_", "-")
            parser.add_argument(flag, required=required, default=parameter.default, **options)
    values = vars(parser.parse_args(words))
    leading = [values.pop(name) for name in positional]
    return lambda: function(*leading, **values)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="lesionflow", epilog=USAGE, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument("command", choices=COMMANDS, metavar="command")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see lesionflow COMMAND --help")
    given = parser.parse_args(argv)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        _parse(given.command, import_for_good(COMMANDS[given.command]), given.arguments)()
    except UserError as error:
        message = str(error)
    except KeyboardInterrupt:
        print("\nError: It was interrupted.", file=sys.stderr)
        return 130
    except Exception as error:
        message = _remedy(error)
    else:
        return 0
    print(f"\nError: {message}", file=sys.stderr)
    return 1


def _remedy(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error.strerror}). Free some space, then run it again."
    if isinstance(error, PermissionError):
        return (
            f"You may not use {error.filename}. Check its rights, then run the same command again."
        )
    if is_out_of_memory(error) and "CU" in str(error):  # CUDA, CUDNN or CUBLAS
        return (
            "The GPU is out of memory. If `nvidia-smi` shows another program on it, wait, or "
            "name a free card in CUDA_VISIBLE_DEVICES. Otherwise lower `training.batch_size`: "
            "`snakemake doctor` finds one that fits."
        )
    if is_out_of_memory(error):
        return (
            "Out of memory. Lower `training.batch_size` or `training.image_size`, or ask for more."
        )
    traceback.print_exception(error)
    return (
        "This failure was not foreseen. Run again; if it repeats, report it with the lines above."
    )
