"""What a `snakemake` call shows: progress, warnings and errors, and last of all its outcome.

It listens to Snakemake's log records. The logs under .snakemake/ and results/ stay whole.
"""

import logging
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from threading import RLock, Thread
from typing import Any, NamedTuple

from lesionflow.pipeline.joblog import JobLog

PROGRESS_SECONDS = 60
NOTHING_TO_DO = "Nothing to be done"
WORTH_TELLING = re.compile(
    rf"{NOTHING_TO_DO}|Provided resources: gpu|Job \d+ has been submitted|Trying to restart"
    "|Waiting at most|Terminating|Will exit|Creating conda|Downloading and installing"
)
SAID_OF_ANY_FAILURE = re.compile(
    "returned non-zero exit status|Exiting because a job|At least one job did not complete"
)


class Started(NamedTuple):
    rule: str
    study: str
    log: JobLog


class Terminal(logging.Handler):
    """`outcome` gives the closing lines of a call that succeeded.

    Unless `is_brief`, Snakemake and the jobs speak for themselves, and only the end is added.
    """

    def __init__(self, outcome: Callable[[], list[str]], is_brief: bool, is_quiet: bool) -> None:
        super().__init__()
        self.outcome, self.is_brief, self.is_quiet = outcome, is_brief, is_quiet
        self.running: dict[int, Started] = {}
        self.failed: dict[int, tuple[Started, str]] = {}
        self.closing: list[str] = []
        self.told: set[str] = set()
        self.study = ""
        self.has_begun = False
        self.last_count = time.monotonic()
        self.turn = RLock()

    def attach(self, logger: logging.Logger) -> None:
        if self.is_brief:
            for handler in logger.handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.addFilter(self._lets_through)
            Thread(target=self._follow, daemon=True).start()
        logger.addHandler(self)

    def _lets_through(self, record: logging.LogRecord) -> bool:
        event, text = getattr(record, "event", None), str(record.msg)
        self.has_begun |= event == "workflow_started"  # `--lint` and the like never begin
        if record.levelno > logging.INFO:
            return event != "job_error" and not SAID_OF_ANY_FAILURE.search(text)
        return not self.has_begun or bool(WORTH_TELLING.match(text))

    def emit(self, record: Any) -> None:
        with self.turn:
            match getattr(record, "event", None):
                case "job_info" if record.log:
                    self._start(record)
                case "job_finished" if record.job_id in self.running:
                    self._end(record.job_id)
                case "job_error" if record.jobid in self.running:
                    self._fail(record)
                case "progress" if time.monotonic() > self.last_count + PROGRESS_SECONDS:
                    self.last_count = time.monotonic()
                    self._say(f"{record.done} of {record.total} steps done")
                case None if str(record.msg).startswith(NOTHING_TO_DO):
                    self.succeed()

    def _say(self, line: str) -> None:
        if self.is_brief and not self.is_quiet:
            print(line, file=sys.stderr, flush=True)

    def _start(self, record: Any) -> None:
        log = JobLog(Path(record.log[0]))
        self.running[record.jobid] = Started(
            record.rule_name, record.wildcards.get("study", ""), log
        )
        self.failed.pop(record.jobid, None)
        kind = "checkpoint" if record.is_checkpoint else "rule"
        self._say(f"{'local' if record.local else ''}{kind} {record.rule_name}:")

    def _end(self, number: int) -> Started:
        self._relay(self.running[number], has_ended=True)
        return self.running.pop(number)

    def _fail(self, record: Any) -> None:
        job = self._end(record.jobid)
        message = job.log.last_words() or record.rule_msg or "It left no message."
        self.failed[record.jobid] = job, message
        # Other jobs may go on for hours, and a retry writes over the log.
        lines = message.splitlines()
        self._say(f"Rule {job.rule} failed. {lines[0 if lines[0].startswith('Error') else -1]}")

    def _follow(self) -> None:
        while True:
            time.sleep(1)
            with self.turn:
                for job in self.running.values():
                    self._relay(job)

    def _relay(self, job: Started, has_ended: bool = False) -> None:
        lines = job.log.news(PROGRESS_SECONDS * len(self.running), has_ended)
        if not self.is_brief or job.rule == "doctor":  # its report is shown whole, at the end
            return
        if job.rule in ("train", "predict"):  # each says the same of the machine
            lines = [line for line in lines if line not in self.told]
            self.told.update(lines)
        for line in lines:
            if self.is_quiet and "Warning: " not in line:
                continue
            if job.study not in ("", self.study):
                self.study = job.study
                print(f"[{job.study}]")
            print(line, flush=True)

    def succeed(self) -> None:
        self.closing = self.outcome()

    def conclude(self) -> None:
        """Call this at exit, when Snakemake has said all."""
        with self.turn:
            self.running.clear()
        logs = defaultdict(list)
        for job, message in self.failed.values():
            logs[message].append(f"Rule {job.rule} failed; its log is {job.log.path}")
        for message, places in logs.items():
            print("", *places, message, sep="\n", file=sys.stderr)
        if self.closing:
            print("", *self.closing, sep="\n")
