"""The best policy that keeps some limits, with what each of them costs."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError, counted
from bellmark.base.messages import Remedy
from bellmark.model.mdp import MDP
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Description, ResultTable, View
from bellmark.planning.bellman import Answer
from bellmark.planning.evaluation import Evaluation, evaluate_exactly
from bellmark.planning.limits.limit import ROUNDING, Limit, Never
from bellmark.planning.limits.master import Master
from bellmark.planning.limits.mixing import Mixture, plain, roaming, thinned, whole
from bellmark.planning.limits.search import NOISE, ColumnGeneration
from bellmark.planning.methods import Method
from bellmark.planning.optimum import DEFAULT_AIM, accepted
from bellmark.planning.solution import Solution

_TIGHTENINGS = 3
_ROAMS = ", with rare moves between routines"
_Kind = Callable[[ColumnGeneration, Mixture], TablePolicy]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LimitedSolution(Solution):
    """What `solve` gives under limits. They hold from the start, for the expected measures.

    `values` and `gains` are the policy's own. No policy that keeps the limits does better than
    `start_value` by more than `error_bound`.
    """

    limits: tuple[Limit, ...]
    limit_prices: tuple[float, ...]
    """What each of `limits` costs at the margin. None is below 0."""

    @property
    def prices(self) -> dict[str, float]:
        """What it is worth to raise each measure's limit by one unit, at the margin.

        That loosens an `at_most`, so its price is positive. It tightens an `at_least`, whose price
        is negative. A limit that makes no difference has a price of 0.
        """
        prices = dict.fromkeys((limit.measure for limit in self.limits), 0.0)
        for limit, price in zip(self.limits, self.limit_prices, strict=True):
            prices[limit.measure] -= limit.sign * price
        return prices

    @property
    def caveats(self) -> list[str]:
        return [
            "This policy keeps the limits only in the very long run. It has separate routines, and "
            "passes from one to another less than once in a million steps. A discount below 1 "
            "gives a policy that keeps them sooner."
        ] * self.method.endswith(_ROAMS)

    def best_actions(self, state: Any, stage: int = 0) -> tuple[Any, ...]:
        """The actions that the policy may take."""
        return tuple(self.policy.probabilities(state, self._deciding(stage)))

    def tabulate(self) -> ResultTable:
        """A row for each action that may be taken: its `probability` comes last."""
        rows, choices = super().tabulate(), self.mdp.choices
        if self.policy.deterministic:
            return rows
        stage, pair = np.nonzero(self.policy.table)
        ended = np.flatnonzero(rows["action"][1] < 0)
        row = np.append(stage * len(choices.states) + choices.pair_state[pair], ended)
        action = np.append(choices.pair_action[pair], np.full(len(ended), -1))
        share = np.append(self.policy.table[stage, pair], np.full(len(ended), np.nan))
        rows = ResultTable(rows.take(row), action=(choices.actions, action), probability=share)
        return rows.take(np.argsort(row, kind="stable"))

    def fields(self) -> dict[str, Any]:
        limits = [limit._asdict() for limit in self.limits]
        more = {"limits": limits, "prices": self.prices, "at_random": self._at_random()}
        return super().fields() | more

    def describe(self) -> Description:
        said = super().describe()
        del (states := said.tables[""])["as good"]
        limits = ResultTable(
            measure=[limit.measure for limit in self.limits],
            limit=[limit.range for limit in self.limits],
            reached=[self.measures[limit.measure] for limit in self.limits],
            one_more_unit_is_worth=[
                -limit.sign * price + 0.0
                for limit, price in zip(self.limits, self.limit_prices, strict=True)
            ],
        )
        said.tables = {"Limits": limits, "Where it draws lots": self._at_random()}
        said.tables |= {} if self.mdp.grid else {"In each state": states}
        said.notes += self.caveats
        return said

    def history(self) -> list[Callable[[], View]]:
        return []

    def _at_random(self) -> ResultTable:
        """The policy's rows for the states in which it may take several actions."""
        rows = self.policy.tabulate()
        if self.policy.deterministic:
            return ResultTable()
        return rows.take(np.flatnonzero(rows["probability"] < 1))


class _Checked(NamedTuple):
    policy: TablePolicy
    earned: Evaluation
    excess: np.ndarray
    """By how much it misses each limit."""
    bound: float
    roams: bool


def solve_within(
    mdp: MDP, limits: Sequence[Limit], method: Method, tol: float | None, guess: Any
) -> LimitedSolution:
    try:
        return _solved(mdp, limits, method, tol, guess)
    except ConvergenceError:  # to rule out the rarest amounts may take a price beyond float64
        counted_alike = [Never.if_it_is(limit, mdp) for limit in limits]
        if Never in map(type, counted_alike):
            with contextlib.suppress(ModelError):
                return _solved(mdp, counted_alike, method, tol, guess)
        raise


def _solved(
    mdp: MDP, limits: Sequence[Limit], method: Method, tol: float | None, guess: Any
) -> LimitedSolution:
    search = ColumnGeneration(mdp, limits, method, aim := tol or DEFAULT_AIM, guess)
    search.run()
    planned = search.ceiling - search.master.surplus  # the bound, if a policy matches the mixture
    allowed = max(aim, 2 * planned + NOISE * search.size(-1))
    kept = []
    for found in _candidates(search):
        if (found.excess <= [ROUNDING * search.size(row) for row in range(len(limits))]).all():
            kept.append(found)
            if found.bound <= allowed:
                break
    may_settle = mdp.objective.average or search.lagrangian.is_total
    if not kept and not may_settle:
        raise ConvergenceError(
            "The limits are too near the best that float64 can reach. Loosen one."
        )
    if not kept:
        raise _needs_lottery(search, None)
    found = min(kept, key=lambda each: each.bound)
    solution = _solution(search, found)
    if found.bound > allowed and may_settle:
        raise _needs_lottery(search, solution)
    verdict = Answer(
        solution.values, found.policy.table, found.bound, solution.method, search.at_limit
    )
    accepted(verdict, aim, tol, solution, np.array([search.size(-1)]))
    return solution


def _candidates(search: ColumnGeneration) -> Iterator[_Checked]:
    """Policies for the best mixture, and then those that may keep the limits with no mixing."""
    for master in dict.fromkeys([thinned(search), search.master]):
        yield from (_tightened(search, master, kind) for kind in (plain, whole))
    if search.lagrangian.mdp.objective.average:
        yield _tightened(search, search.master, roaming)
    keeping = [c for c in search.master.columns if (c.totals >= search.master.floors)[:-1].all()]
    for column in sorted(keeping, key=lambda column: -column.totals[-1])[:1]:
        yield _checked(search, {column: 1.0}, whole)


def _tightened(search: ColumnGeneration, master: Master, kind: _Kind) -> _Checked:
    """It aims a little inside each limit, where it can, so that rounding cannot take it outside."""
    margin = np.array([NOISE / 10 * search.size(row) for row in range(len(master.floors))])
    found = None
    for _ in range(_TIGHTENINGS):
        mixture = master.mixture(master.floors + margin)
        if min(mixture.values()) < 0:
            break
        found = _checked(search, mixture, kind)
        if (found.excess <= 0).all():
            break
        margin[:-1] += 4 * (margin[:-1] + found.excess) * (found.excess > 0)
    return found or _checked(search, master.mixture(), kind)


def _checked(search: ColumnGeneration, mixture: Mixture, kind: _Kind) -> _Checked:
    mdp = search.lagrangian.mdp
    earned = evaluate_exactly(mdp, policy := kind(search, mixture))
    excess = np.array([x.floor - x.sign * earned.measures[x.measure] for x in search.limits])
    # A limit that is missed by rounding lets the policy pass the optimum by as much, at its price.
    bound = abs(search.ceiling - mdp.objective.sign * earned.start_value)
    bound += search.master.weights[:-1] @ excess.clip(0) + NOISE / 10 * search.size(-1)
    return _Checked(policy, earned, excess, bound if bound >= 0 else np.inf, kind is roaming)


def _solution(search: ColumnGeneration, found: _Checked) -> LimitedSolution:
    earned = found.earned
    assert earned.values is not None
    solution = LimitedSolution(
        search.lagrangian.mdp,
        found.policy,
        earned.values,
        float(found.bound),
        f"column generation, {counted(search.lagrangian.solves, 'solve')}" + _ROAMS * found.roams,
        earned.gains,
        earned.stage_values,
        limits=tuple(Limit(*limit) for limit in search.limits),
        limit_prices=tuple(_price(search, row) for row in range(len(search.limits))),
    )
    vars(solution)["measures"] = earned.measures
    return solution


def _price(search: ColumnGeneration, row: int) -> float:
    price = float(search.master.weights[row])
    if price and isinstance(search.limits[row], Never):
        return np.inf
    is_rounding = 0 < price * search.size(row) < NOISE / 1000 * search.size(-1)
    return 0.0 if is_rounding and search.limits[row].bound else price


def _needs_lottery(search: ColumnGeneration, best: LimitedSolution | None) -> ConvergenceError:
    sign = search.lagrangian.mdp.objective.sign
    found = "" if best is None else f"The best found without it is worth {best.start_value:.7g}."
    return ConvergenceError(
        f"The best way to keep the limits is worth {sign * search.master.surplus:.7g}. It draws "
        "lots once, at the start, among policies that settle in different places, and no policy "
        "was found that does the same by the state alone.",
        found,
        Remedy("Give a {discount} below 1, or a {horizon}.", discount=..., horizon=...),
        partial=best,
    )
