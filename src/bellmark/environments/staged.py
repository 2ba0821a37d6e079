"""A model whose actions come and go with the stage, as a simulator, for learners."""

from bisect import bisect
from typing import Any

import numpy as np

from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator


def varies_in_actions(mdp: MDP) -> bool:
    choices = mdp.choices
    return mdp.staged and bool(np.any(choices.offered != choices.acting[:, choices.pair_state]))


def as_simulator(mdp: MDP) -> Simulator:
    choices, table, states = mdp.choices, mdp.whole_table, list(mdp.states)
    first, ends = table.first.data, np.cumsum(table.probability).data
    starts = np.cumsum(mdp.start)
    # An outcome that leads where nothing is feasible is itself infeasible.
    stage = np.repeat(np.arange(len(table.first) - 1) // choices.pair_count, np.diff(table.first))
    stuck = np.isinf(np.vstack([mdp.idle_values[1:], 0 * starts]))[stage, table.next_state]  # type: ignore[attr-defined]
    reward = np.where(stuck & ~table.terminated, mdp.objective.worst, table.reward).data

    def step(state: Any, action: Any, rng: np.random.Generator, stage: int) -> tuple[Any, ...]:
        row = stage * choices.pair_count + choices.pair(state, action, stage)
        at = bisect(ends, ends[first[row + 1] - 1] - rng.random(), first[row], first[row + 1] - 1)
        paid = (reward[at], *table.measures[at]) if mdp.measure_names else reward[at]
        return states[table.next_state[at]], paid, bool(table.terminated[at])

    final = mdp.final_values
    return Simulator(
        reset=lambda rng: states[bisect(starts, rng.random() * starts[-1])],
        step=step,
        available=mdp.actions,
        objective=mdp.objective,
        max_steps=mdp.max_steps,
        final_values=None if final is None else dict(zip(states, final.tolist(), strict=True)),
        name="the model",
        given_names=mdp.state_names or None,
    )
