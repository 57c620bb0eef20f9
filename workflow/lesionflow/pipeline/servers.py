"""Starts a call's fork servers, which spare its local jobs most of their time: that of importing.

Each kind of job has its own server. So they start side by side, and no job carries another's load.
"""

import shutil
import socket
import subprocess
import uuid
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from lesionflow.pipeline.handover import SERVE
from lesionflow.pipeline.resources import GPU_RULES
from lesionflow.pipeline.survey import launcher

TABLES, NETWORKS, MLFLOW = "tables", "networks", "mlflow"
# The doctor reports on starting torch, so its server is one that never runs.
SERVER_OF = dict.fromkeys([*GPU_RULES, "explain"], NETWORKS)
SERVER_OF |= {"track": MLFLOW, "doctor": "none"}
EVERY_JOB = ["lesionflow.pipeline.runner", "lesionflow.pipeline.store"]
# What is left out here is imported by the job that needs it.
IMPORTS = {
    TABLES: [
        "lesionflow.images.index",
        "lesionflow.cohorts.parts",
        "lesionflow.cohorts.summary",
        "lesionflow.evaluation.study",
        "lesionflow.report.check",
        "pyarrow.parquet",
        "pyarrow.dataset",
        "scipy.stats",
    ],
    NETWORKS: ["lesionflow.training.run", "pyarrow.parquet", "pyarrow.dataset"],
    MLFLOW: ["lesionflow.tracking.sync", "mlflow.store.tracking.sqlalchemy_store", "mlflow.pyfunc"],
}


class Servers:
    """A job whose server is not running, or has failed, runs in the process that it began in."""

    def __init__(self) -> None:
        # Not TMPDIR or results/: a socket needs a short path, and a disk that can hold one.
        self.folder = Path("/tmp", f"lesionflow-{uuid.uuid4().hex}")
        self.running = ExitStack()

    def address(self, rule: str) -> str:
        return str(self.folder / SERVER_OF.get(rule, TABLES))

    def start(self, rules: Iterable[str]) -> None:
        self.folder.mkdir(mode=0o700)  # which keeps other users from the sockets
        self.running.callback(shutil.rmtree, self.folder, ignore_errors=True)
        for name in {SERVER_OF.get(rule, TABLES) for rule in rules} & IMPORTS.keys():
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(self.folder / name))
                listener.listen()  # jobs queue here while the server imports
                server = subprocess.Popen(
                    [*launcher(), SERVE, str(listener.fileno()), *EVERY_JOB, *IMPORTS[name]],
                    pass_fds=[listener.fileno()],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,  # a job that meets the same fault reports it
                )
            self.running.enter_context(server)
            self.running.callback(server.kill)

    def stop(self) -> None:
        self.running.close()
