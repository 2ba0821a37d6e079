"""A network acting in copies of an environment, and writing down what happens."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import inline, lean_kernel, record, struct
from bellmark.base.random import Random, seeded
from bellmark.environments.protocol import NONE, UNLIMITED, Adapter, Environment, Step
from bellmark.environments.rollout import new_clocks, play
from bellmark.environments.wrappers import limited
from bellmark.learning.approximation.penalty_cap import PenaltyCap
from bellmark.learning.neural.greedy import best_allowed, look, pair_of
from bellmark.learning.neural.network import (
    Delegate,
    Numbers,
    Shape,
    perceptron,
    runs_compiled,
)
from bellmark.learning.neural.replay import Tape

_SEAT = struct(
    number=np.int64,  # one more for each episode
    held=np.int64,  # an exploring action,
    hold=np.int64,  # and how many more times to take it
    worth=np.float64,  # the discounted return so far
    weight=np.float64,  # the discount so far
)
_TALLY = struct(
    steps=np.int64,
    episodes=np.int64,
    cuts=np.int64,  # episodes that reached the time limit
    earned=np.float64,  # in the user's terms
    banked=np.float64,  # earned in episodes that are over
    worth=np.float64,  # the sum of their discounted returns,
    worth_squared=np.float64,  # and of the squares of those
)


class Rules(NamedTuple):
    sign: float
    horizon: int
    """0 if there is none. If there is, the first number of a row is the steps that are left."""
    time_limit: int
    shortest: int
    faded: float
    """After `shortest` steps, an episode is cut once its discount so far is below this."""
    epsilon: float = 0.0
    odd_epsilon: float = 0.0
    """That of every other episode."""
    longest_hold: int = 1
    hold_chance: float = 0.0
    hold_every: int = 2
    """One episode in so many holds its random actions."""

    def exploring(self, epsilon: float, odd: float, longest_hold: int, every: int) -> "Rules":
        """Holds begin just often enough to fill `epsilon` of the steps."""
        mean_hold = float(np.sum(1 / np.arange(1, longest_hold + 1)))
        chance = epsilon / (epsilon + mean_hold * (1 - epsilon))
        return Rules(*self[:5], epsilon, odd, longest_hold, chance, every)


class Seats(NamedTuple):
    """Where play stands in some copies of the environment, from copy `first` on."""

    first: int
    clocks: np.ndarray
    rows: np.ndarray
    allowed: np.ndarray
    places: np.ndarray
    tally: np.ndarray
    values: np.ndarray
    chance: Random
    """The environment's own randomness, which exploring does not disturb."""
    dice: Random


class Players:
    """Some of an adapter's `copies`, played by one network."""

    def __init__(
        self, adapter: Adapter, copies: range, shape: Shape, length: int, seed: int, cap: PenaltyCap
    ) -> None:
        self.cap = cap
        self.adapter, self.shape, self.tape = adapter, shape, Tape.blank(length, shape)
        count = len(copies)
        self.seats = Seats(
            copies.start,
            new_clocks(count),
            np.zeros((count, shape.reals + shape.codes), np.float32),
            np.zeros((count, shape.actions), np.bool_),
            np.zeros(count, _SEAT),
            np.zeros(1, _TALLY),
            np.zeros(shape.actions, np.float32),
            seeded(seed, 2 * copies.start + 1),
            seeded(seed, 2 * copies.start + 2),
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
        network: Any
        if runs_compiled(self.shape):
            network = perceptron(self.shape, numbers)
        else:
            from bellmark.learning.neural.forward import jax, predict

            values, placed = np.empty(self.seats.allowed.shape, np.float32), jax.device_put(numbers)

            def prepare() -> None:
                values[:] = predict(self.shape, placed, self.seats.rows)

            network = Delegate(id(prepare), values)
        player = Player(network, self.seats, self.tape, rules, self.cap)
        until = self.steps + steps, self.episodes + episodes
        _take_turns(limited(self.adapter, rules.time_limit), player, *until)

    def abandon_episodes(self) -> None:
        """Cut them short, without counting them as finished."""
        clocks = self.seats.clocks
        clocks["state"], clocks["promised"], clocks["earned"] = NONE, NONE, 0.0
        self.tape.ended[(self.steps - 1 - np.arange(len(clocks))) % len(self.tape.ended)] = True

    def reshape(self, shape: Shape) -> None:
        """Make room for the actions of `shape`."""
        more, self.shape = ((0, 0), (0, shape.actions - self.shape.actions)), shape
        self.tape = self.tape._replace(next_allowed=np.pad(self.tape.next_allowed, more))
        allowed, values = np.pad(self.seats.allowed, more), np.zeros(shape.actions, np.float32)
        self.seats = self.seats._replace(allowed=allowed, values=values)

    def _arrays(self) -> dict[str, np.ndarray]:
        seats, filled = self.seats, slice(self.steps)
        return {
            **{name: getattr(seats, name) for name in ("clocks", "rows", "allowed", "places")},
            **{name: getattr(seats, name).counter for name in ("chance", "dice")},
            **{f"tape.{name}": array[filled] for name, array in self.tape._asdict().items()},
        }

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"tally": self.seats.tally, **self._arrays()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self.seats.tally[:] = snapshot["tally"]
        for name, array in self._arrays().items():
            if name in snapshot:
                array[tuple(map(slice, snapshot[name].shape))] = snapshot[name]


@record
class Player(NamedTuple):
    """The actor for whichever seat has its turn."""

    network: Any
    seats: Seats
    tape: Tape
    rules: Rules
    cap: PenaltyCap

    def seat(self) -> int:
        return self.seats.tally[0].steps % len(self.seats.places)

    def start(self, environment: Environment, seat: int) -> None:
        seats, place = self.seats, self.seats.places[seat]
        state = environment.reset(seats.first + seat, seats.chance)
        seats.clocks[seat].state, seats.clocks[seat].age = state, 0
        place.number, place.hold, place.worth, place.weight = place.number + 1, 0, 0.0, 1.0
        look(environment, state, self.rules.horizon, 0, seats.rows[seat], seats.allowed[seat])

    def act(self, environment: Environment, state: int, stage: int, rng: Random) -> int:
        tape, seat, at = self.tape, self.seat(), self.seats.tally[0].steps % len(self.tape.actions)
        tape.actions[at], tape.explored[at] = _choose(self.network, self.seats, seat, self.rules)
        _copy(self.seats.rows[seat], tape.rows[at])
        return pair_of(environment, state, tape.actions[at])

    def gives_up(self, state: int, age: int) -> bool:
        rules = self.rules
        return age >= rules.shortest and self.seats.places[self.seat()].weight < rules.faded

    def observe(self, environment: Environment, step: Step, age: int) -> bool:
        seats, tape, rules, seat = self.seats, self.tape, self.rules, self.seat()
        place, tally, row = seats.places[seat], seats.tally[0], seats.rows[seat]
        if not step.terminated:
            look(environment, step.next_state, rules.horizon, age, row, seats.allowed[seat])
        at = tally.steps % len(tape.actions)
        _copy(row, tape.next_rows[at])
        _copy(seats.allowed[seat], tape.next_allowed[at])
        tape.rewards[at], tape.discounts[at] = step.reward, step.discount
        tape.ended[at] = step.terminated or step.truncated
        self.cap.note(seats.first + seat, step.reward, tape.explored[at], tape.ended[at])
        place.worth += place.weight * step.reward
        place.weight *= step.discount
        tally.steps += 1
        tally.earned += rules.sign * step.reward
        if tape.ended[at]:
            tally.episodes += 1
            tally.cuts += step.truncated and age >= rules.time_limit
            tally.banked += rules.sign * (seats.clocks[seat].earned + step.reward)
            tally.worth += place.worth
            tally.worth_squared += place.worth * place.worth
        return True


@lean_kernel
def _take_turns(environment: Environment, player: Player, steps: int, episodes: int) -> None:
    """A step in each seat in turn, until either total is reached."""
    seats, tally, prepared = player.seats, player.seats.tally[0], False
    while tally.steps < steps and tally.episodes < episodes:
        seat = player.seat()
        if seat == 0 or not prepared:  # a network may rate all the seats at once
            for each in range(seat, len(seats.clocks)):
                if seats.clocks[each].state == NONE:
                    player.start(environment, each)
            player.network.prepare()
            prepared = True
        clocks, copy = seats.clocks[seat:], seats.first + seat
        play(environment, player, clocks, copy, seats.chance, clocks[0].steps + 1, UNLIMITED)


@inline
def _choose(network: Any, seats: Seats, seat: int, rules: Rules) -> tuple[int, bool]:
    """The action, and whether it is other than the greedy one.

    Some episodes are εz-greedy (Dabney, Ostrovski and Barreto, 2021): they hold a random action for
    n steps or more with probability 1 / n, which goes far. The others are plain ε-greedy, which
    finds what takes an exact sequence of actions.
    """
    place, allowed = seats.places[seat], seats.allowed[seat]
    network.rate(seat, seats.rows[seat], allowed, seats.values)
    best, count = best_allowed(seats.values, allowed)
    if place.hold == 0 or not allowed[place.held]:
        place.hold, holds = 0, place.number % rules.hold_every == 0
        epsilon = rules.odd_epsilon if place.number % 2 else rules.epsilon
        if seats.dice.uniform() >= (rules.hold_chance if holds else epsilon):
            return best, False
        place.hold = int(min(1 / (1 - seats.dice.uniform()), rules.longest_hold)) if holds else 1
        place.held, skipped = -1, seats.dice.below(count)
        while skipped >= 0:
            place.held += 1
            skipped -= allowed[place.held]
    place.hold -= 1
    return place.held, place.held != best


@inline
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]
