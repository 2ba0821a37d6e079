"""Sutton and Barto's gridworlds. A state is `(x, y)`, with `(1, 1)` at the bottom left."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import check_count
from bellmark.model.grid import DIRECTIONS, Grid
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.sources.function import from_function

Cell = tuple[int, int]


def cliff(width: int = 12, height: int = 4, **settings: Unpack[Settings]) -> MDP:
    """Each step costs 1, and a fall costs 100 and leads back to the start. Discount 1.

    The grid is `width` by `height`, and the cliff runs along its bottom row.

    >>> round(bm.solve(bm.problems.cliff()).start_value)
    -13
    """
    width, height = check_count("width", width, 2, 1000), check_count("height", height, 2, 1000)
    edge = {(x, 1) for x in range(2, width)}

    def land(origin: Cell, cell: Cell) -> tuple[Cell, float]:
        return ((1, 1), -100) if cell in edge else (cell, -1)

    settings = with_defaults(settings, {"discount": 1, "start": (1, 1)})
    return _walk((width, height), (width, 1), land, settings, gaps=edge)


def windy_grid(**settings: Unpack[Settings]) -> MDP:
    """Each step costs 1, and a wind blows north across the middle columns. Discount 1.

    >>> round(bm.solve(bm.problems.windy_grid()).start_value)
    -15
    """
    wind = dict(enumerate([0, 0, 0, 1, 1, 1, 2, 2, 1, 0], start=1))
    settings = with_defaults(settings, {"discount": 1, "start": (1, 4)})
    return _walk((10, 7), (8, 4), lambda origin, cell: (cell, -1), settings, wind=wind)


def dyna_maze(scale: int = 1, **settings: Unpack[Settings]) -> MDP:
    """A maze whose only reward is 1 at the goal, with `scale` cells to a square. Discount 0.95.

    >>> maze = bm.problems.dyna_maze()
    >>> round(bm.markov_chain(maze, bm.solve(maze)).start_steps)
    14
    """
    scale = check_count("scale", scale, 1, 100)
    squares = [(3, 3), (3, 4), (3, 5), (6, 2), (8, 4), (8, 5), (8, 6)]
    walls = {
        (x * scale - i, y * scale - j) for x, y in squares for i, j in np.ndindex(scale, scale)
    }
    goal = (9 * scale, 6 * scale)

    def land(origin: Cell, cell: Cell) -> tuple[Cell, float]:
        return origin if cell in walls else cell, cell == goal

    settings = with_defaults(settings, {"discount": 0.95, "start": (1, 4 * scale)})
    return _walk(goal, goal, land, settings, gaps=walls)


def _walk(
    size: Cell,
    goal: Cell,
    land: Callable[[Cell, Cell], tuple[Cell, float]],
    settings: Settings,
    gaps: Collection[Cell] = (),
    wind: dict[int, int] | None = None,
) -> MDP:
    """`land(origin, cell)` says where a move toward `cell` ends, and what it pays."""
    (width, height), lift = size, wind or {}
    rows = [[(x, y) for x in range(1, width + 1)] for y in range(height, 0, -1)]
    is_state = np.array([[cell not in gaps for cell in row] for row in rows])

    def outcomes(cell: Cell, action: str) -> Iterator[tuple[Any, ...]]:
        (x, y), (east, north) = cell, DIRECTIONS[action]
        toward = min(max(x + east, 1), width), min(max(y + north + lift.get(x, 0), 1), height)
        yield 1.0, *land(cell, toward)

    states = [cell for row in rows for cell in row if cell not in gaps]
    settings = with_defaults(settings, {"state_names": ("x", "y")})
    start, moves = settings.pop("start"), tuple(DIRECTIONS)
    mdp = from_function(
        outcomes, states=states, actions=lambda cell: () if cell == goal else moves, **settings
    )
    cells = np.where(is_state, is_state.cumsum().reshape(is_state.shape) - 1, -1).astype(np.int32)
    return dataclasses.replace(mdp, grid=Grid(cells, moves)).replace(start=start)
