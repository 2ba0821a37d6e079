"""Maps in the terminal: coloured values and arrows, in as much detail as fits."""

from collections.abc import Callable

import numpy as np
from rich.text import Text

from bellmark.output.colours import WALL, Scale, css, ink_on
from bellmark.output.maps import Board, value_format

MAX_ROWS = 50
_TWO_LINE_ROWS = 12
_SHADES = " .:-=+*%@"
_AGENT = "bold #000000 on #f0e442"


def draw_map(board: Board, scale: Scale, width: int, agent: int | None = None) -> Text:
    """Values and arrows if they fit in `width`, or else arrows, or else only colours.

    `agent` is the position of a state to highlight.
    """
    rows, columns = board.cells.shape
    if not fits(board, width):
        return _overview(board, scale, width)
    for digits in (4, 3, 2):
        spec = value_format(scale, digits)
        values = ["" if np.isnan(value) else format(value, spec) for value in board.values]
        size = max(3, *map(len, values)) + 1
        if rows > _TWO_LINE_ROWS:
            if (size + 1) * columns <= width:
                return _cells(board, scale, agent, _beside(values, size))
        elif size * columns <= width:
            return _cells(
                board, scale, agent, _above(values, size + ((size + 1) * columns <= width))
            )
    arrows = _cells(board, scale, agent, lambda position, mark: [mark[-1] + " "])
    return arrows.append(f"\n{scale.key}", "dim")


def fits(board: Board, width: int) -> bool:
    """Whether every cell can be shown."""
    rows, columns = board.cells.shape
    return rows <= MAX_ROWS and 2 * columns <= width


Lines = Callable[[int, str], list[str]]
"""The text of a cell, from its state's position and its mark."""


def _above(values: list[str], size: int) -> Lines:
    return lambda position, mark: [f"{values[position]:^{size}}", f"{mark:^{size}}"]


def _beside(values: list[str], size: int) -> Lines:
    return lambda position, mark: [f"{values[position]:>{size}}{mark[-1]}"]


def _cells(board: Board, scale: Scale, agent: int | None, lines_of: Lines) -> Text:
    colours, blank = scale.rgb(board.values), lines_of(0, " ")
    wall = (
        [f" {'#' * (len(line) - 2)} " if line[2:] else "# " for line in blank],
        f"{css(WALL)} on {css(WALL)}",
    )

    def cell(position: int) -> tuple[list[str], str]:
        if position < 0:
            return wall
        if position == agent:
            return lines_of(position, "@"), _AGENT
        mark = "S " * board.is_start(position) + board.mark(position)
        return lines_of(position, mark), f"{ink_on(colours[position])} on {css(colours[position])}"

    lines = [
        Text.assemble(*((text[line], style) for text, style in row))
        for row in (list(map(cell, row)) for row in board.cells.tolist())
        for line in range(len(blank))
    ]
    return Text("\n", no_wrap=True).join(lines)


def _overview(board: Board, scale: Scale, width: int) -> Text:
    """A square of cells to every two characters, which carry the value where colour is off."""
    block = board.block_for(max(1, width // 2), MAX_ROWS // 2)
    shades = np.linspace(scale.low, scale.high, len(_SHADES))
    key = np.vstack([scale.rgb(shades), WALL]).astype(np.int32)
    drawn = Text(no_wrap=True)
    for row in board.pixels(scale, block):
        nearest = np.abs(row[:, None] - key).sum(axis=2).argmin(axis=1)
        for colour, shade in zip(map(css, row), nearest, strict=True):
            drawn.append(2 * (_SHADES + "#")[shade], f"{colour} on {colour}")
        drawn.append("\n")
    return drawn.append(f"{block}×{block} cells a square\n{scale.key}", "dim")
