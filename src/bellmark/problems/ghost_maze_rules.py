"""The rules of the ghost maze, compiled.

Open cells are numbered in reading order. A state holds the player's cell, how much food is left,
whether the player was caught, three numbers for each ghost, and a bit for each cell that still has
its food or capsule.
"""

from dataclasses import dataclass
from functools import cached_property
from operator import le
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.base.arrays import freeze
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.base.random import Random
from bellmark.model.grid import DIRECTIONS
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

MOVE, FOOD, WIN, DEATH, GHOST = -1.0, 10.0, 500.0, -500.0, 200.0
SCARED_MOVES = 40
WALL, NOWHERE = -1, 4
"""`NOWHERE` is the heading of a ghost that has not moved yet."""

PLAYER, FOOD_LEFT, CAUGHT, FIRST_GHOST = range(4)
CELL, HEADING, SCARED, GHOST_SIZE = range(4)
_BITS = 48  # in each number of a state, which a float64 holds exactly

_PLACE = struct(x=np.int64, y=np.int64, exits=np.int64, capsule=np.bool_)


@record
class MazeRules(NamedTuple):
    neighbours: np.ndarray
    """For each cell and direction, the next cell or `WALL`."""
    places: np.ndarray
    start: np.ndarray
    ghosts: int
    chase: float

    def reset(self, state: np.ndarray, rng: Random) -> None:
        for entry in range(len(state)):
            state[entry] = self.start[entry]

    def allows(self, state: np.ndarray, action: int) -> bool:
        playing = state[FOOD_LEFT] > 0 and state[CAUGHT] == 0
        return playing and self.neighbours[int(state[PLAYER]), action] != WALL

    def available(self, state: np.ndarray, actions: np.ndarray) -> int:
        count = 0
        for action in range(4):
            actions[count] = action
            count += self.allows(state, action)
        return count

    def won(self, state: np.ndarray) -> bool:
        return state[FOOD_LEFT] == 0

    def first_word(self) -> int:
        return FIRST_GHOST + GHOST_SIZE * self.ghosts

    def holds(self, state: np.ndarray, cell: int) -> bool:
        """Whether `cell` still has its food or capsule."""
        return (int(state[self.first_word() + cell // _BITS]) >> (cell % _BITS)) & 1 == 1

    def step(self, state: np.ndarray, action: int, rng: Random) -> tuple[float, bool, bool]:
        if self.allows(state, action):
            state[PLAYER] = self.neighbours[int(state[PLAYER]), action]
        reward = MOVE + self.eat(state)
        if self.won(state):
            return reward + WIN, True, False
        for ghost in range(FIRST_GHOST, self.first_word(), GHOST_SIZE):
            reward += self.meet(state, ghost)
        for ghost in range(FIRST_GHOST, self.first_word(), GHOST_SIZE):
            scared = int(state[ghost + SCARED])
            if state[CAUGHT] == 0 and scared % 2 == 0:
                self.move(state, ghost, rng)
                reward += self.meet(state, ghost)
            state[ghost + SCARED] = max(state[ghost + SCARED] - 1, 0)
        return reward + DEATH * state[CAUGHT], state[CAUGHT] != 0, False

    def eat(self, state: np.ndarray) -> float:
        cell = int(state[PLAYER])
        if not self.holds(state, cell):
            return 0.0
        state[self.first_word() + cell // _BITS] -= 1 << (cell % _BITS)
        if not self.places[cell].capsule:
            state[FOOD_LEFT] -= 1
            return FOOD
        for ghost in range(FIRST_GHOST, self.first_word(), GHOST_SIZE):
            state[ghost + SCARED] = SCARED_MOVES
        return 0.0

    def meet(self, state: np.ndarray, ghost: int) -> float:
        if state[ghost + CELL] != state[PLAYER]:
            return 0.0
        if state[ghost + SCARED] == 0:
            state[CAUGHT] = 1
            return 0.0
        for entry in range(ghost, ghost + GHOST_SIZE):
            state[entry] = self.start[entry]
        return GHOST

    def open_to_ghost(self, cell: int, heading: int, direction: int) -> bool:
        reverses = direction == heading ^ 2 and self.places[cell].exits > 1
        return self.neighbours[cell, direction] != WALL and not reverses

    def move(self, state: np.ndarray, ghost: int, rng: Random) -> None:
        cell, heading = int(state[ghost + CELL]), int(state[ghost + HEADING])
        # A chasing ghost takes a way that leads nearest the player, or farthest if it is scared.
        urge = 0 if rng.uniform() >= self.chase else 1 if state[ghost + SCARED] > 0 else -1
        player, best, ties = self.places[int(state[PLAYER])], -np.inf, 0
        for direction in range(4):
            if self.open_to_ghost(cell, heading, direction):
                place = self.places[self.neighbours[cell, direction]]
                score = urge * (abs(place.x - player.x) + abs(place.y - player.y))
                ties, best = (0, score) if score > best else (ties, best)
                ties += score == best
                if score == best and rng.below(ties) == 0:
                    state[ghost + CELL] = self.neighbours[cell, direction]
                    state[ghost + HEADING] = direction


@dataclass(frozen=True)
class Maze:
    """A checked layout, with what follows from it. Call it with a state to get the actions."""

    layout: str
    chase: float

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each cell is in `layout`."""
        return np.flatnonzero([symbol not in "%\n" for symbol in self.layout])

    @cached_property
    def rules(self) -> MazeRules:
        stride, count = self.layout.index("\n") + 1, len(self.offsets)
        symbols = np.array(list(self.layout))[self.offsets]
        numbers = np.full(len(self.layout), WALL)
        numbers[self.offsets] = np.arange(count)
        shifts = [x - y * stride for x, y in DIRECTIONS.values()]
        neighbours, places = numbers[self.offsets[:, None] + shifts], np.zeros(count, _PLACE)
        row, places["x"] = np.divmod(self.offsets, stride)
        places["y"], places["capsule"] = self.layout.count("\n") - row, symbols == "o"
        places["exits"] = (neighbours != WALL).sum(axis=1)
        homes, cells = np.flatnonzero(symbols == "G"), np.arange(count)
        words = np.bincount(cells // _BITS, np.isin(symbols, [".", "o"]) * 2.0 ** (cells % _BITS))
        ghosts = [entry for home in homes for entry in (home, NOWHERE, 0)]
        start = np.array([np.argmax(symbols == "P"), self.layout.count("."), 0, *ghosts, *words])
        freeze(neighbours, places, start)
        return MazeRules(neighbours, places, start, len(homes), self.chase)

    @cached_property
    def high(self) -> tuple[int, ...]:
        """The greatest value of each entry of a state. The least is 0."""
        rules, last = self.rules, len(self.offsets) - 1
        start, ghost = self.label(rules.start), (last, NOWHERE, SCARED_MOVES)
        return last, start[FOOD_LEFT], 1, *ghost * rules.ghosts, *start[rules.first_word() :]

    @cached_property
    def space(self) -> StateSpace:
        ghosts, ghost = range(1, self.rules.ghosts + 1), ("cell", "heading", "scared")
        names = ["player", "food_left", "caught", *(f"ghost{n}_{x}" for n in ghosts for x in ghost)]
        names += (f"items{n + 1}" for n in range(len(self.high) - len(names)))
        pairs = zip(names, self.high, strict=True)
        return StateSpace.of_parts([Part(name, "integer", 0, high) for name, high in pairs])

    @cached_property
    def _moves(self) -> list[tuple[str, ...]]:
        rows = self.rules.neighbours.tolist()
        return [tuple(d for d, to in zip(DIRECTIONS, r, strict=True) if to != WALL) for r in rows]

    def label(self, vector: np.ndarray) -> tuple[int, ...]:
        return tuple(vector.astype(np.int64).tolist())

    def checked(self, state: Any) -> Any:
        """Kernels index by a state's entries, so they must be in range."""
        try:
            if len(state) == len(self.high) and min(state) >= 0 and all(map(le, state, self.high)):
                return state
        except TypeError:
            pass
        raise ModelError(
            f"{brief(state)} is no state of this maze. Use one from its reset or step. A policy "
            "serves the layout that it was learned in.",
            Remedy("To learn in another, give {initial} the run's weights.", initial=...),
        )

    def vector(self, state: Any) -> np.ndarray:
        return np.array(self.checked(state), np.float64)

    def __repr__(self) -> str:
        rows = self.layout.splitlines()
        return f"Maze({len(rows[0])}×{len(rows)})"

    def __call__(self, state: Any) -> tuple[str, ...]:
        playing = self.checked(state)[FOOD_LEFT] and not state[CAUGHT]
        return self._moves[int(state[PLAYER])] if playing else ()
