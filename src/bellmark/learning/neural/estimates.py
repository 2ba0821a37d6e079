"""A trained network, in the user's terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.environments.policies import Chooser, asked, compiled_chooser
from bellmark.learning.approximation.numbers import ScoringPolicy, offered_in
from bellmark.learning.estimates import Estimates
from bellmark.learning.neural.greedy import greedy_network
from bellmark.learning.neural.inputs import Inputs, ListedInputs, OwnInputs
from bellmark.learning.neural.network import Numbers, Shape, action_values, runs_compiled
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
            or shape.image != inputs.image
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
        return action_values(self.shape, self.numbers, self._staged(rows, stage))

    def _staged(self, rows: np.ndarray, stage: int) -> np.ndarray:
        if self.horizon:
            rows = np.insert(rows, 0, self.horizon - stage_row(stage, self.horizon), axis=1)
        return np.array(rows, np.float32)

    @property
    def parameters(self) -> Any:
        """Those of your own network, as it takes them; or each layer's `kernel` and `bias`."""
        if self.shape.network is None:
            layers = self.shape.matrices(self.numbers.weights.copy())
            return [{"kernel": layer[:-1], "bias": layer[-1]} for layer in layers]
        from bellmark.learning.neural.forward import unpack

        return unpack(self.shape, self.numbers.weights)[0]

    @property
    def scale(self) -> float:
        """A value, as a reward, is this times the network's output."""
        return float(self.numbers.scale[0])

    def standardised(self, states: Any, stage: int = 0) -> np.ndarray:
        """Many `states`, as the network gets them."""
        from bellmark.learning.neural.forward import arranged, standardised

        rows = self._staged(self.inputs.encode(states), stage)
        return np.asarray(arranged(self.shape, standardised(self.shape, self.numbers, rows)))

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
    if isinstance(inputs, OwnInputs):
        return None
    if not (suited and adapter.engine.plain and runs_compiled(policy.shape)):
        return None
    return greedy_network(policy.shape, policy.numbers, policy.horizon, asked(policy, adapter))


@dataclass(frozen=True, eq=False)
class NetworkEstimates(Estimates):
    network: NetworkPolicy
    sign: float
    """-1 if the values are costs."""
    valuer: NetworkPolicy | None = None
    """The network that gives the values, if it is not the one that chooses."""

    @property
    def parameters(self) -> Any:
        return self.network.parameters

    @property
    def policy(self) -> Policy:
        return self.network

    def value(self, state: Any, stage: int = 0) -> float:
        action = self.network.probabilities(state, stage)
        return self.q(state, next(iter(action)), stage) if action else 0.0

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        scores = (self.valuer or self.network).preferences(state, stage)
        if action not in scores:
            remedy = f"Choose from {Labels(scores)!r}." if scores else "The state is terminal."
            raise ModelError(f"Action {action!r} is not available in state {state!r}. {remedy}")
        # Nothing is known of an action that was never met.
        return np.nan if scores[action] == -np.inf else self.sign * scores[action] + 0.0

    def _chosen(self, choices: Choices, stages: int) -> tuple[np.ndarray, np.ndarray]:
        """On a model, each state's pair and value, stage by stage."""
        scores = self.network.pair_scores(stages)
        best = choices.best_pairs(scores)
        values = np.take_along_axis(
            self.valuer.pair_scores(stages) if self.valuer else scores, best, 1
        )
        return best.ravel(), np.where(best < 0, 0.0, self.sign * values).ravel() + 0.0

    def values_at(self, states: Labels) -> np.ndarray:
        choices = self.network.choices
        if choices is None or states != choices.states:
            return super().values_at(states)
        return self._chosen(choices, 1)[1]

    def tabulate(self) -> ResultTable:
        """On a model, each state's action and value. Otherwise the network's weights."""
        choices, stages = self.network.choices, self.network.stages
        if choices is None:
            weights = self.network.numbers.weights
            return ResultTable(position=np.arange(len(weights)), weight=weights)
        (best, values), count = self._chosen(choices, stages), len(choices.states)
        return ResultTable(
            **({"stage": np.repeat(np.arange(stages), count)} if stages > 1 else {}),
            state=(choices.states, np.tile(np.arange(count), stages)),
            action=(choices.actions, choices.actions_of(best)),
            value=values,
        )
