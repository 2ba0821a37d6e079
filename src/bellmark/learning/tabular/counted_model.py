"""The model that was counted while learning, for the planner."""

import dataclasses
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel
from bellmark.base.arrays import frozen, offsets
from bellmark.base.errors import BellmarkError, ModelError
from bellmark.environments.protocol import NONE
from bellmark.learning.tabular.counts import Counts
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.transitions import Transitions
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.methods import Automatic
from bellmark.planning.optimum import optimum
from bellmark.planning.penalties import setting_penalties_apart
from bellmark.planning.solution import Solution
from bellmark.planning.table import ModelTable, step_table
from bellmark.states.labels import Labels

_NEARLY_ONE = 0.9999


@inline
def surprise(tries: Any) -> Any:
    """About the chance that a pair has a common outcome which so many `tries` did not show."""
    return 1.0 / (tries * tries)


class CountedPlan(NamedTuple):
    table: ModelTable
    values: np.ndarray


class CountedModel:
    """Its states are the loop's own, its pairs those that were tried, and its rewards signed.

    `more` is a `Counting`, which has the starts, extreme rewards and a guess at the values.
    """

    def __init__(self, space: Any, counts: Counts, more: Any = None) -> None:
        links, trials, objective = counts.seen, counts.trials, space.objective
        self.pairs = np.flatnonzero(trials["count"])
        """The loop's number for each."""
        self.tries, state = trials["count"][self.pairs], trials["state"][self.pairs]
        size = 1 + max(state.max(), links["next_state"].max())
        action = self.pairs - space.first_pair[state]
        choices = Choices.of(Labels(range(size)), Labels(range(action.max() + 1)), state, action)
        self.known, self.offered = choices.counts > 0, np.diff(space.first_pair[: size + 1])
        """Whether each state has been acted in, and how many actions it has."""
        self.guess = more and np.append(more.values[:size], 0.0)
        self._rewards = more and more.rewards[self.pairs]

        sizes = np.bincount(links["pair"], minlength=len(trials))
        columns = (np.empty(len(links), kind) for kind in (np.int32, float, float, np.bool_))
        raw, notes = Transitions(offsets(sizes[self.pairs]), *columns), np.zeros((2, len(trials)))
        self.is_total = objective.discount == 1 and not objective.average
        self.beyond = ~self.known & (more.limits[:size] if more else False)
        """The states that lie past a time limit. As in `evaluate`, that is the end of a total, and
        otherwise things go on as they began."""
        # A log with no column for endings shows one only as a state that is never acted in.
        ends = (self.beyond & self.is_total) | (space.adapter.dictates and not objective.average)
        leads_to = np.where(self.known, np.arange(size), NONE)
        leads_to[self.beyond] = more.starts.argmax() if more and more.starts.any() else NONE
        _lay_out(counts, offsets(sizes), leads_to, ends & ~self.known, self.is_total, raw, notes)
        self._scatter, self._unknown = notes[:, self.pairs] / self.tries
        settings: Any = {"discount": objective.discount, "average": objective.average}
        if objective.duration and (objective.average or 0 < objective.discount < 1):
            times = _durations(links[np.argsort(links["pair"], kind="stable")], objective.discount)
            raw = raw._replace(measures=times[:, None])
            settings["duration"] = objective.duration
        self.mdp = build_mdp(choices, raw, settings, derived=True)
        self.table = step_table(self.mdp)
        if more and more.starts.any():
            self.mdp = dataclasses.replace(self.mdp, start=more.starts[:size] / more.starts.sum())

    @cached_property
    def solution(self) -> Solution:
        try:
            solution: Any = optimum(self.mdp, guess=self.guess)
        except BellmarkError as error:  # an answer that lacks only its proof will do
            solution = getattr(error, "partial", None)
        if solution is not None and np.isfinite(solution.q_values).all():
            return solution
        if self.mdp.discount < 1:
            raise ModelError("The values overflowed. Scale the rewards down.")
        # Thin counts can show a loop that pays or costs for ever, where the problem has none.
        return optimum(self.mdp.replace(discount=_NEARLY_ONE, duration=None))

    @cached_property
    def durations(self) -> Any:
        """Each outcome's, or 1."""
        return self.mdp.transitions.measures[:, 0] if self.mdp.objective.duration else 1.0

    @property
    def mean_duration(self) -> float:
        if not self.mdp.objective.duration:
            return 1.0
        return float(np.average(self.mdp.transitions.means(self.durations), weights=self.tries))

    def charge(self) -> float:
        """What a unit of time costs in rewards that are put off. 0 unless steps are timed."""
        if not self.mdp.objective.duration:
            return 0.0
        return self.solution.start_value * (-math.log(self.solution.mdp.discount) or 1.0)

    def targets(self, values: np.ndarray, discount: Any, charge: float = 0.0) -> np.ndarray:
        """What each outcome is worth."""
        given = self.mdp.transitions
        later = np.where(given.terminated, 0.0, values.take(given.next_state))
        return given.reward - charge * self.durations + discount * later

    def errors(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's mean of `targets`, and its standard error."""
        given = self.mdp.transitions
        means = given.means(targets)
        variance = given.means(np.square(targets - means.repeat(np.diff(given.first))))
        return means, np.sqrt((variance + self._scatter) / np.maximum(self.tries - 1, 1))

    def utmost(self, targets: np.ndarray, side: int) -> np.ndarray:
        """Each pair's highest of `side * targets`, with any reward that a mean hides."""
        given = self.mdp.transitions
        target, reward = (
            np.maximum.reduceat(side * x, given.first[:-1]) for x in (targets, given.reward)
        )
        return target + np.maximum(side * self._rewards[:, int(side > 0)] - reward, 0.0)

    @cached_property
    def curiosity(self) -> CountedPlan:
        """The most surprises to expect in one episode after another, over ten times as many steps
        as values look ahead.
        """
        choices, discount = self.mdp.choices, self.mdp.discount**self.mean_duration
        untried = (choices.counts < self.offered)[choices.pair_state]
        surprises = np.max([surprise(self.tries * 1.0), untried, self._unknown], axis=0)
        view = max(200, 10 / (1 - discount)) if discount < 1 else 1000
        table = self.table._replace(discount=1 - 1 / view).paying(surprises)
        table = _starting_over(table, self.mdp.start) if table.ends else table
        return CountedPlan(table, best_values(table, 0.05 * surprises.max()))

    @property
    def ending(self) -> float:
        """The share of steps that ended an episode."""
        given = self.mdp.transitions
        return float(np.average(given.means(given.terminated), weights=self.tries))

    @property
    def is_covered(self) -> bool:
        """Whether a policy that sought surprises would meet few."""
        return self.mdp.start @ self.curiosity.values[: len(self.known)] < 0.5


def _starting_over(table: ModelTable, start: np.ndarray) -> ModelTable:
    """The sink gains one pair, which leads to the `start`, and a new sink is never reached."""
    rows, origins, pairs = table.rows, np.flatnonzero(start), len(table.reward) + 1
    rows = Rows.of(
        np.append(rows.first, rows.cost + len(origins)),
        np.append(rows.target, origins.astype(np.uint32)),
        np.append(rows.probability, start[origins]),
    )
    first_pair = frozen(np.append(table.first_pair[:-1], [pairs, pairs]), np.int64)
    longest = max(table.longest, len(origins))
    table = table._replace(first_pair=first_pair, rows=rows, ends=False, longest=longest)
    return table.paying(np.append(table.reward, 0.0))


def _durations(links: np.ndarray, discount: float) -> np.ndarray:
    """Under a discount, the time that discounts as much as a link's times do on average."""
    if discount == 1:
        return np.maximum(links["duration"], 1e-6 * (links["duration"].max() or 1.0))
    kept = np.maximum(links["discount"], 1e-300)
    return np.where(links["terminated"], links["duration"], np.log(kept) / math.log(discount))


def best_values(table: ModelTable, aim: float, guess: np.ndarray | None = None) -> np.ndarray:
    """Those of a discounted `table`, to within `aim`."""
    start = None if guess is None else guess / aim

    def solver(table: ModelTable, aim: float) -> Any:
        return Automatic().best_values(table, aim, start)

    return aim * setting_penalties_apart(solver, table.paying(table.reward / aim), 1.0).values


@lean_kernel
def _lay_out(
    counts: Counts,
    places: np.ndarray,
    leads_to: np.ndarray,
    ends: np.ndarray,
    is_total: bool,
    raw: Transitions,
    notes: np.ndarray,
) -> None:
    """A move to a state that was never acted in must not pass for an ending, so it stays put,
    unless that would pay for ever.

    `notes` sums each pair's scatter of rewards, and its tries that led to such a state.
    """
    for number in range(1, 1 + counts.sizes[0].links):
        link = counts.links[number]
        trial, at = counts.trials[link.pair], places[link.pair]
        places[link.pair] += 1
        to, ended = leads_to[link.next_state], link.terminated or ends[link.next_state]
        unknown = to == NONE and not ended
        raw.next_state[at] = trial.state if to == NONE else to
        raw.probability[at], raw.reward[at] = link.count / trial.count, link.reward
        raw.terminated[at] = ended or (unknown and is_total and link.reward > 0.0)
        notes[0, link.pair] += link.scatter
        notes[1, link.pair] += link.count * unknown


class Planned(NamedTuple):
    """An entry for each pair that was tried, in order."""

    values: np.ndarray
    chosen: np.ndarray
    gain: float | None


def planned(space: Any, counts: Counts, more: Any = None) -> Planned:
    solution = CountedModel(space, counts, more).solution
    # Among tied actions the planner chose one that really ends, so the others go a hair lower.
    q, best = solution.q_values, solution.policy.table[0, solution.mdp.choices.pair_state]
    chosen, rivals = np.arange(len(q)) == best, np.minimum(q, np.nextafter(q[best], -np.inf))
    return Planned(np.where(chosen, q, rivals), chosen, solution.gain)
