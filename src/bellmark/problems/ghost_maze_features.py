"""What a player of the ghost maze needs to know about each move."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bellmark._jit import inline, record, struct
from bellmark.base.errors import ModelError
from bellmark.base.messages import Made, Remedy
from bellmark.environments.protocol import Adapter
from bellmark.learning.linear.feature_set import FeatureSet, active_features
from bellmark.learning.linear.slots import Slots
from bellmark.model.grid import DIRECTIONS
from bellmark.problems.ghost_maze_forecast import FAR, Forecast, Walk, new_forecast, new_walk
from bellmark.problems.ghost_maze_rules import (
    CELL,
    FIRST_GHOST,
    FOOD_LEFT,
    GHOST_SIZE,
    PLAYER,
    SCARED,
    SCARED_MOVES,
    WALL,
    Maze,
    MazeRules,
)
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace

NAMES = (
    # What the state is worth, whichever move is made.
    "bias",
    "food left",
    "capsules left",
    "scared time",
    "risk",
    "food nearness",
    "last food nearness",
    "prey nearness",
    "capsule and ghost nearness",
    "ghost nearness",
    # What a move gives up. Kept apart from the rest, these are learned well at any discount.
    "added risk",
    "away from food",
    "away from prey",
    "away from capsule",
    "toward close ghost",
    "dead end with ghost near",
    "wastes capsule",
)
_FADE, _CLOSE = 0.9, 3

_PROSPECT = struct(risk=np.float64, food=np.int64, capsule=np.int64, ghost=np.int64, prey=np.int64)
"""After a move: the chance of being caught, and the distance to the nearest of each thing.
Prey is a scared ghost that can be reached in time."""


@inline
def _nearness(distance: int) -> float:
    return _FADE**distance if distance < FAR else 0.0


@record
class MazeEncoder(NamedTuple):
    rules: MazeRules
    forecast: Forecast
    walk: Walk
    dead_ends: np.ndarray
    capsules: np.ndarray
    prospects: np.ndarray
    """One for each direction, and then the least of them all."""

    def encode(self, slots: Slots, slot: int) -> None:
        rules, state, least = self.rules, slots.vectors[slot], self.prospects[4]
        self.survey(state)
        scared, capsules, food_left = 0.0, 0.0, int(state[FOOD_LEFT])
        for ghost in range(FIRST_GHOST, rules.first_word(), GHOST_SIZE):
            scared += state[ghost + SCARED] / SCARED_MOVES / rules.ghosts
        for cell in self.capsules:
            capsules += rules.holds(state, cell) / len(self.capsules)
        threat = _nearness(least.ghost)
        bait = _nearness(least.capsule) * threat * (scared == 0)
        first, last = slots.pairs(slot)
        for pair in range(first, last):
            direction = slots.row(slot, pair).action
            move = self.prospects[direction]
            amounts = (
                1.0,
                food_left / rules.start[FOOD_LEFT],
                capsules,
                scared,
                least.risk,
                _nearness(least.food),
                _nearness(least.food + 2 * (food_left - 1)),
                _nearness(least.prey),
                bait,
                threat,
                move.risk - least.risk,
                1.0 * (move.food > least.food and least.prey == FAR),
                1.0 * (move.prey > least.prey),
                bait * (move.capsule > least.capsule),
                threat * (move.ghost == least.ghost < _CLOSE),
                threat * self.dead_ends[rules.neighbours[int(state[PLAYER]), direction]],
                1.0 * (move.capsule == 0 and scared > 0),
            )
            for feature in range(len(amounts)):
                slots.put(slot, feature, amounts[feature])
            slots.close(slot, pair)

    def survey(self, state: np.ndarray) -> None:
        """Fill `prospects`."""
        least, forecast_for = self.prospects[4], -1
        least.risk, least.food, least.capsule, least.ghost, least.prey = 1.0, FAR, FAR, FAR, FAR
        for direction in range(4):
            cell = self.rules.neighbours[int(state[PLAYER]), direction]
            move = self.prospects[direction]
            if cell != WALL:
                eaten = self.measure(state, cell, move)
                if eaten != forecast_for:
                    self.forecast.work_out(self.rules, state, eaten)
                move.risk, forecast_for = self.forecast.risk(cell), eaten
                least.risk, least.food = min(least.risk, move.risk), min(least.food, move.food)
                least.ghost, least.prey = min(least.ghost, move.ghost), min(least.prey, move.prey)
                least.capsule = min(least.capsule, move.capsule)

    def measure(self, state: np.ndarray, start: int, move: Any) -> int:
        """Set the distances of a move to `start`. Gives a bit for each ghost that it may eat."""
        rules, distances, eaten = self.rules, self.walk.distances, 0
        move.food = move.capsule = move.ghost = move.prey = FAR
        for cell in self.walk.order[: self.walk.begin_at(start)]:
            if rules.holds(state, cell) and not rules.places[cell].capsule:
                move.food = distances[cell]
                break
        for cell in self.capsules:
            move.capsule = min(move.capsule, distances[cell] if rules.holds(state, cell) else FAR)
        for number in range(rules.ghosts):
            ghost = FIRST_GHOST + GHOST_SIZE * number
            distance, scared = distances[int(state[ghost + CELL])], state[ghost + SCARED]
            if scared <= distance + 1 and move.capsule > 0:
                move.ghost = min(move.ghost, distance)
            else:
                move.prey = min(move.prey, distance if scared else FAR)
                eaten |= (distance <= 1) << number
        return eaten


@dataclass(frozen=True)
class MazeFeatures(FeatureSet):
    """The ghost maze's own features. They mean the same in every maze, and so do their weights."""

    maze: Maze

    of_state: ClassVar[bool] = False

    def fitted(self, adapter: Adapter) -> Self:
        if not isinstance(maze := getattr(adapter.problem, "maze", None), Maze):
            raise ModelError(
                "These features are for a ghost maze.",
                Remedy("Give {features} or a function.", features=Made("features.Tiles")),
            )
        return dataclasses.replace(self, maze=maze)

    @property
    def dimensions(self) -> int:
        return len(self.maze.high)

    def vectors(self, states: Any, space: StateSpace | None = None) -> np.ndarray:
        return np.array(list(map(self.maze.vector, self.maze.space.each(states))))

    def names(self) -> tuple[str, ...]:
        return NAMES

    def scales(self) -> np.ndarray:
        return np.ones(len(NAMES))

    def encoder(self) -> MazeEncoder:
        rules = self.maze.rules
        capsules, prospects = np.flatnonzero(rules.places["capsule"]), np.zeros(5, _PROSPECT)
        parts = new_forecast(rules), new_walk(rules), _dead_ends(rules)
        return MazeEncoder(rules, *parts, capsules, prospects)

    def __call__(self, state: Any, action: str) -> dict[str, float]:
        """The features of a move that are not 0, by name."""
        Labels(self.maze(state)).position(action, "action")
        return active_features(self, state, list(DIRECTIONS).index(action))


def _dead_ends(rules: MazeRules) -> np.ndarray:
    """Whether each cell is in a tunnel with one way out: peel cells off until only loops remain."""
    exits = rules.places["exits"].copy()
    tips = np.flatnonzero(exits == 1).tolist()
    for tip in tips:
        for beside in rules.neighbours[tip][rules.neighbours[tip] != WALL]:
            exits[beside] -= 1
            if exits[beside] == 1:
                tips.append(beside)
    return np.isin(np.arange(len(exits)), tips)
