"""A problem that can be tried but not listed."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.actions import Actions, actions_in, checked_actions
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.policies.policy import Policy
from bellmark.model.result import Description, Result
from bellmark.model.terms.measures import checked_amounts, reward_advice
from bellmark.model.terms.staging import goes_by_stage, with_stage
from bellmark.states.labels import as_label, detached
from bellmark.states.layout import Layout
from bellmark.states.space import StateSpace, by_position, checked_names

Reset = Callable[[np.random.Generator], Any]
Step = Callable[..., tuple[Any, ...]]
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
    given_names: tuple[str, ...] | None = None
    """Those of the state's parts, where the states do not carry them."""
    hidden_state: ClassVar[bool] = False
    """Whether `step` goes on from a state of its own, whichever state is passed."""

    @property
    def discount(self) -> float:
        return self.objective.discount

    @property
    def measure_names(self) -> tuple[str, ...]:
        return self.objective.measures

    @property
    def longest_episode(self) -> int | None:
        """The time limit or the horizon, whichever comes first."""
        return min(filter(None, (self.max_steps, self.objective.horizon)), default=None)

    @property
    def continuous(self) -> bool:
        """Whether states are known to be real numbers, which no table can list."""
        return False

    @property
    def own_limit(self) -> bool:
        """Whether `max_steps` is one of the problem's rules, and not a cap put on it."""
        return False

    @property
    def forkable(self) -> bool:
        """Whether `fork` can give several that are stepped side by side."""
        return True

    @cached_property
    def state_space(self) -> StateSpace:
        """The parts of a first state, within whatever `bounds` the simulator states."""
        space = StateSpace.of([self.first_state()], self.given_names)
        bounds = self.bounds()
        return space.within(*bounds if bounds and len(bounds[0]) == len(space.parts) else ())

    @property
    def state_names(self) -> tuple[str, ...]:
        """Those of the state's parts; none for plain labels."""
        return self.given_names or self.state_space.names

    def first_state(self) -> Any:
        """Some state that an episode may begin in."""
        return self.fork().reset(np.random.default_rng(0))

    def own_layout(self) -> Layout:
        """How the user's own code lays a state out, which may say more than its label does."""
        return self.state_space.layout

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The least and greatest of each number in a state, where that is stated."""
        return None

    def levels(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The first value and the count of values of each number, where all are merely names."""
        return None

    def mask(self) -> np.ndarray | None:
        """A flag for each action that is allowed just now, where the state does not settle that."""
        return None

    def has_masks(self) -> bool:
        """Whether an episode begins with a `mask`."""
        (fork := self.fork()).reset(np.random.default_rng(0))
        return fork.mask() is not None

    def has_drawn(self) -> bool:
        """Whether the last episode may have used random numbers that did not come from `rng`."""
        return False

    def engine_for(self, steps: int) -> Any:
        """An `Engine` that runs this simulator compiled, if one is worth having for `steps`."""
        return None

    @cached_property
    def staged_step(self) -> Callable[..., Any] | None:
        """`step`, taking the stage last, if it is to be given that."""
        staged = goes_by_stage(self.objective.horizon, (self.step, 3))
        return with_stage(self.step, 3) if staged else None

    @cached_property
    def staged_actions(self) -> Callable[..., Any] | None:
        """The same for `available`."""
        staged = goes_by_stage(self.objective.horizon, (self.available, 1))
        return with_stage(self.available, 1) if staged else None

    @property
    def staged(self) -> bool:
        return bool(self.staged_step or self.staged_actions)

    def actions(self, state: Any, stage: int = 0) -> tuple[Any, ...]:
        """The actions available in `state`: none if it is terminal."""
        if self.staged_actions:
            return checked_actions(self.staged_actions(state, stage), state)
        return actions_in(self.available, state)

    def final_value(self, state: Any) -> float:
        """What `state` is worth when the horizon is reached."""
        if callable(self.final_values):
            return self.final_values(state)
        return self.final_values.get(as_label(state), 0.0) if self.final_values else 0.0

    def fork(self, spare: bool = False) -> Self:
        """A simulator for one run to use, or a `spare` to step beside it. It differs from this one
        only if there is hidden state.
        """
        return self

    def take_step(
        self, state: Any, action: Any, rng: np.random.Generator, stage: int = 0
    ) -> tuple[Any, ...]:
        """`step`, checked, as `(next_state, reward, terminated, truncated)`.

        With measures, the reward is a tuple that has them too.
        """
        staged, names = self.staged_step, self.objective.measures
        result = staged(state, action, rng, stage) if staged else self.step(state, action, rng)
        reward = None
        try:
            if type(result) is tuple and len(result) == 3:  # the usual case is worth a branch
                (next_state, reward, terminated), truncated = result, False
            else:
                next_state, reward, terminated, truncated = (*result, False)[:4]
            if terminated in _FLAGS and truncated in _FLAGS:
                if names:
                    return next_state, self._checked(reward), terminated, truncated
                if math.isfinite(reward) or reward == self.objective.worst:
                    return next_state, float(reward), terminated, truncated
        except (TypeError, ValueError):
            pass
        raise ModelError(
            f"In state {brief(state)}, action {brief(action)}, the simulator's step gave "
            f"{brief(result)}. It must give (next_state, reward, terminated), and may add "
            "truncated. Those last two are True or False. The reward is finite, or "
            f"{self.objective.worst:+} if the action is infeasible.",
            reward_advice(reward, names) if names or isinstance(reward, tuple | list) else "",
            "A duration is 0 or more." * (self.objective.duration is not None),
        )

    def _checked(self, given: Any) -> tuple[float, ...]:
        amounts, at = checked_amounts(given, self.objective.measures), self.objective.duration_at
        finite = all(map(math.isfinite, amounts[amounts[0] == self.objective.worst :]))
        if not finite or (at is not None and amounts[1 + at] < 0):
            raise ValueError
        return amounts

    def replace(self, **changes: Unpack[Settings]) -> Self:
        """The same simulator with another objective, start or time limit."""
        objective = self.objective.changed(changes)
        start, final = changes.get("start"), changes.get("final_values", self.final_values)
        if not (final is None or callable(final) or isinstance(final, Mapping)):
            raise ModelError("A simulator's final_values must be a mapping or a function.")
        names = changes.get("state_names")
        changed = dataclasses.replace(
            self,
            objective=objective,
            max_steps=time_limit(changes, self.max_steps),
            final_values=final if objective.horizon else None,
            given_names=self.given_names if names is None else checked_names(names),
        )
        goes_by_stage(objective.horizon, (self.step, 3), (self.available, 1))
        if names is not None:
            changed.state_space  # noqa: B018 - refuses names that do not fit
        return changed if start is None else changed._starting_from(start)

    def _starting_from(self, start: Any) -> Self:
        """A dict is a state if states are dicts or it names their parts, and else a lottery."""
        if isinstance(start, Mapping) and not isinstance(example := self.first_state(), Mapping):
            if isinstance(start := by_position(start, self.state_names), Mapping):
                lottery = Policy({"start": start})
                return dataclasses.replace(self, reset=lambda rng: lottery.action("start", rng=rng))
            start = example._make(start) if hasattr(example, "_make") else start
        return dataclasses.replace(self, reset=lambda rng: detached(start))

    def facts(self) -> dict[str, str]:
        return {"Simulator": self.name, "Objective": str(self.objective)}

    def describe(self) -> Description:
        return Description("Simulator", self.facts())

    def __repr__(self) -> str:
        return f"Simulator({self.name}, {self.objective})"
