"""A problem that can be tried but not listed."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.labels import as_label, detached
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.policy import Actions, Policy, actions_in
from bellmark.model.result import Description, Result

Reset = Callable[[np.random.Generator], Any]
Step = Callable[[Any, Any, np.random.Generator], tuple[Any, ...]]
_FLAGS = (False, True, None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulator(Result):
    """`reset(rng)` gives a first state. `step(state, action, rng)` gives
    `(next_state, reward, terminated)`, and may add `truncated`.
    """

    reset: Reset
    step: Step
    available: Actions
    objective: Objective
    max_steps: int | None = None
    final_values: Callable[[Any], float] | Mapping[Any, float] | None = None
    won: Callable[[Any], bool] | None = None
    """Whether an episode that ended in a given state was a win, where there is such a thing."""
    name: str = "custom"
    hidden_state: ClassVar[bool] = False
    """Whether `step` goes on from a state of its own, whichever state is passed."""

    @property
    def discount(self) -> float:
        return self.objective.discount

    @property
    def longest_episode(self) -> int | None:
        """The time limit or the horizon, whichever comes first."""
        return min(filter(None, (self.max_steps, self.objective.horizon)), default=None)

    @property
    def continuous(self) -> bool:
        """Whether states are known to be real numbers, which no table can list."""
        return False

    def actions(self, state: Any) -> tuple[Any, ...]:
        """The actions available in `state`: none if it is terminal."""
        return actions_in(self.available, state)

    def final_value(self, state: Any) -> float:
        """What `state` is worth when the horizon is reached."""
        if callable(self.final_values):
            return self.final_values(state)
        return self.final_values.get(as_label(state), 0.0) if self.final_values else 0.0

    def fork(self) -> Self:
        """A simulator for one run to use alone. It differs only if this one has hidden state."""
        return self

    def take_step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
        """`step`, checked, as `(next_state, reward, terminated, truncated)`."""
        result = self.step(state, action, rng)
        try:
            next_state, reward, terminated, truncated = (*result, False)[:4]
            if math.isfinite(reward) and terminated in _FLAGS and truncated in _FLAGS:
                return next_state, float(reward), terminated, truncated
        except (TypeError, ValueError):
            pass
        raise ModelError(
            f"In state {state!r}, action {action!r}, the simulator's step gave {result!r}. "
            "It must give (next_state, reward, terminated), with a finite reward, and may add "
            "truncated. Those last two are True or False."
        )

    def replace(self, **changes: Unpack[Settings]) -> Self:
        """The same simulator with another objective, start or time limit."""
        objective = self.objective.changed(changes)
        start, final = changes.get("start"), changes.get("final_values", self.final_values)
        if not (final is None or callable(final) or isinstance(final, Mapping)):
            raise ModelError("A simulator's final_values must be a mapping or a function.")
        changed = dataclasses.replace(
            self,
            objective=objective,
            max_steps=time_limit(changes, self.max_steps),
            final_values=final if objective.horizon else None,
        )
        return changed if start is None else changed._starting_from(start)

    def _starting_from(self, start: Any) -> Self:
        # A dict is a state where the states are dicts, and otherwise gives their probabilities.
        if not isinstance(start, Mapping) or isinstance(
            self.reset(np.random.default_rng(0)), Mapping
        ):
            return dataclasses.replace(self, reset=lambda rng: detached(start))
        lottery = Policy({"start": start})
        return dataclasses.replace(self, reset=lambda rng: lottery.action("start", rng=rng))

    def facts(self) -> dict[str, str]:
        return {"Simulator": self.name, "Objective": str(self.objective)}

    def describe(self) -> Description:
        return Description("Simulator", self.facts())

    def __repr__(self) -> str:
        return f"Simulator({self.name}, {self.objective})"
