"""What tells one call of `learn` or `compare` from another."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bellmark.base.files import PathLike
from bellmark.learning.learner import Job, Learner, Problem
from bellmark.storage.checkpoint import Checkpoint
from bellmark.storage.fingerprints import Describer

_PROBE_STEPS, _PROBED_LEARNERS = 500, 8


def identifying(
    problem: Problem, learners: Sequence[Learner], job: Job, **more: Any
) -> tuple[dict[str, Any], Callable[[], str]]:
    """The arguments of the call's `Identity`."""
    settings = {"problem": problem, "learner": list(learners), **vars(job), **more}
    return settings, partial(_behaviour, problem, learners[:_PROBED_LEARNERS], job)


def checkpoint_of(path: PathLike, *call: Any, **more: Any) -> Checkpoint:
    return Checkpoint(path, *identifying(*call, **more))


def _behaviour(problem: Problem, learners: Sequence[Learner], job: Job) -> str:
    """A digest of how the first steps turn out. A function may read anything, so it is tried."""
    outcomes: list[Any] = []
    for learner in learners:
        try:
            session = learner.start(problem, job)
            totals = session.advance(min(job.steps, _PROBE_STEPS), job.episodes)
            outcomes.append(Describer().digest([totals, session.snapshot()]))
        except Exception as error:  # the run itself will meet this, and report it
            outcomes.append(type(error).__name__)
    return Describer().digest(outcomes)
