"""A small model as a graph."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Circle, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.text import Text

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.model.mdp import MDP
from bellmark.model.result import View, as_result
from bellmark.output.colours import INK
from bellmark.output.plots import canvas
from bellmark.states.labels import Labels

MAX_STATES, MAX_EDGES = 30, 200
_LABELLED_EDGES = 40
_ALONG = np.linspace(0.08, 0.88, 41)
_CUBIC = np.vander(_ALONG, 4, increasing=True) * np.vander(1 - _ALONG, 4) * (1, 3, 3, 1)
"""From a curve's control points to the places along it that a label may take."""


def graph(model: Any, ax: Axes | None = None) -> Axes:
    """States in a ring, with an arrow for each outcome, marked with its probability and reward.

    Given a solution, the actions that it does not take are faint. A terminal state is grey, and one
    with no feasible action is red.

    `model` is a small model, or its solution. It draws on `ax`, or on a new figure.

    >>> ax = bm.plot.graph(bm.problems.forest())
    """
    return draw_graph(as_result(model).view(), ax)


def draw_graph(view: View, ax: Axes | None) -> Axes:
    mdp = view.problem
    if not isinstance(mdp, MDP):
        raise ModelError(f"A graph is drawn from a model or a solution, not {mdp!r}.")
    if not fits(mdp):
        raise ModelError(
            f"A graph suits up to {MAX_STATES} states and {MAX_EDGES} transitions, and this is "
            f"{mdp!r}. Use values or policy."
        )
    ax, choices, table = canvas.axes(ax), mdp.choices, mdp.transitions
    count, actions = len(mdp.states), Labels(words.in_order(choices.actions))
    colours = canvas.action_colours(actions)
    # Points are complex numbers, which makes turning them a product.
    centres = -np.exp(-2j * np.pi * np.arange(count) / count)
    radius = min(0.2, 1.3 / count)
    owners = np.repeat(np.arange(choices.pair_count), np.diff(table.first)).tolist()
    labels: list[tuple[Text, np.ndarray]] = []
    drawn: dict[tuple[int, int], int] = defaultdict(int)
    for row, pair in enumerate(owners):
        source, target = int(choices.pair_state[pair]), int(table.next_state[row])
        taken = view.pairs is None or view.pairs[source] == pair
        colour = (*colours[actions.position(choices.action_of(pair)), :3], 1.0 if taken else 0.3)
        points = _curve(centres[source], centres[target], radius, drawn[source, target])
        drawn[source, target] += 1
        _arrow(ax, points, colour, 0.7 + 1.5 * table.probability[row])
        if len(table.reward) <= _LABELLED_EDGES:
            reward = f" ({table.reward[row]:+.3g})" if table.reward[row] else ""
            ending = ", ends" * bool(table.terminated[row] and choices.counts[target])
            said = words.number(table.probability[row], 2) + reward + ending
            backing = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour, "lw": 0.6}
            text = _write(ax, points[0], said, bbox=backing, color=INK if taken else "#777777")
            labels.append((text, _CUBIC @ points))
    fills = np.select([mdp.infeasible, mdp.terminal], ["#e0846c", "#c8c8c8"], "#f6f4ee")
    for centre, state, fill in zip(centres, mdp.states, fills, strict=True):
        ax.add_patch(Circle(_xy(centre), radius, facecolor=fill, edgecolor=INK, zorder=3))
        name = canvas.text(state, 14)
        _write(ax, centre, name, size=max(5, min(11, 330 * radius / max(len(name), 4))), color=INK)
    ax.add_artist(_Placer(labels, centres, radius))
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
    canvas.action_key(ax, actions, colours)
    return ax


def fits(mdp: MDP) -> bool:
    return len(mdp.states) <= MAX_STATES and len(mdp.transitions.reward) <= MAX_EDGES


def _curve(source: complex, target: complex, radius: float, earlier: int) -> np.ndarray:
    """A cubic's control points. Each further arrow between two states bends further out."""
    if source == target:
        outward = source * np.exp(np.array([0.5j, -0.5j]))
        ends = source + radius * outward
        return np.array([ends[0], *(ends + (0.5 + 0.4 * earlier) * outward), ends[1]])
    span = target - source
    heading, turn = span / abs(span), np.exp(1j * (0.25 + 0.35 * earlier))
    leave, arrive = heading * turn, -heading / turn
    first, last = source + radius * leave, target + radius * arrive
    reach = abs(last - first) / 3
    return np.array([first, first + reach * leave, last + reach * arrive, last])


class _Placer(Artist):
    """Slides each label along its arrow until it covers nothing, in the largest type that allows.

    That depends on the size of the axes, so it is done whenever they are drawn.
    """

    zorder = 0

    def __init__(self, labels: list[tuple[Text, np.ndarray]], centres: np.ndarray, radius: float):
        super().__init__()
        self.labels, self.centres, self.radius = labels, centres, radius
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        for size in (8, 7, 6, 5, 4):
            if self._place(renderer, size):
                break

    def _place(self, renderer: Any, size: float) -> bool:
        """Boxes are a centre and a half diagonal, as complex numbers in the units of the data."""
        unit = np.ptp(self.get_transform().transform([(0, 0), (1, 0)])[:, 0])
        centres = self.centres
        halves = np.full(len(centres), 0.9 * self.radius * (1 + 1j))
        curves, clear = np.array([curve for _, curve in self.labels]), True
        # A short arrow has the least choice, so it goes first.
        for text, curve in sorted(self.labels, key=lambda each: np.abs(np.diff(each[1])).sum()):
            text.set_fontsize(size)
            extent = text.get_window_extent(renderer).padded(renderer.points_to_pixels(0.25 * size))
            half = complex(*extent.size) / 2 / unit
            covered = _overlap(curve[:, None] - centres, half + halves).sum(axis=1)
            crossed = (_overlap(curve[:, None, None] - curves, half) > 0).any(axis=2).sum(axis=1)
            best = np.lexsort((np.abs(_ALONG - 0.5), crossed, covered))[0]
            text.set_position(_xy(curve[best]))
            centres, halves = np.append(centres, curve[best]), np.append(halves, half)
            clear &= covered[best] == 0
        return clear


def _overlap(apart: np.ndarray, reach: Any) -> np.ndarray:
    return (reach.real - np.abs(apart.real)).clip(0) * (reach.imag - np.abs(apart.imag)).clip(0)


def _arrow(ax: Axes, points: np.ndarray, colour: Any, width: float) -> None:
    heading = (points[3] - points[2]) / abs(points[3] - points[2])
    head = points[3] - 0.075 * heading * np.array([0, 1 + 0.4j, 1 - 0.4j])
    shaft = [*points[:3], points[3] - 0.075 * heading]
    path = Path(list(map(_xy, shaft)), [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(PathPatch(path, fill=False, edgecolor=colour, linewidth=width))
    ax.add_patch(Polygon(list(map(_xy, head)), facecolor=colour, linewidth=0))


def _write(ax: Axes, point: complex, said: str, **style: Any) -> Text:
    return ax.text(*_xy(point), said, ha="center", va="center", zorder=4, **style)


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag
