"""The Python side of each kind of problem: the labels behind its slots, and what must be saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.exploration.following import Bystander, Follower
from bellmark.learning.learner import Job, Problem
from bellmark.learning.linear.slots import Slots
from bellmark.learning.linear.world import MAIL, CompiledSource, ListedSource, PythonSource, Source
from bellmark.learning.worlds.log import LogHost
from bellmark.learning.worlds.model import model_host
from bellmark.learning.worlds.python import Player
from bellmark.model.choices import Choices
from bellmark.model.dynamics import CompiledSimulator
from bellmark.model.labels import detached
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.policy import Actions
from bellmark.model.simulator import Simulator

MAX_ACTIONS = 1_000
"""In one state of a simulator whose actions are a function of the state."""

Vector = Callable[[Any], np.ndarray]


class Venue(ABC):
    """`actions` numbers the actions known so far. One state has at most `stride` of them."""

    grows = False
    """Whether more actions may turn up."""
    available: Actions | Choices

    def __init__(self, problem: Problem, job: Job, actions: Sequence[Any], stride: int) -> None:
        self.problem, self.job, self.stride = problem, job, stride
        self.actions, self.action_room = list(actions), len(actions)
        self.dimensions, self.crowded = 0, np.zeros(1, np.bool_)

    @abstractmethod
    def source(self, slots: Slots, vector: Vector | None) -> Source:
        """Use `slots` from now on. `vector` gives a state as numbers, if they are needed."""

    @abstractmethod
    def state(self, slot: int) -> Any: ...

    @abstractmethod
    def sample(self, count: int) -> list[Any]:
        """Some states that have actions, about `count` unless they are listed."""

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The range of each number in a state, where the problem says. It may be infinite."""
        return None

    def follower(self) -> Any | None:
        return None

    def make_room(self) -> None:  # noqa: B027
        """Enlarge `action_room` if it is running out."""

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:  # noqa: B027
        """Go back to where `snapshot` was taken."""


def venue_for(problem: Problem, job: Job) -> Venue:
    if isinstance(problem, MDP | Log):
        return ListedVenue(problem, job)
    if isinstance(problem, CompiledSimulator) and job.policy is None:
        return CompiledVenue(problem, job)
    return PythonVenue(problem, job)


class ListedVenue(Venue):
    def __init__(self, problem: MDP | Log, job: Job) -> None:
        self.host = model_host(problem) if isinstance(problem, MDP) else LogHost(problem)
        self.available = self.choices = (
            problem.choices if isinstance(problem, MDP) else _offered_by(problem)
        )
        super().__init__(problem, job, self.choices.actions, int(self.choices.counts.max()))
        policy = job.policy
        self.policy = np.zeros(0) if policy is None else policy.weights_on(self.choices)[0].copy()

    def source(self, slots: Slots, vector: Vector | None) -> ListedSource:
        self.slots, self.chances, choices = slots, np.zeros(len(slots.rows)), self.choices
        vectors = np.zeros((len(choices.states), slots.vectors.shape[1]))
        if vector is not None:
            vectors[choices.counts > 0] = list(map(vector, self.sample(0)))
        inner = self.host.world, self.host.choices().pair_action
        return ListedSource(
            *inner, choices.first_pair, choices.pair_action, vectors, self.policy, self.chances
        )

    def state(self, slot: int) -> Any:
        return self.choices.states[self.slots.heads["place"][slot]]

    def sample(self, count: int) -> list[Any]:
        return self.choices.states.take(np.flatnonzero(self.choices.counts))

    def follower(self) -> Any | None:
        if self.host.dictates:
            return Bystander()
        return Follower(self.chances) if len(self.policy) else None

    def snapshot(self) -> dict[str, Any]:
        return self.host.snapshot()

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.host.restore(snapshot)


def _offered_by(log: Log) -> Choices:
    """A state offers the actions logged in it, unless it has none or the states are continuous.

    Then the log cannot tell what was available, and the state offers every action.
    """
    choices = log.choices
    parts = (part for s in log.states for part in (s if isinstance(s, tuple) else (s,)))
    open_ended = np.zeros(len(log.states), np.bool_)
    open_ended[log.next_state[~log.terminated & (log.next_state >= 0)]] = True
    if any(isinstance(part, float) and not part.is_integer() for part in parts):
        open_ended |= choices.counts > 0
    else:
        open_ended &= choices.counts == 0
    count = len(choices.actions)
    added = np.flatnonzero(open_ended)[:, None] * count + np.arange(count)
    keys = np.union1d(choices.pair_state.astype(np.int64) * count + choices.pair_action, added)
    return Choices.of(log.states, choices.actions, *np.divmod(keys, count))


class SimulatedVenue(Venue):
    problem: Simulator

    def sample(self, count: int) -> list[Any]:
        """Met by acting at random, with draws that have nothing to do with the run's own."""
        player, states = Player(self.problem, 0), list[Any]()
        while len(states) < count:
            state, over = _playable_start(player), False
            while not over and len(states) < count and (offered := self.problem.actions(state)):
                states.append(detached(state))
                if len(states) < count:
                    state, _, ended, cut = player.step(offered[player.rng.integers(len(offered))])
                    over = ended or cut
        return states

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        problem: Any = self.problem
        if isinstance(problem, CompiledSimulator):
            return problem.engine.low, problem.engine.high
        space = getattr(getattr(problem, "env", None), "observation_space", None)
        return (space.low.ravel(), space.high.ravel()) if hasattr(space, "low") else None  # type: ignore[union-attr]


def _playable_start(player: Player) -> Any:
    for _ in range(10_000):
        if player.simulator.actions(state := player.begin()):
            return state
    raise ModelError("reset gives only states that have no actions. Start elsewhere.")


class CompiledVenue(SimulatedVenue):
    def __init__(self, problem: CompiledSimulator, job: Job) -> None:
        self.engine, self.available = problem.engine, problem.available
        super().__init__(problem, job, self.engine.actions, len(self.engine.actions))
        self.dimensions = len(self.engine.low)

    def source(self, slots: Slots, vector: Vector | None) -> CompiledSource:
        self.slots, objective = slots, self.problem.objective
        return CompiledSource(self.engine.dynamics, objective.discount, objective.sign)

    def state(self, slot: int) -> Any:
        return self.engine.label(self.slots.vectors[slot])


class PythonVenue(SimulatedVenue):
    def __init__(self, problem: Simulator, job: Job) -> None:
        self.available = available = problem.available
        if isinstance(problem, CompiledSimulator):
            super().__init__(problem, job, problem.engine.actions, len(problem.engine.actions))
        elif callable(available):
            super().__init__(problem, job, (), MAX_ACTIONS)
            self.grows = True
        else:
            super().__init__(problem, job, available, len(available))
        self.numbers = {action: number for number, action in enumerate(self.actions)}
        self.player, self.states = Player(problem, job.seed), dict[int, Any]()
        self.mail, self._callbacks = np.zeros(1, MAIL), (self._begin, self._step)

    def source(self, slots: Slots, vector: Vector | None) -> PythonSource:
        self.slots, self.vector, self.chances = slots, vector, np.zeros(len(slots.rows))
        self._row_action, self._counts = slots.rows["action"], slots.heads["actions"]
        on_begin, on_step = map(id, self._callbacks)
        return PythonSource(self.mail, on_begin, on_step, self.problem.discount)

    def state(self, slot: int) -> Any:
        return self.states[slot]

    def sample(self, count: int) -> list[Any]:
        states = super().sample(count)
        for state in states:
            self._numbered(self.problem.actions(state))
        self.make_room()
        return states

    def _begin(self) -> None:
        self._show(_playable_start(self.player))

    def _step(self) -> None:
        action = self.actions[self._row_action[self.mail.item(0)[0]]]
        state, reward, ended, cut = self.player.step(action)
        self.mail[0] = 0, self.problem.objective.sign * reward, cut
        if not ended:
            self._show(state)

    def _show(self, state: Any) -> None:
        slot, offered = self.slots.newest.item(), self.problem.actions(state)
        if not offered:
            return
        pairs = slice(slot * self.stride, slot * self.stride + len(offered))
        self._row_action[pairs] = self._numbered(offered)
        # Only an explanation reads a state after the next step may have changed it in place.
        self.states[slot] = detached(state) if self.job.explain else state
        self._counts[slot] = len(offered)
        if self.vector is not None:
            self.slots.vectors[slot] = self.vector(state)
            self._check_room()
        if self.job.policy is not None:
            shares = self.job.policy.probabilities(state)
            if not shares or shares.keys() - set(offered):
                raise ModelError(
                    f"The policy chose {list(shares)} in state {state!r}. Choose from {offered}."
                )
            self.chances[pairs] = [shares.get(action, 0.0) for action in offered]

    def _numbered(self, offered: Sequence[Any]) -> list[int]:
        if len(offered) > self.stride:
            raise ModelError(f"A state may have up to {MAX_ACTIONS:,} actions. Offer fewer.")
        for action in offered:
            if action not in self.numbers:
                self.numbers[action] = len(self.actions)
                self.actions.append(action)
        return [self.numbers[action] for action in offered]

    def _check_room(self) -> None:
        if len(self.actions) > self.action_room:
            raise ModelError(
                "One step showed far more new actions than all before it, and each needs its own "
                "weights. Give features= a function of the state and the action."
            )
        if self.grows and self._wanted_room() > self.action_room:
            self.crowded[0] = True

    def _wanted_room(self) -> int:
        return 2 * len(self.actions) + 32

    def make_room(self) -> None:
        if self.grows and self._wanted_room() > self.action_room:
            self.action_room = 3 * self._wanted_room() // 2

    def follower(self) -> Any | None:
        return None if self.job.policy is None else Follower(self.chances)

    def snapshot(self) -> dict[str, Any]:
        held = {"actions": list(self.actions), "states": list(self.states.items())}
        return {**held, "room": self.action_room, "player": self.player.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for action in snapshot["actions"]:
            self._numbered([action])
        self.states, self.action_room = dict(snapshot["states"]), snapshot["room"]
        self.player.restore(snapshot["player"])
