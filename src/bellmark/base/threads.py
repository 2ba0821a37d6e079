"""Threads: to share one pass over a table among the cores, and for work that may be abandoned."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

Result = TypeVar("Result")

_LEAST_PIECE = 150_000  # transitions; less is done before another thread wakes
_MOST_PIECE = 50_000_000  # so that Ctrl-C is seen between pieces


@functools.cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(cores() - 1, "bellmark-planner")


def in_pieces(
    work: Callable[[int, int], Result], count: int, cost: int, per_core: int = 4
) -> list[Result]:
    """`work(begin, end)` over pieces of `range(count)`, which holds `cost` transitions in all."""
    pieces = max(min(cost // _LEAST_PIECE, per_core * cores()), cost // _MOST_PIECE)
    if pieces < 2:
        return [work(0, count)]
    waiting = iter(list(pairwise(count * piece // pieces for piece in range(pieces + 1))))

    def drain() -> list[Result]:
        return [work(begin, end) for begin, end in waiting]

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(cores(), pieces) - 1)]
    results = drain()
    # A helper that has not begun is busy with another caller's work, and is not waited for.
    return results + [each for helper in helpers if not helper.cancel() for each in helper.result()]


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For many small products of matrices, between which BLAS's and OpenMP's threads only spin."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


class Daemons(Executor):
    """A thread for each call. Python would wait at exit for a pool's, even if it is stuck."""

    def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                future.set_result(function(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=call, name="bellmark", daemon=True).start()
        return future
