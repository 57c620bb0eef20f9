"""A job that a server forks behaves as one in a process of its own."""

import os
import signal
import stat
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lesionflow.files import write_json
from lesionflow.pipeline import servers as serving
from lesionflow.pipeline.handover import SERVER
from lesionflow.pipeline.opening import shell_prefix
from lesionflow.pipeline.survey import launcher

WORK = """
import os, signal, sys, time
from lesionflow.errors import UserError
IMPORTED_BY, seen = os.getpid(), []
def look():
    print(IMPORTED_BY != os.getpid(), seen, os.environ["OMP_NUM_THREADS"])
    seen.append("an earlier job")
def refuse(): raise UserError("Mend it.")
def stop(): sys.exit("Stopped.")
def die(): os.kill(os.getpid(), signal.SIGKILL)
def wait():
    print(os.getpid())
    time.sleep(60)
"""


@pytest.fixture
def servers(monkeypatch):
    Path("work.py").write_text(WORK)
    monkeypatch.setenv("PYTHONPATH", os.getcwd(), prepend=os.pathsep)
    imports = {serving.TABLES: ["work"], serving.MLFLOW: ["a_missing_library"]}
    monkeypatch.setattr(serving, "IMPORTS", imports)
    monkeypatch.setattr(serving, "EVERY_JOB", [])
    started = serving.Servers()
    started.start(["split", "track"])
    yield started
    started.stop()


def job(function):
    empty = {"arguments": {}, "digest": "", "outputs": [], "upstream": [], "watched": []}
    write_json(Path("job.json"), {"name": "job", "function": f"work:{function}", **empty})
    return ["job", "job.json"]


def run_rule(servers, rule, function):
    line = (
        f"OMP_NUM_THREADS=3 {SERVER}={servers.address(rule)} lesionflow {' '.join(job(function))}"
    )
    status = subprocess.call(["bash", "-c", f"{shell_prefix(False)}{line} > job.log 2>&1"])
    return status, Path("job.log").read_text().strip()


def ends(pid):
    with suppress(psutil.NoSuchProcess):
        for _ in range(200):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
        return False
    return True


def test_each_job_starts_afresh_with_its_own_log_and_exit_status(servers):
    assert run_rule(servers, "split", "look") == (0, "True [] 3")
    assert run_rule(servers, "split", "refuse") == (1, "Error: Mend it.")
    assert run_rule(servers, "split", "stop") == (1, "Stopped.")
    assert run_rule(servers, "split", "die") == (137, "Killed, most likely for memory.")
    assert run_rule(servers, "split", "look") == (0, "True [] 3")


def test_a_job_runs_by_itself_if_its_server_failed_or_never_started(servers):
    for rule in ("track", "train", "doctor"):
        assert run_rule(servers, rule, "look") == (0, "False [] 3")


def test_killing_the_command_stops_its_job(servers):
    environment = os.environ | {SERVER: servers.address("split")}
    with subprocess.Popen(
        [*launcher(), *job("wait")], env=environment, stdout=subprocess.PIPE
    ) as command:
        forked = int(command.stdout.readline())
        command.send_signal(signal.SIGKILL)
    assert forked != command.pid and ends(forked)


def test_the_sockets_are_private_and_nothing_outlasts_the_call(servers):
    assert stat.S_IMODE(servers.folder.stat().st_mode) == 0o700
    own = [p for p in psutil.Process().children() if serving.SERVE in p.cmdline()]
    servers.stop()
    assert own and all(ends(server.pid) for server in own) and not servers.folder.exists()
