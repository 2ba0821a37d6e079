"""Judging rules on a simulator. All play the same episodes, and the chosen one then others."""

import dataclasses
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError, counted
from bellmark.base.messages import Remedy
from bellmark.environments.simulate import simulate
from bellmark.learning.learn import learn
from bellmark.model.log import Log
from bellmark.model.policies.forms import as_policy
from bellmark.model.policies.policy import Policy
from bellmark.model.simulator import Simulator
from bellmark.rules.judges.episodes import Episodes, Purpose, is_infeasible
from bellmark.rules.offers import MOST_CODES, Availability, Menu
from bellmark.rules.rule import Rule
from bellmark.rules.search.rounds import Judge, best_tree
from bellmark.rules.search.sample import Sample, drawn
from bellmark.rules.tree import STAGE, Leaf, Tree, gappy_parts
from bellmark.states.layout import Misfit
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

_ALLOWANCE, _PLAY, _FINAL = 1.2e9, 2e8, 1.5e9  # the work for each size, each tree, and the last
_QUESTION = 60_000  # and in asking the teacher about a state
_FEWEST, _FEWEST_FINAL = 16, 40  # episodes
_MOST_WATCHED, _MOST_ASKED = 30_000, 1000  # steps, and states among them
_CHOOSING, _JUDGING = Purpose(1, 6, 1000), Purpose(2, 14, 10_000)


def rule_on_simulator(simulator: Simulator, policy: Any, leaves: int, seed: int) -> Rule:
    """By default a policy is learned first."""
    teacher = as_policy(_learned(simulator, seed) if policy is None else policy, simulator)
    judge = SimulatorJudge(simulator, teacher, seed)
    tree = judge.closest(best_tree(judge, leaves, seed))
    met, fresh = judge.met(tree), Episodes(simulator, _JUDGING, seed)
    affordable = min(fresh.affordable(each, _FINAL) for each in (teacher, judge.rule(tree)))
    count = max(affordable, _FEWEST_FINAL)
    substitutes = Availability.of_flags(judge.menu, met.offered).substitutes(
        tree.wanted(met.columns)
    )
    return dataclasses.replace(
        judge.rule(tree, judge.offers_vary),
        **fresh.compare(judge.rule(tree), teacher, count),
        against="the learned policy" if policy is None else "the policy",
        facts=simulator.facts() | {"Judged on": counted(count, "fresh episode")},
        substitutes=dict.fromkeys(range(len(judge.menu)), -1)
        if simulator.has_masks()
        else substitutes,
    )


def _learned(simulator: Simulator, seed: int) -> Any:
    try:
        return learn(simulator, seed=seed)
    except ModelError as error:  # its remedies are settings that only learn has
        said = (each for each in error.message.sentences if not isinstance(each, Remedy))
        remedy = Remedy("Learn a policy first, and give it as {policy}.", policy=...)
        raise ModelError(*said, remedy) from error


class Met(NamedTuple):
    """Some of the states that a policy meets. The last of the `columns` is the stage."""

    columns: np.ndarray
    weights: np.ndarray
    offered: np.ndarray
    regret: np.ndarray


class SimulatorJudge(Judge):
    """Takes regrets from the preferences of `teacher`."""

    allowance = _ALLOWANCE

    def __init__(self, simulator: Simulator, teacher: Policy, seed: int) -> None:
        self._teacher, self._played = teacher, Episodes(simulator, _CHOOSING, seed)
        self._played.cut_after(teacher)
        self._problem, self._rng = self._played.problem, np.random.default_rng(seed)

        # Acting at random shows levels and actions that a good policy may never meet.
        logs = [self._watch(teacher), self._watch(None)]
        self._space = _space_of(simulator, logs)
        listed = () if callable(simulator.available) else simulator.available
        taken = (action for log in logs for action in log.choices.actions)
        self.menu = Menu(dict.fromkeys([*listed, *taken]))
        self._parts = (*self._space.parts, *[STAGE] * bool(simulator.objective.horizon))
        self.offers_vary, self._gappy = False, set[int]()
        player = self.rule(Leaf(self.menu.amounts[0].item()))
        self._episodes = max(self._played.affordable(teacher, _PLAY, player), _FEWEST)
        self._values: dict[Tree, np.ndarray] = {}
        self._leader: Tree | None = None
        self._infeasible: set[Tree] = set()
        self.met = lru_cache(8)(self._meet)
        self._asked(logs[1])
        self._usual = self._asked(logs[0])

    def rule(self, tree: Tree, offers_vary: bool = True) -> Rule:
        """A rule that needs no function of the user's can be saved and exported without one."""
        available = self._problem.available
        return Rule(
            tree=tree,
            state_space=self._space,
            labels=self.menu.actions,
            objective=self._problem.objective,
            start_value=np.nan,
            gap=np.nan,
            against="",
            gappy=tuple(sorted(self._gappy)),
            available=available if offers_vary and callable(available) else None,
        )

    def loss(self, tree: Tree) -> float:
        """A tree that is clearly behind the leader after a few episodes plays no more."""
        rule, leader = self.rule(tree), self._leader
        if leader is not None and (few := self._episodes // 8) >= 4:
            behind = self._values[leader][:few] - self._values_of(rule, few)
            if behind.mean() > 3 * _error(behind):
                return self._mean_loss(leader) + float(behind.mean())
        self._values[tree] = self._values_of(rule, self._episodes)
        if leader is None or self._mean_loss(tree) < self._mean_loss(leader):
            self._leader = tree
        return self._mean_loss(tree)

    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        """Within the error that picking the best of many may add."""
        played = tree in self._values and best in self._values
        return played and excess <= 1.5 * _error(self._values[best] - self._values[tree])

    def closest(self, tree: Tree) -> Tree:
        """`tree`, or one as short that the episodes cannot tell from it, with far less regret."""
        if tree not in self._values:
            return tree
        sample = self.sample([None, tree], 0.0, self._rng)
        rivals = [
            each
            for each in self._values
            if each.leaves == tree.leaves
            and sample.total(each) < sample.total(tree) / 2
            and self.is_as_good(each, tree, self._mean_loss(each) - self._mean_loss(tree))
        ]
        return min(rivals, key=sample.total) if rivals else tree

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        met = [self._usual if each is None else self.met(each) for each in visitors[:3]]
        columns = np.hstack([each.columns for each in met])[: len(self._parts)]
        weights = np.concatenate([each.weights for each in met])
        regret = np.vstack([each.regret for each in met])
        quantities = self.menu.numeric and len(self.menu) > MOST_CODES
        return Sample(self._parts, columns, self.menu, weights, regret, quantities)

    def _mean_loss(self, tree: Tree) -> float:
        return float(-self._values[tree].mean())

    def _values_of(self, rule: Rule, episodes: int) -> np.ndarray:
        before = self._played.work
        values = self._played.values(rule, episodes)
        if is_infeasible(values):
            self._infeasible.add(rule.tree)
        self.work += self._played.work - before
        return values

    def _watch(self, policy: Policy | None) -> Log:
        steps = min(_MOST_WATCHED, int(_PLAY / (step := self._played.step(policy)) / 4))
        self.work += steps * (step + 500)
        return simulate(self._problem, policy, steps=steps, seed=int(self._rng.integers(2**62)))

    def _meet(self, tree: Tree) -> Met:
        """A log has no rows for infeasible steps, so it would not show where they are taken."""
        return (
            self._usual if tree in self._infeasible else self._asked(self._watch(self.rule(tree)))
        )

    def _asked(self, log: Log) -> Met:
        """What the teacher thinks of each action, in some of the states in `log`."""
        objective, menu = self._problem.objective, self.menu
        step, stages = log.step_numbers, objective.horizon or 1
        keys, row = np.unique(log.state * np.int64(stages) + step % stages, return_inverse=True)
        visits = np.bincount(row, objective.discount**step)
        kept, weights = drawn(visits, len(menu), self._rng, _MOST_ASKED)
        positions, stage = np.divmod(keys[kept], stages)
        states = [self._space.normal(state) for state in log.states.take(positions)]
        scores = np.full((len(kept), len(menu)), np.nan)
        offered = np.zeros(scores.shape, np.bool_)
        for at, state in enumerate(states):
            ranks = menu.ranks(self._problem.actions(state, int(stage[at])))
            offered[at, ranks[ranks >= 0]] = True
            try:
                said = self._teacher.preferences(state, int(stage[at]) * (self._teacher.stages > 1))
            except (ModelError, LookupError):  # it need not cover states that it never meets
                continue
            ranks = menu.ranks(said)
            scores[at, ranks[ranks >= 0]] = np.fromiter(said.values(), float)[ranks >= 0]
        columns = np.vstack([self._space.encode(states).T, stage])
        self.work += _QUESTION * len(states)
        self.offers_vary |= not offered.all()
        self._gappy.update(gappy_parts(columns.T))
        offers = Availability.of_flags(menu, offered)
        taken = offers.rank[offers.taken(np.arange(len(states))[:, None], menu.amounts)]
        regret = np.take_along_axis(_regret(menu, np.where(offered, scores, np.nan)), taken, axis=1)
        return Met(columns, weights / weights.sum(), offered, regret)


def _regret(menu: Menu, scores: np.ndarray) -> np.ndarray:
    """An action with no score is taken as worse than any that has, and the more so the farther."""
    known = np.isfinite(scores)
    scores = np.where(known, scores, -np.inf)
    best = scores.argmax(axis=1)
    top = np.where(known.any(axis=1), scores.max(axis=1), 0)
    regret = np.where(known, top[:, None] - scores, 0)
    distance = abs(menu.amounts - menu.amounts[best, None]) / menu.step if menu.numeric else 1.0
    unit = regret[regret > 0].mean() if regret.any() else 1.0
    guess = regret.max(axis=1, keepdims=True) + unit * np.sqrt(distance)
    return np.where(known, regret, guess) * known.any(axis=1, keepdims=True)


def _space_of(simulator: Simulator, logs: list[Log]) -> StateSpace:
    """The simulator knows how a state is laid out, and the logs what its parts may be."""
    some = (log.states.take(np.unique(log.state)[:: 1 + len(log.states) // 5000]) for log in logs)
    stated, states = simulator.state_space, [state for each in some for state in each]
    try:
        laid_out = list(map(stated.values_in, states))
    except Misfit:
        raise ModelError(
            f"A rule tests the parts of a state, and not every state here is {stated}. Give them "
            "all the same parts."
        ) from None
    names = (part.name for part in stated.parts)
    return StateSpace(tuple(map(Part.of, zip(*laid_out, strict=True), names)), stated.layout)


def _error(differences: np.ndarray) -> float:
    return float(differences.std(ddof=1) / np.sqrt(len(differences)))
