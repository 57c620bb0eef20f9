"""Spreads per-image work over a job's cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")
LARGEST_CHUNK = 32


def _run_chunk(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    return [work(task) for task in tasks]


def _in_order(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    if workers == 1:
        yield from map(work, tasks)
        return
    size = max(1, min(LARGEST_CHUNK, len(tasks) // (8 * workers)))
    # Executor.map would run ahead of a slow disk and pile results up in memory.
    pending: deque[Future[list[Result]]] = deque()
    with ProcessPoolExecutor(workers) as pool:
        for start in range(0, len(tasks), size):
            pending.append(pool.submit(_run_chunk, work, tasks[start : start + size]))
            if len(pending) > 4 * workers:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()


def map_images(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """Results in the tasks' order, with progress once the work takes a while."""
    yield from tqdm(
        _in_order(work, tasks, workers), total=len(tasks), unit="image", delay=5, mininterval=5
    )
