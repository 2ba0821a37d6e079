"""`from_dynamics`."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.compiling.obstacles import LONG_JOB, Unsupported, checked_compile
from bellmark.model.actions import Actions, listed_actions
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.per_state import final_value_array, start_probabilities
from bellmark.model.terms.staging import goes_by_stage, stage_parameter
from bellmark.sources.code.checks import refuse_number_as_ending, spread, takes
from bellmark.sources.code.endings import Terminal
from bellmark.sources.code.listing import MAX_TRANSITIONS
from bellmark.sources.dynamics.blocks import listed
from bellmark.sources.dynamics.box import OUTSIDE, StateBox
from bellmark.sources.dynamics.noise import Noise
from bellmark.sources.dynamics.offers import Offers, reachable
from bellmark.sources.dynamics.recipe import NO_DECISION, Recipe, some_pairs
from bellmark.sources.dynamics.rows import BlockRows, block_edges, memory_size
from bellmark.sources.dynamics.staged import staged_dynamics
from bellmark.sources.dynamics.stepper import Stepper
from bellmark.sources.dynamics.unstored import SMALL, UnstoredMDP
from bellmark.sources.function import check_actions

MAX_PAIRS = 2**31 - 1
_WORTH_COMPILING = 20_000  # transitions
_FEW_OUTCOMES = 8  # rows this short gain little from a short form, and much from a table
_STATE_BYTES, _PAIR_BYTES = 200, 6  # the least that solving takes


def from_dynamics(
    step: Callable[..., tuple[Any, ...]],
    *,
    states: Mapping[str, Iterable[Hashable]] | Iterable[Hashable],
    actions: Actions,
    noise: Any = None,
    chance: Callable[[Any, Any, Any], float] | None = None,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    store: bool | None = None,
    compile: bool | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """The model in which `step(state, action, noise)` gives `(next_state, reward[, terminated])`.

    `states` gives the values of each part of the state, which `step` gets as a named tuple. The
    model has every combination or, with `start`, those that can be reached. `actions` is a list or
    a function of the state. `noise` is a mapping from values to probabilities, a discrete SciPy
    distribution, or independent ones in a list or by name; or a list of values, whose probabilities
    are given by `chance(state, action, noise)`. `terminal` is as in `from_function`. `store`
    overrules the choice of whether to hold the table, and `compile` that of whether to compile.

    >>> def step(state, order, demand):
    ...     left = max(state.stock + order - demand, 0)
    ...     return (min(left, 9),), 3 * min(state.stock + order, demand) - order - 0.1 * left
    >>> stock, demand = {"stock": range(10)}, {0: 0.3, 1: 0.4, 2: 0.3}
    >>> shop = bm.from_dynamics(step, states=stock, actions=range(5), noise=demand, discount=0.9)
    >>> bm.solve(shop).action({"stock": 0})
    2
    """
    objective, began = Objective.of(settings), time.perf_counter()
    staged = goes_by_stage(objective.horizon, (step, 3), (chance, 3), (actions, 1))
    _check_arguments(step, chance, store)
    check_actions(actions)
    box, listed_noise = StateBox.of(states), Noise.of(noise, chance is not None)
    starts = _starts(box, settings.get("start"))
    _refuse_beyond_memory(box.size, 0, box_only=bool(starts))
    actions = actions if callable(actions) else listed_actions(actions) or ()
    terminal = _as_test(box, terminal)
    if staged and _must_store(store, "stages"):
        return staged_dynamics(
            step, chance, box, listed_noise, actions, terminal, compile, settings
        )
    actions = Terminal(terminal).limiting(actions)
    maker = _Maker(step, chance, box, listed_noise, actions, starts, objective)
    choices, codes = maker.choices(checked_compile(compile))
    choices = choices.named(settings.get("state_names"))
    if not choices.pair_count:
        raise ModelError(NO_DECISION)
    stepper = maker.stepper(list(choices.actions))
    rows = BlockRows(stepper, choices, codes, block_edges(choices, len(listed_noise.values)))
    outcomes = _try_out(rows, max(time.perf_counter() - began, 1e-6 * choices.pair_count))
    size = round(outcomes * choices.pair_count)
    if objective.duration is not None:
        store = _must_store(store, "durations")
    if store is None:
        store = size <= SMALL * (3 if outcomes <= _FEW_OUTCOMES else 1)
    if not store:
        return _unstored(rows, objective, settings, size)
    if size > MAX_TRANSITIONS:
        raise ModelError(
            f"The table would have {size:,} transitions, and the limit is {MAX_TRANSITIONS:,}.",
            Remedy("Leave out {store}.", store=True),
        )
    raw = listed(stepper, rows.pairs(np.arange(choices.pair_count)))
    ending = choices.states.take(np.flatnonzero(choices.counts == 0))  # all in the box are meant
    model = build_mdp(choices, raw, settings, terminal=ending)
    return model._sharing(compiled=stepper.native is not None)


def _must_store(store: bool | None, reason: str) -> bool:
    if store is False:
        raise ModelError(
            Remedy("A model with {} needs its table. Leave out {store}.", reason, store=False)
        )
    return True


def _try_out(rows: BlockRows, seconds: float) -> float:
    """Look for slips in a sample of the pairs, and give their mean number of outcomes."""
    stepper, cases = rows.stepper, some_pairs(rows, 200)
    raw = listed(stepper, rows.pairs(np.array(spread(rows.choices.pair_count))))
    if stepper.native is None:
        stepper.refuse_faults(cases, seconds)
    if stepper.chance is None and raw.terminated.all():
        state, action = stepper.box.state_at(cases[0][0]), stepper.actions[cases[0][1]]
        refuse_number_as_ending(stepper.step(state, action, stepper.noise.values[0]), 2)
    return len(raw.reward) / len(cases)


class _Maker:
    """Finds a model's states and actions, and compiles its code for the actions that it has."""

    def __init__(
        self,
        step: Any,
        chance: Any,
        box: StateBox,
        noise: Noise,
        actions: Actions,
        starts: list[int],
        objective: Objective,
    ) -> None:
        self._parts = step, chance, box, noise
        self._paid = -objective.sign * np.inf, objective.measures
        self._box, self._starts = box, starts
        self._outcomes, self._compiled_for = len(noise.values), 0
        self._stepper: Stepper | None = None
        self._compile: bool | None = None
        self._offers = Offers(box, actions, starts[:200] or spread(box.size))
        self._cases: list[tuple[int, Any]] = []
        self._note_cases(self._offers.examples)

    def _note_cases(self, codes: Iterable[int]) -> None:
        for turn, code in enumerate(codes):
            if offered := self._offers.of(code):
                self._cases.append((code, self._offers.known[offered[turn % len(offered)]]))

    def choices(self, compile: bool | None) -> tuple[Choices, np.ndarray | None]:
        offers, box = self._offers, self._box
        each = float(np.mean([len(offered) for offered in offers.examples.values()]))
        large = box.size * max(each, 1) * self._outcomes >= _WORTH_COMPILING
        self._compile = compile if compile is not None else None if large else False
        codes = acting = None
        if not self._starts:
            _refuse_beyond_memory(box.size, round(box.size * each))
        began, in_the_way = time.perf_counter(), None
        try:
            if self._compile is not False:
                offers.compile()
        except Unsupported as obstacle:
            if compile:
                raise obstacle.as_error() from None
            in_the_way = obstacle
        if self._starts:
            marks = reachable(
                offers, lambda: self.stepper(offers.known, searching=True), self._starts, box.size
            )
            if marks.min() < 2:
                acting = marks[codes := np.flatnonzero(marks).astype(np.int32)] == 2
            going_on = np.flatnonzero(marks == 2)
            _refuse_beyond_memory(len(going_on), round(len(going_on) * each))
            self._note_cases(going_on[spread(len(going_on))].tolist())
            self._stepper = None  # so that it is compared with Python on states from all over
        every = np.arange(box.size, dtype=np.int32) if codes is None else codes
        choices = offers.choices(box.labels(codes), every, acting)
        _refuse_beyond_memory(len(every), choices.pair_count)
        if in_the_way is not None and time.perf_counter() - began > LONG_JOB:
            in_the_way.note("The actions run")
        return choices, codes

    def stepper(self, actions: list[Any], searching: bool = False) -> Stepper:
        """A search meets actions one by one, so it leaves new ones to Python until they double."""
        if (earlier := self._stepper) is None or earlier.actions != actions:
            self._stepper = Stepper(*self._parts, actions, *self._paid)
            if searching and earlier is not None and len(actions) < 2 * self._compiled_for:
                self._stepper.native = earlier.native
            elif self._compile is not False:
                self._compiled_for = len(actions)
                positions = {action: at for at, action in enumerate(actions)}
                self._stepper.compile([(code, positions[action]) for code, action in self._cases])
            if self._compile and self._stepper.obstacle is not None:
                raise self._stepper.obstacle.as_error()
        assert self._stepper is not None
        if searching:  # the pass that follows will give the note
            self._stepper.obstacle = None
        return self._stepper


def _unstored(rows: BlockRows, objective: Objective, settings: Settings, size: int) -> MDP:
    recipe, stepper = Recipe.of(rows, objective, size), rows.stepper
    model = UnstoredMDP(
        rows.choices,
        objective,
        start_probabilities(rows.choices, settings.get("start")),
        final_value_array(rows.choices, settings.get("final_values"), objective),
        time_limit(settings),
        compiled=stepper.native is not None,
        step=stepper.step,
        chance=stepper.chance,
        recipe=recipe,
    ).with_rows(rows)
    whole = model if len(recipe.stuck) else None
    return model._sharing(unpruned=whole).fitted(settings.get("start") is None)


def _check_arguments(step: Any, chance: Any, store: Any) -> None:
    for name, function in {"step": step, "chance": chance or step}.items():
        if not (takes(function, 3) or stage_parameter(function, 3)):
            raise ModelError(f"Give a function {name}(state, action, noise).")
    if store not in (None, False, True):
        raise ModelError(Remedy("Give {store} as True or False, or leave it out.", store=...))


def _starts(box: StateBox, start: Any) -> list[int]:
    listed = () if start is None else start if box.is_lottery(start) else [start]
    return _codes(box, listed, "start")


def _as_test(box: StateBox, terminal: Any) -> Any:
    if terminal is None or callable(terminal):
        return terminal
    is_one = isinstance(terminal, str | Mapping) or not np.iterable(terminal)
    is_one = is_one or (isinstance(terminal, tuple) and box.code_of(terminal) != OUTSIDE)
    codes, code_of = set(_codes(box, [terminal] if is_one else terminal, "terminal")), box.code_of
    return lambda state: code_of(state) in codes


def _codes(box: StateBox, states: Iterable[Any], role: str) -> list[int]:
    codes = []
    for state in states:
        codes.append(box.code_of(dict(state) if isinstance(state, Mapping) else state))
        if codes[-1] == OUTSIDE:
            raise ModelError(f"The {role} state {brief(state)} is unknown: {box.fault(state)}.")
    return list(dict.fromkeys(codes))


def _refuse_beyond_memory(states: int, pairs: int, box_only: bool = False) -> None:
    """A search of a box takes a few bytes for each state, and only where it goes."""
    need, have = states * _STATE_BYTES + pairs * _PAIR_BYTES, memory_size()
    if (need > have and not box_only) or max(states, pairs) > MAX_PAIRS:
        more = f" and about {pairs:,} pairs of state and action" if pairs else ""
        raise ModelError(
            f"The model has {states:,} states{more}, and would take at least {need / 1e9:,.0f} GB "
            f"to solve. The limits are this machine's {have / 1e9:,.0f} GB, and {MAX_PAIRS:,} "
            "states or pairs. Give the parts fewer values, or learn on from_simulator."
        )
