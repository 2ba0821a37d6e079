"""Simulators given as two functions."""

import inspect
from collections.abc import Callable
from typing import Any, Unpack

from bellmark.base.errors import ModelError
from bellmark.model.objective import Objective, Settings
from bellmark.model.policy import Actions, listed_actions, refuse_action_table
from bellmark.model.simulator import Reset, Simulator, Step


def from_simulator(
    reset: Reset,
    step: Step,
    actions: Actions,
    *,
    won: Callable[[Any], bool] | None = None,
    **settings: Unpack[Settings],
) -> Simulator:
    """A problem from `reset(rng)`, which gives a first state, and `step(state, action, rng)`,
    which gives `(next_state, reward, terminated)`.

    `actions` is a list or a function of the state; a state with none is terminal. Draw all
    randomness from `rng`, a NumPy generator, so that a seed fixes the result. `won(state)` says
    whether an episode that ended there counts toward `success_rate`.
    """
    if not (_takes(reset, 1) and _takes(step, 3)):
        raise ModelError(
            "Give the functions reset(rng) and step(state, action, rng), with just those arguments."
        )
    refuse_action_table(actions)
    if not (callable(actions) or (actions := listed_actions(actions) or ())):
        raise ModelError("actions must be a list of actions, or a function of the state.")
    objective = Objective.of(settings)
    simulator = Simulator(reset=reset, step=step, available=actions, won=won, objective=objective)
    return simulator.replace(**settings)


def _takes(function: Any, count: int) -> bool:
    try:
        inspect.signature(function, follow_wrapped=False).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # some built-in functions do not say what they take
        pass
    return True
