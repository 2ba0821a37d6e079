"""The default method for large models: the cheapest steps that are still making progress.

1. Where there are no cycles, one sweep in the right order is exact.
2. Where rows are long, policy iteration reads as few of them as it can.
3. Where the model mixes fast, sweeps alone close the bounds, and nothing is set up.
4. Where they stall, policy iteration takes over, solving each policy's equations only roughly
   until the policy settles.
5. Where news of a distant reward is slow to arrive, sweeps in place carry it between rounds.

Every choice rests on counts of work, never on the clock, so a model always gives the same answer.
"""

from collections import Counter
from collections.abc import Callable
from math import prod

import numpy as np

from bellmark.base.errors import counted
from bellmark.base.progress import progress
from bellmark.planning.answer import Answer
from bellmark.planning.bounds import bracket, prove
from bellmark.planning.graph import make_ending, route
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.solvers.action_elimination import LazySweeper
from bellmark.planning.solvers.acyclic import acyclic_values
from bellmark.planning.solvers.dense import DenseSweeper, is_dense
from bellmark.planning.solvers.gauss_seidel import InPlace
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.sweeps import Sweeper, Swept
from bellmark.planning.table import Table, chosen

_ROUGH = 0.1  # how far a policy that is still changing has its residual cut
_WINDOW = 10  # sweeps over which their rate is judged
_SWEEPS_WORTH_DOING = 400  # about the cost of policy iteration
_IN_PLACE_SWEEPS = 8  # about the cost of one round
_MANY_ACTIONS = 16  # beyond which a round costs no more than a sweep
_SLOW_ROUNDS, _STALLED_ROUNDS = 6, 200  # with no halving of the spread


def adaptive(table: Table, aim: float) -> Answer:
    with progress("Solving, steps done") as report:
        return _Search(table, aim, report).run()


class _Search:
    def __init__(self, table: Table, aim: float, report: Callable[[float], None]) -> None:
        self.table, self.aim, self.report = table, aim, report
        self.sweeper = Sweeper(table)
        self.values = np.zeros(table.size)
        self.done = Counter[str]()
        self.wanted = np.inf
        """The spread at which to try again, once a proof has fallen short."""

    def run(self) -> Answer:
        shared = self.sweeper.shared
        answer = None if shared else self._back_up_once()
        if is_dense(self.table):
            answer = answer or self._iterate_densely()
        elif not shared:
            answer = answer or self._sweep_lazily()
        answer = answer or self._iterate_policies()
        steps = [counted(count, step) for step, count in self.done.items()]
        if shared:
            steps.insert(0, counted(shared.rows.size, "distinct row"))
        if answer is None:
            answer = policy_iteration(self.table, self.aim, self.table.greedy(self.values))
            steps.append(f"then {answer.work}")
        return answer._replace(work=f"adaptive iteration: {', '.join(steps)}")

    def _note(self, step: str, count: int = 1) -> None:
        self.done[step] += count
        self.report(self.done.total())

    def _target(self, swept: Swept) -> float:
        """The spread that should meet the aim. Small values get as many digits as those near 1."""
        closing = 1 - self.table.discount
        scale = min(swept.largest + max(-swept.low, swept.high) / (closing or 1), 1.0)
        return max(min(1.5 * self.aim * scale * (closing or 1e-4), self.wanted), swept.grain)

    def _proof(self, pairs: np.ndarray, swept: Swept) -> Answer | None:
        table, spread = self.table, swept.spread(self.table.ends)
        if not spread <= self._target(swept):
            return None
        if table.discount < 1:
            low, high = swept.low - swept.rounding, swept.high + swept.rounding
            answer = bracket(table, self.values, pairs, low, high)
            if answer.bound <= self.aim:
                return answer
        answer = prove(table, self.values, make_ending(table, pairs), self.aim)
        if answer.bound <= self.aim:
            return answer
        self.wanted = spread * max(self.aim / answer.bound / 4, 1e-4)
        return None

    def _back_up_once(self) -> Answer | None:
        """The answer, if the model has no cycles."""
        table, values = self.table, acyclic_values(self.table)
        if values is None:
            return None
        self.values, pairs = values, np.empty(table.size, np.int32)
        self._note("sweep in topological order")
        return self._proof(pairs, self.sweeper.sweep(values, np.empty(table.size), pairs))

    def _iterate_densely(self) -> Answer | None:
        """Policy iteration, for as long as its equations are quick to solve."""
        dense, least, waited = DenseSweeper(self.table, self.sweeper.shared), np.inf, 0
        self.values = dense.values
        while waited < 3 * _SLOW_ROUNDS:
            swept, changed = dense.sweep()
            if answer := self._proof(dense.pairs, swept):
                return answer
            spread = swept.spread(self.table.ends)
            least, waited = (spread, 0) if spread < least / 2 else (least, waited + 1)
            if not spread > swept.grain + (waited > 1) * swept.rounding:
                break
            # The more of the policy that has changed, the less its exact values are worth.
            rough = min(10 * (changed / self.table.size) ** 2, 0.9)
            share = max(rough, self._target(swept) / spread / 4, 1e-12)
            if not dense.evaluate(swept, share):
                waited += 2 * _SLOW_ROUNDS
            self._note("dense policy evaluation")
            if not np.isfinite(dense.values).all():
                self.values = np.zeros(self.table.size)
                break
        return None

    def _sweep_lazily(self) -> Answer | None:
        """Modified policy iteration, for as long as the bounds close quickly."""
        table, lazy = self.table, LazySweeper(self.table)
        spreads: list[float] = []
        rates: list[float] = []
        holds, enough, steady, mark = 0.0, 0.0, 0, lazy.values
        while True:
            greedy = holds < 1 or spreads[-1] <= enough
            swept, compared, changed = lazy.sweep(greedy)
            self._note("greedy sweep" if greedy else "policy sweep")
            self.values, spread, target = lazy.values, swept.spread(table.ends), self._target(swept)
            if greedy and (answer := self._proof(lazy.pairs, swept)):
                return answer
            if spreads and not changed:
                rates.append(spread / max(spreads[-1], 1e-300))
            spreads.append(spread)
            settling = not changed and _is_geometric(rates)
            steady = steady + 1 if settling else 0
            if (greedy and not spread > swept.grain) or _hopeless(
                spreads, rates, target, settling, table.ends
            ):
                return None
            holds -= 1
            if greedy:
                # Keep the policy for about as long as it took to choose, unless only a few states
                # changed: that is news on the move, and it travels one step per greedy sweep.
                cost = compared / lazy.entries
                holds = 0 if 0 < changed <= 4 and cost < 2 else 1 + 2 * cost
                enough = max(_ROUGH * spread * bool(changed), target)
            if steady == 1:
                mark = lazy.values.copy()
            lazy.advance(swept)
            if steady == 2:  # over two sweeps, an error that swings shrinks like one that does not
                lazy.extrapolate(mark, rates[-1] ** 2)
                self._note("extrapolation")
                rates.clear()
                lazy.advance(lazy.sweep(greedy=False)[0])

    def _iterate_policies(self) -> Answer | None:
        """None if only more careful arithmetic can help."""
        table, plan = self.table, 0
        backups, pairs = np.empty(table.size), np.empty(table.size, np.int32)
        least, waited, before = np.inf, 0, np.full(table.size, -1, np.int32)
        awaits_news = self._may_sweep_in_place() and self._mostly_ties()
        if table.discount == 1:
            # A policy that is greedy for rough values may take all but for ever to end.
            direct = route(table, table.counts == 0)
            plan = self._evaluate(direct, None, _ROUGH**4 * np.abs(table.reward).max(), plan)
        elif awaits_news:
            self._drop_below_optimum()
        in_place = self._start_in_place() if awaits_news else None
        self._sweep_shared_rows(_WINDOW)
        while waited < _STALLED_ROUNDS:
            swept = self.sweeper.sweep(self.values, backups, pairs)
            if answer := self._proof(pairs, swept):
                return answer
            spread = swept.spread(table.ends)
            least, waited = (spread, 0) if spread < least / 2 else (least, waited + 1)
            if not spread > swept.grain + (waited > 1) * swept.rounding:
                return None
            tolerance = max(_ROUGH * spread * (pairs != before).any(), self._target(swept) / 4)
            before[:] = pairs
            plan = self._evaluate(pairs, backups - self.values, tolerance, plan)
            self._sweep_shared_rows(2)
            if in_place is not None:
                in_place.sweep(self.values, _IN_PLACE_SWEEPS)
                self._note("in-place sweep", _IN_PLACE_SWEEPS)
            elif waited >= _SLOW_ROUNDS and self._may_sweep_in_place():
                in_place = self._start_in_place()
        return None

    def _sweep_shared_rows(self, count: int) -> None:
        """Where rows are shared, a few sweeps cost less than the rounds that they save."""
        pairs = np.empty(self.table.size, np.int32)
        for _ in range(count if self.sweeper.shared else 0):
            self.sweeper.sweep(self.values, backups := np.empty(len(pairs)), pairs)
            self.values = backups
            self._note("greedy sweep")

    def _evaluate(
        self, pairs: np.ndarray, change: np.ndarray | None, tolerance: float, plan: int
    ) -> int:
        """Move the values to those of `pairs`. Gives the plan that suited the equations."""
        table, ending = self.table, make_ending(self.table, pairs)
        if change is None or ending is not pairs:
            change = chosen(table.backup(self.values), ending) - self.values
        chain, reward, lift = self.sweeper.correction(ending, change)
        equations = Equations(chain, table.discount, plan=plan)
        self.values += lift(equations.solve(reward, tolerance))
        self._note("policy evaluation")
        return equations.plan

    def _may_sweep_in_place(self) -> bool:
        return not self.sweeper.shared and len(self.table.reward) <= _MANY_ACTIONS * self.table.size

    def _mostly_ties(self) -> bool:
        """Whether the sweeps so far have left a sample of states unable to tell actions apart."""
        table = self.table
        states = np.linspace(0, table.size - 2, 50).astype(np.int64)
        pairs = np.concatenate([np.arange(*table.first_pair[s : s + 2]) for s in states])
        scores = table.reward[pairs] + table.discount * table.rows.take(pairs).expect(self.values)
        return np.isclose(scores[1:], scores[:-1], 1e-12, 0).sum() > len(scores) / 3

    def _drop_below_optimum(self) -> None:
        """From below, each state leans on the neighbours that have had the news."""
        table = self.table
        live, scores = table.counts > 0, table.backup(self.values)
        low = (chosen(scores, table.best(scores)) - self.values)[live].min()
        self.values += live * ((min(low, 0.0) if table.ends else low) / (1 - table.discount))

    def _start_in_place(self) -> InPlace:
        in_place, largest = InPlace(self.table, self.values), np.abs(self.values).max()
        still = Swept.of(self.table, 0.0, 0.0, largest)
        tolerance = self._target(still) / 4 + 4 * still.grain
        self._note("in-place sweep", in_place.settle(self.values, tolerance))
        return in_place


def _is_geometric(rates: list[float]) -> bool:
    """Whether the spread falls at so even a rate that one or two modes must be all that is left."""
    recent = rates[-3:]
    return len(recent) == 3 and 0.5 < recent[0] < 1 and np.ptp(recent) < 1e-3 * (1 - max(recent))


def _hopeless(
    spreads: list[float], rates: list[float], target: float, settling: bool, ends: bool
) -> bool:
    """Whether sweeping on would cost more than turning to policy iteration."""
    earlier = spreads[-3 * _WINDOW : -2 * _WINDOW]
    if len(earlier) == _WINDOW and not spreads[-1] < max(earlier) / 3:
        return True
    if not (settling or ends) and len(rates) >= 3 and min(rates[-3:]) > 0.985:
        return True
    if settling or len(rates) < _WINDOW:
        return False
    rate = min(prod(rates[-_WINDOW:]), 1.0) ** (1 / _WINDOW)
    return not spreads[-1] * rate**_SWEEPS_WORTH_DOING <= target
