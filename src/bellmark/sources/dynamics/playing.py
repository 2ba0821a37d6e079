"""A model with no table, as a simulator that draws the noise and takes the step."""

from bisect import bisect
from typing import Any

import numpy as np

from bellmark.compiling.offers import quickest
from bellmark.sources.simulator import UserSimulator


def simulator_of(model: Any) -> UserSimulator:
    step, chance, recipe, choices = model.step, model.chance, model.recipe, model.choices
    state_at, code_of, values = recipe.box.state_at, recipe.box.code_of, recipe.noise.values
    codes, number, actions = recipe.codes, model.rows.number, quickest(choices.actions)
    starts = np.flatnonzero(model.start)
    start_ends = np.cumsum(model.start[starts])[:-1]
    noise_ends = [] if chance else np.cumsum(recipe.noise.probabilities)[:-1].tolist()
    same_everywhere = (choices.counts == len(actions)).all()

    def reset(rng: np.random.Generator) -> Any:
        state = int(starts[bisect(start_ends, rng.random())])
        return state_at(state if codes is None else int(codes[state]))

    def drawn(state: Any, action: Any, share: float) -> Any:
        if chance is None:
            return values[bisect(noise_ends, share)]
        last = 0
        for turn in range(len(values)):
            if share >= 0 and (probability := chance(state, action, values[turn])) > 0:
                share, last = share - probability, turn
        return values[last]

    def take_step(state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
        following, reward, ends = (
            *step(state, action, drawn(state, action, rng.random())),
            False,
        )[:3]
        code = code_of(following)
        return state if code < 0 else state_at(code), reward, ends

    def offered(state: Any) -> Any:
        at = code_of(state) if codes is None else int(number[code_of(state)])
        pairs = range(int(choices.first_pair[at]), int(choices.first_pair[at + 1]))
        return [actions[int(choices.pair_action[pair])] for pair in pairs]

    def final_value(state: Any) -> float:
        return (
            0.0 if model.final_values is None else model.final_values[model.states.position(state)]
        )

    return UserSimulator(
        reset=reset,
        step=take_step,
        available=tuple(actions) if same_everywhere else offered,
        objective=model.objective,
        max_steps=model.max_steps,
        final_values=None if model.final_values is None else final_value,
        name="from_dynamics",
        compile=None if model.compiled else False,
    )
