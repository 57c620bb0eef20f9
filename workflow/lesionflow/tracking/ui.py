"""`lesionflow ui`: MLflow's pages for their owner alone, kept up to date while jobs train."""

import os
import secrets
import socket
import warnings
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from lesionflow.errors import UserError
from lesionflow.folders import RESULTS
from lesionflow.tracking.guard import Guard
from lesionflow.tracking.store import local_uri
from lesionflow.tracking.sync import Table, sync
from lesionflow.tracking.view import browser_setup, table_page

LOOPBACK = "127.0.0.1"
REFRESH_SECONDS = 10
OUTPUT = Path("/dev/stdout")


def open_ui(port: int) -> None:
    if not RESULTS.is_dir():
        raise UserError(
            "There is no results/ here. Run this in the folder where you run snakemake."
        )
    listener = _listen(port)
    tables = sync()
    secret = secrets.token_hex(24)
    guard = Guard(_mlflow_app(), secret, lambda: browser_setup(dict(tables.values())))
    server = _serve(guard, listener)
    _announce(f"http://{LOOPBACK}:{listener.getsockname()[1]}/?token={secret}", tables)
    while server.is_alive():
        server.join(REFRESH_SECONDS)
        with suppress(FileNotFoundError):  # a rule may be replacing what was being read
            tables = sync()
    raise UserError("The MLflow server stopped; its reason is above.")


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Port {port} cannot be used ({error}). Choose another with --port."
        ) from error


def _mlflow_app() -> ASGIApp:
    """What `mlflow server` would serve. It reads the environment as it is imported."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")
    from mlflow.server.asgi import app
    from mlflow.server.constants import BACKEND_STORE_URI_ENV_VAR
    from mlflow.server.handlers import initialize_backend_stores

    os.environ[BACKEND_STORE_URI_ENV_VAR] = local_uri()
    initialize_backend_stores()
    return cast(ASGIApp, app)


def _serve(app: ASGIApp, listener: socket.socket) -> Thread:
    """In a thread, so that the secret stays in this process and the server ends with it."""
    # An access log would hold the secret. MLflow's lifespan serves its assistant and jobs.
    config = uvicorn.Config(app, access_log=False, log_config=None, lifespan="off", ws="none")
    thread = Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True)
    thread.start()
    return thread


def _announce(address: str, tables: dict[str, Table]) -> None:
    if OUTPUT.is_file():  # as after `> ui.log`, or in a SLURM job
        OUTPUT.chmod(0o600)
    print(f"Open {address}")
    for study, table in tables.items():
        print(f"  {study}: {address}{table_page(table.experiment_id)}")
    print("Keep these addresses to yourself: the token is a password. Ctrl-C stops it.", flush=True)
