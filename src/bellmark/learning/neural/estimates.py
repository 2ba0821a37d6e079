"""A trained network, in the user's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.environments.policies import Chooser, asked, compiled_chooser
from bellmark.learning.estimates import Estimates
from bellmark.learning.neural.greedy import greedy_network
from bellmark.learning.neural.inputs import Inputs, ListedInputs
from bellmark.learning.neural.network import Numbers, Shape, action_values, runs_compiled
from bellmark.learning.numbers import ScoringPolicy, offered_in
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import Policy, stage_row
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import ResultTable
from bellmark.states.labels import Labels

_BATCH = 4096


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPolicy(ScoringPolicy):
    """Takes the available action that the network rates highest."""

    inputs: Inputs
    shape: Shape
    numbers: Numbers
    horizon: int | None = None

    def __post_init__(self) -> None:
        # Compiled code trusts these sizes, and they may have come from a damaged file.
        inputs, shape, (weights, centre, spread, scale) = self.inputs, self.shape, self.numbers
        reals = inputs.reals + bool(self.horizon)
        if (
            (shape.reals, shape.codes, shape.levels) != (reals, inputs.codes, inputs.levels)
            or (centre.shape, spread.shape, scale.shape) != ((reals,), (reals,), (1,))
            or (shape.network is None and weights.shape != (shape.weight_count,))
        ):
            raise ModelError("The parts of this network do not fit together.")

    @property
    def stages(self) -> int:  # type: ignore[override]
        return self.horizon or 1

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        """The value of each available action, as a reward. Any never met in training is -inf."""
        offered, find = offered_in(self.inputs.available, state), self.inputs.actions.find
        if not offered:
            return {}
        values = self._rate(self.inputs.encode((state,)), stage)[0].tolist()
        return {each: -np.inf if (at := find(each)) is None else values[at] for each in offered}

    def offers(self) -> tuple[Any, ...]:
        return self.inputs.available, self.inputs.actions, self.inputs.space

    def scores(self, states: Any, allowed: np.ndarray, stage: int) -> np.ndarray:
        return self._rate(self.inputs.encode(states), stage)[:, : allowed.shape[1]]

    def _rate(self, rows: np.ndarray, stage: int) -> np.ndarray:
        if self.horizon:
            rows = np.insert(rows, 0, self.horizon - stage_row(stage, self.horizon), axis=1)
        return action_values(self.shape, self.numbers, np.array(rows, np.float32))

    @property
    def choices(self) -> Choices | None:
        """The states and actions of the model, if it was learned on one."""
        return self.inputs.available if isinstance(self.inputs, ListedInputs) else None

    def pair_scores(self, stages: int) -> np.ndarray:
        """`preferences` for every pair of the model, with a row for each of the first `stages`."""
        assert isinstance(self.inputs, ListedInputs)
        choices, rows = self.inputs.available, self.inputs.rows
        scores = np.empty((stages, choices.pair_count))
        for stage in range(stages):
            for first in range(0, len(rows), _BATCH):
                last = min(first + _BATCH, len(rows))
                pairs = slice(choices.first_pair[first], choices.first_pair[last])
                values = self._rate(rows[first:last], stage)
                states = choices.pair_state[pairs] - first
                scores[stage, pairs] = values[states, choices.pair_action[pairs]]
        return scores

    def as_table(self) -> TablePolicy:
        if self.choices is None:
            raise ModelError("A network does not list states. Ask for one with action(state).")
        return TablePolicy(self.choices, self.choices.best_pairs(self.pair_scores(self.stages)))

    def weights_on(self, choices: Choices) -> np.ndarray:
        if self.choices is None:
            return super().weights_on(choices)
        return self.as_table().weights_on(choices)

    def tabulate(self) -> ResultTable:
        return self.as_table().tabulate()

    def __repr__(self) -> str:
        return f"Policy(a network of {len(self.numbers.weights):,} weights)"


@compiled_chooser.register(NetworkPolicy)
def _compiled(policy: NetworkPolicy, adapter: Any) -> Chooser | None:
    inputs, width = policy.inputs, adapter.rows.shape[1]
    suited = (inputs.reals, inputs.codes, inputs.actions) == (width, 0, adapter.actions)
    if not (suited and adapter.engine.plain and runs_compiled(policy.shape)):
        return None
    return greedy_network(policy.shape, policy.numbers, policy.horizon, asked(policy, adapter))


@dataclass(frozen=True, eq=False)
class NetworkEstimates(Estimates):
    network: NetworkPolicy
    sign: float
    """-1 if the values are costs."""

    @property
    def policy(self) -> Policy:
        return self.network

    def value(self, state: Any, stage: int = 0) -> float:
        best = max(self.network.preferences(state, stage).values(), default=0.0)
        return self._in_users_terms(best)

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        scores = self.network.preferences(state, stage)
        if action not in scores:
            remedy = f"Choose from {Labels(scores)!r}." if scores else "The state is terminal."
            raise ModelError(f"Action {action!r} is not available in state {state!r}. {remedy}")
        return self._in_users_terms(scores[action])

    def _in_users_terms(self, score: float) -> float:
        """Nothing is known of an action that was never met."""
        return np.nan if score == -np.inf else self.sign * score + 0.0

    def values_at(self, states: Labels) -> np.ndarray:
        choices = self.network.choices
        if choices is None or states != choices.states:
            return super().values_at(states)
        return self.sign * choices.reduce(np.maximum, self.network.pair_scores(1)[0]) + 0.0

    def tabulate(self) -> ResultTable:
        """On a model, each state's action and value. Otherwise the network's weights."""
        choices, stages = self.network.choices, self.network.stages
        if choices is None:
            weights = self.network.numbers.weights
            return ResultTable(position=np.arange(len(weights)), weight=weights)
        scores, count = self.network.pair_scores(stages), len(choices.states)
        best = choices.best_pairs(scores).ravel()
        return ResultTable(
            **({"stage": np.repeat(np.arange(stages), count)} if stages > 1 else {}),
            state=(choices.states, np.tile(np.arange(count), stages)),
            action=(choices.actions, np.where(best < 0, -1, choices.pair_action[best])),
            value=self.sign * choices.reduce(np.maximum, scores).ravel() + 0.0,
        )
