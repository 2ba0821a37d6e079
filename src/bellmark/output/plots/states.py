"""Values and policies, drawn in whichever way suits the states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.model.result import View, as_result
from bellmark.output.colours import SERIES, UNKNOWN, Scale
from bellmark.output.maps import scale_of
from bellmark.output.plots import canvas
from bellmark.output.plots.maps import draw_map
from bellmark.output.plots.planes import Axis, Focus, Plane
from bellmark.states.labels import Labels

_MOST_POINTS = 5000
_MOST_CELLS, _SPARSEST = 25_000_000, 50  # cells in all, and for each state


def values(
    result: Any,
    ax: Axes | None = None,
    stage: int | None = None,
    *,
    x: str | int | None = None,
    y: str | int | None = None,
    where: Mapping[Any, Any] | None = None,
) -> Axes:
    """The value of each state: with arrows on a map, as a heat map over two parts of the state,
    and otherwise as points coloured by action.

    `x` and `y` name the parts along the axes, and `where` gives the values of the others.
    With a horizon, `stage` picks one stage, and `"stage"` may be an axis. It is one by default
    where the model depends on the stage.

    `result` is any that has values. It draws on `ax`, or on a new figure.

    >>> best = bm.solve(bm.problems.tandem_queue())
    >>> ax = bm.plot.values(best, x="second", where={"first": 3})
    """
    view, focus = focused_view(result, Focus(x, y, where), stage)
    if view.grid is None and np.isnan(view.values).all():
        raise ModelError(f"There are no values by state in {result!r}.")
    return draw_values(view, ax, scale_of(view), focus)


def policy(
    result: Any,
    ax: Axes | None = None,
    stage: int | None = None,
    *,
    x: str | int | None = None,
    y: str | int | None = None,
    where: Mapping[Any, Any] | None = None,
) -> Axes:
    """The action in each state, as a heat map where the state has parts.

    `x` and `y` name the parts along the axes, and `where` gives the values of the others.
    With a horizon, `stage` picks one stage, and `"stage"` may be an axis. It is one by default
    where the model depends on the stage.

    `result` is any that has a policy. It draws on `ax`, or on a new figure.

    >>> best = bm.solve(bm.problems.tandem_queue())
    >>> ax = bm.plot.policy(best, x="second", y="first")
    """
    view, focus = focused_view(result, Focus(x, y, where), stage)
    if view.pairs is None:
        raise ModelError("This result has values but no policy of its own. Draw it with values.")
    return draw_policy(view, ax, focus)


def focused_view(result: Any, focus: Focus, stage: int | None = None) -> tuple[View, Focus]:
    """The view of one stage, or of all if the stage is an axis."""
    axes = focus.x, focus.y
    staged = getattr(getattr(result, "mdp", None), "staged", False)
    if stage is None and ("stage" in axes or (staged and None in axes)):
        view = as_result(result).view_at(Focus().grid)
        if "stage" not in view.choices.states.names:
            if "stage" not in (*axes, *(focus.where or ())):
                focus = replace(focus, x="stage") if focus.x is None else replace(focus, y="stage")
            return as_result(result).across_stages(), focus
    return as_result(result).view_at(focus.grid, stage or 0), focus


def draw_values(view: View, ax: Axes | None, scale: Scale, focus: Focus) -> Axes:
    if view.grid is not None and not focus:
        return draw_map(view, canvas.axes(ax), scale)
    plane, ax = _plane(view, focus), canvas.axes(ax)
    heights = view.values[plane.states]
    if len(plane.axes) == 2:
        _heat_map(ax, plane, scale.rgb(heights))
        canvas.colour_bar(ax, scale, view.measure)
        canvas.special_key(ax, scale, heights)
    else:
        actions, rank, colours = _ranked_actions(view, plane.states)
        _points(
            ax, plane, heights, SERIES[0] if view.pairs is None else colours[rank], view.measure
        )
        canvas.action_key(ax, actions, colours)
    return _titled(ax, view.title, plane)


def draw_policy(view: View, ax: Axes | None, focus: Focus) -> Axes:
    if view.grid is not None and not focus:
        return draw_map(view, canvas.axes(ax), scale_of(view))
    plane, ax = _plane(view, focus), canvas.axes(ax)
    actions, rank, colours = _ranked_actions(view, plane.states)
    if len(plane.axes) == 2:
        _heat_map(ax, plane, (255 * colours[rank, :3]).astype(np.uint8))
        canvas.action_key(ax, actions, colours, none=bool((rank < 0).any()))
    else:
        heights = np.append(canvas.scale_axis(ax.yaxis, actions, spread=True), np.nan)
        _points(ax, plane, heights[rank], colours[rank], "action")
    return _titled(ax, f"{view.title} policy", plane)


def _plane(view: View, focus: Focus) -> Plane:
    """States with no parts worth an axis are drawn along one, as they are listed."""
    states = view.choices.states
    if focus or (2 * states.plain.sum() < len(states) and len(states.space.parts) > 1):
        return focus.plane(states, view.actions)
    shown = np.arange(0, len(states), step := -(-len(states) // _MOST_POINTS))
    labels = states.take(shown)
    if all(isinstance(each, tuple) and len(each) == 1 for each in labels):
        labels = [each[0] for each in labels]
    order = Labels(words.in_order(labels))
    name = states.names[0] if len(states.names) == 1 else "state"
    axis = Axis(name, list(order), np.array([order.find(each) for each in labels]))
    return Plane(shown, [axis], f"one state in {step:,}" * (step > 1))


def _titled(ax: Axes, title: str, plane: Plane) -> Axes:
    ax.set_title(canvas.text(title + f": {plane.fixed}" * bool(plane.fixed), 70))
    return ax


def _ranked_actions(view: View, states: np.ndarray) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The actions taken, in order; each state's place among them; their colours, then none's.

    Among few actions, a colour depends on the problem alone, so that two policies can be
    compared. Among many, the ramp spans only those taken, which would else look alike.
    """
    listed, chosen = view.choices.actions, view.actions[states]
    places = np.array([listed.position(action) for action in words.in_order(listed)])
    is_taken, rank = np.isin(places, chosen), np.full(len(listed) + 1, -1)
    rank[places[is_taken]] = np.arange(is_taken.sum())
    taken = listed.take(places[is_taken])
    if len(listed) <= len(SERIES):
        colours = canvas.action_colours(listed.take(places))[is_taken]
    else:
        colours = canvas.action_colours(taken)
    return taken, rank[chosen], np.vstack([colours, (*np.divide(UNKNOWN, 255), 1)])


def _heat_map(ax: Axes, plane: Plane, colours: np.ndarray) -> None:
    x, y = plane.axes
    xs, ys = canvas.scale_axis(ax.xaxis, x.values), canvas.scale_axis(ax.yaxis, y.values)
    if len(xs) * len(ys) > min(_MOST_CELLS, _SPARSEST * len(colours)):
        ax.scatter(xs[x.places], ys[y.places], _size(len(colours)), colours / 255, linewidths=0)
    else:
        image = np.full((len(ys), len(xs), 3), 255, np.uint8)
        image[y.places, x.places] = colours
        ax.pcolorfast(_edges(xs), _edges(ys), image)
    ax.set(xlabel=canvas.text(x.name), ylabel=canvas.text(y.name))


def _edges(centres: np.ndarray) -> np.ndarray:
    wider = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (wider[1:] + wider[:-1]) / 2 if len(centres) > 1 else np.add(centres, (-0.5, 0.5))


def _points(ax: Axes, plane: Plane, heights: np.ndarray, colours: Any, name: str) -> None:
    (axis,) = plane.axes
    xs = canvas.scale_axis(ax.xaxis, axis.values, spread=True)[axis.places]
    finite = np.where(np.isfinite(heights), heights, np.nan)
    ax.scatter(xs, finite, _size(len(xs)), color=colours, linewidths=0)
    canvas.mark_infinite(ax, xs, heights)
    canvas.tidy(ax, axis.name, name)


def _size(points: int) -> float:
    return float(np.clip(2500 / points, 4, 50))
