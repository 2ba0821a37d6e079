"""A model used as a simulator."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from bellmark._jit import inline, lean_kernel, prefetch, record_like, struct, wide
from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError
from bellmark.base.random import Random
from bellmark.environments.listed import Listed, ListedAdapter
from bellmark.environments.protocol import NONE, Step
from bellmark.environments.wrappers import Wrapper
from bellmark.model.mdp import MDP
from bellmark.model.transitions import Transitions

# Walker's alias method: pick one of a pair's slots evenly, then keep it or take its alias.
_SLOT = struct(
    reward=np.float64,
    keep=np.uint32,
    alias=np.uint32,
    next_state=np.uint32,
    next_pair=np.uint32,  # where the next state's pairs and slots begin, to fetch them early
    next_slot=np.uint32,
    terminated=np.bool_,
)
FORBIDDING = 100.0
"""A penalty that is so many times any other reward is taken to forbid its action."""
_CACHED_SLOTS = 100_000
"""Beyond this, a step's time goes on waiting for memory."""
_HALF, _LOW_HALF = np.uint64(32), np.uint64(2**32 - 1)


@inline
def _draw(slots: np.ndarray, first: int, last: int, rng: Random) -> np.uint64:
    bits = rng.bits()
    slot = np.uint64(first) + ((bits >> _HALF) * np.uint64(last - first) >> _HALF)
    alias = np.uint64(slots[slot].alias)
    # Arithmetic in place of a branch, which the processor could not predict.
    return alias + (slot - alias) * np.uint64((bits & _LOW_HALF) < slots[slot].keep)


@record_like(Listed)
class ModelEnvironment(NamedTuple):
    first_pair: np.ndarray
    pair_action: np.ndarray
    rows: np.ndarray
    first_slot: np.ndarray
    slots: np.ndarray
    starts: np.ndarray
    discount: float

    def reset(self, copy: int, rng: Random) -> int:
        return wide(self.starts[_draw(self.starts, 0, len(self.starts), rng)].next_state)

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        return self.step_by(state, pair, self.draw(pair, rng))

    def draw(self, row: int, rng: Random) -> np.uint64:
        first, last = self.first_slot[np.uint64(row)], self.first_slot[np.uint64(row + 1)]
        return _draw(self.slots, first, last, rng)

    def step_by(self, state: int, pair: int, slot: np.uint64) -> Step:
        outcome = self.slots[slot]
        if len(self.slots) > _CACHED_SLOTS:
            prefetch(self.first_slot, outcome.next_pair)
            for ahead in range(0, 12, 2):
                prefetch(self.slots, outcome.next_slot + ahead)
        ended = outcome.terminated
        next_state, discount = wide(outcome.next_state), 0.0 if ended else self.discount
        return Step(state, pair, outcome.reward, next_state, discount, ended, False, NONE, 1.0)


@record_like(Wrapper)
class DetailedModel(NamedTuple):
    """For a model with measures or stages."""

    inner: ModelEnvironment
    stride: int
    """How many rows of the table each stage has; 0 if they share them."""
    amounts: np.ndarray
    measured: np.ndarray
    rates: bool

    def step(self, state: int, pair: int, age: int, rng: Random) -> Step:
        slot = self.inner.draw(pair + self.stride * (age - 1), rng)
        for at in range(len(self.measured)):
            self.measured[at] = self.amounts[slot, at]
        if self.rates:  # the last measure is the mean of an exponential wait
            self.measured[-1] *= -np.log1p(-rng.uniform())
        return self.inner.step_by(state, pair, slot)


_prepared: WeakKeyDictionary[MDP, tuple[np.ndarray, np.ndarray, bool]] = WeakKeyDictionary()


class ModelAdapter(ListedAdapter):
    problem: MDP

    def __init__(self, mdp: MDP) -> None:
        super().__init__(mdp, mdp.choices)
        if mdp not in _prepared:
            _prepared[mdp] = _prepare(mdp)
        self.slots, self.starts, self.can_end = _prepared[mdp]

    @cached_property
    def final_values(self) -> tuple[np.ndarray, int]:
        given, none = self.problem.final_values, np.zeros(len(self.choices.states))
        return none if given is None else with_penalty(given, self.problem.pair_reward), 0

    def environment(self) -> ModelEnvironment | DetailedModel:
        mdp, table = self.problem, self.problem.whole_table
        bare = ModelEnvironment(*self.listed(), table.first, self.slots, self.starts, mdp.discount)
        if not (mdp.measure_names or mdp.staged):
            return bare
        amounts = np.array(table.measures)
        amounts[:, :-1] *= np.reshape(mdp.discounts(table)[0], (-1, 1))
        stride = mdp.choices.pair_count * mdp.staged
        return DetailedModel(bare, stride, amounts, self.measured, mdp.rates)


def without_forbidden(mdp: MDP) -> MDP:
    """The model less the actions that a huge penalty forbids, which would swamp shared weights.

    No best policy takes one, if every state has another and no gain could make up for it.
    """
    if mdp.staged or mdp.objective.duration is not None:  # no one bound on the gains then serves
        return mdp
    rewards, objective = mdp.objective.sign * mdp.pair_reward, mdp.objective
    foresight = objective.horizon or (np.inf if mdp.discount == 1 else 1 / (1 - mdp.discount))
    sizes, final = np.unique(np.abs(rewards[rewards != 0])), mdp.final_values
    for most in sizes[:-1][sizes[1:] > max(FORBIDDING, 4 * foresight) * sizes[:-1]]:
        kept = np.abs(rewards) <= most
        covered = mdp.choices.reduce(np.logical_or, kept, terminal=True).all()
        if (
            covered
            and (rewards <= most).all()
            and (final is None or abs(final).max() <= most * foresight)
        ):
            table = mdp.transitions.keeping(kept)
            return dataclasses.replace(mdp, choices=mdp.choices.keeping(kept), transitions=table)
    return mdp


def _prepare(mdp: MDP) -> tuple[np.ndarray, np.ndarray, bool]:
    begins = np.flatnonzero((mdp.start > 0) & mdp.choices.acting[0])
    if not len(begins):
        raise ModelError("The start is a terminal state, so nothing happens. Start elsewhere.")
    table = mdp.whole_table
    slots, starts = _slots(table.first, table.probability), _slots(None, mdp.start[begins])
    starts["next_state"] = begins
    idle = (table.reward == 0) & (not mdp.objective.horizon)
    for name, amounts in zip(mdp.measure_names, table.measures.T, strict=True):
        idle &= (amounts == 0) | (name == mdp.objective.duration)
    first_pair = offsets(np.tile(mdp.choices.counts, len(mdp.choices.acting)))
    _copy_outcomes(table, first_pair, mdp.objective.sign, idle, slots)
    if mdp.rates:  # a step's reward counts as it begins, and an event's comes after the wait
        slots["reward"] *= mdp.discounts(table)[0]
    if mdp.unpruned is not None or mdp.staged:
        slots["reward"] = with_penalty(slots["reward"])
    return slots, starts, bool(slots["terminated"].any())


def with_penalty(rewards: np.ndarray, beside: Any = 1.0) -> np.ndarray:
    """Learners take differences, so each infinity becomes a number far beyond any other."""
    most = max(
        np.abs(each[np.isfinite(each)]).max(initial=1) for each in (rewards, np.array(beside))
    )
    return np.clip(rewards, -(FORBIDDING**4) * most, FORBIDDING**4 * most)


def _slots(first: np.ndarray | None, weights: np.ndarray) -> np.ndarray:
    if first is None:
        first, weights = np.array([0, len(weights)]), weights / weights.sum()
        first.flags.writeable = weights.flags.writeable = False
    slots, widest = np.empty(len(weights), _SLOT), np.diff(first).max()
    _build_aliases(first, weights, slots, np.empty(widest), np.empty(widest, np.int64))
    return slots


@lean_kernel
def _build_aliases(
    first: np.ndarray, weights: np.ndarray, slots: np.ndarray, mass: np.ndarray, stack: np.ndarray
) -> None:
    """Vose's method. Light slots fill `stack` from the left, and heavy ones from the right."""
    for group in range(len(first) - 1):
        base, count = first[group], first[group + 1] - first[group]
        light, heavy = 0, count
        for slot in range(count):
            mass[slot] = weights[base + slot] * count
            slots[base + slot].keep, slots[base + slot].alias = 0, base + slot
            if mass[slot] < 1.0:
                stack[light] = slot
                light += 1
            else:
                heavy -= 1
                stack[heavy] = slot
        while light > 0 and heavy < count:
            light -= 1
            small, large = stack[light], stack[heavy]
            slots[base + small].keep = int(mass[small] * 2.0**32)
            slots[base + small].alias = base + large
            mass[large] = max(0.0, mass[large] - (1.0 - mass[small]))
            if mass[large] < 1.0:
                stack[light] = large
                light += 1
                heavy += 1


@lean_kernel
def _copy_outcomes(
    table: Transitions, first_pair: np.ndarray, sign: float, idle: np.ndarray, slots: np.ndarray
) -> None:
    for state in range(len(first_pair) - 1):
        outcomes = range(table.first[first_pair[state]], table.first[first_pair[state + 1]])
        # Arrays often write an ending as a state that loops forever and pays nothing.
        absorbing = True
        for outcome in outcomes:
            absorbing &= table.next_state[outcome] == state and idle[outcome]
        for outcome in outcomes:
            slot = slots[outcome]
            slot.reward, slot.next_state = sign * table.reward[outcome], table.next_state[outcome]
            slot.next_pair = first_pair[slot.next_state]
            slot.next_slot = table.first[slot.next_pair]
            slot.terminated = table.terminated[outcome] or absorbing
