"""What a player of the ghost maze needs to know about each move."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bellmark._jit import record
from bellmark.learning.linear.feature_set import FeatureSet, active_features
from bellmark.learning.linear.slots import Slots
from bellmark.learning.linear.venues import Venue
from bellmark.model.errors import ModelError
from bellmark.model.grid import DIRECTIONS
from bellmark.model.labels import Labels
from bellmark.problems.ghost_maze_forecast import Forecast, new_forecast
from bellmark.problems.ghost_maze_rules import (
    CELL,
    FIRST_GHOST,
    FOOD_LEFT,
    GHOST_SIZE,
    PLAYER,
    SCARED,
    WALL,
    Maze,
    MazeRules,
)

NAMES = (
    "bias",
    "eats food",
    "food nearness",
    "away from food",
    "last food nearness",
    "risk",
    "added risk",
    "ghost nearness",
    "dead end with a ghost near",
    "eats ghost",
    "prey nearness",
    "away from prey",
    "capsule and ghost nearness",
    "wastes capsule",
)
(
    _BIAS,
    _EATS,
    _FOOD,
    _STRAYS,
    _LAST_FOOD,
    _RISK,
    _ADDED_RISK,
    _GHOST,
    _DEAD_END,
    _EATS_GHOST,
    _PREY,
    _SPARES_PREY,
    _CAPSULE,
    _WASTES,
) = range(len(NAMES))
_FAR, _FADE = 10**6, 0.9


@record
class MazeEncoder(NamedTuple):
    rules: MazeRules
    forecast: Forecast
    depths: np.ndarray
    """How deep in a dead end each cell is."""
    fading: np.ndarray
    distances: np.ndarray
    queue: np.ndarray
    table: np.ndarray
    """The features of each direction."""

    def encode(self, slots: Slots, slot: int) -> None:
        state, table, player = slots.vectors[slot], self.table, int(slots.vectors[slot, PLAYER])
        self.forecast.spread(self.rules, state)
        least_risk, nearest_food, nearest_prey = 1.0, 0.0, 0.0
        for direction in range(4):
            if self.rules.neighbours[player, direction] != WALL:
                self.describe(state, self.rules.neighbours[player, direction], table[direction])
                least_risk = min(least_risk, table[direction, _RISK])
                nearest_food = max(nearest_food, table[direction, _STRAYS])
                nearest_prey = max(nearest_prey, table[direction, _PREY])
        first, last = slots.pairs(slot)
        for pair in range(first, last):
            row = table[slots.rows[pair].action]
            row[_ADDED_RISK] = row[_RISK] - least_risk
            row[_STRAYS] = row[_STRAYS] < nearest_food and nearest_prey == 0.0
            row[_SPARES_PREY] = row[_PREY] < nearest_prey
            for feature in range(len(row)):
                slots.put(slot, feature, row[feature])
            slots.close(slot, pair)

    def describe(self, state: np.ndarray, cell: int, row: np.ndarray) -> None:
        """Fill `row` for a move to `cell`."""
        rules = self.rules
        food, capsule = self.measure(state, cell)
        ghost_nearness, prey, eaten, scared = 0.0, 0.0, 0.0, 0.0
        restarts = False
        for ghost in range(FIRST_GHOST, rules.first_word(), GHOST_SIZE):
            distance, timer = self.distances[int(state[ghost + CELL])], state[ghost + SCARED]
            scared = max(scared, timer)
            if timer > distance + 1 or capsule == 0:
                prey = max(prey, self.nearness(distance))
                eaten += distance == 0
                if distance <= 1:
                    self.forecast.restart(rules, ghost, 1.0)
                    restarts = True
            else:
                ghost_nearness = max(ghost_nearness, self.nearness(distance))
        risk = self.forecast.risk(rules, state, cell)
        if restarts:
            self.forecast.spread(rules, state)
        safe = 1.0 - risk
        row[_BIAS], row[_RISK] = 1.0, risk
        row[_EATS], row[_FOOD] = safe * (food == 0), safe * self.nearness(food)
        row[_STRAYS] = 1.0 / (1.0 + food)
        row[_LAST_FOOD] = safe * self.nearness(food + 2 * (int(state[FOOD_LEFT]) - 1))
        row[_GHOST] = ghost_nearness
        row[_DEAD_END] = ghost_nearness * (self.depths[cell] > 0)
        row[_EATS_GHOST], row[_PREY] = safe * min(eaten, 1.0), prey
        row[_CAPSULE] = safe * self.nearness(capsule) * ghost_nearness * (scared == 0)
        row[_WASTES] = capsule == 0 and scared > 0

    def nearness(self, distance: int) -> float:
        return self.fading[distance] if distance < len(self.fading) else 0.0

    def measure(self, state: np.ndarray, start: int) -> tuple[int, int]:
        """Set `distances` from `start`, and give those of the nearest food and capsule."""
        rules, distances, queue = self.rules, self.distances, self.queue
        for cell in range(len(distances)):
            distances[cell] = _FAR
        distances[start], queue[0], head, tail, food, capsule = 0, start, 0, 1, _FAR, _FAR
        while head < tail:
            cell, head = queue[head], head + 1
            if rules.places[cell].capsule:
                capsule = min(capsule, distances[cell]) if rules.holds(state, cell) else capsule
            elif food == _FAR and rules.holds(state, cell):
                food = distances[cell]
            for direction in range(4):
                beside = rules.neighbours[cell, direction]
                if beside != WALL and distances[beside] == _FAR:
                    distances[beside], queue[tail], tail = distances[cell] + 1, beside, tail + 1
        return food, capsule


@dataclass(frozen=True)
class MazeFeatures(FeatureSet):
    """The ghost maze's own features. They mean the same in every maze, and so do their weights."""

    maze: Maze

    of_state: ClassVar[bool] = False

    def fitted(self, venue: Venue) -> Self:
        if not isinstance(maze := getattr(venue.problem, "maze", None), Maze):
            raise ModelError("These features are for a ghost maze. Use bm.features or a function.")
        return dataclasses.replace(self, maze=maze)

    @property
    def dimensions(self) -> int:
        return len(self.maze.high)

    def vector(self, state: Any) -> np.ndarray:
        return self.maze.vector(state)

    def names(self) -> tuple[str, ...]:
        return NAMES

    def scales(self) -> np.ndarray:
        return np.ones(len(NAMES))

    def encoder(self) -> MazeEncoder:
        rules = self.maze.rules
        cells = len(rules.places)
        return MazeEncoder(
            rules,
            new_forecast(rules),
            _dead_end_depths(rules),
            _FADE ** np.arange(200.0),
            np.zeros(cells, np.int64),
            np.zeros(cells, np.int64),
            np.zeros((4, len(NAMES))),
        )

    def __call__(self, state: Any, action: str) -> dict[str, float]:
        """The features of a move that are not 0, by name."""
        Labels(self.maze(state)).position(action, "action")
        return active_features(self, state, list(DIRECTIONS).index(action))

    def __repr__(self) -> str:
        return "maze.features"


def _dead_end_depths(rules: MazeRules) -> np.ndarray:
    exits, depths = rules.places["exits"].copy(), np.zeros(len(rules.places), np.int64)
    tips = np.flatnonzero(exits == 1).tolist()
    while tips:
        depths[cell := tips.pop()] = 1
        for beside in rules.neighbours[cell]:
            if beside != WALL:
                exits[beside] -= 1
                tips += [beside] * bool(exits[beside] == 1)
    return depths
