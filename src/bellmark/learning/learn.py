"""`learn`: one run, from its arguments to its result."""

import dataclasses
import logging
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_count
from bellmark.base.files import PathLike
from bellmark.base.interrupts import Interrupted, held_interrupts
from bellmark.base.messages import Message, Remedy, Setting
from bellmark.base.progress import progress
from bellmark.environments.adapt import check_problem, playable
from bellmark.environments.log import joined, replayed_episodes
from bellmark.learning.explain import DEFAULT_UPDATES, MAX_UPDATES
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem, Totals
from bellmark.learning.run import Run
from bellmark.learning.running.aim import Aim
from bellmark.learning.running.choosing import choose
from bellmark.learning.running.curve import Curve, keeping_stride
from bellmark.learning.running.grading import Grader
from bellmark.learning.running.identity import checkpoint_of
from bellmark.learning.running.training import NOTHING, Training
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.storage.checkpoint import Checkpoint
from bellmark.storage.fingerprints import alike

MAX_POINTS = 1_000_000


def learn(
    problem: Problem,
    learner: Learner | Run | None = None,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seconds: float | None = None,
    tol: float | None = None,
    seed: int | None = None,
    policy: PolicyLike | None = None,
    explain: bool | int = False,
    points: int = 100,
    checkpoint: PathLike | None = None,
) -> Run:
    """Learn by trial on a model or simulator, or by replaying a log. `seed` (0) fixes the result.

    With no `learner`, one is chosen for the `problem`, and with no budget it goes on until the
    answer is settled or a cap is reached. An earlier `Run` in its place is continued, with its own
    seed and policy: for more steps of the same problem, or with the rows of another log.

    Learning stops after `steps`, `episodes` or `seconds`, whichever comes first; a log is by
    default replayed once. With `tol`, it stops once `run.gap_bound` is at most that, and raises
    `ConvergenceError` if the budget ends first. `policy` is followed in place of the learner's own
    choices. `explain` keeps the first updates (200, or a number) in `run.trace`. `points` is the
    most that `run.curve` has.

    With `checkpoint`, the work is saved there every few seconds, and the same call takes it up
    again. Ctrl-C raises `Interrupted`, whose `partial` is the run so far.

    >>> run = bm.learn(bm.problems.grid_4x3())
    >>> run.learner, run.verdict
    (ModelBased(), 'Settled: the policy earns 0.7053, and none does better.')
    """
    check_problem(problem := playable(problem), "learn")
    points = check_count("points", points, 1, MAX_POINTS)
    job, earlier, choice = new_job(problem, 0 if seed is None else seed, policy, explain), None, ""
    if isinstance(learner, Run):
        _check_continuation(learner, job, seed is not None)
        problem = _continued_problem(learner, problem)
        earlier = learner if problem is learner.problem else None
        job, choice, learner = learner.job, learner.choice, learner.learner
    elif learner is None:
        budget = UNLIMITED if steps is None else check_count("steps", steps, 1, UNLIMITED // 2)
        learner, choice = choose(problem, job, budget)
        logging.getLogger("bellmark").info("Learning with %r, since %s.", learner, choice)
    learner = checked_learner(learner)
    before = earlier.curve if earlier else Curve(problem)
    origin = before.totals[-1] if earlier else NOTHING
    aim = Aim(problem, learner, job, tol, seconds, bool(choice), (steps, episodes) != (None, None))
    job = budgeted(job, problem, learner, origin, steps if aim.cap is None else aim.cap, episodes)

    stride = keeping_stride(problem, points, learner) or aim.halfway_stride(points)
    training = Training(problem, learner, job, points, stride, origin, aim.goal)
    aim.check(training.session)
    if earlier is not None:
        training.restore(_snapshot_of(earlier))
    saver = None
    if checkpoint is not None:
        more = {"points": points, "history": origin, "tol": tol, "seconds": seconds}
        saver = checkpoint_of(checkpoint, problem, [learner], job, **more)
    interrupted = _train(training, saver)

    session, steps = training.session, training.totals.steps
    estimates = session.finish() if training.finished else session.estimates()
    totals = *before.totals, *training.recorded, training.totals
    curve = Curve(problem, totals, (*before.estimates, *training.estimates, estimates))
    parts = estimates, curve.thinned(), session.trace(), session.snapshot()
    run = Run(problem, learner, job, *parts, choice, aim.stopped(training), aim.findings(steps))
    if interrupted:
        vars(run)["shows_verdict"] = False
        kept = Remedy("The run so far is this exception's `partial`.").as_command("")
        stopped = Message(f"Stopped after {steps:,} steps.", saver.advice if saver else kept)
        raise Interrupted(stopped, run)
    aim.require(run)
    return run


def _train(training: Training, saver: Checkpoint | None) -> bool:
    """Spend the budget, and say whether Ctrl-C came first."""
    if saver is not None and (state := saver.read()) is not None:
        training.resume(state)
    elif saver is not None:  # a path that cannot be written should show before the work
        saver.write(training.state())
    job = training.job
    by_steps = job.steps < UNLIMITED
    budget = None if training.goal.is_open else job.steps if by_steps else job.episodes
    with progress("Learning", budget) as report, held_interrupts() as interruption:
        for totals in training.slices():
            if interruption.asked:
                break
            report(totals.steps if by_steps else totals.episodes)
            if saver is not None and saver.due:
                saver.write(training.state())
        interruption.heed()
        if saver is not None:
            saver.write(training.state(), training.finished)
    return interruption.asked


def checked_learner(learner: object) -> Learner:
    if not isinstance(learner, Learner):
        raise ModelError(f"Give a learner with its brackets, as in QLearning(), not {learner!r}.")
    return learner


def new_job(problem: Problem, seed: int, policy: PolicyLike | None, explain: bool | int) -> Job:
    limit, horizon = getattr(problem, "max_steps", None), problem.objective.horizon
    if limit and horizon and limit < horizon:
        raise ModelError(
            f"Episodes are cut after {limit:,} steps, so the later stages of the horizon, "
            f"{horizon:,}, could never be learned.",
            Remedy("Leave out {max_steps}, or shorten the horizon.", max_steps=...),
        )
    shown = DEFAULT_UPDATES * explain if isinstance(explain, bool) else explain
    return Job(
        check_count("seed", seed, 0, 2**64),
        UNLIMITED,
        UNLIMITED,
        None if policy is None else tabulated(as_policy(policy, problem), problem),
        check_count("explain", shown, 0, MAX_UPDATES),
    )


def tabulated(policy: Policy, problem: Problem) -> Policy:
    """On a model a function is asked once for each state, and its answers can then be saved."""
    if type(policy) is not Policy or not (grader := Grader.of(problem)):
        return policy
    problem = grader.mdp
    weights = policy.weights_on(problem.choices)
    certain = np.isin(weights, (0, 1)).all()
    return TablePolicy(problem.choices, problem.choices.best_pairs(weights) if certain else weights)


def budgeted(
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


def _check_continuation(earlier: Run, asked: Job, seeded: bool) -> None:
    own = earlier.job
    changed = {
        "seed": seeded and asked.seed != own.seed,
        "policy": asked.policy is not None and not alike(asked.policy, own.policy),
        "explain": asked.explain not in (0, own.explain),
    }
    for name in filter(changed.get, changed):
        raise ModelError(
            f"A run goes on with the {name} that it began with.",
            Remedy("Leave out {}, or start afresh.", Setting(name)),
        )


def _continued_problem(earlier: Run, problem: Problem) -> Problem:
    """New rows may add states and actions to the table, so the joined log is replayed whole."""
    if problem is earlier.problem:
        return problem
    if isinstance(problem, Log) and isinstance(earlier.problem, Log):
        return joined(earlier.problem, problem)
    if isinstance(problem, MDP) and alike(problem, earlier.problem):  # as after `load`
        return earlier.problem
    raise ModelError("A run goes on with its own problem, which is run.problem.")


def _snapshot_of(run: Run) -> dict[str, Any]:
    if run.snapshot is None:
        raise ModelError("This run was saved without the learner's inner state. Learn afresh.")
    return run.snapshot
