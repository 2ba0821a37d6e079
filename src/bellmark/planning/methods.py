"""The named methods. Each proposes values in its own way, and all share the same proofs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bellmark.base.errors import ConvergenceError, check_count, counted
from bellmark.base.progress import progress
from bellmark.planning.bellman import Answer, Residual
from bellmark.planning.graph import make_ending, route
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.iterative import SMALL
from bellmark.planning.objectives.average import best_gain
from bellmark.planning.solvers.adaptive import adaptive
from bellmark.planning.solvers.bounds import prove
from bellmark.planning.solvers.linear_program import optimal_gain_pairs, optimal_values
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.solvers.small import MOST_TRANSITIONS, solve_small
from bellmark.planning.table import ModelTable, chosen
from bellmark.planning.table_operator import TableOperator

Guess = np.ndarray | None
"""Values from which to begin."""

_NEARLY_ONE = 1 - 1e-6


class Method(ABC):
    """A way to solve a model. With a horizon, every method comes down to backward induction."""

    @abstractmethod
    def best_values(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        """For a discount below 1, or for a table in which every endless policy loses."""

    @abstractmethod
    def best_gain(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        """For the reward per step."""


def _or_zero(table: ModelTable, guess: Guess) -> np.ndarray:
    return np.zeros(table.size) if guess is None else guess * (table.counts > 0)


def _greedy(table: ModelTable, guess: Guess) -> np.ndarray | None:
    return None if guess is None else table.greedy(guess)


@dataclass(frozen=True)
class Automatic(Method):
    """Choose from the model's structure and from how the work goes."""

    def best_values(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        is_small = table.rows.cost <= MOST_TRANSITIONS
        free_steps = table.discount == 1 and (table.goes_on & (table.reward == 0)).any()
        if is_small and not free_steps:
            answer = solve_small(table, aim, guess)
            if answer.bound <= aim * min(np.abs(answer.values).max(), 1.0):
                return answer
            guess = answer.values if table.discount < 1 and answer.bound < np.inf else guess
        if is_small and table.size <= SMALL:
            return policy_iteration(table, aim, _greedy(table, guess))
        if not free_steps:
            return adaptive(table, aim, guess)
        # Where steps are free, a tie may hide a policy that takes all but for ever. A small
        # charge for each step gives a prompt policy, from which only sure gains are then taken.
        scale = np.abs(table.reward).max() or 1.0
        prompt = adaptive(table.paying(table.reward - 1e-6 * scale), 1e-3 * scale, guess)
        return policy_iteration(table, aim, prompt.pairs).after(f"{prompt.work} with steps charged")

    def best_gain(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        rough = nearly_undiscounted(table, aim, guess)
        answer = best_gain(table, rough.pairs, aim, rough.values)
        return answer.after(f"{rough.work} at a discount near 1")


def nearly_undiscounted(table: ModelTable, aim: float, guess: Guess = None) -> Answer:
    """The best policy at a discount near 1, whose gain is seldom far from the best."""
    near = table._replace(discount=_NEARLY_ONE)
    scale = min(np.abs(table.reward).max(), 1.0) or 1.0  # tiny rewards get as many digits
    return Automatic().best_values(near, aim * scale / (1 - _NEARLY_ONE), guess)


@dataclass(frozen=True)
class PolicyIteration(Method):
    """Evaluate a policy exactly, make it greedy, and repeat.

    >>> best = bm.solve(bm.problems.forest(), bm.PolicyIteration())
    >>> best.action(0), round(best.value(0), 3)
    ('wait', 26.244)
    """

    keep: ClassVar[int] = 0

    def best_values(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        return policy_iteration(table, aim, _greedy(table, guess), self.keep)

    def best_gain(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        return best_gain(table, table.greedy(_or_zero(table, guess)), aim, keep=self.keep)


@dataclass(frozen=True)
class ExplainedPolicyIteration(PolicyIteration):
    keep: int  # type: ignore[misc]
    """How many rounds to keep."""


@dataclass(frozen=True)
class LinearProgram(Method):
    """Find the least values that no action improves on, with HiGHS, and prove them.

    >>> best = bm.solve(bm.problems.forest(), bm.LinearProgram())
    >>> best.action(0), round(best.value(0), 3)
    ('wait', 26.244)
    """

    def best_values(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        pairs = table.greedy(optimal_values(table))
        return policy_iteration(table, aim, pairs).after("linear program")

    def best_gain(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        try:
            pairs = optimal_gain_pairs(table)
        except ConvergenceError:  # long-run frequencies can be far below HiGHS's tolerances
            return Automatic().best_gain(table, aim, guess).after("linear program, which failed")
        return best_gain(table, pairs, aim).after("linear program")


class _Sweeping(Method):
    """Greedy sweeps, each followed by `evaluations` sweeps that keep its actions."""

    max_sweeps: int
    evaluations: int

    def __post_init__(self) -> None:
        check_count("max_sweeps", self.max_sweeps)
        check_count("evaluations", self.evaluations, 0)

    def _work(self, count: int) -> str:
        if not self.evaluations:
            return f"value iteration, {counted(count, 'sweep')}"
        return f"modified policy iteration, {counted(count, 'round')}"

    def _rounds(
        self, table: ModelTable, values: np.ndarray, pace: float = 1.0
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray, Residual]]:
        """Each sweep moves the values a share `pace` of the way to their backups."""
        operator, pairs = TableOperator(table), np.empty(table.size, np.int32)
        updated = np.empty(table.size)
        with progress("Sweeping") as report:
            for count in range(1, int(self.max_sweeps) + 1):
                yield count, values, pairs, operator.backup(values, updated, pairs)
                values = values + pace * (updated - values)
                if self.evaluations:
                    chain, reward = table.rows.take(pairs), chosen(table.reward, pairs)
                    for _ in range(int(self.evaluations)):
                        values += pace * (reward + table.discount * chain.expect(values) - values)
                report(count)

    def best_values(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        start = _or_zero(table, guess)
        if self.evaluations and table.discount == 1:
            # From a policy's own values, no later greedy policy is endless.
            ending = route(table, table.counts == 0)
            start = Equations(table.rows.take(ending), 1.0).solve(chosen(table.reward, ending))
        wanted = aim * (1 - table.discount or 1)
        for count, values, pairs, residual in self._rounds(table, start):
            span = residual.span(table.ends)
            stalled = not span > max(residual.noise, residual.rounding / 4)
            if span <= wanted or stalled or count == self.max_sweeps:
                answer = prove(table, values, make_ending(table, pairs), aim)
                if answer.bound <= aim or stalled:
                    break
                wanted = span * max(min(aim / answer.bound, 1) / 2, 1e-3)
        if stalled and not answer.bound <= aim:
            return policy_iteration(table, aim, answer.pairs).after(self._work(count))
        return answer._replace(work=self._work(count))

    def best_gain(self, table: ModelTable, aim: float, guess: Guess = None) -> Answer:
        # Half steps stop a periodic chain from swinging, and change no policy's rank.
        before = np.inf
        for count, _, pairs, residual in self._rounds(table, _or_zero(table, guess), 0.5):  # noqa: B007
            span = residual.span(table.ends)
            if count.bit_count() == 1:  # where gains differ by state, the span stops falling
                if count > table.size and before - span <= aim:
                    break
                before = span
            if span <= aim:
                break
        return best_gain(table, pairs, aim).after(self._work(count))


@dataclass(frozen=True)
class ValueIteration(_Sweeping):
    """Replace every value by its best backup, starting from 0, until the bound is met.

    It gives up after `max_sweeps`.

    >>> best = bm.solve(bm.problems.forest(), bm.ValueIteration())
    >>> best.action(0), round(best.value(0), 3)
    ('wait', 26.244)
    """

    max_sweeps: int = 1_000_000
    """Give up after this many sweeps."""
    evaluations = 0


@dataclass(frozen=True)
class ModifiedPolicyIteration(_Sweeping):
    """Follow each greedy sweep with `evaluations` cheaper ones that keep its actions.

    It gives up after `max_sweeps` greedy sweeps.

    >>> best = bm.solve(bm.problems.forest(), bm.ModifiedPolicyIteration(evaluations=5))
    >>> best.action(0), round(best.value(0), 3)
    ('wait', 26.244)
    """

    evaluations: int = 20
    """How many sweeps keep the actions of each greedy one."""
    max_sweeps: int = 100_000
    """Give up after this many greedy sweeps."""
