"""The evidence on a run. None of it is gathered until it is asked for."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.interval import Interval
from bellmark.environments.adapt import adapt
from bellmark.learning.estimates import Estimates, TableEstimates
from bellmark.learning.learner import UNLIMITED, Job, Problem, Session
from bellmark.learning.learners.model_based import ModelBased
from bellmark.learning.running.gap_bound import SETTLED, GapBound, gap_bound
from bellmark.learning.running.training import Training
from bellmark.learning.tabular.rounds import RoundSession
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import uniform_policy
from bellmark.planning.analysis.rollouts import Evaluator, Rollouts, by_rollouts, step_cap
from bellmark.planning.evaluation import Evaluation, evaluate_exactly

_FEWEST_STEPS, _MOST_STEPS = 50_000, 2_000_000  # for each policy that is played
_FEWEST_EPISODES, _MOST_EPISODES, _PILOT, _STARTS = 20, 10_000, 3, 100


class Earnings(NamedTuple):
    """What a policy earns, beside three other figures."""

    evaluation: Evaluation
    chance: Interval
    """What random play earns."""
    over_chance: Interval
    progress: Interval | None
    """The gain over the policy that the run had about halfway."""
    claim: float
    """What the learned values say that the start is worth."""
    steps: int


def exact_earnings(run: Any) -> Earnings:
    mdp, halfway = run.problem, run.curve.halfway
    own, chance = (evaluate_exactly(mdp, x) for x in (run.policy, uniform_policy(mdp.choices)))

    def over(other: Evaluation) -> Interval:
        return Interval(*[mdp.objective.sign * (own.start_value - other.start_value)] * 3)

    progress = halfway and over(evaluate_exactly(mdp, halfway.policy))
    starts = np.flatnonzero(mdp.start)
    if len(starts) > _MOST_EPISODES:  # evenly through the start's probability
        starts = mdp.start.cumsum().searchsorted((np.arange(_MOST_EPISODES) + 0.5) / _MOST_EPISODES)
    weights = mdp.start[starts] if len(starts) < _MOST_EPISODES else None
    claim = _claim(run, mdp.states.take(starts), weights)
    return Earnings(own, chance.interval, over(chance), progress, claim, 0)


def played_earnings(run: Any, episodes: int | None = None) -> Earnings:
    """From new `episodes`: by default as many as take a quarter of the run's steps, or so."""
    problem, policy, halfway = run.problem, run.policy, run.curve.halfway
    earlier = halfway.policy if halfway and not halfway.per_state else None
    budget, spent = min(max(run.steps // 4, _FEWEST_STEPS), _MOST_STEPS), 0

    def affordable(player: Policy | None, steps: int) -> int:
        nonlocal spent
        (pilot := Evaluator(problem, player, run.seed)).play(_PILOT, step_cap(problem))
        spent += pilot.steps
        return min(max(steps * _PILOT // max(pilot.steps, 1), _FEWEST_EPISODES), _MOST_EPISODES)

    found = by_rollouts(problem, policy, episodes or affordable(policy, budget), run.seed)
    few = min(found.episodes or 1, max((found.episodes or 1) // 5, _FEWEST_EPISODES))
    if not episodes and (more := _episodes_to_sharpen(run, found)):
        spent += found.steps
        found = by_rollouts(problem, policy, more, run.seed)
    others: Any = [
        by_rollouts(problem, policy, min(few, affordable(other, budget // 5)), run.seed, (other,))
        for other in [None, *[earlier] * (earlier is not None)]
    ]
    simulator, rng = problem.fork(), np.random.default_rng(run.seed)
    claim = _claim(run, [simulator.reset(rng) for _ in range(_STARTS)])
    progress = None if earlier is None else others[1].improvement
    spent += found.steps + sum(each.steps for each in others)
    return Earnings(found, others[0].baseline, others[0].improvement, progress, claim, spent)


def _episodes_to_sharpen(run: Any, found: Rollouts) -> int:
    """Enough to know the value to 1%, or 0 if that is not needed or cannot be afforded.

    Only a table plays as fast as it learns. It gets the run's steps, or tenfold if compiled.
    """
    value, played = found.interval, found.episodes or 1
    error, aim = (value.high - value.low) / 2, SETTLED * abs(value.estimate)
    if not (isinstance(run.estimates, TableEstimates) and aim < error < np.inf):
        return 0
    steps = run.steps * (10 if adapt(run.problem, steps=10 * run.steps).compiled else 1)
    times = min(min(steps, _MOST_STEPS) / found.steps, (error / aim) ** 2 if aim else np.inf)
    more = min(round(times * played), _MOST_EPISODES)
    return more if more >= 2 * played else 0


def _claim(run: Any, starts: Any, weights: np.ndarray | None = None) -> float:
    if run.problem.objective.average:
        return np.nan if run.gain is None else run.gain
    values, weights = (
        np.full(len(starts), np.nan),
        np.ones(len(starts)) if weights is None else weights,
    )
    for at, state in enumerate(starts):
        with contextlib.suppress(ModelError):  # it was never met
            values[at] = run.value(state)
    known = np.isfinite(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else np.nan


def bound_of(session: Session, problem: Problem, job: Job, steps: int) -> tuple[GapBound, int]:
    """That of a session which has taken so many `steps`; and how many more it took to find."""
    if isinstance(session, RoundSession) and not session.space.layout.has_masks():  # type: ignore[attr-defined]
        return gap_bound(session), 0
    return bound_by_exploring(session.estimates(), problem, job, steps)


def bound_by_exploring(
    estimates: Estimates, problem: Problem, job: Job, steps: int
) -> tuple[GapBound, int]:
    """A learner that keeps no counts is judged by those of as many new steps of `ModelBased`."""
    seed = int(np.random.SeedSequence(job.seed, spawn_key=(2**31,)).generate_state(1)[0])
    training = Training(problem, ModelBased(), Job(seed, steps, UNLIMITED), 1, 0)
    for _ in training.slices():
        pass
    session: Any = training.session
    choices = session.estimates().choices
    weights = session.space.layout.spread(estimates.policy.weights_on(choices))
    return gap_bound(session, weights), steps
