"""What one `snakemake` call read at its start. Its jobs see nothing else of the config or sheets.

It is held in memory until a job is about to run, so a dry run writes nothing.
"""

import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from lesionflow.config.root import load
from lesionflow.files import Json, read_json, write_json
from lesionflow.folders import RESULTS
from lesionflow.pipeline.survey import SURVEY, take_survey
from lesionflow.schema.survey import Survey
from lesionflow.sources import Sources

SNAPSHOTS = RESULTS / "snapshots"


@dataclass
class Snapshot:
    name: str
    config: Json  # as typed
    survey: Survey
    sources: Sources = field(default_factory=lambda: Sources({}))

    @classmethod
    def take(cls, config: Json) -> Self:
        sources = Sources()
        return cls(
            f"call-{uuid.uuid4().hex[:8]}", config, take_survey(load(config), sources), sources
        )

    @classmethod
    def open(cls, name: str) -> Self:
        return cls(name, **read_json(SNAPSHOTS / name / "snapshot.json"))

    @property
    def folder(self) -> Path:
        return SNAPSHOTS / self.name

    @property
    def hashes(self) -> dict[str, str]:
        return self.survey["sources"]

    def copy_of(self, name: str) -> str:
        """A synthetic sheet has no copy, as a rule makes it."""
        return str(self.folder / "sources" / self.hashes[name]) if name in self.hashes else name

    def write(self) -> None:
        (self.folder / "sources").mkdir(parents=True)
        self._in_use = FileLock(self.folder / "in-use", thread_local=False)
        self._in_use.acquire()
        for name in self.hashes:
            Path(self.copy_of(name)).write_bytes(self.sources.contents[name])
        write_json(self.folder / "snapshot.json", {"config": self.config, "survey": self.survey})
        write_json(SURVEY, self.survey)
        calls_under_way()  # clears away what killed calls left

    def remove(self) -> None:
        """It holds whole sheets, which should not outlast their use."""
        self._in_use.release()
        shutil.rmtree(self.folder, ignore_errors=True)


def calls_under_way() -> list[Path]:
    """The snapshots in use. Those of calls that were killed are removed on the way."""
    for record in list(SNAPSHOTS.glob("*/snapshot.json")):
        with suppress(Timeout):
            with FileLock(record.with_name("in-use"), timeout=0):
                record.unlink()
            shutil.rmtree(record.parent, ignore_errors=True)
    return [record.parent for record in SNAPSHOTS.glob("*/snapshot.json")]
