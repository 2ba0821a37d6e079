"""A step that takes the stage. Its table is listed as a function's is, and always stored."""

from collections.abc import Iterator
from typing import Any

from bellmark.base.errors import ModelError, brief
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.terms.staging import with_stage
from bellmark.sources.code.listing import MAX_STATES
from bellmark.sources.code.search import StateSearch
from bellmark.sources.dynamics.box import OUTSIDE, StateBox
from bellmark.sources.dynamics.noise import Noise


def staged_dynamics(
    step: Any,
    chance: Any,
    box: StateBox,
    noise: Noise,
    actions: Any,
    terminal: Any,
    compile: bool | None,
    settings: Settings,
) -> MDP:
    step, chance = with_stage(step, 3), chance and with_stage(chance, 3)
    objective = Objective.of(settings)
    values = noise.values
    code_of = box.code_of
    state_at = box.state_at
    chances: Any = None if noise.probabilities is None else noise.probabilities.tolist()
    worst, measured = objective.worst, bool(objective.measures)

    def outcomes(state: Any, action: Any, stage: int) -> Iterator[tuple[Any, ...]]:
        for turn in range(len(values)):
            value = values[turn]
            probability = chances[turn] if chance is None else chance(state, action, value, stage)
            if probability == 0:
                continue
            result = step(state, action, value, stage)
            if not (isinstance(result, tuple | list) and 2 <= len(result) <= 3):
                raise ModelError(
                    f"step gave {brief(result)}. It must give (next_state, reward[, terminated])."
                )
            code, reward, ends = code_of(result[0]), result[1], len(result) > 2 and result[2]
            if code == OUTSIDE and not ends and (reward[0] if measured else reward) != worst:
                raise ModelError(
                    f"In state {brief(state)} at stage {stage}, action {brief(action)}, noise "
                    f"{brief(value)}, step leaves the states: {box.fault(result[0])}."
                )
            yield probability, state if code == OUTSIDE else state_at(code), reward, ends

    start, states = settings.get("start"), None
    if start is None:
        states = map(state_at, range(box.size))
    elif box.is_lottery(start):
        settings = {**settings, "start": {state_at(code_of(s)): p for s, p in start.items()}}
    else:
        settings = {**settings, "start": state_at(code_of(start))}
    search = StateSearch(outcomes, actions, states, terminal, MAX_STATES, compile, settings)
    return search.staged_model(settings, code_of)
