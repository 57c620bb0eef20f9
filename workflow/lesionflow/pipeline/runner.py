"""`lesionflow job`: calls one function as its job file says, and leaves a receipt.

A receipt says what a job's outputs were made from. It, and no file's date, decides whether they
are up to date.
"""

import inspect
import os
import uuid
import zlib
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypedDict, get_args

from lesionflow.files import Json, digest, file_hash, read_json, write_json
from lesionflow.folders import RESULTS, walk
from lesionflow.sources import Sources

RECEIPTS = RESULTS / "receipts"
WHOLE_BYTES, SAMPLE_BYTES = 2**23, 2**16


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
    outputs: dict[str, str]  # the outline of each


def receipt_path(name: str) -> Path:
    return RECEIPTS / f"{name}.json"


def read_receipt(name: str) -> Receipt | None:
    return read_json(path) if (path := receipt_path(name)).exists() else None


def tokens(names: list[str]) -> dict[str, str | None]:
    return {name: r["token"] if (r := read_receipt(name)) else None for name in names}


def _sample(path: Path) -> int:
    """A small file whole, and of a large one its start, middle and end."""
    size, checksum = path.stat().st_size, 0
    with path.open("rb") as stream:
        if size <= WHOLE_BYTES:
            return zlib.crc32(stream.read())
        for start in (0, size // 2, size - SAMPLE_BYTES):
            stream.seek(start)
            checksum = zlib.crc32(stream.read(SAMPLE_BYTES), checksum)
    return checksum + (size << 32)


def outlines(outputs: list[str]) -> dict[str, str]:
    """Enough to notice quickly that an output was edited, replaced or cut short."""
    found = {}
    for output in filter(os.path.exists, outputs):
        names = walk(output) if os.path.isdir(output) else [""]
        found[output] = digest({name: _sample(Path(output, name)) for name in names})
    return found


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
        outputs={},
    )
    function = resolve_name(job["function"])
    offered = job["arguments"] | {"threads": threads}
    parameters = inspect.signature(function).parameters.values()
    function(**{p.name: _convert(offered[p.name], p.annotation) for p in parameters})
    receipt["outputs"] = outlines(job["outputs"])
    write_json(receipt_path(job["name"]), receipt)


def run_job(file: Path, /, threads: int = 1) -> None:
    """Run one job of a `snakemake` call."""
    execute(read_json(file), threads)
