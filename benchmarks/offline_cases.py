"""Known models, ways of behaving in them, and exact judgement of advice drawn from their logs."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from joblib import Parallel, delayed

import bellmark as bm
from bellmark.base.arrays import number_keys
from bellmark.model.choices import Choices
from bellmark.model.policies.table import TablePolicy
from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.table.empirical import EmpiricalModel
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.states.labels import Labels

SIZES = (30, 100, 300, 1_000, 3_000, 10_000, 30_000)
GOOD, POOR = ("near-best", "softmax", "expert"), ("uniform", "habit", "haphazard")


def on_every_core(work: Callable, jobs: Iterable) -> Iterator:
    """The results in order, from processes of one thread each."""
    return Parallel(-1, return_as="generator", batch_size=1)(map(delayed(work), jobs))


def treatment(seed: int, levels: int = 8, visits: int = 6, drugs: int = 3) -> bm.MDP:
    """Health drifts over a few visits, and the only reward is the outcome at the last."""
    drift = np.random.default_rng(seed).dirichlet([2, 2, 2], (levels, drugs))

    def outcomes(state, drug):
        visit, health = state
        for change, share in zip((-1, 0, 1), drift[health, drug], strict=True):
            new = min(max(health + change, 0), levels - 1)
            last = visit + 1 == visits
            yield share, (visit + 1, new), float(last and new >= levels // 2), last

    start = {(0, health): 1 / 3 for health in (2, 3, 4)}
    return bm.from_function(outcomes, start=start, actions=range(drugs), discount=1)


def models(seed: int) -> dict[str, bm.MDP]:
    problems = bm.problems
    return {
        "4x3 grid": problems.grid_4x3(max_steps=100),
        "frozen lake": bm.from_gymnasium("FrozenLake-v1", discount=0.95),
        "slippery cliff": bm.from_gymnasium("CliffWalkingSlippery-v1", discount=0.95, max_steps=40),
        "taxi": bm.from_gymnasium("Taxi-v4", discount=0.95, max_steps=25),
        "treatment": treatment(seed),
        "random, 20 states": problems.garnet(20, 3, 3, seed, discount=0.9, max_steps=10),
        "random, 300 states": problems.garnet(300, 4, 4, seed, discount=0.9, max_steps=15),
        "machine (costs)": problems.machine_replacement(discount=0.95, max_steps=15),
        "river swim": problems.river_swim(discount=0.9, max_steps=15),
        "inventory (horizon)": problems.inventory(8, 3.0, horizon=6),
        "queue (average)": problems.access_control(4, 0.15, average=True, max_steps=15),
    }


def behaviour(
    model: bm.MDP, gap: np.ndarray, scale: float, kind: str, rng: np.random.Generator
) -> np.ndarray:
    """Each pair's probability under a logging policy, given how far it falls short of the best."""
    choices, state, q = model.choices, model.choices.pair_state, -gap

    def mostly(scores: np.ndarray, slips: float) -> np.ndarray:
        usual = choices.best_pairs(scores)[state] == np.arange(len(q))
        return (1 - slips) * usual + slips / choices.counts[state]

    weights = {
        "near-best": lambda: mostly(q, rng.uniform(0.05, 0.3)),
        "softmax": lambda: np.exp(-gap / (scale * rng.uniform(0.3, 1))) + 1e-3,
        "expert": lambda: mostly(q + rng.normal(0, 0.5 * scale, len(q)), 0.15),
        "uniform": lambda: np.ones(len(q)),
        "habit": lambda: mostly(rng.random(len(q)), 0.5),
        "haphazard": lambda: rng.gamma(1, size=len(q)) + 0.05,
    }[kind]()
    return weights / choices.reduce(np.add, weights)[state]


@dataclass
class Case:
    name: str
    kind: str
    size: int
    model: bm.MDP
    practice: np.ndarray
    log: bm.Log
    logged_value: float
    best_value: float

    def value(self, weights: np.ndarray) -> float:
        return evaluate_exactly(self.model, TablePolicy(self.model.choices, weights)).start_value

    def spread(self, weights: np.ndarray) -> np.ndarray:
        """A policy over the log's pairs as one over the model's. Elsewhere practice goes on."""
        own, logged = self.model.choices, self.log.choices
        keys = [each.pair_state * len(own.actions) + each.pair_action for each in (own, logged)]
        table = np.tile(self.practice, (len(np.atleast_2d(weights)), 1))
        table[:, logged.counts[own.pair_state] > 0] = 0
        order = np.argsort(keys[0])
        table[:, order[np.searchsorted(keys[0], keys[1], sorter=order)]] = weights
        return table

    def weights(self, advice: bm.Advice) -> np.ndarray:
        """The probability that the advice gives each of the model's pairs, at each stage."""
        if isinstance(advice.policy, TablePolicy):
            return self.spread(advice.policy.table)
        own, stages = self.model.choices, range(advice.policy.stages)
        actions = np.array([advice.decide(list(own.states), stage)[0] for stage in stages])
        advised = actions[:, own.pair_state] == own.pair_action
        # Advice that the model does not offer cannot be followed, and the practice goes on.
        return np.where(own.reduce(np.add, 1 * advised)[:, own.pair_state], advised, self.practice)

    def gain(self, weights: np.ndarray) -> float:
        """The share captured of the room between the logging policy and the optimum.

        It stops at -1, so that one policy that never ends cannot decide a method's mean.
        """
        room = self.best_value - self.logged_value
        return max(-1.0, (self.value(weights) - self.logged_value) / room)


def cases(seed: int, noise: float, sizes: tuple[int, ...] = SIZES) -> Iterator[Case]:
    """A log for each model, behaviour and size.

    Each logged reward is off by a normal error, `noise` times the model's typical gap between an
    action and the best one.
    """
    rng = np.random.default_rng(seed)
    for name, model in models(seed).items():
        best = bm.solve(model)
        q = model.objective.sign * best.q_values
        gap = model.choices.reduce(np.maximum, q)[model.choices.pair_state] - q
        scale = np.median(gap[gap > 1e-5])
        for kind, size in product(GOOD + POOR, sizes):
            practice = behaviour(model, gap, scale, kind, rng)
            policy = TablePolicy(model.choices, practice)
            log = bm.simulate(model, policy, episodes=size, seed=int(rng.integers(2**32)))
            errors = rng.normal(0, noise * scale, len(log))
            log = dataclasses.replace(log, reward=log.reward + errors)
            value = evaluate_exactly(model, policy).start_value
            yield Case(name, kind, size, model, practice, log, value, best.start_value)


@lru_cache(1)
def _counted(log: bm.Log) -> EmpiricalModel:
    return EmpiricalModel(LoggedSteps.of(log, clustered=False))


def spibb(log: bm.Log, threshold: float) -> np.ndarray:
    """Policy iteration on the counted model that leaves alone the probability of each pair seen
    under `threshold` times (Laroche, Trichelair and Tachet des Combes, 2019). At 0 it is plain
    plug-in planning.
    """
    fit, choices = _counted(log), log.choices
    rare = fit.visits < threshold
    free = choices.reduce(np.add, fit.practice * ~rare)[choices.pair_state]

    def greedy(later: np.ndarray) -> np.ndarray:
        best = choices.best_pairs(np.where(rare, -np.inf, fit.q(later)))[choices.pair_state]
        return np.where(rare, fit.practice, free * (best == np.arange(len(best))))

    if log.objective.horizon:
        stages, later = [], np.zeros(len(log.states) + 1)
        for _ in range(log.objective.horizon):
            stages.insert(0, greedy(later))
            later = fit.back_up(stages[0], later)
        return np.array(stages)
    weights = fit.practice
    for _ in range(20):
        weights, before = greedy(fit.process(weights).values()), weights
        if np.array_equal(weights, before):
            break
    return weights


def pointless(log: bm.Log, kind: str, rng: np.random.Generator) -> bm.Log:
    """`log`, changed so that every action is as good as any other."""
    if kind == "rewards are noise":
        return dataclasses.replace(log, reward=rng.normal(size=len(log)))
    state = log.choices.pair_state[log.pair]
    usual = rng.integers(3, size=len(log.states))[state]
    slips = rng.random(len(log)) < rng.choice([0.3, 1])
    keys, pair = number_keys(state * 3 + np.where(slips, rng.integers(3, size=len(log)), usual))
    choices = Choices.of(log.states, Labels(range(3)), *np.divmod(keys, 3))
    return dataclasses.replace(log, choices=choices, pair=pair.astype(np.int32))
