"""A session driven in short slices, with its curve recorded on the way."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem, Totals

_SLICE_SECONDS = 0.05
NOTHING = Totals(0, 0, 0.0, 0.0)


class Training:
    """Goes from `origin` to the end of `job`, and records every mark but the last.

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
    ) -> None:
        self.session, self.job, self.stride = learner.start(problem, job), job, stride
        self.marks, self.totals = marks(job, origin, points), origin
        self.recorded: list[Totals] = []
        self.estimates: list[Estimates | None] = []

    @property
    def finished(self) -> bool:
        return self.totals.steps >= self.job.steps or self.totals.episodes >= self.job.episodes

    def slices(self) -> Iterator[Totals]:
        """Spend the budget. At each yield the session is between steps, and can be saved."""
        advance, clock, size = self.session.advance, time.perf_counter, self.session.first_slice
        while not self.finished:
            steps, episodes = self.marks[len(self.recorded)]
            totals, before = self.totals, self.totals.steps
            if before < steps and totals.episodes < episodes:
                began = clock()
                self.totals = totals = advance(min(steps, before + size), episodes)
                pace = (totals.steps - before) / (clock() - began + 1e-9)
                size = max(1, min(int(pace * _SLICE_SECONDS), 64 * size))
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
        }

    def resume(self, state: dict[str, Any]) -> None:
        self.restore(state["snapshot"])
        *self.recorded, self.totals = (Totals(*each) for each in state["totals"])
        self.estimates = list(state["estimates"])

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


def marks(job: Job, origin: Totals, points: int) -> list[tuple[int, int]]:
    """Evenly spaced totals of steps and episodes at which to record."""
    by_episodes = job.episodes < UNLIMITED
    first, last = (origin.episodes, job.episodes) if by_episodes else (origin.steps, job.steps)
    count = min(points, last - first)
    spaced = [first + (last - first) * point // count for point in range(1, count + 1)]
    return [(job.steps, mark) if by_episodes else (mark, UNLIMITED) for mark in spaced]


def _fits(own: Any, saved: Any) -> bool:
    """Whether the arrays that both hold have the same fields."""
    if isinstance(own, dict) and isinstance(saved, dict):
        return all(_fits(own[name], saved[name]) for name in own.keys() & saved.keys())
    return not isinstance(own, np.ndarray) or own.dtype.names == saved.dtype.names
