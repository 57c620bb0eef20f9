"""`lesionflow job`: calls one function as its job file says, and leaves a receipt.

A receipt says what a job's outputs were made from. It, and no file's date, decides whether they
are up to date.
"""

import inspect
import os
import uuid
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypedDict, get_args

from lesionflow.files import Json, digest, file_hash, read_json, write_json
from lesionflow.folders import RESULTS
from lesionflow.sources import Sources

RECEIPTS = RESULTS / "receipts"


class JobFile(TypedDict):
    name: str
    function: str
    arguments: Json
    digest: str  # of the settings, the sheets and the code
    outputs: list[str]
    upstream: list[str]  # the jobs whose outputs it reads
    watched: list[str]  # the files that it reads and no job follows


class Receipt(TypedDict):
    token: str  # new each time that the job runs
    digest: str
    upstream: dict[str, str | None]
    watched: dict[str, str]
    arrays: dict[str, str]  # the outline of each that it wrote


def receipt_path(name: str) -> Path:
    return RECEIPTS / f"{name}.json"


def read_receipt(name: str) -> Receipt | None:
    return read_json(path) if (path := receipt_path(name)).exists() else None


def tokens(names: list[str]) -> dict[str, str | None]:
    return {name: r["token"] if (r := read_receipt(name)) else None for name in names}


def array_outlines(outputs: list[str]) -> dict[str, str]:
    """Enough to notice, without reading it, an array that was cut short or written over."""
    outlines = {}
    for path in (file for output in map(Path, outputs) for file in [output, *output.glob("*.npy")]):
        if path.suffix == ".npy" and path.exists():
            with path.open("rb") as stream:
                outlines[str(path)] = digest(path.stat().st_size, stream.read(256).hex())
    return outlines


def _convert(value: Any, kind: Any) -> Any:
    if value is None:
        return None
    if kind is Sources:
        return Sources(value)
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    if kind == list[Path]:
        return list(map(Path, value))
    return Path(value) if Path in (kind, *get_args(kind)) else value


def execute(job: JobFile, threads: int = 1) -> None:
    # Without a receipt, what an interrupted job leaves behind never passes for finished.
    receipt_path(job["name"]).unlink(missing_ok=True)
    receipt = Receipt(
        token=uuid.uuid4().hex,
        digest=job["digest"],
        upstream=tokens(job["upstream"]),
        watched={path: file_hash(path) for path in job["watched"] if os.path.exists(path)},
        arrays={},
    )
    function = resolve_name(job["function"])
    offered = job["arguments"] | {"threads": threads}
    parameters = inspect.signature(function).parameters.values()
    function(**{p.name: _convert(offered[p.name], p.annotation) for p in parameters})
    receipt["arrays"] = array_outlines(job["outputs"])
    write_json(receipt_path(job["name"]), receipt)


def run_job(file: Path, /, threads: int = 1) -> None:
    """Run one job of a `snakemake` call."""
    execute(read_json(file), threads)
