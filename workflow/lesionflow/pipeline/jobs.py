"""The pieces of the graph: a stage is a rule, and a job is one use of it.

A stage returns its function's arguments. Those that are another job's outputs are the graph's
edges, and the rest are its settings.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lesionflow.config.base import Settings
from lesionflow.files import Json, digest
from lesionflow.pipeline.code import behaviour
from lesionflow.pipeline.plan import Plan
from lesionflow.pipeline.runner import JobFile, outlines, read_receipt, tokens

STAGES: dict[str, "Stage"] = {}


@dataclass(frozen=True)
class File:
    """An input. One that no job makes is followed by its content."""

    path: str
    job: "Job | None" = None


@dataclass(frozen=True)
class Copies:
    """The sheets and folder listings that a job may read from the snapshot."""

    names: list[str]


@dataclass(frozen=True)
class Aside:
    """An argument whose change is no reason to run again."""

    value: Any


@dataclass(frozen=True)
class Stage:
    """`name` and `outputs` are patterns over the wildcards.

    The name places the job's log and receipt. An output that ends in a slash is a folder.
    """

    function: str
    name: str
    outputs: dict[str, str]
    arguments: Callable[..., Json]

    @property
    def rule(self) -> str:
        return self.arguments.__name__

    def __call__(self, plan: Plan, *values: Any, **wildcards: Any) -> "Job":
        names = self.arguments.__code__.co_varnames[1:]
        given = dict(zip(names, values, strict=False)) | wildcards
        return Job(self, plan, {name: str(value) for name, value in given.items()})


def stage(function: str, name: str, /, **outputs: str) -> Callable[[Callable[..., Json]], Stage]:
    def register(arguments: Callable[..., Json]) -> Stage:
        STAGES[arguments.__name__] = Stage(f"lesionflow.{function}", name, outputs, arguments)
        return STAGES[arguments.__name__]

    return register


class Job:
    def __init__(self, stage: Stage, plan: Plan, wildcards: dict[str, str]) -> None:
        self.stage, self.plan, self.wildcards = stage, plan, wildcards
        self.name = stage.name.format(**wildcards)
        self.outputs = {
            key: path.format(**wildcards).rstrip("/") for key, path in stage.outputs.items()
        }

    def __getitem__(self, output: str) -> File:
        return File(self.outputs[output], self)

    @cached_property
    def arguments(self) -> Json:
        return self.stage.arguments(self.plan, **self.wildcards)

    @cached_property
    def inputs(self) -> dict[str, list[File]]:
        listed = {k: v if isinstance(v, list) else [v] for k, v in self.arguments.items()}
        return {k: v for k, v in listed.items() if v and isinstance(v[0], File)}

    def _files(self) -> Iterator[File]:
        return (file for files in self.inputs.values() for file in files)

    @cached_property
    def upstream(self) -> dict[str, "Job"]:
        return {file.job.name: file.job for file in self._files() if file.job}

    def ancestry(self, found: dict[str, "Job"] | None = None) -> dict[str, "Job"]:
        """This job and all that it follows from, in an order in which they can run."""
        found = {} if found is None else found
        for earlier in self.upstream.values():
            if earlier.name not in found:
                earlier.ancestry(found)
        found[self.name] = self
        return found

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, Copies):
            return {name: self.plan.snapshot.copy_of(name) for name in value.names}
        if isinstance(value, Settings):
            return value.model_dump(mode="json")
        if isinstance(value, Aside):
            return self._plain(value.value)
        return value.path if isinstance(value, File) else value

    def _digest(self) -> str:
        sheets = self.plan.snapshot.hashes
        followed = {
            key: [sheets.get(n) for n in v.names] if isinstance(v, Copies) else self._plain(v)
            for key, v in self.arguments.items()
            if not isinstance(v, Aside)
        }
        # As text, since the order of a target's classes is part of its meaning.
        return digest(repr(followed), behaviour(self.stage.function))

    @cached_property
    def file(self) -> JobFile:
        return JobFile(
            name=self.name,
            function=self.stage.function,
            arguments=self.outputs | {k: self._plain(v) for k, v in self.arguments.items()},
            digest=self._digest(),
            outputs=list(self.outputs.values()),
            upstream=list(self.upstream),
            watched=[file.path for file in self._files() if not file.job],
        )

    def is_outdated(self) -> bool:
        """Whether its outputs were made from other settings, sheets, code or inputs, or edited."""
        receipt = read_receipt(self.name)
        return (
            receipt is None
            or receipt["digest"] != self.file["digest"]
            or receipt["upstream"] != tokens(self.file["upstream"])
            or not outlines(self.file["outputs"]).items() <= receipt["outputs"].items()
            or any(
                os.path.exists(path) and self.plan.hash_of(path) != known
                for path, known in receipt["watched"].items()
            )
        )
