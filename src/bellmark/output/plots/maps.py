"""Values, policies and Q-values on a map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from bellmark.base.errors import ModelError
from bellmark.model.grid import DIRECTIONS
from bellmark.model.result import View, as_result
from bellmark.output.colours import Scale, ink_on
from bellmark.output.maps import END, Board, value_format, value_text
from bellmark.output.plots.canvas import axes, colour_bar, special_key, text

_NUMBERED, _ARROWED, _PIXELS = 20, 60, 1200  # the longest side of a map, for each kind of detail
_MAX_TRIANGLES_SIDE = 100
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def draw_map(view: View, ax: Axes, scale: Scale) -> Axes:
    side = _backdrop(board := Board(view), ax, scale)
    if side > _NUMBERED:
        colour_bar(ax, scale, view.measure)
        special_key(ax, scale, view.values)
    if side > _ARROWED:
        return ax
    x, y, positions = _places(board)
    inks = np.array([ink_on(colour) for colour in scale.rgb(view.values[positions])])
    moves = np.array([DIRECTIONS.get(way or "", (0, 0)) for way in (*board.directions, None)])
    east, north = moves[view.actions[positions]].T
    moving = (east != 0) | (north != 0)
    length, drop = (0.34, 0.17) if side <= _NUMBERED else (0.7, 0.0)
    if moving.any():
        arrows = (each[moving] for each in (x, y - drop, length * east, length * north))
        shape: Any = {"width": length / 8, "headwidth": 4, "headlength": 4, "headaxislength": 3.6}
        ax.quiver(*arrows, color=inks[moving], pivot="middle", units="xy", scale=1, **shape)
    ends = np.array([board.mark(position) == END for position in positions])
    squares = np.column_stack([x, y])[ends, None] + 0.42 * _CORNERS
    ax.add_collection(PolyCollection(squares, facecolors="none", edgecolors=inks[ends], lw=0.8))
    if side > _NUMBERED:
        return ax
    size, spec = _points(ax, board), value_format(scale, 4 if side <= 8 else 3)
    for at, position in enumerate(positions):
        shown = value_text(view.values[position], spec) or board.mark(position).strip(END)
        _write(ax, x[at], y[at] + drop * moving[at], shown, inks[at], 0.22 * size)
        if board.is_start(position):
            _write(ax, x[at] - 0.36, y[at] - 0.36, "S", inks[at], 0.17 * size)
    return ax


def q_values(result: Any, ax: Axes | None = None, stage: int = 0) -> Axes:
    """The value of each move on a map, as four triangles to a cell. The best is in bold.

    `result` is a solution or a run, and `stage` serves a horizon. It draws on `ax`, or on a new
    figure.

    >>> ax = bm.plot.q_values(bm.solve(bm.problems.grid_4x3()))
    """
    return draw_q_values(as_result(result).view(stage), ax)


def draw_q_values(view: View, ax: Axes | None) -> Axes:
    board = Board(view)
    if max(board.cells.shape) > _MAX_TRIANGLES_SIDE:
        raise ModelError(
            f"Triangles suit maps up to {_MAX_TRIANGLES_SIDE} cells a side. Use values."
        )
    if view.q is None:
        raise ModelError("Q-values come from solve or learn. For an evaluation, use values.")
    choices, (x, y, positions) = view.choices, _places(board)
    shapes, entries = [], []
    for here, position in zip(np.column_stack([x, y]), positions, strict=True):
        for pair in choices.pairs(position):
            way = board.directions[choices.pair_action[pair]]
            ahead = np.array(DIRECTIONS.get(way or "", (0, 0))) / 2
            if way is not None:
                shapes.append([here, here + ahead + ahead[::-1], here + ahead - ahead[::-1]])
            q = view.q(choices.states[position], choices.action_of(pair))
            chosen = view.pairs is not None and view.pairs[position] == pair
            entries.append((here + 0.62 * ahead, q, way is not None, chosen))
    qs, is_move = (np.array([entry[at] for entry in entries]) for at in (1, 2))
    ax, scale = axes(ax), Scale.over([qs, view.values], view.problem.objective.minimize)
    side, colours = _backdrop(board, ax, scale), scale.rgb(qs)
    ax.set_title(f"{view.title} Q-values")
    ax.add_collection(
        PolyCollection(
            shapes, facecolors=colours[is_move] / 255, edgecolors="w", linewidths=4 / side
        )
    )
    if side > 12:
        colour_bar(ax, scale, "Q")
        return ax
    size, spec = 0.125 * _points(ax, board), value_format(scale, 3)
    for (place, q, _, chosen), colour in zip(entries, colours, strict=True):
        weight = "bold" if chosen else "normal"
        _write(ax, place[0], place[1], value_text(q, spec), ink_on(colour), size, weight)
    return ax


def _backdrop(board: Board, ax: Axes, scale: Scale) -> int:
    """Colour the cells, each centred on its (x, y), and give the map's longest side."""
    (rows, columns), block = board.cells.shape, board.block_for(_PIXELS, _PIXELS)
    pixels = board.pixels(scale, block)
    height, width = block * np.array(pixels.shape[:2])
    extent = 0.5, width + 0.5, rows - height + 0.5, rows + 0.5
    ax.imshow(pixels, extent=extent, interpolation="nearest" if max(rows, columns) < 400 else None)
    if max(rows, columns) <= _NUMBERED:
        ax.hlines(np.arange(rows + 1) + 0.5, 0.5, columns + 0.5, "w", linewidth=1.5)
        ax.vlines(np.arange(columns + 1) + 0.5, 0.5, rows + 0.5, "w", linewidth=1.5)
    ax.set(xlim=(0.5, columns + 0.5), ylim=(0.5, rows + 0.5), title=text(board.title, 60))
    ax.set_xlabel("x", color="#666666")
    ax.set_ylabel("y", color="#666666", rotation=0)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize="small", labelcolor="#666666")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(
            MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
        )
    return max(rows, columns)


def _places(board: Board) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    row, column = np.nonzero(board.cells >= 0)
    return column + 1.0, len(board.cells) - row + 0.0, board.cells[row, column]


def _points(ax: Axes, board: Board) -> float:
    """The side of a cell, in the unit of font sizes."""
    return min(72.0, 72 * min(np.divide(ax.bbox.size, board.cells.shape[::-1])) / ax.figure.dpi)


def _write(
    ax: Axes, x: float, y: float, shown: str, ink: str, size: float, weight: str = "normal"
) -> None:
    size *= min(1, 6 / max(1, len(shown)))
    style: Any = {"color": ink, "fontsize": size, "weight": weight, "in_layout": False}
    ax.text(x, y, shown, ha="center", va="center", **style)
