"""A Python simulator, which the compiled loop calls back. States are numbered as they appear."""

from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import call_python, record
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.learning.loop import NONE, Step
from bellmark.learning.worlds.host import Host
from bellmark.model.choices import Choices
from bellmark.model.labels import Labels, as_label, detached, hashable
from bellmark.model.policy import Policy
from bellmark.model.simulator import Simulator

MAX_STATES = 20_000_000
_TRIAL_STATES = 5_000
_STATE, _PAIR, _NEXT_PAIR, _REWARD, _TERMINATED, _TRUNCATED, _FULL = range(7)
_SPARE_PAIRS = 2_000
"""Twice the most actions that a state may have: one step can show two new states."""


@record
class PythonWorld(NamedTuple):
    mail: np.ndarray
    on_begin: int
    on_step: int
    discount: float
    sign: float

    def ready(self) -> bool:
        return self.mail[_FULL] == 0

    def begin(self, rng: Random) -> int:
        call_python(self.on_begin)
        return int(self.mail[_STATE])

    def step(self, state: int, pair: int, out_of_time: bool, rng: Random) -> Step:
        mail = self.mail
        mail[_PAIR] = pair
        call_python(self.on_step)
        ended = mail[_TERMINATED] != 0
        cut = (out_of_time or mail[_TRUNCATED] != 0) and not ended
        taken, reward, next_state = int(mail[_PAIR]), self.sign * mail[_REWARD], int(mail[_STATE])
        discount = 0.0 if ended else self.discount
        return Step(state, taken, reward, next_state, discount, ended, cut, int(mail[_NEXT_PAIR]))


class Player:
    """Plays a simulator's episodes, and can pick one up again where it was left."""

    def __init__(self, simulator: Simulator, seed: int) -> None:
        self.simulator, self.rng = simulator.fork(), np.random.default_rng(seed)
        self.state: Any = None
        # Hidden state cannot be saved, but it follows from the episode's first draw and actions.
        self.history: list[Any] | None = [] if simulator.hidden_state else None
        self.first_draw: Any = None

    def begin(self) -> Any:
        if self.history is not None:
            self.history, self.first_draw = [], self.rng.bit_generator.state
        self.state = self.simulator.reset(self.rng)
        return self.state

    def step(self, action: Any) -> tuple[Any, ...]:
        if self.history is not None:
            self.history.append(action)
        result = self.simulator.take_step(self.state, action, self.rng)
        self.state = result[0]
        return result

    def snapshot(self) -> dict[str, Any]:
        draw = self.first_draw or self.rng.bit_generator.state
        return {"draw": draw, "state": detached(self.state), "history": list(self.history or ())}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.rng.bit_generator.state, self.state = snapshot["draw"], detached(snapshot["state"])
        if self.history is not None and self.state is not None:
            self.begin()
            for action in snapshot["history"]:
                self.step(action)


def _look_continuous(states: list[Any]) -> bool:
    """Whether there are about as many different unrounded numbers as there are states."""
    parts = (part for s in states for part in (s if isinstance(s, tuple) else (s,)))
    reals = np.unique([float(part) for part in parts if isinstance(part, float | np.floating)])
    # The last digits of a float32, or of a sum of tenths, do not make it unrounded.
    unrounded = ~np.isclose(reals, reals.round(4), rtol=2e-7, atol=1e-9)
    return len(np.unique(reals[unrounded].astype(np.float32))) > 0.5 * len(states)


def _never_repeats(simulator: Simulator, state: Any) -> bool:
    """Whether states are objects that equal only themselves, and are made afresh each time."""
    if type(state).__hash__ is not object.__hash__ or simulator.hidden_state:
        return False
    one, other = (simulator.reset(np.random.default_rng(0)) for _ in range(2))
    return one is not other and repr(one.__getstate__()) == repr(other.__getstate__())


class PythonHost(Host):
    def __init__(self, simulator: Simulator, seed: int, policy: Policy | None) -> None:
        self.simulator, self.player = simulator, Player(simulator, seed)
        self.policy, self.dictates, self.age = policy, policy is not None, 0
        self.fallback, self.can_end, self.on_new_state = simulator.available, None, None
        self.numbers: dict[Any, int] = {}
        self.states: list[Any] = []
        self.pair_actions: list[Any] = []
        self.terminal: set[int] = set()
        self.first_pair, self.final_values = np.zeros(65, np.int64), np.zeros(64)
        self.pair_room = 2 * _SPARE_PAIRS
        self._listed: Choices | None = None
        self._callbacks = self._begin, self._step
        self.mailbox = np.zeros(7)
        self.mail: Any = self.mailbox.data  # quicker to index than an array
        self.mail[_NEXT_PAIR] = NONE
        objective = simulator.objective
        on_begin, on_step = map(id, self._callbacks)
        self.world = PythonWorld(
            self.mailbox, on_begin, on_step, objective.discount, objective.sign
        )

    def _begin(self) -> None:
        for _ in range(10_000):
            number = self.mail[_STATE] = self._number(self.player.begin())
            if number not in self.terminal:
                self.age = 0
                return self._dictate(number) if self.dictates else None
            if self.mail[_FULL]:
                break
        raise ModelError("reset gives only states that have no actions. Start elsewhere.")

    def _step(self) -> None:
        mail = self.mail
        if self.dictates:
            mail[_PAIR] = mail[_NEXT_PAIR]
        state, reward, ended, cut = self.player.step(self.pair_actions[int(mail[_PAIR])])
        mail[_REWARD], mail[_TRUNCATED] = reward, 1.0 if cut else 0.0
        # The state that an episode ends in is never acted in, so it needs no number.
        if not ended:
            number = mail[_STATE] = self._number(state)
            ended = number in self.terminal
            if self.dictates and not ended:
                self.age += 1
                self._dictate(number)
        mail[_TERMINATED] = 1.0 if ended else 0.0

    def _dictate(self, number: int) -> None:
        assert self.policy is not None
        state, first = self.player.state, int(self.first_pair[number])
        action = self.policy.action(state, min(self.age, self.policy.stages - 1), self.player.rng)
        offered = self.pair_actions[first : self.first_pair[number + 1]]
        if action not in offered:
            raise ModelError(
                f"The policy chose {action!r} in state {state!r}. Choose from {tuple(offered)}."
            )
        self.mail[_NEXT_PAIR] = first + offered.index(action)

    def _number(self, state: Any) -> int:
        try:
            return self.numbers[state]
        except KeyError:
            return self._meet(state, state)
        except TypeError:
            label = as_label(hashable(state))
        known = self.numbers.get(label)
        return self._meet(label, state) if known is None else known

    def _meet(self, label: Any, state: Any) -> int:
        """The user's functions get `state` as they made it, and never its label."""
        simulator = self.simulator
        if not self.states and _never_repeats(simulator, state):
            raise ModelError(
                f"No two {type(state).__name__} objects are equal, so a table would never meet a "
                "state twice. Make the states tuples or frozen dataclasses, or give features=."
            )
        number = self._add(label, actions := simulator.actions(state))
        if actions and simulator.final_values is not None:
            self.final_values[number] = simulator.final_value(state)
        return number

    def _add(self, state: Any, actions: tuple[Any, ...]) -> int:
        number = len(self.states)
        if number == MAX_STATES or 2 * len(actions) > _SPARE_PAIRS:
            raise ModelError(
                f"A table holds up to {MAX_STATES:,} states of a simulator, with up to "
                f"{_SPARE_PAIRS // 2:,} actions each. Learn with features= or a neural learner."
            )
        if number == _TRIAL_STATES and _look_continuous(self.states):
            raise ModelError(
                f"The states, such as {state!r}, are continuous, so no table can list them. Round "
                "them, give the learner features=, such as bm.features.Tiles(), or use bm.PQN()."
            )
        self.numbers[state] = number
        self.states.append(state)
        self.pair_actions.extend(actions)
        self.first_pair[number + 1] = len(self.pair_actions)
        if not actions:
            self.terminal.add(number)
        self.mail[_FULL] = self._is_full(number + 1, len(self.pair_actions))
        if self.on_new_state is not None:
            self.on_new_state(number, state)
        return number

    def _is_full(self, states: int, pairs: int) -> bool:
        return states + 32 > len(self.final_values) or pairs + _SPARE_PAIRS > self.pair_room

    def make_room(self) -> bool:
        full, self.mail[_FULL] = bool(self.mail[_FULL]), 0.0
        if full:
            self._enlarge(len(self.states), len(self.pair_actions))
        return full

    def _enlarge(self, states: int, pairs: int) -> None:
        extra = max(0, 2 * states + 32 - len(self.final_values))
        self.first_pair = np.pad(self.first_pair, (0, extra))
        self.final_values = np.pad(self.final_values, (0, extra))
        self.pair_room = max(self.pair_room, 2 * pairs + _SPARE_PAIRS)

    def choices(self) -> Choices:
        if self._listed is None or len(self._listed.states) != len(self.states):
            positions = {a: at for at, a in enumerate(dict.fromkeys(self.pair_actions))}
            self._listed = Choices(
                Labels(self.states),
                Labels(positions),
                self.first_pair[: len(self.states) + 1].copy(),
                np.fromiter(map(positions.__getitem__, self.pair_actions), np.int32),
            )
        return self._listed

    def labels(self, state: int, pair: int) -> tuple[Any, Any]:
        return self.states[state], self.pair_actions[pair]

    def snapshot(self) -> dict[str, Any]:
        listed = {"states": list(self.states), "pair_actions": list(self.pair_actions)}
        place = {"player": self.player.snapshot(), "mail": self.mailbox, "age": self.age}
        final = {} if self.simulator.final_values is None else {"final": self.final_values}
        return {**listed, **place, **final, "first_pair": self.first_pair}

    def restore(self, snapshot: dict[str, Any]) -> None:
        states, actions, first = (
            snapshot["states"],
            snapshot["pair_actions"],
            snapshot["first_pair"],
        )
        self._enlarge(len(states), len(actions))
        for number, state in enumerate(states):
            self._add(state, tuple(actions[first[number] : first[number + 1]]))
        if self.simulator.final_values is not None:
            self.final_values[: len(states)] = snapshot["final"][: len(states)]
        self.player.restore(snapshot["player"])
        self.mailbox[:_FULL], self.age = snapshot["mail"][:_FULL], snapshot["age"]
