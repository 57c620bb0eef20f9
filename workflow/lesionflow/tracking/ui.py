"""`lesionflow ui`: MLflow's pages on loopback, kept up to date while jobs train."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from typing import Annotated

from lesionflow.errors import UserError
from lesionflow.folders import RESULTS
from lesionflow.tracking.store import local_uri
from lesionflow.tracking.sync import sync

LOOPBACK = "127.0.0.1"
REFRESH_SECONDS = 10


def open_ui(port: Annotated[int, "the port on this machine (default: 5000)"] = 5000) -> None:
    """Browse the studies of the current folder in MLflow."""
    if not RESULTS.is_dir():
        raise UserError(
            "There is no results/ here. Run this in the folder where you run snakemake."
        )
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Port {port} cannot be used ({error}). Choose another with --port."
        ) from error
    pages = sync()
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", local_uri()]
    command += ["--host", LOOPBACK, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += ["--uvicorn-opts", "--log-level warning"]
    environment = os.environ | {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit())
    with subprocess.Popen(command, env=environment, start_new_session=True) as server:
        print(f"Open http://{LOOPBACK}:{port} in a few seconds. Ctrl-C stops it.", flush=True)
        for study, page in pages.items():
            print(f"  {study}: http://{LOOPBACK}:{port}/{page}", flush=True)
        try:
            while server.poll() is None:
                with suppress(subprocess.TimeoutExpired):
                    server.wait(REFRESH_SECONDS)
                with suppress(FileNotFoundError):  # a rule may be replacing what was being read
                    sync()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
    raise UserError("The MLflow server stopped; its reason is above.")
