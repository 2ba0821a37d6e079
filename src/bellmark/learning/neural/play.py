"""The loop that acts in the worlds and writes down what happens."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, struct
from bellmark.base.errors import ModelError
from bellmark.base.random import Random, seeded
from bellmark.learning.neural.arenas import Arena
from bellmark.learning.neural.network import Delegate, Numbers, Shape, perceptron, runs_compiled

_SEAT = struct(
    age=np.int64,  # steps in this episode; 0 between episodes
    number=np.int64,  # odd and even by turns, from one episode to the next
    held=np.int64,  # an exploring action,
    hold=np.int64,  # and how many more times to take it
    earned=np.float64,
    worth=np.float64,  # the discounted return so far
    weight=np.float64,  # the discount so far
)
_TALLY = struct(
    steps=np.int64,
    episodes=np.int64,
    cuts=np.int64,  # episodes that reached the time limit
    earned=np.float64,
    banked=np.float64,  # earned in episodes that are over
    worth=np.float64,  # the sum of their discounted returns,
    worth_squared=np.float64,  # and of the squares of those
)


class Tape(NamedTuple):
    """A ring of steps. The worlds take turns, so one world's steps lie `worlds` apart."""

    rows: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    """To be maximised: costs are negated."""
    discounts: np.ndarray
    """0 where the episode terminated, but not where it was truncated."""
    next_rows: np.ndarray
    next_allowed: np.ndarray
    ended: np.ndarray
    explored: np.ndarray

    @classmethod
    def blank(cls, length: int, shape: Shape) -> "Tape":
        rows, next_rows = (np.zeros((length, shape.reals + shape.codes), np.float32) for _ in "12")
        rewards, discounts = (np.zeros(length, np.float32) for _ in "12")
        ended, explored = (np.zeros(length, np.bool_) for _ in "12")
        actions, allowed = np.zeros(length, np.int32), np.zeros((length, shape.actions), np.bool_)
        return cls(rows, actions, rewards, discounts, next_rows, allowed, ended, explored)


class Rules(NamedTuple):
    discount: float
    sign: float
    horizon: int
    """0 if there is none. If there is, the first number of a row is the steps that are left."""
    time_limit: int
    epsilon: float = 0.0
    longest_hold: int = 1
    hold_chance: float = 0.0

    def exploring(self, epsilon: float, longest_hold: int) -> "Rules":
        """Holds begin just often enough to fill `epsilon` of the steps."""
        mean_hold = float(np.sum(1 / np.arange(1, longest_hold + 1)))
        chance = epsilon / (epsilon + mean_hold * (1 - epsilon))
        return self._replace(epsilon=epsilon, longest_hold=longest_hold, hold_chance=chance)


class Seats(NamedTuple):
    """Where play stands in the arena's worlds, from world `first` on."""

    first: int
    rows: np.ndarray
    allowed: np.ndarray
    places: np.ndarray
    tally: np.ndarray
    values: np.ndarray
    chance: Random
    """The worlds' own randomness, which exploring does not disturb."""
    dice: Random


class Players:
    """Some of an arena's worlds, played by one network."""

    def __init__(self, arena: Arena, worlds: range, shape: Shape, length: int, seed: int) -> None:
        self.arena, self.shape, self.tape = arena, shape, Tape.blank(length, shape)
        count = len(worlds)
        self.seats = Seats(
            worlds.start,
            np.zeros((count, shape.reals + shape.codes), np.float32),
            np.zeros((count, shape.actions), np.bool_),
            np.zeros(count, _SEAT),
            np.zeros(1, _TALLY),
            np.zeros(shape.actions, np.float32),
            seeded(seed, 2 * worlds.start + 1),
            seeded(seed, 2 * worlds.start + 2),
        )
        self.seats.places["number"] = np.arange(count)
        self.tally = self.seats.tally[0]

    @property
    def steps(self) -> int:
        return int(self.tally["steps"])

    @property
    def episodes(self) -> int:
        return int(self.tally["episodes"])

    def play(self, numbers: Numbers, rules: Rules, steps: int, episodes: int) -> None:
        """Take up to so many more steps, or finish so many more episodes."""
        values = np.empty(self.seats.allowed.shape, np.float32)

        def prepare() -> None:
            from bellmark.learning.neural.fitting import predict

            values[:] = predict(self.shape, numbers, self.seats.rows)

        compiled = runs_compiled(self.shape)
        network = perceptron(self.shape, numbers) if compiled else Delegate(id(prepare), values)
        until = self.steps + steps, self.episodes + episodes
        if not _play(self.arena, network, self.seats, self.tape, rules, *until):
            raise ModelError("reset gives only states that have no actions. Start elsewhere.")

    def abandon_episode(self) -> None:
        """Cut the episode of a lone world short, without counting it as finished."""
        self.seats.places["age"] = 0
        self.tape.ended[(self.steps - 1) % len(self.tape.ended)] = True

    def _arrays(self) -> dict[str, np.ndarray]:
        seats, filled = self.seats, slice(self.steps)
        return {
            **{name: getattr(seats, name) for name in ("rows", "allowed", "places")},
            **{name: getattr(seats, name).counter for name in ("chance", "dice")},
            **{f"tape.{name}": array[filled] for name, array in self.tape._asdict().items()},
        }

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"tally": self.seats.tally, **self._arrays()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.seats.tally[:] = snapshot["tally"]
        for name, array in self._arrays().items():
            array[:] = snapshot[name]


@lean_kernel
def _play(
    arena: Arena, network: Any, seats: Seats, tape: Tape, rules: Rules, steps: int, episodes: int
) -> bool:
    """Play until either total is reached. False if no episode could be started."""
    tally, worlds, prepared = seats.tally[0], len(seats.places), False
    while tally.steps < steps and tally.episodes < episodes:
        seat = tally.steps % worlds
        if seat == 0:
            for each in range(worlds):
                if seats.places[each].age == 0 and not _begin(arena, seats, each, rules):
                    return False
        if seat == 0 or not prepared:
            network.prepare()
            prepared = True
        at = tally.steps % len(tape.actions)
        tape.actions[at], tape.explored[at] = _choose(network, seats, seat, rules)
        _step(arena, seats, seat, rules, tape, at)
    return True


@inline
def _begin(arena: Arena, seats: Seats, seat: int, rules: Rules) -> bool:
    place = seats.places[seat]
    place.hold, place.earned, place.worth, place.weight = 0, 0.0, 0.0, 1.0
    place.number += 1
    for _ in range(10_000):
        arena.begin(seats.first + seat, seats.chance)
        if _observe(arena, seats, seat, rules):
            return True
    return False


@inline
def _observe(arena: Arena, seats: Seats, seat: int, rules: Rules) -> bool:
    """Look at a world, and say whether it offers any action."""
    row, allowed = seats.rows[seat], seats.allowed[seat]
    if rules.horizon:
        row[0] = rules.horizon - seats.places[seat].age
    arena.observe(seats.first + seat, row[1 if rules.horizon else 0 :], allowed)
    return _count(allowed) > 0


@inline
def _count(allowed: np.ndarray) -> int:
    count = 0
    for action in range(len(allowed)):
        count += allowed[action]
    return count


@inline
def _choose(network: Any, seats: Seats, seat: int, rules: Rules) -> tuple[int, bool]:
    """The action, and whether it is other than the greedy one.

    Even episodes are εz-greedy (Dabney, Ostrovski and Barreto, 2021): they hold a random action for
    n steps or more with probability 1 / n, which goes far. Odd ones are plain ε-greedy, which
    finds what takes an exact sequence of actions.
    """
    place, allowed, values = seats.places[seat], seats.allowed[seat], seats.values
    network.rate(seat, seats.rows[seat], allowed, values)
    best = -1
    for action in range(len(allowed)):
        if allowed[action] and (best < 0 or values[action] > values[best]):
            best = action
    if place.hold == 0 or not allowed[place.held]:
        place.hold, holds = 0, place.number % 2 == 0
        if seats.dice.uniform() >= (rules.hold_chance if holds else rules.epsilon):
            return best, False
        place.hold = int(min(1 / (1 - seats.dice.uniform()), rules.longest_hold)) if holds else 1
        place.held, skipped = -1, seats.dice.below(_count(allowed))
        while skipped >= 0:
            place.held += 1
            skipped -= allowed[place.held]
    place.hold -= 1
    return place.held, place.held != best


@inline
def _step(arena: Arena, seats: Seats, seat: int, rules: Rules, tape: Tape, at: int) -> None:
    place, tally, world = seats.places[seat], seats.tally[0], seats.first + seat
    _copy(seats.rows[seat], tape.rows[at])
    reward, terminated, truncated = arena.step(world, tape.actions[at], seats.chance)
    place.age += 1
    terminated = terminated or not _observe(arena, seats, seat, rules)
    if place.age == rules.horizon and not terminated:
        reward, terminated = reward + rules.discount * arena.final_value(world), True
    cut = place.age >= rules.time_limit and not terminated
    _copy(seats.rows[seat], tape.next_rows[at])
    _copy(seats.allowed[seat], tape.next_allowed[at])
    tape.rewards[at], tape.discounts[at] = (
        rules.sign * reward,
        0.0 if terminated else rules.discount,
    )
    tape.ended[at] = terminated or truncated or cut
    place.earned += reward
    place.worth += place.weight * rules.sign * reward
    place.weight *= rules.discount
    tally.steps += 1
    tally.earned += reward
    if tape.ended[at]:
        place.age = 0
        tally.episodes += 1
        tally.cuts += cut
        tally.banked += place.earned
        tally.worth += place.worth
        tally.worth_squared += place.worth * place.worth


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
