"""The ghost maze: eat all the food, and do not get caught."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np

from bellmark.base.errors import check_number
from bellmark.base.files import PathLike
from bellmark.model.dynamics import CompiledSimulator, Engine, named_label
from bellmark.model.grid import DIRECTIONS
from bellmark.model.objective import Settings, with_defaults
from bellmark.problems.ghost_maze_features import MazeFeatures
from bellmark.problems.ghost_maze_layouts import read_layout
from bellmark.problems.ghost_maze_rules import FIRST_GHOST, GHOST_SIZE, PLAYER, Maze
from bellmark.states.labels import Labels

Point = tuple[int, int]
"""`(x, y)`, with the bottom left corner of the outer wall at `(0, 0)`."""


class Ghost(NamedTuple):
    position: Point
    heading: str | None
    """The direction of its last move."""
    scared: int
    """For how many more moves."""


class Scene(NamedTuple):
    """A state, spelled out."""

    player: Point
    ghosts: tuple[Ghost, ...]
    food: frozenset[Point]
    capsules: frozenset[Point]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GhostMaze(CompiledSimulator):
    """A state is a short tuple of whole numbers. `look` and `draw` show what it means."""

    maze: Maze

    @property
    def layout(self) -> str:
        return self.maze.layout

    @cached_property
    def cells(self) -> tuple[Point, ...]:
        """Every position that is not a wall."""
        return tuple(self.maze.rules.places[["x", "y"]].tolist())

    def look(self, state: Any) -> Scene:
        """Where everything is in `state`."""
        rules, cells, headings = self.maze.rules, self.cells, (*DIRECTIONS, None)
        state = self.maze.label(self.maze.vector(state))
        entries = np.reshape(state[FIRST_GHOST : rules.first_word()], (-1, GHOST_SIZE)).tolist()
        ghosts = (Ghost(cells[cell], headings[way], scared) for cell, way, scared in entries)
        items = frozenset(point for cell, point in enumerate(cells) if rules.holds(state, cell))
        capsules = items & {cells[cell] for cell in np.flatnonzero(rules.places["capsule"])}
        return Scene(cells[state[PLAYER]], tuple(ghosts), items - capsules, capsules)

    def draw(self, state: Any) -> str:
        """`state` as layout text. A scared ghost is `g`, and a ghost hides what is under it."""
        scene, rows = self.look(state), self.layout.splitlines()
        shown = dict.fromkeys(self.cells, " ") | dict.fromkeys(scene.food, ".")
        shown |= dict.fromkeys(scene.capsules, "o") | {scene.player: "P"}
        shown |= {ghost.position: "g" for ghost in scene.ghosts}
        shown |= {ghost.position: "G" for ghost in scene.ghosts if not ghost.scared}
        return "\n".join(
            "".join(shown.get((x, y), "%") for x in range(len(rows[0])))
            for y in reversed(range(len(rows)))
        )


def ghost_maze(
    layout: PathLike = "medium", *, chase: float = 0.0, **settings: Unpack[Settings]
) -> GhostMaze:
    """A game of eating food in a maze while ghosts roam it.

    `layout` is `tiny`, `small`, `medium` or `large`, or text or a file in which `%` is a wall, `.`
    food, `o` a capsule, `P` the player and `G` a ghost. A move pays −1, food 10, the last food 500
    more, a scared ghost 200, and being caught −500. Ghosts move at random, or with probability
    `chase` toward the player. Discount 0.95. `features` is a set that wins it.

    >>> maze = bm.problems.ghost_maze("small")
    >>> run = bm.learn(maze, bm.QLearning(features=maze.features), episodes=200)
    """
    text, name = read_layout(layout)
    maze = Maze(text, check_number("chase", chase, 0, 1))
    space, actions = maze.space, Labels(DIRECTIONS)
    labelling = space.low, space.high, named_label(space), maze.vector
    engine = Engine(maze.rules, actions, *labelling, continuous=False, space=space)
    if settings.get("horizon") is None:
        settings = with_defaults(settings, {"max_steps": max(1000, 10 * len(maze.offsets))})
    game = GhostMaze.of(
        engine,
        with_defaults(settings, {"discount": 0.95}),
        winnable=True,
        name=f"ghost_maze {name}",
        maze=maze,
        features=MazeFeatures(maze),
    )
    return dataclasses.replace(game, available=maze)
