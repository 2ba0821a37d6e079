"""Simulators given as two functions."""

from collections.abc import Callable
from typing import Any, Unpack

from bellmark.model.errors import ModelError
from bellmark.model.objective import Objective, Settings
from bellmark.model.policy import Actions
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
    if not callable(reset) or not callable(step):
        raise ModelError("Give the functions reset(rng) and step(state, action, rng).")
    if isinstance(actions, int | str) or not (callable(actions) or (actions := tuple(actions))):
        raise ModelError("actions must be a list of actions, or a function of the state.")
    objective = Objective.of(settings)
    simulator = Simulator(reset=reset, step=step, available=actions, won=won, objective=objective)
    return simulator.replace(**settings)
