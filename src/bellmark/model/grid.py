"""Where a model's states lie on a map, for drawing."""

from dataclasses import dataclass

import numpy as np

DIRECTIONS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}


@dataclass(frozen=True, eq=False)
class Grid:
    cells: np.ndarray
    """int32 rows, the top one first: each cell's position in the states, or -1 for a wall."""
    directions: tuple[str | None, ...]
    """For each action of the model, its key in `DIRECTIONS`, or None if it is not a move."""
