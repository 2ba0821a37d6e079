"""Handing runs to workers in batches, and keeping what comes back."""

import time
from collections import deque
from concurrent.futures import FIRST_COMPLETED, wait
from typing import Any

import numpy as np

from bellmark.base.errors import BellmarkError
from bellmark.base.messages import Remedy
from bellmark.studies.trials import Outcome, Plan, Trial
from bellmark.studies.workers import Pending, Threads

_BATCH_SECONDS, _STARTING_SECONDS = 0.2, 1.0


class Ledger:
    """What is known of each run. It does not depend on the order in which they end."""

    def __init__(self, plan: Plan) -> None:
        shape = len(plan.columns), len(plan.learners), len(plan.seeds), plan.points
        self.readings = np.full(shape, np.nan)
        self.failures: dict[tuple[int, int], str] = {}
        self.paused: dict[tuple[int, int], Any] = {}
        self.ended = 0

    def enter(self, trial: Trial, outcome: Outcome) -> None:
        place = trial.learner, trial.seed
        if isinstance(outcome, Trial):
            self.paused[place] = outcome.state
            return
        self.paused.pop(place, None)
        self.ended += 1
        if isinstance(outcome, str):
            self.failures[place] = outcome
        else:
            self.readings[:, trial.learner, trial.seed] = outcome

    def waiting(self) -> deque[Trial]:
        places: Any = map(tuple, np.argwhere(np.isnan(self.readings[0, ..., -1])).tolist())
        left = (at for at in places if at not in self.failures)
        return deque(Trial(at[0], at[1], self.paused.get(at)) for at in left)


class Dispatcher:
    """Keeps every worker busy. Quick runs go in batches, and slow ones one by one."""

    def __init__(self, ledger: Ledger, workers: Threads) -> None:
        self.ledger, self.workers, self.waiting = ledger, workers, ledger.waiting()
        self.running: dict[Pending, list[Trial]] = {}
        self._seconds: dict[int, float] = {}
        """How long a run of each learner takes, once that has been seen."""
        self._latest, self._began = 0.0, time.monotonic()

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.running)

    def step(self) -> None:
        # Until a second run ends, the time may have gone to compiling.
        waited = time.monotonic() - self._began
        self.workers.expect(len(self.waiting) * (self._latest or waited - _STARTING_SECONDS))
        while self.waiting and len(self.running) < self.workers.depth * self.workers.count:
            batch = self._batch()
            self.running[self.workers.submit(batch, again=False)] = batch
        for future in wait(self.running, 0.05, FIRST_COMPLETED).done:
            self._collect(future)

    def stop(self) -> None:
        """Keep whatever the workers can hand back at once."""
        self.workers.stop.set()
        for future in wait(self.running, 0.3).done:
            if not future.cancelled() and future.exception() is None and future.result():
                self._collect(future)

    def abandon(self) -> None:
        for future in self.running:
            future.cancel()

    def _batch(self) -> list[Trial]:
        learner = self.waiting[0].learner
        # A learner not yet timed is taken to be far slower than the last.
        quick = _BATCH_SECONDS / self._seconds.get(learner, 100 * self._latest or np.inf)
        size = min(quick, len(self.waiting) / (2 * self.workers.count))
        batch = [self.waiting.popleft()]
        while len(batch) + 1 <= size and self.waiting[0].learner == learner:
            batch.append(self.waiting.popleft())
        return batch

    def _collect(self, future: Pending) -> None:
        batch = self.running.pop(future)
        try:
            report = self.workers.result(future)
        except Exception as error:
            raise BellmarkError(
                f"The workers failed ({type(error).__name__}: {error}).",
                Remedy("With {checkpoint}, the same call keeps the runs that end.", checkpoint=...),
            ) from error
        if report is None:
            self.running[self.workers.submit(batch, again=True)] = batch
            return
        each = report.seconds / len(batch) + 1e-9
        self._latest = each if self._seconds else 0.0
        self._seconds[batch[0].learner] = each
        for trial, outcome in zip(batch, report.outcomes, strict=True):
            self.ledger.enter(trial, outcome)
            if isinstance(outcome, Trial):
                self.waiting.appendleft(outcome)
