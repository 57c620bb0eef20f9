"""Spreads per-image work over a job's cores."""

import os
import runpy
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")
LAUNCHER = str(Path(__file__).parents[1] / "__main__.py")
STARTUP_SECONDS = 1.0  # about what it takes to start workers
RESULTS_PER_WORKER = 128


def _run_in(folder: str, work: Callable[[Task], Result], task: Task) -> Result:
    os.chdir(folder)  # paths may be relative, and joblib keeps its workers from call to call
    return work(task)


def _in_workers(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    from joblib import Parallel, delayed

    # As the launcher's -P does: a user's random.py must not be imported in place of Python's.
    os.environ["PYTHONSAFEPATH"] = "1"
    run, folder, step = delayed(_run_in), os.getcwd(), RESULTS_PER_WORKER * workers
    with Parallel(workers, initializer=runpy.run_path, initargs=(LAUNCHER,)) as parallel:
        # Given all tasks at once, joblib would run ahead of a slow disk and pile results up.
        for start in range(0, len(tasks), step):
            yield from parallel(run(folder, work, task) for task in tasks[start : start + step])


def _in_order(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """Work alone, until the pace shows that the rest would repay starting workers."""
    yield from map(work, tasks[:1])  # its imports would spoil the estimate
    rest, started = tasks[1:], time.monotonic()
    for done, task in enumerate(rest, 1):
        yield work(task)
        elapsed = time.monotonic() - started
        saving = elapsed / done * (len(rest) - done) * (1 - 1 / workers)
        if elapsed > STARTUP_SECONDS / 10 and saving > STARTUP_SECONDS:
            yield from _in_workers(work, rest[done:], workers)
            return


def map_images(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """Results in the tasks' order, with progress once the work takes a while."""
    yield from tqdm(
        _in_order(work, tasks, workers), total=len(tasks), unit="image", delay=5, mininterval=5
    )
