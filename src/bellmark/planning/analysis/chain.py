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
from bellmark.planning.table import outcome_targets, step_table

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
        # Here an ending in a terminal state keeps its name, and only the others go to the sink.
        given, table = mdp.transitions, step_table(mdp)
        named = mdp.choices.counts[given.next_state] == 0
        target = np.where(named, given.next_state, outcome_targets(mdp))
        self._table = table._replace(rows=Rows.of(given.first, target, given.probability))
        self._rows = induced_chain(self._table, self._weights[0])[0]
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
            present, visits = self._start, np.zeros(chain.size)
            for stage in range(horizon):
                rows, visits = self._stage(stage), visits + present
                flow = rows.probability * present[rows.source]
                present = np.bincount(rows.target, flow, chain.size)
            return (visits + present * (chain.lengths == 0))[:-1]
        settled = (closed_classes(chain) >= 0) & (chain.lengths > 0)
        passing = chain.take(np.where(settled, -1, np.arange(chain.size)))
        visits = Equations(passing, 1.0, transposed=True).solve(self._start)
        reached = can_reach(chain.transposed(chain.size), self._start > 0)
        return np.where(reached, np.where(settled, np.inf, visits), 0.0)[:-1]

    @cached_property
    def shares(self) -> np.ndarray:
        """The long-run share of time in each state, from the start, as in `matrix`."""
        if self.policy.stages > 1:
            raise ModelError("A policy with stages has no long run. Use visits.")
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
        return self._accumulate(lambda stage: np.ones(self.mdp.choices.pair_count), 1.0)

    @property
    def start_steps(self) -> float:
        return from_start(self.mdp, self.steps)

    @cached_property
    def stds(self) -> np.ndarray:
        """The exact standard deviation of the return from each state.

        The return's surprises at different steps are uncorrelated, so their variances add up.
        """
        given, discount, values = self.mdp.transitions, self.mdp.discount, self._finite_values()
        owner = self.mdp.choices.pair_state[self._table.rows.source]

        def surprise(stage: int) -> np.ndarray:
            now, later = values[stage], values[min(stage + 1, len(values) - 1)]
            ahead = discount * np.where(given.terminated, 0.0, later[given.next_state])
            squares = given.probability * (given.reward + ahead - now[owner]) ** 2
            return np.add.reduceat(squares, given.first[:-1])

        variances = np.maximum(self._accumulate(surprise, discount**2), 0.0)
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
        returns = sample_returns(self.mdp, np.array(self._weights), finished, episodes, seed)
        return dict(zip(levels, np.quantile(returns, levels).tolist(), strict=True))

    def _finite_values(self) -> np.ndarray:
        """A row of values for each stage, with 0 for any that is not finite."""
        evaluation = self._evaluation
        if self.mdp.objective.average:
            raise ModelError("The average reward has no return. Give a discount or a horizon.")
        staged: Any = (
            evaluation.values if evaluation.stage_values is None else evaluation.stage_values
        )
        return np.atleast_2d(np.nan_to_num(staged, posinf=0.0, neginf=0.0))

    def _stage(self, stage: int) -> Rows:
        return (
            self._rows
            if self.policy.stages == 1
            else induced_chain(self._table, self._weights[stage])[0]
        )

    def _accumulate(self, per_pair: Callable[[int], np.ndarray], discount: float) -> np.ndarray:
        """The expected sum of `per_pair(stage)` along the chain."""

        def per_state(stage: int) -> np.ndarray:
            weighted = self._weights[min(stage, len(self._weights) - 1)] * per_pair(stage)
            return np.bincount(self.mdp.choices.pair_state, weighted, self._rows.size)

        if self.mdp.objective.horizon is None:
            return expected_sums(self._rows, per_state(0), discount)[0][:-1]
        total = np.zeros(self._rows.size)
        for stage in reversed(range(self.mdp.objective.horizon)):
            total = per_state(stage) + discount * self._stage(stage).expect(total)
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
            **({} if objective.average else {"std": self.stds}),
        )

    def fields(self) -> dict[str, Any]:
        spread = " start_std" * (not self.mdp.objective.average)
        return self._named(f"start_steps{spread}") | {"states": self.tabulate()}

    def describe(self) -> Description:
        steps, facts = self.start_steps, self.mdp.facts()
        facts["Steps to the end"] = words.number(steps) if steps < np.inf else "it may never end"
        if not self.mdp.objective.average and np.isfinite(spread := self.start_std):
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
