"""The default workers: all of this machine's cores, by whichever means suits the runs."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Future
from typing import Any

from bellmark.base.errors import ModelError
from bellmark.base.threads import Daemons, cores
from bellmark.studies.trials import Plan, Trial
from bellmark.studies.workers import (
    Pending,
    Processes,
    Report,
    Threads,
    calls_back,
    identity_of,
    unpacked,
)

_GIL_SECONDS = 50e-6  # for each point of a run. Threads help while they seldom queue for it
_SECONDS_FOR_PROCESSES = 2.5  # of work ahead; they take about half of that to start


class Local(Threads):
    """Runs that stay in compiled code share threads. Those that spend their time in Python get
    one thread, so a user's code never runs twice at once, and processes join it if there is time.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__(Daemons(), plan)
        self._calls_back = calls_back(plan)
        self._one_at_a_time = self._calls_back
        self._helped, self._may_ask = False, cores() > 1
        # A daemon process, such as a pool's worker, may have no children.
        self._may_spawn = self._may_ask and not multiprocessing.current_process().daemon
        # Trying the user's code must come before any run, so that it never runs twice at once.
        self._identity = identity_of(plan) if self._calls_back and self._may_spawn else None
        self._own: Pending | None = None
        self._remote: set[Pending] = set()
        self._helpers: Processes | None = None
        self._greeting: Future[None] | None = None

    @property
    def count(self) -> int:
        return cores() if self._helped or not self._one_at_a_time else 1

    def expect(self, seconds: float) -> None:
        if self._may_ask and self._one_at_a_time and seconds > _SECONDS_FOR_PROCESSES:
            self._may_ask = False
            if self._may_spawn:
                self._start_helpers()
        if self._greeting is not None and self._greeting.done():
            greeting, self._greeting = self._greeting, None
            self._helped = not greeting.exception()

    def _start_helpers(self) -> None:
        import loky

        record = (self._identity or identity_of(self.plan)).record()
        pool = loky.ProcessPoolExecutor(cores() - 1, initializer=_serve, initargs=(os.getpid(),))
        try:
            self._helpers = Processes(pool, self.plan, record)
            self._greeting = pool.submit(_greet, self._helpers.key, self._helpers.packed)
        except (ModelError, OSError):  # the thread here can do it all
            pool.shutdown(kill_workers=True)

    def submit(self, trials: list[Trial], again: bool) -> Pending:
        if self._helpers is None or not self._helped or self._own is None or self._own.done():
            self._own = self.executor.submit(self.attempt, trials)
            return self._own
        future = self._helpers.submit(trials, again)
        self._remote.add(future)
        return future

    def result(self, future: Pending) -> Report | None:
        if future in self._remote:
            self._remote.remove(future)
            if future.exception() is not None:  # the thread here can do what a helper could not
                self._helped = False
                return None
        report = future.result()
        if report is not None and self._may_ask and not self._calls_back:
            per_point = report.busy_seconds / (len(report.outcomes) * self.plan.points)
            self._one_at_a_time = per_point <= _GIL_SECONDS * cores()
        return report

    def close(self) -> None:
        super().close()
        if self._helpers is not None:
            pool: Any = self._helpers.executor
            pool.shutdown(kill_workers=True)


def _greet(key: str, packed: bytes) -> None:
    """In a helper: raise unless it would make the same runs."""
    unpacked(key, packed)


def _serve(parent: int) -> None:
    """In a helper: leave Ctrl-C to the parent, and do not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("bellmark").disabled = True
    if os.name == "posix":  # elsewhere a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
