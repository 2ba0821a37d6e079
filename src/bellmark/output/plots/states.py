"""Values and policies, drawn in whichever way suits the states."""

from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.model.labels import Labels
from bellmark.model.result import View, as_result
from bellmark.output.colours import SERIES, UNKNOWN, Scale
from bellmark.output.maps import scale_of
from bellmark.output.plots import canvas
from bellmark.output.plots.maps import draw_map

_MOST_POINTS = 5000
_MOST_CELLS = 25_000_000


def values(result: Any, ax: Axes | None = None, stage: int = 0) -> Axes:
    """The value of each state: with arrows on a map, as a heat map for two-part states, and
    otherwise as points coloured by action.
    """
    view = as_result(result).view(stage)
    if view.grid is None and np.isnan(view.values).all():
        raise ModelError(f"There are no values by state in {result!r}.")
    return draw_values(view, canvas.axes(ax), scale_of(view))


def draw_values(view: View, ax: Axes, scale: Scale) -> Axes:
    if view.grid is not None:
        return draw_map(view, ax, scale)
    if has_two_parts(view.choices.states):
        _heat_map(view, ax, scale.rgb(view.values))
        canvas.colour_bar(ax, scale, view.measure)
    else:
        _by_state(view, ax, view.values, view.measure)
    return ax


def policy(result: Any, ax: Axes | None = None, stage: int = 0) -> Axes:
    """The action in each state. For two-part states, such as two queue lengths, a heat map."""
    view = as_result(result).view(stage)
    if view.pairs is None:
        raise ModelError("This result has values but no policy of its own. Draw it with values.")
    return draw_policy(view, canvas.axes(ax))


def draw_policy(view: View, ax: Axes) -> Axes:
    if view.grid is not None:
        return draw_map(view, ax, scale_of(view))
    actions, rank, colours = _ranked_actions(view)
    if has_two_parts(view.choices.states):
        _heat_map(view, ax, (255 * colours[rank, :3]).astype(np.uint8))
        canvas.action_key(ax, actions, colours)
    else:
        numeric = all(map(words.is_number, actions))
        heights = np.append(actions if numeric else range(len(actions)), np.nan)
        _by_state(view, ax, heights[rank], "action", key=False)
        if numeric:
            ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        else:
            canvas.label_ticks(ax.yaxis, actions)
            ax.set_ylim(-0.5, len(actions) - 0.5)
    ax.set_title(ax.get_title().replace(view.title, f"{view.title} policy"))
    return ax


def has_two_parts(states: Labels) -> bool:
    """Whether the states, but for a few such as "end", are pairs that fill much of a plane."""
    if isinstance(states.items, np.ndarray):
        return states.items.shape[1] == 2
    pairs = [state for state in states[:2000] if _is_pair(state)]
    if 2 * len(pairs) <= len(states[:2000]):
        return False
    xs, ys = map(set, zip(*filter(_is_pair, states), strict=True))
    return len(xs) * len(ys) <= min(_MOST_CELLS, 50 * len(states))


def _is_pair(state: Any) -> bool:
    return isinstance(state, tuple) and len(state) == 2


def _ranked_actions(view: View) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The actions taken, in order; each state's place among them; their colours, then none's.

    Among few actions, a colour depends on the problem alone, so that two policies can be
    compared. Among many, the ramp spans only those taken, which would else look alike.
    """
    every = canvas.in_order(view.choices.actions)
    ordered = len(every) > 2 and all(map(words.is_number, every))
    places = np.array([view.choices.actions.position(action) for action in every])
    is_taken = np.isin(places, view.actions)
    rank = np.full(len(every) + 1, -1)
    rank[places[is_taken]] = np.arange(is_taken.sum())
    taken = list(compress(every, is_taken))
    if len(every) <= len(SERIES):
        colours = canvas.distinct_colours(len(every), ordered)[is_taken]
    else:
        colours = canvas.distinct_colours(len(taken), ordered)
    return taken, rank[view.actions], np.vstack([colours, (*np.divide(UNKNOWN, 255), 1)])


def _heat_map(view: View, ax: Axes, colours: np.ndarray) -> None:
    states = list(view.choices.states)
    kept = np.array([_is_pair(state) for state in states])
    places = []
    for axis, parts in zip(
        (ax.xaxis, ax.yaxis), zip(*filter(_is_pair, states), strict=True), strict=True
    ):
        order = Labels(canvas.in_order(parts))
        places.append(np.array(list(map(order.find, parts))))
        canvas.label_ticks(axis, order)
    x, y = places
    image = np.full((y.max() + 1, x.max() + 1, 3), 255, np.uint8)
    image[y, x] = colours[kept]
    ax.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    first = next(filter(_is_pair, states))
    names = getattr(first, "_fields", ("first part of the state", "second part"))
    ax.set(
        xlabel=canvas.text(names[0]), ylabel=canvas.text(names[1]), title=canvas.text(view.title)
    )


def _by_state(view: View, ax: Axes, heights: np.ndarray, name: str, key: bool = True) -> None:
    states, title = view.choices.states, view.title
    shown = np.arange(0, len(states), -(-len(states) // _MOST_POINTS))
    if len(shown) < len(states):
        title += f", one state in {shown[1]:,}"
    labels = states.take(shown)
    if all(isinstance(each, tuple) and all(map(words.is_number, each)) for each in labels):
        shown = shown[sorted(range(len(labels)), key=labels.__getitem__)]
        labels = states.take(shown)
    numeric = all(map(words.is_number, labels))
    actions, rank, colours = _ranked_actions(view)
    ax.scatter(
        labels if numeric else np.arange(len(shown)),
        np.where(np.isfinite(heights[shown]), heights[shown], np.nan),
        s=np.clip(2500 / len(shown), 4, 50),
        color=SERIES[0] if view.pairs is None else colours[rank[shown]],
        linewidths=0,
    )
    if not numeric or len(shown) <= 12:
        ax.set_xticks(labels) if numeric else canvas.label_ticks(ax.xaxis, labels)
    if key and actions:
        canvas.action_key(ax, actions, colours)
    ax.set_title(canvas.text(title, 60))
    canvas.tidy(ax, "state", name)
