"""What a call prints: little, and its outcome last."""

import logging
import os
from pathlib import Path

import pytest

from lesionflow.archive import kept_versions
from lesionflow.pipeline.joblog import JobLog
from lesionflow.pipeline.outcome import closing_lines
from lesionflow.pipeline.terminal import Terminal
from support import started

LOG = Path("job.log")


def test_a_study_prints_little_and_ends_with_its_result(finished):
    output = (finished.folder / "terminal.txt").read_text()
    lines = output.splitlines()
    assert len(lines) < 100 and started(output)["train"] == 6
    assert lines[-2] == f"study: {kept_versions(finished.study)[-1]['headline']}"
    assert Path(lines[-1].strip()).samefile(finished.study / "report.html")
    for start in ("train: 35 cases", "south: 23 cases", "Warning: ", "Kept as "):
        assert any(line.startswith(start) for line in lines), start
    assert output.count("epoch 2/3") == 6
    logs = finished.folder.glob("results/logs/studies/study/runs/*/*/train.log")
    assert [log.read_text().count(": epoch ") for log in logs] == [3] * 6


def test_only_what_the_call_brought_up_to_date_is_named(finished, monkeypatch):
    monkeypatch.chdir(finished.folder)
    assert closing_lines(["study"], {("train", "study"), ("report", "other")}) == []
    page = closing_lines(["study"], {("check_page", "study")})[-1]
    assert Path(page.strip()).samefile(finished.study / "private/check.html")


def test_progress_is_thinned_and_nothing_else_is():
    log = JobLog(LOG)
    epochs = [f"net seed 1: epoch {k}/9, loss 0.5" for k in range(1, 6)]
    LOG.write_text("\n".join([*epochs[:4], "Precision: wide", "Warning: half a li"]))
    assert log.news(pause=1000) == [epochs[1], "Precision: wide"]
    with LOG.open("a") as stream:
        stream.write(f"ne\n{epochs[4]}\n")
    assert log.news(pause=0) == ["Warning: half a line", epochs[4]]


class Call:
    """Sends the records that Snakemake would, for one job."""

    def __init__(self):
        self.terminal = Terminal(lambda: ["the result"], is_brief=True, is_quiet=False)

    def send(self, event, **facts):
        self.terminal.handle(logging.makeLogRecord({"event": event, **facts}))

    def attempt(self, text, end, message=None):
        if LOG.exists():
            os.utime(LOG, (0, 0))
        job = {"rule_name": "train", "wildcards": {}, "local": False, "is_checkpoint": False}
        self.send("job_info", jobid=1, log=[str(LOG)], **job)
        if text:
            LOG.write_text(text)
        self.send(end, jobid=1, job_id=1, rule_msg=message)


@pytest.mark.parametrize(
    ("text", "message", "last"),
    [
        ("Began\n\nError: Two faults:\n  - one\nMend it.\n", None, "faults:\n  - one\nMend it.\n"),
        ("Began\nKilled, most likely for memory.\n", None, "Killed, most likely for memory.\n"),
        ("", "sbatch: invalid partition", "job.log\nsbatch: invalid partition\n"),
    ],
)
def test_a_failed_jobs_own_message_comes_last(capsys, text, message, last):
    LOG.write_text("Error: of an earlier call\n")
    call = Call()
    call.attempt(text, "job_error", message)
    call.terminal.conclude()
    shown = capsys.readouterr()
    assert shown.err.startswith("rule train:\n") and shown.err.endswith(last)
    assert "earlier" not in shown.err + shown.out and "the result" not in shown.out


def test_a_failure_that_a_retry_overcame_is_not_the_last_word(capsys):
    call = Call()
    call.attempt("Error: no memory\n", "job_error")
    call.attempt("Done\n", "job_finished")
    call.terminal.succeed()
    assert "no memory" in capsys.readouterr().err
    call.terminal.conclude()
    assert capsys.readouterr() == ("\nthe result\n", "")
