"""Check a raw table of outcomes, once, and make an `MDP` of it. Every builder ends here."""

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from bellmark._jit import lean_kernel
from bellmark.base.arrays import freeze, offsets
from bellmark.base.errors import ModelError, brief
from bellmark.model.choices import Choices
from bellmark.model.digest import Digest
from bellmark.model.endings import require_decisions, slips
from bellmark.model.grid import Grid
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings, time_limit
from bellmark.model.per_state import ROUNDING, final_value_array, start_probabilities
from bellmark.model.terms.measures import refuse_measures
from bellmark.model.transitions import Transitions
from bellmark.states.labels import Labels
from bellmark.states.layout import keyed

Locate = Callable[[int], str]
"""Says where the outcome with a given number came from, as in "machine.csv, row 12"."""

_SOUND, _EMPTY, _FORBIDDEN, _FAULTY = range(4)
_NO_TABLE = Transitions(*np.empty((5, 0)))


def build_mdp(
    choices: Choices,
    raw: Transitions | Digest,
    settings: Settings,
    *,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    derived: bool = False,
    grid: Grid | None = None,
    rates: bool = False,
) -> MDP:
    """Validate `raw`, whose arrays must have the exact types and are overwritten to save memory.

    Unavailable actions and impossible outcomes are dropped, equal outcomes are merged, and
    rounded probabilities are rescaled. The `terminal` states end the episode. Other endings are
    checked for accidents, unless the model is `derived` by a program and not written by a user.
    A builder that has found the table valid as it stands may give just its digest.
    """
    objective, choices = Objective.of(settings), choices.named(settings.get("state_names"))
    has_dead_ends, digest = False, None
    if isinstance(raw, Digest) and terminal is None:
        freeze(raw.pair_reward, *raw.moves or ())
        digest, raw = raw, _NO_TABLE
    raw = raw.table() if isinstance(raw, Digest) else raw
    if not raw.measures.shape[1]:
        refuse_measures(settings)
    if digest is None:
        declared = terminal_mask(choices.states, terminal)
        choices, raw, has_dead_ends = _validated(choices, raw, objective, declared, derived)
    mdp = MDP(
        choices,
        raw,
        objective,
        start_probabilities(choices, settings.get("start")),
        final_value_array(choices, settings.get("final_values"), objective),
        time_limit(settings),
        grid,
        rates=rates,
    )
    vars(mdp)["digest"] = digest or mdp.digest  # made now, while the table is still in the cache
    if digest is not None:
        del vars(mdp)["transitions"]  # writing every outcome's reward can take as long as solving
    elif not derived:
        require_decisions(choices, raw)
    if has_dead_ends:
        mdp = dataclasses.replace(mdp, unpruned=mdp)
    return mdp.fitted(settings.get("start") is None) if has_dead_ends or not derived else mdp


def _validated(
    choices: Choices, raw: Transitions, objective: Objective, terminal: np.ndarray, derived: bool
) -> tuple[Choices, Transitions, bool]:
    """The valid table, and whether it has states with no feasible action."""
    verdicts = _verdicts(raw, objective)
    for state in np.flatnonzero(terminal & (choices.counts > 0)).tolist():
        for pair in choices.pairs(state):  # it keeps only what it pays on the way out
            if verdicts[pair] != _SOUND or not raw.of_pair(pair).terminated.all():
                verdicts[pair] = _EMPTY
    faults = _describe(choices, raw, verdicts, objective, None)
    for fault in chain(faults, () if derived else slips(choices, raw, terminal)):
        raise ModelError(fault)
    kept, has_dead_ends = verdicts == _SOUND, False
    if not kept.any():
        raise ModelError("No state has an available action, so there is nothing to decide.")
    if not kept.all():
        has_dead_ends = _loop_dead_ends(choices, raw, verdicts, kept, objective.worst)
        choices = choices.keeping(kept)
    return choices, compacted(raw, kept, choices.counts == 0), has_dead_ends


def compacted(raw: Transitions, kept: np.ndarray, terminal: np.ndarray) -> Transitions:
    """The `kept` pairs, written over `raw` with equal outcomes merged and chances rescaled."""
    first = np.zeros(np.count_nonzero(kept) + 1, np.int64)
    measures = raw.measures if raw.measures.size else None
    _compact(raw, measures, kept, terminal, np.full(len(terminal), -1), first)
    return raw.taking(first, slice(first[-1]))


def sound_pairs(
    pairs: Any, raw: Transitions, objective: Objective
) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are available and which are forbidden. `pairs` describes them as `Choices` do."""
    verdicts = _verdicts(raw, objective)
    for fault in _describe(pairs, raw, verdicts, objective, None):
        raise ModelError(fault)
    return verdicts == _SOUND, verdicts == _FORBIDDEN


def terminal_mask(states: Labels, terminal: Any) -> np.ndarray:
    """Which states `terminal` means, if it is given."""
    mask = np.zeros(len(states), np.bool_)
    if terminal is not None:
        mask[list(map(states.position, states_meant(terminal, states)))] = True
    return mask


def states_meant(given: Any, states: Labels) -> list[Any]:
    """The labels that a test of the state, a collection of states or just one stands for."""
    if callable(given):
        return [state for state in states if given(keyed(state))]
    is_one = isinstance(given, str) or not np.iterable(given)
    return [given] if is_one or (isinstance(given, tuple) and given in states) else list(given)


def _loop_dead_ends(
    choices: Choices, raw: Transitions, verdicts: np.ndarray, kept: np.ndarray, worst: float
) -> bool:
    """Where every action is forbidden, keep one as a loop that pays `worst`. Whether any is."""
    dead = choices.reduce(np.logical_or, verdicts == _FORBIDDEN)
    dead &= ~choices.reduce(np.logical_or, kept)
    for state in np.flatnonzero(dead).tolist():
        pair = next(pair for pair in choices.pairs(state) if verdicts[pair] == _FORBIDDEN)
        row, kept[pair] = raw.of_pair(pair), True
        row.next_state[:], row.reward[:], row.terminated[:] = state, worst, False
        if row.measures.size:
            row.measures[:] = 0.0
    return bool(dead.any())


def find_faults(
    choices: Choices, raw: Transitions, objective: Objective, locate: Locate | None = None
) -> Iterator[str]:
    """A message for every fault that would stop `build_mdp`."""
    return _describe(choices, raw, _verdicts(raw, objective), objective, locate)


def group_rows(
    states: Labels,
    actions: Labels,
    *,
    state: np.ndarray,
    action: np.ndarray,
    next_state: np.ndarray,
    probability: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray | bool = False,
    measures: np.ndarray | None = None,
) -> tuple[Choices, Transitions, np.ndarray | range]:
    """Group outcomes, given in any order by position, into pairs. Also gives their source rows.

    To save memory, an array that needs no change becomes part of the result.
    """
    width = max(len(actions), 1)
    pairs = len(states) * width
    key = np.multiply(state, width, dtype=np.int32 if pairs < 2**31 else np.int64)
    key += action
    order: np.ndarray | range = range(len(key))
    if (key[1:] < key[:-1]).any():
        # Few rows are not worth compiling for, and sparse keys would need too many counters.
        if max(pairs // 4, 100_000) < len(key):
            counts, order = np.bincount(key), np.empty(len(key), np.int64)
            _counting_sort(key, offsets(counts), order)
            key = np.repeat(np.arange(len(counts), dtype=key.dtype), counts)
        else:
            order = np.argsort(key, kind="stable")
            key = key[order]
    edges = np.ones(len(key) + 1, np.bool_)
    np.not_equal(key[1:], key[:-1], out=edges[1:-1])
    first = np.flatnonzero(edges)
    choices = Choices.of(states, actions, *np.divmod(key[first[:-1]], width))

    def column(values: np.ndarray | bool, dtype: type) -> np.ndarray:
        if not np.ndim(values):
            return np.full(len(key), values, dtype)
        ordered = values if isinstance(order, range) else np.take(values, order, axis=0)
        return np.require(ordered, dtype, ["C_CONTIGUOUS", "WRITEABLE", "OWNDATA"])

    raw = Transitions(
        first,
        column(next_state, np.int32),
        column(probability, np.float64),
        column(reward, np.float64),
        column(terminated, np.bool_),
        *([] if measures is None else [column(measures, np.float64)]),
    )
    return choices, raw, order


@lean_kernel
def _counting_sort(key: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    """Fill `order` with the rows by key. `free` is where each key's rows begin."""
    for row in range(len(key)):
        order[free[key[row]]] = row
        free[key[row]] += 1


def _verdicts(raw: Transitions, objective: Objective) -> np.ndarray:
    verdicts = np.empty(len(raw.first) - 1, np.int8)
    _judge(raw, objective.worst, verdicts)
    at = objective.duration_at
    with np.errstate(over="ignore", invalid="ignore"):
        doubtful = not np.isfinite(raw.measures.sum())
    if doubtful or (at is not None and raw.measures[:, at].min(initial=0) < 0):
        outcomes = np.flatnonzero(_bad_measures(raw, objective).any(axis=1))
        pairs = np.searchsorted(raw.first, outcomes, "right") - 1
        verdicts[pairs[verdicts[pairs] == _SOUND]] = _FAULTY
    return verdicts


def _bad_measures(raw: Transitions, objective: Objective) -> np.ndarray:
    negative = (raw.measures < 0) & [name == objective.duration for name in objective.measures]
    return (negative | ~np.isfinite(raw.measures)) & (raw.probability > 0)[:, None]


@lean_kernel
def _judge(raw: Transitions, forbidden: float, verdicts: np.ndarray) -> None:
    for pair in range(len(verdicts)):
        total, faulty, unavailable = 0.0, False, False
        for outcome in range(raw.first[pair], raw.first[pair + 1]):
            probability, reward = raw.probability[outcome], raw.reward[outcome]
            total += probability
            faulty |= not probability >= 0
            if probability > 0 and not np.isfinite(reward):
                unavailable |= reward == forbidden
                faulty |= reward != forbidden
        if not faulty and (unavailable or total == 0):
            verdicts[pair] = _FORBIDDEN if unavailable else _EMPTY
        else:
            verdicts[pair] = _FAULTY if faulty or abs(total - 1) > ROUNDING else _SOUND


def _describe(
    choices: Choices,
    raw: Transitions,
    verdicts: np.ndarray,
    objective: Objective,
    locate: Locate | None,
) -> Iterator[str]:
    def place(pair: int, outcome: int) -> str:
        return f"{locate(outcome)} ({choices.describe(pair)})" if locate else choices.describe(pair)

    forbidden, faulty = objective.worst, np.flatnonzero(verdicts == _FAULTY).tolist()
    bad: Any = _bad_measures(raw, objective) if objective.measures and faulty else None
    for pair in faulty:
        outcomes = range(raw.first[pair], raw.first[pair + 1])
        for outcome in outcomes:
            probability, reward = raw.probability[outcome], raw.reward[outcome]
            target = f"next state {choices.states[raw.next_state[outcome]]!r}"
            if not probability >= 0:
                yield (
                    f"In {place(pair, outcome)}, the probability of {target} is {probability:g}. "
                    "Give a number from 0 to 1."
                )
            elif probability > 0 and not np.isfinite(reward) and reward != forbidden:
                yield (
                    f"In {place(pair, outcome)}, the reward for {target} is {reward:g}. "
                    f"Give a finite number, or {forbidden:+} if the action is unavailable."
                )
            for at in np.flatnonzero(bad[outcome]) if objective.measures else ():
                name = objective.measures[at]
                yield (
                    f"In {place(pair, outcome)}, the measure {brief(name)} for {target} is "
                    f"{raw.measures[outcome, at]:g}. Give a finite number"
                    f"{', 0 or more' * (name == objective.duration)}."
                )
        probabilities = raw.probability[outcomes.start : outcomes.stop]
        if (probabilities >= 0).all() and abs(probabilities.sum() - 1) > ROUNDING:
            yield (
                f"In {place(pair, outcomes.start)}, the probabilities sum to "
                f"{probabilities.sum():.6g}. Make them sum to 1."
            )


@lean_kernel
def _compact(
    raw: Transitions,
    measures: Any,
    kept: np.ndarray,
    is_terminal: np.ndarray,
    last_written: np.ndarray,
    first: np.ndarray,
) -> None:
    """Move the kept outcomes to the front of `raw`, and fill in `first`."""
    written = count = 0
    for pair in range(len(kept)):
        if not kept[pair]:
            continue
        total = 0.0
        for outcome in range(raw.first[pair], raw.first[pair + 1]):
            probability, reward = raw.probability[outcome], raw.reward[outcome]
            if probability == 0:
                continue
            total += probability
            target = raw.next_state[outcome]
            ends = raw.terminated[outcome] or is_terminal[target]
            twin = last_written[target]
            same = (
                twin >= first[count] and raw.reward[twin] == reward and raw.terminated[twin] == ends
            )
            if measures is not None:
                for at in range(measures.shape[1]):
                    same &= measures[twin, at] == measures[outcome, at]
                    measures[written, at] = measures[outcome, at]
            if same:
                raw.probability[twin] += probability
                continue
            raw.next_state[written], raw.probability[written] = target, probability
            raw.reward[written], raw.terminated[written] = reward, ends
            last_written[target] = written
            written += 1
        for outcome in range(first[count], written):
            raw.probability[outcome] /= total
        count += 1
        first[count] = written
