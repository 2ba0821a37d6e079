"""A view on a map, as every medium draws it."""

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.result import View
from bellmark.output.colours import WALL, Scale

ARROWS = {"north": "↑", "east": "→", "south": "↓", "west": "←"}
END, UNSEEN, TRAP = "■", "?", "!"


class Board:
    def __init__(self, view: View) -> None:
        if view.grid is None:
            raise ModelError("This problem has no map. Make one with from_grid.")
        self.view, self.cells, self.directions = view, view.grid.cells, view.grid.directions
        self.title, self.values = view.title, view.values

    def mark(self, position: int) -> str:
        """One character for what happens in a cell."""
        choices, action = self.view.choices, self.view.actions[position]
        if np.isinf(self.values[position]) and action < 0:
            return TRAP
        if not any(self.directions[choices.pair_action[pair]] for pair in choices.pairs(position)):
            return END
        if self.view.pairs is None:
            return " "
        return UNSEEN if action < 0 else ARROWS.get(self.directions[action] or "", END)

    def is_start(self, position: int) -> bool:
        """Whether to mark a cell as a start. Where most cells are, none is marked."""
        start = getattr(self.view.problem, "start", None)  # a rule has none
        return start is not None and bool(start[position] >= 0.2)

    def pixels(self, scale: Scale, block: int = 1) -> np.ndarray:
        """The map in colour, with a pixel for the mean of each `block` by `block` cells."""
        cells = np.pad(self.cells, [(0, -size % block) for size in self.cells.shape], "edge")
        values = np.where(cells >= 0, self.values[cells], np.nan)

        def sums(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(array) // block, block, -1, block).sum(axis=(1, 3))

        with np.errstate(invalid="ignore"):
            known = ~np.isnan(values)
            colours = scale.rgb(sums(np.where(known, values, 0)) / sums(known))
        colours[sums(cells >= 0) == 0] = WALL
        return colours

    def block_for(self, width: int, height: int) -> int:
        """The smallest block that fits the map into so many pixels."""
        rows, columns = self.cells.shape
        return max(-(-rows // height), -(-columns // width))


def scale_of(*views: View) -> Scale:
    return Scale.over((view.values for view in views), views[0].problem.objective.minimize)


def value_format(scale: Scale, digits: int = 4) -> str:
    """A format that gives all the values of a map the same decimals."""
    largest = max(abs(scale.low), abs(scale.high))
    if largest >= 1e6 or 0 < largest < 1e-2:
        return f"z.{digits - 2}e"
    return f"z.{max(0, digits - len(str(int(largest))))}f"


def value_text(value: float, spec: str) -> str:
    """A cell's number, for a medium that has every character."""
    return "" if np.isnan(value) else format(value, spec).replace("-", "−").replace("inf", "∞")
