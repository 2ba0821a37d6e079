"""`compare`: learners × settings × seeds."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from itertools import islice
from typing import Any

from bellmark.base.cluster import connect
from bellmark.base.errors import ModelError, check_count
from bellmark.base.files import PathLike
from bellmark.base.interrupts import Interrupted, held_interrupts
from bellmark.base.messages import Message, Remedy
from bellmark.base.progress import progress
from bellmark.environments.adapt import check_problem, playable
from bellmark.learning.learn import MAX_POINTS, budgeted, checked_learner, new_job, tabulated
from bellmark.learning.learner import Job, Learner, Problem
from bellmark.learning.running.identity import checkpoint_of
from bellmark.learning.running.training import NOTHING, marks
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.storage.checkpoint import Checkpoint
from bellmark.studies.dispatch import Dispatcher, Ledger
from bellmark.studies.evaluate import MAX_EPISODES
from bellmark.studies.fixed import FixedPolicy
from bellmark.studies.local import Local
from bellmark.studies.study import Failure, Study
from bellmark.studies.trials import Plan
from bellmark.studies.workers import Threads, sharing_the_gpu, workers_of, would_hang

MAX_SEEDS = 100_000
MAX_READINGS = 20_000_000

Learners = Learner | Mapping[Any, Learner | PolicyLike] | Iterable[Learner | PolicyLike]


def compare(
    problem: Problem,
    learners: Learners,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    seeds: int | Iterable[int] = 20,
    policy: PolicyLike | None = None,
    points: int = 50,
    rollouts: int = 20,
    executor: Executor | str | None = None,
    checkpoint: PathLike | None = None,
) -> Study:
    """Run every learner with every seed, on all cores. The result is the same wherever it runs.

    `learners` maps names to learners, or lists them; `variants` makes a grid of settings. A policy
    among them, such as `"random"`, is followed as a baseline. `seeds` is a count from 0, or a list.
    `steps`, `episodes`, `policy`, `points` and `checkpoint` are as in `learn`. If `problem` is a
    simulator, each final policy is judged by `rollouts` episodes. `executor` is a
    `concurrent.futures.Executor`, a Dask client or the address of a Dask scheduler.

    A run that fails is listed in `failures`, and the rest go on. Ctrl-C raises `Interrupted`,
    whose `partial` is the study so far.

    >>> entrants = {"learned": bm.QLearning(), "chance": "random"}
    >>> study = bm.compare(bm.problems.grid_4x3(), entrants, steps=20_000, seeds=10)
    >>> study.beats("learned", "chance").estimate
    1.0
    """
    check_problem(problem := playable(problem), "compare")
    named, seeds = _named(learners, problem), _seeds(seeds)
    with sharing_the_gpu():
        job = _common_job(problem, named, new_job(problem, 0, policy, False), steps, episodes)
    points = len(marks(job, NOTHING, check_count("points", points, 1, MAX_POINTS)))
    if len(named) * len(seeds) * points > MAX_READINGS:
        raise ModelError(
            f"Learners × seeds × points is over {MAX_READINGS:,}. Give fewer points or seeds."
        )
    rollouts = check_count("rollouts", rollouts, 0, MAX_EPISODES)
    plan = Plan(
        problem, tuple(named.values()), seeds, job, points, rollouts, checkpoint is not None
    )
    ledger, saver = Ledger(plan), None
    if checkpoint is not None:
        settings = {"seeds": seeds, "points": points, "rollouts": rollouts}
        saver = checkpoint_of(checkpoint, problem, plan.learners, job, **settings)
        vars(ledger).update(saver.read() or {})
        _save(ledger, saver)

    interrupted = _work(plan, ledger, executor, saver)
    study = _study(plan, named, ledger)
    if interrupted:
        kept = Remedy("The study so far is this exception's `partial`.").as_command("")
        said = Message(f"Stopped after {ledger.ended:,} runs.", saver.advice if saver else kept)
        raise Interrupted(said, study)
    if study.failures:
        logging.getLogger("bellmark").warning(
            "%d of %d runs failed. The first was %r with seed %d: %s",
            *(len(study.failures), study.finished.size, *study.failures[0]),
        )
    return study


def _work(plan: Plan, ledger: Ledger, executor: Any, saver: Checkpoint | None) -> bool:
    """Fill in the ledger, and say whether Ctrl-C came first."""
    with (
        _workers(executor, plan) as workers,
        progress("Comparing", len(plan.learners) * len(plan.seeds)) as report,
        held_interrupts() as interruption,
    ):
        dispatcher = Dispatcher(ledger, workers)
        try:
            while dispatcher.busy and not interruption.asked:
                dispatcher.step()
                report(ledger.ended)
                if saver is not None and saver.due:
                    _save(ledger, saver)
            interruption.heed()
            dispatcher.stop()
        finally:
            dispatcher.abandon()
            if saver is not None:
                _save(ledger, saver)
    return interruption.asked


@contextlib.contextmanager
def _workers(executor: Any, plan: Plan) -> Iterator[Threads]:
    with contextlib.ExitStack() as cleanup:
        if isinstance(executor, str):
            executor = cleanup.enter_context(contextlib.closing(connect(executor)))
        if would_hang(executor, plan):
            executor = None
            logging.getLogger("bellmark").warning(
                "This executor forks, which JAX does not survive, so Bellmark's own workers make "
                "the runs. To use yours, make it with multiprocessing.get_context('spawn')."
            )
        workers = Local(plan) if executor is None else workers_of(executor, plan)
        yield cleanup.enter_context(contextlib.closing(workers))


def _save(ledger: Ledger, saver: Checkpoint) -> None:
    # A file may not hold the user's states, but the runs that ended are only numbers.
    finished = ledger.ended == ledger.readings[0, ..., 0].size
    saver.write(vars(ledger), finished, otherwise=vars(ledger) | {"paused": {}})


def _study(plan: Plan, named: dict[str, Learner], ledger: Ledger) -> Study:
    names = list(named)
    failures = tuple(
        Failure(names[learner], plan.seeds[seed], message)
        for (learner, seed), message in sorted(ledger.failures.items())
    )
    measure = "error" if plan.predicts else "value"
    recorded = dict(zip(plan.columns, ledger.readings, strict=True))
    return Study(plan.problem, named, plan.seeds, plan.job, recorded, failures, measure)


def _named(learners: Learners, problem: Problem) -> dict[str, Learner]:
    if isinstance(learners, Mapping):
        pairs = [(str(name), each) for name, each in learners.items()]
    else:
        listed = isinstance(learners, Iterable) and not isinstance(learners, str)
        group: Any = learners if listed else [learners]
        pairs = [(_name_of(each), each) for each in group]
    named = {name: _entrant(each, problem) for name, each in pairs}
    if not named:
        raise ModelError("Give at least one learner, as in [QLearning(), Sarsa()].")
    if len(named) < len(pairs):
        raise ModelError("Two learners have the same name. Name them in a mapping, or drop one.")
    return named


def _name_of(entrant: Any) -> str:
    if isinstance(entrant, str):
        return entrant
    return getattr(entrant, "__name__", None) or repr(entrant).removesuffix("()")


def _entrant(given: Any, problem: Problem) -> Learner:
    if isinstance(given, Learner | type):
        return checked_learner(given)
    return FixedPolicy(policy=tabulated(as_policy(given, problem), problem))


def _seeds(seeds: int | Iterable[int]) -> tuple[int, ...]:
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        return tuple(range(check_count("seeds", seeds, 1, MAX_SEEDS)))
    listed = tuple(check_count("seed", each, 0, 2**64) for each in islice(seeds, MAX_SEEDS + 1))
    check_count("The number of seeds", len(listed), 1, MAX_SEEDS)
    if len(set(listed)) < len(listed):
        raise ModelError("A seed is listed twice, so its run would count twice. List each once.")
    return listed


def _common_job(
    problem: Problem, named: dict[str, Learner], job: Job, steps: int | None, episodes: int | None
) -> Job:
    """One budget for all. A learner that cannot serve the problem is refused before any runs."""
    jobs = [budgeted(job, problem, each, NOTHING, steps, episodes) for each in named.values()]
    job = dataclasses.replace(jobs[0], steps=max(each.steps for each in jobs))
    for name, learner in named.items():
        try:
            learner.start(problem, job)
        except ModelError as error:
            raise ModelError(f"Learner {name!r}:", error.message) from error
    return job
