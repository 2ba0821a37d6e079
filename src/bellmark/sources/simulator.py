"""Simulators given as two functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

from bellmark.base.errors import ModelError
from bellmark.compiling.obstacles import Unsupported, checked_compile
from bellmark.model.actions import Actions, listed_actions, refuse_action_table
from bellmark.model.objective import Objective, Settings
from bellmark.model.simulator import Reset, Simulator, Step
from bellmark.model.terms.staging import stage_parameter
from bellmark.sources.code.checks import takes

_WORTH_COMPILING = 50_000  # steps; Python takes about as long over them as compiling does
_LONG_RUN = 2_000_000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UserSimulator(Simulator):
    """A simulator of plain functions. They are compiled for each long run, from what they read."""

    compile: bool | None = None

    @cached_property
    def compiled(self) -> bool:
        """Whether long runs use compiled code."""
        return self.engine_for(_WORTH_COMPILING) is not None

    def engine_for(self, steps: int) -> Any:
        if not (self.compile or (self.compile is None and steps >= _WORTH_COMPILING)):
            return None
        from bellmark.sources.code.engine import UserEngine

        try:
            return UserEngine.of(self)
        except Unsupported as obstacle:
            if self.compile:
                raise obstacle.as_error() from None
            if steps >= _LONG_RUN and not vars(self).get("_noted"):
                vars(self)["_noted"] = True
                obstacle.note()
        except Exception:  # a fault in the user's code, which a run in Python may never meet
            if self.compile:
                raise
        return None


def from_simulator(
    reset: Reset,
    step: Step,
    actions: Actions,
    *,
    won: Callable[[Any], bool] | None = None,
    compile: bool | None = None,
    **settings: Unpack[Settings],
) -> UserSimulator:
    """A problem from `reset(rng)`, which gives a first state, and `step(state, action, rng)`,
    which gives `(next_state, reward, terminated)`.

    `actions` is a list or a function of the state; a state with none is terminal. Draw all
    randomness from `rng`, a NumPy generator, so that a seed fixes the result. `won(state)` says
    whether an episode that ended there counts toward `success_rate`. Long runs compile the
    functions, with the same result for a seed; `compile` forbids that or insists on it.

    With `measures`, a tuple such as `(reward, lost)` takes the reward's place. With a `horizon`,
    `step` and `actions` are given the stage if they have a parameter called `stage`.

    >>> def step(stock, order, rng):
    ...     sold = min(stock + order, rng.poisson(2))
    ...     return min(stock + order - sold, 9), 3 * sold - order, False
    >>> bm.from_simulator(lambda rng: 0, step, range(5), discount=0.9)
    Simulator(custom, discount 0.9)
    """
    if not (takes(reset, 1) and (stage_parameter(step, 3) or takes(step, 3))):
        raise ModelError(
            "Give the functions reset(rng) and step(state, action, rng), with just those arguments."
        )
    refuse_action_table(actions)
    if not (callable(actions) or (actions := listed_actions(actions) or ())):
        raise ModelError("actions must be a list of actions, or a function of the state.")
    objective = Objective.of(settings)
    functions: dict[str, Any] = {"reset": reset, "step": step, "available": actions, "won": won}
    simulator = UserSimulator(**functions, objective=objective, compile=checked_compile(compile))
    simulator = simulator.replace(**settings)
    if compile:
        simulator.compiled  # noqa: B018 - refuses code that cannot be
    return simulator
