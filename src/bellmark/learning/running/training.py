"""A session driven in short slices, with its curve recorded on the way."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem, Session, Totals

_SLICE_SECONDS, _FIRST_MARK = 0.05, 100
NOTHING = Totals(0, 0, 0.0, 0.0)


class Goal(NamedTuple):
    """What may end a run before its budget does."""

    reached: Callable[[Session, int], str] | None = None
    """Given the steps so far, why to stop, or nothing. It is asked whenever they have doubled."""
    first_check: int = UNLIMITED
    seconds: float = math.inf
    is_open: bool = False
    """Whether the budget is only a cap, so that points are best spread over orders of magnitude."""


class Training:
    """Goes from `origin` to the end of `job` or to its `goal`, and records every mark but the last.

    Estimates are kept at every `stride`-th mark, or never if that is 0.
    """

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        job: Job,
        points: int,
        stride: int,
        origin: Totals = NOTHING,
        goal: Goal = Goal(),  # noqa: B008
    ) -> None:
        self._began = time.monotonic()
        self.session, self.job, self.stride = learner.start(problem, job), job, stride
        self.marks, self.totals, self.goal = marks(job, origin, points, goal.is_open), origin, goal
        self.recorded: list[Totals] = []
        self.estimates: list[Estimates | None] = []
        self.stopped = ""
        """Why it ended early."""

    @property
    def finished(self) -> bool:
        spent = self.totals.steps >= self.job.steps or self.totals.episodes >= self.job.episodes
        return spent or bool(self.stopped)

    def slices(self) -> Iterator[Totals]:
        """Spend the budget. At each yield the session is between steps, and can be saved."""
        advance, clock, size = self.session.advance, time.perf_counter, self.session.first_slice
        goal = self.goal
        while not self.finished:
            steps, episodes = self.marks[len(self.recorded)]
            totals, before = self.totals, self.totals.steps
            if before < steps and totals.episodes < episodes:
                began = clock()
                check = goal.first_check << (before // goal.first_check).bit_length()
                self.totals = totals = advance(min(steps, before + size, check), episodes)
                pace = (totals.steps - before) / (clock() - began + 1e-9)
                size = max(1, min(int(pace * _SLICE_SECONDS), 64 * size))
                if goal.reached and totals.steps >= check and not self.finished:
                    self.stopped = goal.reached(self.session, totals.steps)
                if time.monotonic() - self._began >= goal.seconds and not self.finished:
                    self.stopped = f"after {goal.seconds:g} second{'s' * (goal.seconds != 1)}"
            if (totals.steps >= steps or totals.episodes >= episodes) and not self.finished:
                keep = self.stride and (len(self.recorded) + 1) % self.stride == 0
                self.estimates.append(self.session.estimates() if keep else None)
                self.recorded.append(totals)
            yield totals

    def state(self) -> dict[str, Any]:
        """All that `resume` needs. It is good until the next slice."""
        return {
            "snapshot": self.session.snapshot(),
            "totals": [tuple(each) for each in (*self.recorded, self.totals)],
            "estimates": self.estimates,
            "stopped": self.stopped,
            "seconds": time.monotonic() - self._began,
        }

    def resume(self, state: dict[str, Any]) -> None:
        self.restore(state["snapshot"])
        *self.recorded, self.totals = (Totals(*each) for each in state["totals"])
        self.estimates = list(state["estimates"])
        self.stopped, self._began = state["stopped"], time.monotonic() - state["seconds"]

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Put the learner's state back, unless another version of Bellmark laid it out."""
        try:
            self.session.restore(snapshot)
            fits = _fits(self.session.snapshot(), snapshot)
        except ModelError:
            raise
        except (LookupError, TypeError, ValueError):
            fits = False
        if not fits:
            raise ModelError(
                "The learner's inner state was saved by another version of Bellmark, so this one "
                "cannot go on from it. Learn afresh, or go on with that version."
            )


def marks(job: Job, origin: Totals, points: int, geometric: bool = False) -> list[tuple[int, int]]:
    """Totals of steps and episodes at which to record, evenly spaced unless `geometric`."""
    by_episodes = job.episodes < UNLIMITED
    first, last = (origin.episodes, job.episodes) if by_episodes else (origin.steps, job.steps)
    count = min(points, last - first)
    spaced = [first + (last - first) * point // count for point in range(1, count + 1)]
    if geometric:
        more = np.geomspace(last - first, min(_FIRST_MARK, last - first), count).round()
        spaced = [first + int(each) for each in np.unique(more)]
    return [(job.steps, mark) if by_episodes else (mark, UNLIMITED) for mark in spaced]


def _fits(own: Any, saved: Any) -> bool:
    """Whether the arrays that both hold have the same fields."""
    if isinstance(own, dict) and isinstance(saved, dict):
        return all(_fits(own[name], saved[name]) for name in own.keys() & saved.keys())
    return not isinstance(own, np.ndarray) or own.dtype.names == saved.dtype.names
