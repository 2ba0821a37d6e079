"""A user's simulator in compiled code. Any call that it declines is made in Python."""

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.compiling.native import MOST_DECLINED, Native, try_tracing
from bellmark.compiling.obstacles import TOO_OFTEN, Unsupported
from bellmark.compiling.offers import covering_range, offers_routine, quickest
from bellmark.compiling.packing import Packing, Unpackable
from bellmark.model.dynamics import STRIDE, Engine
from bellmark.model.simulator import Simulator
from bellmark.sources.code.checks import write_amounts
from bellmark.sources.code.listing import MAX_OUTCOMES
from bellmark.sources.code.user_dynamics import GENERATOR, STEP, UserDynamics
from bellmark.states.labels import Labels, as_label, detached
from bellmark.states.space import StateSpace

_TRIAL_STEPS, _MOST_ACTIONS = 150, 100_000
_NAN = np.float64(np.nan).view(np.uint64)


class CompiledRules:
    """The compiled functions of one simulator, and the states and actions that they know."""

    def __init__(self, simulator: Simulator) -> None:
        if simulator.staged_actions:
            raise Unsupported("has actions that depend on the stage")
        self.simulator, self.varying = simulator, callable(simulator.available)
        self._stages = simulator.staged_step and simulator.objective.horizon
        self._others, self._other_numbers = list[Any](), dict[Any, int]()
        self._known, self._numbers = dict[Any, int](), dict[Any, int]()
        self.bound: list[tuple[np.ndarray, Any]] = []
        trial = self._trial()
        self.example, self.states = trial[0][0], Packing.of(state for state, *_ in trial)
        if self.varying and (whole := covering_range(list(self._known))):
            self._known = {action: at for at, action in enumerate(whole)}
        self.actions: Any = [] if self.varying else Labels(self._known)
        self._links, self._met = np.zeros((2, MAX_OUTCOMES), np.int32), np.zeros(1, np.int64)
        self._compile(self.states)
        # Python itself must take the same steps when its states have been through a vector.
        known = {action: action for action in self._known}
        again = self._walk(lambda state: self.label(self.vector(state)), known)
        if list(map(as_label, again)) != list(map(as_label, trial)):
            raise Unsupported(
                "tells equal states or actions apart, or has one list twice in a state"
            )
        if self._compare(step[:2] for step in trial) > MOST_DECLINED:
            raise Unsupported(TOO_OFTEN)
        self.numeric = self._are_numbers([state for state, *_ in trial])

    def _trial(self) -> list[Any]:
        """States and actions from acting at random. No function is run until it is known to have
        no other effect, so that a run is the same whether or not it was tried.
        """
        simulator, rng = self.simulator, np.random.default_rng(0)
        self._resets = _is_compilable(lambda vector, _, out, rng: 0 * len([simulator.reset(rng)]))
        starts = [simulator.reset(rng) for _ in range(8)]
        states = Packing.of(starts)
        try_tracing(offers_routine(states.read, simulator.available, ()), 1)
        for start in starts:
            self._learn(simulator.actions(start))
        try_tracing(_step_routine(simulator, states, self._known), 1000, states)
        return self._walk(lambda state: state, {})

    def _walk(self, carry: Callable[[Any], Any], forms: dict[Any, Any]) -> list[Any]:
        """The state, action and reward of each step. `forms` has stand-ins for actions."""
        simulator, rng, steps = self.simulator, np.random.default_rng(0), []
        state, stage = simulator.reset(rng), 0
        for _ in range(_TRIAL_STEPS):
            self._learn(offered := simulator.actions(state := carry(state)))
            before, action, reward, over = detached(state), None, 0.0, True
            if offered:
                action = offered[rng.integers(len(offered))]
                state, reward, *ends = simulator.take_step(
                    state, forms.get(action, action), rng, stage
                )
                over = any(ends) or (stage := stage + 1) == self._stages
            steps.append((before, action, reward))
            if over:
                state, stage = simulator.reset(rng), 0
        return steps

    def _learn(self, actions: Iterable[Any]) -> None:
        for action in actions:
            self._known.setdefault(action, len(self._known))

    def _compile(self, *growing: Packing) -> None:
        simulator, states = self.simulator, self.states

        def reset(vector: np.ndarray, _: int, out: np.ndarray, rng: Any) -> int:
            states.write(out, 0, simulator.reset(rng))
            return states.width

        def room() -> int:
            return states.width + 3 + len(simulator.measure_names)

        if self._resets and growing:
            try_tracing(reset, 1000, states)
        step = Native(_step_routine(simulator, states, self._known), room, *growing)
        if not states.width:
            raise Unsupported("has only one state")
        offers = offers_routine(states.read, simulator.available, self._known)
        self.natives: list[Any] = [
            Native(reset, room) if self._resets else None,
            step,
            Native(offers, lambda: len(self._known)) if self.varying else None,
        ]

    def _compare(self, cases: Iterable[tuple[Any, Any]]) -> float:
        """Refuse code that differs from Python, and give the share of steps that it declines."""
        listed = [(self.vector(state), self._known.get(action)) for state, action in cases]
        usable = [
            (vector, at) for vector, at in listed if at is not None and vector[0] == vector[0]
        ]
        reset, step, offers = self.natives
        for native in filter(None, (reset, offers)):
            native.check(usable[::5], draws=True)
        staged = [(v, at + STRIDE * (n % (self._stages or 1))) for n, (v, at) in enumerate(usable)]
        return step.check(staged, draws=True)

    def _are_numbers(self, examples: list[Any]) -> bool:
        space = StateSpace.of(examples)
        if any(part.kind == "category" and part.levels != (False, True) for part in space.parts):
            return False
        return np.array_equal(space.encode(examples), self.states.encode_all(examples))

    def check(self, vector: np.ndarray) -> None:
        if self.natives[STEP] is None:
            return
        try:
            if self._numbers.keys() - self._known.keys() and len(self._numbers) < _MOST_ACTIONS:
                self._learn(self.actions)
                self._compile()
                self._link(self.actions)
            state = self.label(vector)
            self._compare((state, action) for action in self.simulator.actions(state)[-2:])
        except Unsupported as obstacle:
            logging.getLogger("bellmark").warning(
                f"The run goes on in Python: {obstacle.explained()}."
            )
            self.natives = [None] * len(self.natives)
        for addresses, _ in self.bound:
            addresses[:GENERATOR] = self.addresses()

    def addresses(self) -> list[int]:
        return [native.address if native else 0 for native in self.natives]

    def meet(self, offered: Iterable[Any]) -> list[int]:
        """The run's numbers for the distinct actions, among which new ones are given a place."""
        distinct = dict.fromkeys(offered)
        for action in (new := [each for each in distinct if each not in self._numbers]):
            self._numbers[action] = len(self.actions)
            self.actions.append(action)
        self._met[0] = len(self.actions)
        self._link(new)
        return list(map(self._numbers.__getitem__, distinct))

    def _link(self, actions: Iterable[Any]) -> None:
        for action in actions:
            own, compiled = self._numbers[action], self._known.get(action, MAX_OUTCOMES)
            if max(own, compiled) < MAX_OUTCOMES:
                self._links[0, compiled], self._links[1, own] = own + 1, compiled + 1

    def vector(self, state: Any) -> np.ndarray:
        """A state of a kind that the code does not know is NaN, numbered in the spare bits."""
        for form in state, _like(self.example, state):
            with contextlib.suppress(Unpackable):
                return self.states.encode(form)
        number = self._other_numbers.setdefault(as_label(state), len(self._others))
        self._others += [detached(state)] * (number == len(self._others))
        return np.full(self.states.width, _NAN + np.uint64(number)).view(np.float64)

    def label(self, vector: np.ndarray) -> Any:
        if vector[0] == vector[0]:
            return self.states.read(vector)
        return detached(self._others[int(vector[0].view(np.uint64) - _NAN)])

    def dynamics(self, rng: np.random.Generator) -> UserDynamics:
        simulator, width = self.simulator, self.states.width
        asked, measured = np.zeros(width + 1), np.zeros(len(simulator.measure_names))
        out = np.zeros(max(room := width + 3 + len(measured), MAX_OUTCOMES * self.varying))

        def reset() -> None:
            out[:width] = self.vector(simulator.reset(rng))

        def step() -> None:
            state, (stage, at) = self.label(asked[:-1]), divmod(int(asked[-1]), STRIDE)
            following, reward, ended, cut = simulator.take_step(state, self.actions[at], rng, stage)
            out[: width + 2] = *self.vector(following), bool(ended), bool(cut)
            out[width + 2 : room] = reward

        def offers() -> None:
            positions = self.meet(simulator.actions(self.label(asked[:-1])))
            if len(positions) > len(out):
                raise ModelError(
                    f"A state has {len(positions):,} actions, too many for compiled code.",
                    Remedy("Give the simulator {compile}.", compile=False),
                )
            out[: len(positions)], asked[-1] = positions, len(positions)

        def won() -> None:
            asked[-1] = bool(simulator.won and simulator.won(self.label(asked[:-1])))

        addresses = np.array([*self.addresses(), rng.bit_generator.ctypes.bit_generator.value])
        self.bound.append((addresses, (rng, reset, step, offers, won)))
        callbacks = id(reset), id(step), id(offers), id(won) if simulator.won else 0
        fixed, (to_run, to_code) = 0 if self.varying else len(self.actions), self._links
        return UserDynamics(
            addresses, callbacks, asked, out, fixed, to_run, to_code, self._met, measured
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class UserEngine(Engine):
    rules: CompiledRules

    @classmethod
    def of(cls, simulator: Simulator) -> "UserEngine":
        rules = CompiledRules(simulator)
        endless = np.full(rules.states.width, np.inf)
        dynamics = rules.dynamics(np.random.default_rng(0))
        parts = rules.actions, -endless, endless, rules.label, rules.vector
        kinds = {"continuous": False, "numeric": rules.numeric, "varying": rules.varying}
        return cls(dynamics, *parts, rules=rules, **kinds)  # type: ignore[arg-type]

    @property
    def packing(self) -> Packing:
        return self.rules.states

    def meet(self, actions: Sequence[Any]) -> Sequence[int]:
        return self.rules.meet(actions) if self.varying else super().meet(actions)

    def offers(self, vector: np.ndarray) -> np.ndarray:
        if not self.varying:
            return np.arange(len(self.actions))
        return np.array(self.meet(self.rules.simulator.actions(self.label(vector))), np.int32)

    def bound(self, generator: np.random.Generator) -> UserDynamics:
        return self.rules.dynamics(generator)

    def check(self, vector: np.ndarray) -> None:
        self.rules.check(vector)

    def labels(self, vectors: np.ndarray) -> Labels:
        packing = self.packing
        if np.isnan(vectors[:, 0]).any():
            return Labels(as_label(self.label(vector)) for vector in vectors)
        if packing.is_tuple_of_ints:
            return Labels(vectors.astype(np.int64))
        return Labels(as_label(packing.decode(row)) for row in vectors.tolist())


def _step_routine(simulator: Simulator, states: Packing, actions: Iterable[Any]) -> Any:
    step, staged, known = simulator.step, simulator.staged_step, quickest(actions)
    worst = simulator.objective.worst
    measures, time = len(simulator.measure_names), simulator.objective.duration_at

    def routine(vector: np.ndarray, position: int, out: np.ndarray, rng: Any) -> int:
        state = states.read(vector)
        if staged is None:
            result: Any = step(state, known[position], rng)
        else:
            result = staged(state, known[position % STRIDE], rng, position // STRIDE)
        following, reward, ended, cut = (*result, False)[:4]
        sound = ended in (False, True, None) and cut in (False, True, None)
        amounts: Any = reward if measures else (reward,)
        sound = sound and (math.isfinite(amounts[0]) or amounts[0] == worst)
        for amount in amounts[1:]:
            sound = sound and math.isfinite(amount)
        if not sound or (time is not None and amounts[1 + time] < 0):
            raise ValueError
        states.write(out, 0, following)
        out[states.width], out[states.width + 1] = float(bool(ended)), float(bool(cut))
        write_amounts(out, states.width + 2, reward, measures)
        return states.width + 3 + measures

    return routine


def _is_compilable(routine: Any) -> bool:
    """False if what stands in the way is Bellmark's own code for `start`, which is harmless."""
    try:
        try_tracing(routine, 1)
    except Unsupported as obstacle:
        if obstacle.place is not None:
            raise
        return False
    return True


def _like(example: Any, label: Any) -> Any:
    """The state that has this label, in the containers that `example` has."""
    with contextlib.suppress(TypeError, ValueError, KeyError):
        if isinstance(example, dict):
            return {key: _like(each, dict(label)[key]) for key, each in example.items()}
        if isinstance(example, np.ndarray):
            return np.array(label, example.dtype)
        if isinstance(example, tuple | list) and isinstance(label, tuple):
            members = [_like(*pair) for pair in zip(example, label, strict=True)]
            return members if isinstance(example, list) else tuple.__new__(type(example), members)
    return label
