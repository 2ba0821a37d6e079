"""The learner for a problem, where none is given."""

import importlib.util
from typing import Any

from bellmark.environments.adapt import adapt
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem
from bellmark.learning.learners.model_based import ModelBased
from bellmark.learning.learners.q_learning import QLearning
from bellmark.learning.learners.sarsa import Sarsa
from bellmark.learning.linear.bases import Tiles
from bellmark.learning.tabular.growing import unrounded_numbers
from bellmark.model.simulator import Simulator
from bellmark.states.labels import Labels, as_label, hashable

_PROBES = 200, 4_000, 20_000  # steps
_MANY_PARTS = 64


def choose(problem: Problem, job: Job, budget: int) -> tuple[Learner, str]:
    """The learner, and why. No more of a `budget` than is needed goes on finding out."""
    if not isinstance(problem, Simulator):
        recurs, why = True, "the states are listed"
    elif (features := getattr(problem, "features", None)) and not problem.objective.average:
        return QLearning(features=features), "the problem has features of its own"
    elif problem.continuous:
        recurs, why = False, "the states are real numbers"
    else:
        recurs, why = _states_recur(problem, budget)
    if recurs and job.explain:
        return QLearning(), f"{why}, and its updates can be explained"
    if recurs and not problem.objective.average and _masks_vary(problem):
        return QLearning(), "its masks vary between visits, which would scatter the counts"
    if recurs or problem.objective.average:
        return ModelBased(), why
    if job.policy is not None or job.explain:
        return QLearning(features=Tiles()), f"{why}, and a network neither follows nor explains"
    if not all(map(importlib.util.find_spec, ("jax", "optax"))):
        return Sarsa(features=Tiles(), lam=0.9), f"{why}, and a network needs JAX"
    from bellmark.learning.neural.pqn import PQN

    return PQN(), why


def _masks_vary(problem: Any) -> bool:
    if not (getattr(problem, "hidden_state", False) and problem.has_masks()):
        return False
    session: Any = ModelBased().start(problem, Job(0, _PROBES[0], UNLIMITED))
    session.advance(_PROBES[0], UNLIMITED)
    return session.space.layout.has_masks()


def _states_recur(simulator: Any, budget: int) -> tuple[bool, str]:
    """Whether a table will do, and why."""
    adapter: Any = adapt(simulator)
    spent, longest = 0, simulator.longest_episode or 1000  # a trap must not pass for the whole
    for steps in [each for each in _PROBES if each <= max(budget, _PROBES[0])]:
        met, spent = [as_label(hashable(x)) for x in adapter.sample(steps, longest)], spent + steps
        states = Labels(dict.fromkeys(met))
        new = (len(states) - len(set(met[: len(met) // 2]))) / (len(met) / 2)
        parts, reals = len(states.space.parts), unrounded_numbers(states)
        seen = f"in {spent:,} steps of random play"
        if new < 0.1 and reals < steps / 8:
            return True, f"states recurred {seen}"
        if reals > _PROBES[1] / 2 or (parts > _MANY_PARTS and new > 0.5):
            break
        if parts < 2 and not reals:  # that gives a network nothing to go on
            return True, f"each state was a single label {seen}"
    else:
        if reals < steps / 8 and (new < 0.9 or steps < _PROBES[-1]):
            return True, f"the states looked few enough to count {seen}"
    return False, f"states seldom recurred {seen}"
