"""Fork servers: each imports some libraries once, and then forks for every job that needs them.

A job is still a process of its own, in Snakemake's process group, with its own log and exit status.
"""

import atexit
import marshal
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from select import select
from threading import Thread
from typing import NoReturn

from lesionflow.pipeline.handover import STREAMS
from lesionflow.pipeline.importing import import_for_good

# A fork can use neither CUDA nor a pool of threads that its parent started. With the first
# variable, torch looks for cards without starting CUDA. It starts its threads when it needs them.
WHILE_IMPORTING = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1", "OPENBLAS_NUM_THREADS": "1"}
WHILE_IMPORTING |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def serve(descriptor: int, modules: list[str], main: Callable[[list[str]], int]) -> NoReturn:
    """Call `main` in a fork for each request to this socket, until the standard input ends."""
    status, at_start = 1, dict(os.environ)
    # The first to be registered runs last. It spares each job half a second of unloading torch.
    atexit.register(lambda: os._exit(status))
    os.environ.update(WHILE_IMPORTING)
    for module in modules:
        import_for_good(module)
    for name in WHILE_IMPORTING:
        del os.environ[name]
        at_start.pop(name, None)

    arguments, environment = _become_job(_fork_for_each_client(descriptor))
    # What the imports set stays, unless Snakemake sets it for this job.
    os.environ.update(environment.items() - at_start.items())
    tempfile.tempdir = None
    status = main(arguments)
    sys.exit()


def _fork_for_each_client(descriptor: int) -> socket.socket:
    """Returns only in a fork."""
    signal.signal(signal.SIGCHLD, _reap)
    with socket.socket(fileno=descriptor) as listener:
        while sys.stdin not in select([sys.stdin, listener], [], [])[0]:
            client, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return client
            client.close()
        # Snakemake was killed, and left the folder of sockets behind.
        shutil.rmtree(os.path.dirname(listener.getsockname()), ignore_errors=True)
    sys.exit()


def _reap(*_: object) -> None:
    """Waiting for the watchers also makes their jobs count in what `time snakemake` shows."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _become_job(client: socket.socket) -> tuple[list[str], dict[str, str]]:
    """Take over the client's streams, in one more fork. Returns its arguments and environment."""
    _, streams, *_ = socket.recv_fds(client, 1, len(STREAMS))
    with client.makefile("rb") as request:
        arguments, environment = marshal.load(request)
    if job := os.fork():
        _watch(job, client, streams)
    client.close()
    for given, own in zip(streams, STREAMS, strict=True):
        os.dup2(given, own)
        os.close(given)
    return arguments, environment


def _watch(job: int, client: socket.socket, streams: list[int]) -> NoReturn:
    """Tell the job's stand-in how it ended, and stop the job if the stand-in is killed first."""

    def stop_with_client() -> None:
        with suppress(OSError):
            client.recv(1)
        with suppress(ProcessLookupError):
            os.kill(job, signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stream in streams:
        os.close(stream)
    with suppress(OSError):
        client.send(b".")
    Thread(target=stop_with_client).start()
    status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
    with suppress(OSError):
        client.send(bytes([status if status >= 0 else 128 - status]))
    os._exit(0)
