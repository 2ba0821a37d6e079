"""How the best policy changes with a number."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bellmark.model.labels import Labels
from bellmark.output.plots import canvas

_MOST_STATES = 40


def sensitivity(result: Any, ax: Axes | None = None) -> Axes:
    """A bar for each state whose best action changes, coloured by that action, at stage 0."""
    ax, edges = canvas.axes(ax), np.array([result.low, *result.breakpoints, result.high])
    every = result.policies[0].choices.states
    taken = {state: [_action(each, state) for each in result.policies] for state in every}
    changing = [state for state, actions in taken.items() if len(set(actions)) > 1]
    states = (changing or list(taken))[:_MOST_STATES]
    actions = Labels(canvas.in_order([action for state in states for action in taken[state]]))
    colours = canvas.distinct_colours(len(actions))
    for row, state in enumerate(states):
        shades = colours[list(map(actions.position, taken[state]))]
        ax.broken_barh(
            list(zip(edges, np.diff(edges), strict=False)), (row - 0.4, 0.8), color=shades, lw=0
        )
    ax.vlines(edges[1:-1], -0.5, len(states) - 0.5, "black", linewidth=0.6, linestyles=":")
    ax.set_yticks(range(len(states)), [canvas.text(state, 24) for state in states], size="small")
    rest = f", in {len(states)} of {len(changing):,} states" * (len(changing) > len(states))
    title = f"Where the best action changes{rest}" if changing else "The best action never changes"
    ax.set(xlim=edges[[0, -1]], ylim=(len(states) - 0.5, -0.5), title=title, ylabel="state")
    canvas.action_key(ax, actions, colours)
    return ax


def _action(policy: Any, state: Any) -> Any:
    return policy.action(state) if state in policy.choices.states else None
