"""Where the ghosts may be over the next moves, and the chance that a player cannot avoid them."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.problems.ghost_maze_rules import (
    CELL,
    FIRST_GHOST,
    FOOD_LEFT,
    GHOST_SIZE,
    HEADING,
    NOWHERE,
    PLAYER,
    SCARED,
    WALL,
    MazeRules,
)

DEPTH, FAR = 18, 10**6

_GUESS = struct(cell=np.int64, heading=np.int64, chance=np.float64)


@record
class Walk(NamedTuple):
    """A breadth-first search."""

    exits: np.ndarray
    """The neighbours of each cell, with an open one repeated in place of each wall."""
    distances: np.ndarray
    order: np.ndarray

    def begin_at(self, start: int) -> int:
        """Fill `distances`, and `order` with the nearest cell first. Gives how many it reached."""
        distances, order = self.distances, self.order
        for cell in range(len(distances)):
            distances[cell] = FAR
        distances[start], order[0], head, tail = 0, start, 0, 1
        while head < tail:
            here, head = order[head], head + 1
            for direction in range(4):
                beside = self.exits[here, direction]
                if distances[beside] == FAR:
                    distances[beside], order[tail], tail = distances[here] + 1, beside, tail + 1
        return tail


def new_walk(rules: MazeRules) -> Walk:
    neighbours, cells = rules.neighbours, len(rules.places)
    some_way = np.where(rules.places["exits"] > 0, neighbours.max(axis=1), np.arange(cells))
    exits = np.where(neighbours == WALL, some_way[:, None], neighbours).astype(np.uint32)
    return Walk(exits, np.zeros(cells, np.int64), np.zeros(cells, np.uint32))


@record
class Forecast(NamedTuple):
    walk: Walk
    danger: np.ndarray
    """For each move from now, the chance of being caught by going to each cell."""
    perilous: np.ndarray
    """0 for a cell whose capsule or last food ends the danger, and otherwise 1."""
    guesses: np.ndarray
    """Where one ghost may be: a row for now, and a row for its next move."""
    places: np.ndarray
    """Where the guess for a cell and heading would be in the newer row of `guesses`."""

    def risk(self, cell: int) -> float:
        """After `work_out`, the danger on the safest path that starts with a move to `cell`."""
        return min(self.danger[0, cell], 1.0)

    def work_out(self, rules: MazeRules, state: np.ndarray, eaten: int) -> None:
        """Take the ghosts to move at random. Those with a bit set in `eaten` restart at once."""
        for moves in range(DEPTH):
            for cell in range(self.danger.shape[1]):
                self.danger[moves, cell] = 0.0
        for number in range(rules.ghosts):
            ghost = FIRST_GHOST + GHOST_SIZE * number
            now = rules.start if eaten >> number & 1 else state
            cell, heading = int(now[ghost + CELL]), int(now[ghost + HEADING])
            if now[ghost + SCARED] < DEPTH:
                self.follow(rules, cell, heading, int(now[ghost + SCARED]))
        self.add_up(rules, state)

    def follow(self, rules: MazeRules, cell: int, heading: int, scared: int) -> None:
        """Add the danger from one ghost: the player may walk into it, or it into the player."""
        first, row, count = self.guesses[0, 0], 0, 1
        first.cell, first.heading, first.chance = cell, heading, 1.0
        for moves in range(DEPTH):
            harmful = moves >= scared
            self.mark(moves, row, count * harmful)
            if harmful or (scared - moves) % 2 == 0:
                count, row = self.advance(rules, row, count), 1 - row
                self.mark(moves, row, count * harmful)

    def mark(self, moves: int, row: int, count: int) -> None:
        for position in range(count):
            guess = self.guesses[row, position]
            self.danger[moves, guess.cell] += guess.chance

    def advance(self, rules: MazeRules, row: int, count: int) -> int:
        """Move the guesses of `row` on into the other row, and give their number."""
        made = 0
        for position in range(count):
            guess = self.guesses[row, position]
            ways = max(1, rules.places[guess.cell].exits - (guess.heading != NOWHERE))
            for direction in range(4):
                if rules.open_to_ghost(guess.cell, guess.heading, direction):
                    cell = rules.neighbours[guess.cell, direction]
                    place = self.places[cell, direction]
                    known = self.guesses[1 - row, place]
                    if place >= made or known.cell != cell or known.heading != direction:
                        self.places[cell, direction], known = made, self.guesses[1 - row, made]
                        known.cell, known.heading, known.chance = cell, direction, 0.0
                        made += 1
                    known.chance += guess.chance / ways
        return made

    def add_up(self, rules: MazeRules, state: np.ndarray) -> None:
        """Working backward, add to the danger of each cell in reach that of the safest way on."""
        walk, danger = self.walk, self.danger
        reached = walk.begin_at(int(state[PLAYER]))
        for cell in walk.order[:reached]:
            saves = rules.places[cell].capsule or state[FOOD_LEFT] == 1
            self.perilous[cell] = not (saves and rules.holds(state, cell))
            danger[DEPTH - 1, cell] *= self.perilous[cell]
        for moves in range(DEPTH - 2, -1, -1):
            while walk.distances[walk.order[reached - 1]] > moves + 1:
                reached -= 1
            now, later = danger[moves], danger[moves + 1]
            for cell in walk.order[:reached]:
                ways = walk.exits[cell]
                onward = min(later[ways[0]], later[ways[1]], later[ways[2]], later[ways[3]])
                now[cell] = (now[cell] + onward) * self.perilous[cell]


def new_forecast(rules: MazeRules) -> Forecast:
    cells = len(rules.places)
    return Forecast(
        new_walk(rules),
        np.zeros((DEPTH, cells)),
        np.zeros(cells),
        np.zeros((2, 4 * cells), _GUESS),
        np.zeros((cells, 4), np.int64),
    )
