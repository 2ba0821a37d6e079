"""How a model behaves under a policy: where it goes, for how long, and how its return varies."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError, check_number
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import PolicyLike, as_policy
from bellmark.model.result import Chart, Description, Result, ResultTable, View
from bellmark.planning.analysis.returns import sample_returns
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.graph import can_reach, closed_classes
from bellmark.planning.induced_chain import StageWeights, expected_sums, induced_chain
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.linalg.long_run import LongRun
from bellmark.planning.linalg.rows import Rows
from bellmark.planning.optimum import require_model
from bellmark.planning.solution import from_start
from bellmark.planning.table import ModelTable, outcome_targets, step_table, tables_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Chain(Result):
    """The Markov chain of a policy. Arrays follow `mdp.states`, and are computed on first use."""

    def __init__(self, mdp: MDP, policy: PolicyLike) -> None:
        require_model(mdp, "markov_chain")
        if not mdp.stored:
            mdp, policy = mdp.following(mdp.as_table(as_policy(policy, mdp)))  # type: ignore[attr-defined]
        self.mdp, self.policy = mdp, as_policy(policy, mdp)
        self._evaluation = evaluate_exactly(mdp, self.policy)
        self._weights = StageWeights(mdp, self.policy)
        self._made: tuple[MDP, ModelTable] | None = None
        self._rows = induced_chain(self._table(0), self._weights[0])[0]
        self._start = np.append(mdp.start, 0.0)

    @cached_property
    def matrix(self) -> "csr_array":
        """The chance of going from each state to each, at stage 0. A terminal state stays put.

        A row sums to less than 1 by the chance of terminating anywhere but in a terminal state.
        """
        from scipy.sparse import diags_array

        stays = diags_array((self.mdp.choices.counts == 0) * 1.0)
        return self._rows.matrix(self._rows.size)[:-1, :-1] + stays

    @cached_property
    def visits(self) -> np.ndarray:
        """The expected visits from the start, not discounted; infinite where the chain settles.

        For a terminal state, this is the chance of ending there.
        """
        chain, horizon = self._rows, self.mdp.objective.horizon
        if horizon is not None:
            present, visits, chain_at = self._start, np.zeros(chain.size), self._stages(self._table)
            for stage in range(horizon):
                rows, visits = chain_at(stage), visits + present
                flow = rows.probability * present[rows.source]
                present = np.bincount(rows.target, flow, chain.size)
            return (visits + present * np.append(self.mdp.terminal, True))[:-1]
        settled = (closed_classes(chain) >= 0) & (chain.lengths > 0)
        passing = chain.take(np.where(settled, -1, np.arange(chain.size)))
        visits = Equations(passing, 1.0, transposed=True).solve(self._start)
        reached = can_reach(chain.transposed(chain.size), self._start > 0)
        return np.where(reached, np.where(settled, np.inf, visits), 0.0)[:-1]

    @cached_property
    def shares(self) -> np.ndarray:
        """The long-run share of time in each state, from the start, as in `matrix`."""
        if self.policy.stages > 1 or self.mdp.staged:
            raise ModelError("A policy or model with stages has no long run. Use visits.")
        mdp, shares = self.mdp, LongRun(self._rows).shares(self._start)
        if (name := mdp.objective.duration) is not None:  # each class keeps its share of the whole
            stays = mdp.choices.reduce(np.add, self._weights[0] * mdp.pair_measures[name], 1)
            timed, classes = shares * np.append(stays, 1), closed_classes(self._rows) + 1
            whole, spent = (np.bincount(classes, each)[classes] for each in (shares, timed))
            shares = np.divide(timed * whole, spent, out=shares, where=spent > 0)
        return shares[:-1]

    @cached_property
    def steps(self) -> np.ndarray:
        """The expected steps to the end from each state; infinite if it may never come."""
        return self._accumulate(lambda stage: np.ones(self.mdp.choices.pair_count), self._table)

    @property
    def start_steps(self) -> float:
        return from_start(self.mdp, self.steps)

    @cached_property
    def stds(self) -> np.ndarray:
        """The exact standard deviation of the return from each state.

        The return's surprises at different steps are uncorrelated, so their variances add up.
        """
        values, choices = self._finite_values(), self.mdp.choices

        def surprise(stage: int) -> np.ndarray:
            mdp = self.mdp.at(stage)
            now = values[stage]
            later = values[min(stage + 1, len(values) - 1)]
            given, kept = mdp.transitions, mdp.discounts(mdp.transitions)[1]
            ahead = kept * np.where(given.terminated, 0.0, later[given.next_state])
            expected = np.repeat(now[choices.pair_state], np.diff(given.first))
            paid = np.nan_to_num(given.reward, posinf=0.0, neginf=0.0)
            return given.means((paid + ahead - expected) ** 2)

        squared = self.mdp.replace(discount=self.mdp.discount**2)
        variances = np.maximum(self._accumulate(surprise, tables_of(squared)), 0.0)
        return np.where(
            np.isfinite(np.asarray(self._evaluation.values)), np.sqrt(variances), np.nan
        )

    @property
    def start_std(self) -> float:
        """The same from the start, which includes the luck of where that is."""
        spread = self._finite_values()[0] - self._evaluation.start_value
        return float(np.sqrt(from_start(self.mdp, self.stds**2 + spread**2)))

    def quantiles(
        self, levels: Sequence[float] = (0.05, 0.5, 0.95), episodes: int = 10_000, seed: int = 0
    ) -> dict[float, float]:
        """Quantiles of the return from the start, by simulation."""
        levels = [check_number("A quantile", level, 0, 1) for level in np.ravel(levels).tolist()]
        self._finite_values()
        if not np.isfinite(self._evaluation.start_value):
            raise ModelError(
                "The policy may never end, so its return has no limit. Give a horizon."
            )
        finished = (self.stds == 0) & (self._evaluation.values == 0)
        returns = sample_returns(self.mdp, np.array([*self._weights]), finished, episodes, seed)
        return dict(zip(levels, np.quantile(returns, levels).tolist(), strict=True))

    def _finite_values(self) -> np.ndarray:
        """A row of values for each stage, with 0 for any that is not finite."""
        evaluation = self._evaluation
        if self.mdp.objective.average:
            raise ModelError("The average reward has no return. Give a discount or a horizon.")
        if self.mdp.rates:
            raise ModelError(
                "A model of rates holds only the mean of what accrues, not its spread."
            )
        staged: Any = (
            evaluation.values if evaluation.stage_values is None else evaluation.stage_values
        )
        return np.atleast_2d(np.nan_to_num(staged, posinf=0.0, neginf=0.0))

    @property
    def _has_return(self) -> bool:
        return not (self.mdp.objective.average or self.mdp.rates)

    def _table(self, stage: int) -> ModelTable:
        """Steps with no discount. An ending in a terminal state keeps its name here."""
        if self._made is None or self._made[0] is not self.mdp.at(stage):
            given = (mdp := self.mdp.at(stage)).transitions
            named = self.mdp.terminal[given.next_state] & np.isfinite(given.reward)
            target = np.where(named, given.next_state, outcome_targets(mdp))
            rows = Rows.of(given.first, target, given.probability)
            self._made = mdp, step_table(mdp)._replace(rows=rows, discount=1.0)
        return self._made[1]

    def _stages(self, table_at: Callable[[int], ModelTable]) -> Callable[[int], Rows]:
        """The chain at each stage."""
        if self.mdp.staged or len(self._weights) > 1:
            return lambda stage: induced_chain(table_at(stage), self._weights[stage])[0]
        rows = induced_chain(table_at(0), self._weights[0])[0]
        return lambda stage: rows

    def _accumulate(
        self, per_pair: Callable[[int], np.ndarray], table_at: Callable[[int], ModelTable]
    ) -> np.ndarray:
        """The expected, discounted sum of `per_pair(stage)` along the chain."""

        def per_state(stage: int) -> np.ndarray:
            weighted = self._weights[stage] * per_pair(stage)
            return np.bincount(self.mdp.choices.pair_state, weighted, self._rows.size)

        chain_at, total = self._stages(table_at), np.zeros(self._rows.size)
        if self.mdp.objective.horizon is None:
            return expected_sums(chain_at(0), per_state(0), table_at(0).discount)[0][:-1]
        for stage in reversed(range(self.mdp.objective.horizon)):
            total = per_state(stage) + table_at(stage).discount * chain_at(stage).expect(total)
        return total[:-1]

    def tabulate(self) -> ResultTable:
        """A row for each state: `state, visits, [share,] steps, value[, std]`."""
        objective = self.mdp.objective
        return ResultTable(
            state=(self.mdp.states, np.arange(len(self.mdp.states))),
            visits=self.visits,
            **({"share": self.shares} if objective.horizon is None else {}),
            steps=self.steps,
            value=self._evaluation.values,
            **({"std": self.stds} if self._has_return else {}),
        )

    def fields(self) -> dict[str, Any]:
        spread = " start_std" * self._has_return
        return self._named(f"start_steps{spread}") | {"states": self.tabulate()}

    def describe(self) -> Description:
        steps, facts = self.start_steps, self.mdp.facts()
        facts["Steps to the end"] = words.number(steps) if steps < np.inf else "it may never end"
        if self._has_return and np.isfinite(spread := self.start_std):
            levels = (f"{words.number(x, 4)} ({at:.0%})" for at, x in self.quantiles().items())
            facts["Spread of the return"] = f"standard deviation {words.number(spread)}, exact"
            facts["Quantiles"] = f"{', '.join(levels)}, simulated"
        return Description("Markov chain", facts, {"": self.tabulate()})

    def view(self, stage: int = 0) -> View:
        return self._evaluation.view(stage, self.policy)

    def charts(self) -> list[Chart]:
        return [self.view()]

    def __repr__(self) -> str:
        return f"Chain({len(self.mdp.states):,} states, {len(self._rows.target):,} transitions)"


def markov_chain(mdp: MDP, policy: PolicyLike) -> Chain:
    """What `mdp` becomes when `policy`, which may be stochastic, makes every choice.

    The result gives expected `visits` and `steps`, long-run `shares`, and the spread of the return.

    >>> grid = bm.problems.grid_4x3()
    >>> chain = bm.markov_chain(grid, bm.solve(grid))
    >>> round(chain.start_steps, 1), round(chain.start_std, 2)
    (7.7, 0.25)
    """
    return Chain(mdp, policy)
