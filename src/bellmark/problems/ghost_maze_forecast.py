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
    SCARED,
    WALL,
    MazeRules,
)

DEPTH = 14
_DOUBT = 0.9
"""A danger counts this much less for each move that it is away, since plans can still change."""
_NEGLIGIBLE = 1e-3

_GUESS = struct(cell=np.int64, heading=np.int64, chance=np.float64)
_PATH = struct(cell=np.int64, moves=np.int64, risk=np.float64)


@record
class Forecast(NamedTuple):
    danger: np.ndarray
    """For each move from now, the chance of being caught by going to each cell."""
    least: np.ndarray
    """The least risk with which a search has reached each cell, at each move."""
    guesses: np.ndarray
    places: np.ndarray
    """Where the guess for a cell and heading would be in the newer row of `guesses`."""
    paths: np.ndarray

    def spread(self, rules: MazeRules, state: np.ndarray) -> None:
        """Fill `danger`, taking the ghosts to move at random."""
        for moves in range(DEPTH):
            for cell in range(self.danger.shape[1]):
                self.danger[moves, cell] = 0.0
        for ghost in range(FIRST_GHOST, rules.first_word(), GHOST_SIZE):
            cell, heading = int(state[ghost + CELL]), int(state[ghost + HEADING])
            self.follow(rules, cell, heading, int(state[ghost + SCARED]), 1.0)

    def restart(self, rules: MazeRules, ghost: int, share: float) -> None:
        """Add `share` times the danger from a ghost that starts afresh now."""
        self.follow(rules, int(rules.start[ghost + CELL]), NOWHERE, 0, share)

    def follow(self, rules: MazeRules, cell: int, heading: int, scared: int, share: float) -> None:
        """Add `share` times the danger from one ghost."""
        if scared >= DEPTH:
            return
        first, row, count = self.guesses[0, 0], 0, 1
        first.cell, first.heading, first.chance = cell, heading, 1.0
        for moves in range(DEPTH):
            weight = share if moves >= scared else 0.0
            self.add(moves, row, count, weight)
            if max(scared - moves, 0) % 2 == 0:
                count, row = self.advance(rules, row, count), 1 - row
                self.add(moves, row, count, weight)
            share *= _DOUBT

    def add(self, moves: int, row: int, count: int, weight: float) -> None:
        for position in range(count):
            guess = self.guesses[row, position]
            self.danger[moves, guess.cell] += weight * guess.chance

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

    def risk(self, rules: MazeRules, state: np.ndarray, start: int) -> float:
        """The danger along the safest path that begins with a move to `start`, up to 1."""
        for moves in range(DEPTH):
            for cell in range(self.least.shape[1]):
                self.least[moves, cell] = 1.0
        path, waiting, best = self.paths[0], 1, 1.0
        path.cell, path.moves, path.risk = start, 0, 0.0
        while waiting and best > _NEGLIGIBLE:
            waiting -= 1
            path = self.paths[waiting]
            cell, moves, risk = path.cell, path.moves, path.risk
            if (rules.places[cell].capsule or state[FOOD_LEFT] == 1) and rules.holds(state, cell):
                best = min(best, risk)
                continue
            risk += self.danger[moves, cell]
            if risk + _NEGLIGIBLE >= min(best, self.least[moves, cell]):
                continue
            self.least[moves, cell] = risk
            if moves + 1 == DEPTH:
                best = risk
                continue
            for direction in range(4):
                if rules.neighbours[cell, direction] != WALL:
                    path, waiting = self.paths[waiting], waiting + 1
                    path.cell, path.moves, path.risk = (
                        rules.neighbours[cell, direction],
                        moves + 1,
                        risk,
                    )
        return best if best > _NEGLIGIBLE else 0.0


def new_forecast(rules: MazeRules) -> Forecast:
    cells = len(rules.places)
    return Forecast(
        np.zeros((DEPTH, cells), np.float32),
        np.zeros((DEPTH, cells), np.float32),
        np.zeros((2, 4 * cells), _GUESS),
        np.zeros((cells, 4), np.int64),
        np.zeros(4 * DEPTH, _PATH),
    )
