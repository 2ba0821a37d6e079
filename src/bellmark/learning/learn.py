"""`learn`: run a learner in slices, for progress and a prompt Ctrl-C."""

import dataclasses
import time
from collections.abc import Iterator

from bellmark.learning.curve import CurveRecorder
from bellmark.learning.explain import DEFAULT_UPDATES, MAX_UPDATES
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem, Session, Totals
from bellmark.learning.run import Run
from bellmark.learning.worlds.log import joined, replayed_episodes
from bellmark.model.errors import ModelError, check_count
from bellmark.model.log import Log
from bellmark.model.policy import PolicyLike, as_policy
from bellmark.model.progress import progress

_SLICE_SECONDS = 0.05
MAX_POINTS = 1_000_000


def learn(
    problem: Problem,
    learner: Learner | Run | None = None,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    policy: PolicyLike | None = None,
    explain: bool | int = False,
    points: int = 100,
) -> Run:
    """Learn by trial on a model or simulator, or by replaying a log. A seed fixes the result.

    `learner` is `QLearning()` unless given. An earlier `Run` in its place is continued, with its
    own seed and policy: for more steps of the same problem, or with the rows of another log.
    Learning stops after `steps` or `episodes`, whichever comes first; a log is by default
    replayed once. `policy` is followed in place of the learner's own choices. `explain` keeps
    the first updates (200, or a number) in `run.trace`. `points` is the length of `run.curve`.
    """
    if not isinstance(problem, Problem):
        raise ModelError(f"learn needs an MDP, a Simulator or a Log, not {problem!r}.")
    recorder = CurveRecorder(problem, check_count("points", points, 1, MAX_POINTS))
    earlier = learner if isinstance(learner, Run) else None
    if earlier is not None and problem is not earlier.problem:
        problem = recorder.problem = _with_more_data(earlier, problem)
    if earlier is None:
        learner, job = _checked(learner), _job(seed, policy, explain)
    else:
        learner, job = earlier.learner, earlier.job
    resumed = earlier if earlier is not None and problem is earlier.problem else None
    done = resumed.curve.totals[-1] if resumed else Totals(0, 0, 0.0, 0.0)
    job = _budgeted(job, problem, learner, done, steps, episodes)

    session = learner.start(problem, job)
    if resumed is not None:
        session.restore(resumed.snapshot)
        recorder.totals += resumed.curve.totals
        recorder.estimates += resumed.curve.estimates
    by_steps = job.steps < UNLIMITED
    with progress("Learning", job.steps if by_steps else job.episodes) as report:
        for totals in _slices(session, job, done, recorder):
            report(totals.steps if by_steps else totals.episodes)
    estimates = session.finish()
    curve = recorder.finish(totals, estimates)
    return Run(problem, learner, job, estimates, curve, session.trace(), session.snapshot())


def _slices(session: Session, job: Job, done: Totals, recorder: CurveRecorder) -> Iterator[Totals]:
    """Spend the budget, recording evenly spaced points. The last is left to the caller."""
    totals, size = done, 16
    for steps, episodes in _marks(job, done, recorder.points):
        while totals.steps < steps and totals.episodes < episodes:
            began, before = time.perf_counter(), totals.steps
            totals = session.advance(min(steps, before + size), episodes)
            pace = (totals.steps - before) / max(time.perf_counter() - began, 1e-9)
            size = max(1, min(int(pace * _SLICE_SECONDS), 64 * size))
            yield totals
        if totals.steps >= job.steps or totals.episodes >= job.episodes:
            return
        recorder.record(session, totals)


def _marks(job: Job, done: Totals, points: int) -> Iterator[tuple[int, int]]:
    """The totals of steps and episodes at which to record."""
    by_episodes = job.episodes < UNLIMITED
    first, last = (done.episodes, job.episodes) if by_episodes else (done.steps, job.steps)
    count = min(points, last - first)
    for point in range(1, count + 1):
        mark = first + (last - first) * point // count
        yield (job.steps, mark) if by_episodes else (mark, UNLIMITED)


def _checked(learner: object) -> Learner:
    if learner is None:
        from bellmark.learning.learners.q_learning import QLearning

        return QLearning()
    if not isinstance(learner, Learner):
        raise ModelError(f"Give a learner with its brackets, as in QLearning(), not {learner!r}.")
    return learner


def _job(seed: int, policy: PolicyLike | None, explain: bool | int) -> Job:
    shown = DEFAULT_UPDATES * explain if isinstance(explain, bool) else explain
    return Job(
        check_count("seed", seed, 0, 2**64),
        UNLIMITED,
        UNLIMITED,
        None if policy is None else as_policy(policy),
        check_count("explain", shown, 0, MAX_UPDATES),
    )


def _budgeted(
    job: Job,
    problem: Problem,
    learner: Learner,
    done: Totals,
    steps: int | None,
    episodes: int | None,
) -> Job:
    if steps is None and episodes is None:
        if isinstance(problem, Log):
            episodes = replayed_episodes(problem)
        else:
            steps = learner.default_steps(problem)

    def total(name: str, more: int | None, so_far: int) -> int:
        return UNLIMITED if more is None else so_far + check_count(name, more, 1, UNLIMITED // 2)

    return dataclasses.replace(
        job,
        steps=total("steps", steps, done.steps),
        episodes=total("episodes", episodes, done.episodes),
    )


def _with_more_data(earlier: Run, problem: Problem) -> Problem:
    """New rows may add states and actions to the table, so the joined log is replayed whole."""
    if isinstance(problem, Log) and isinstance(earlier.problem, Log):
        return joined(earlier.problem, problem)
    raise ModelError("A run goes on with its own problem: learn(run.problem, run, steps=...).")
