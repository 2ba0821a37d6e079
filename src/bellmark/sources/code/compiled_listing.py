"""The search of `Listing` in compiled code. It gives the very same table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, prefetch, wide
from bellmark.base.arrays import offsets
from bellmark.compiling.calling import call_native
from bellmark.compiling.native import Native
from bellmark.compiling.obstacles import TOO_OFTEN, Unsupported
from bellmark.compiling.offers import counter, indexable
from bellmark.compiling.packing import Packing, Unpackable
from bellmark.model.actions import actions_in, listed_actions
from bellmark.model.choices import Choices
from bellmark.model.transitions import Transitions
from bellmark.sources.code.checks import spread, write_amounts
from bellmark.sources.code.listing import MAX_TRANSITIONS, Listing, check_size, refuse_repeats
from bellmark.states.labels import Labels
from bellmark.states.numbering import Numbering, numbered

_ROOM = 4_000_000  # numbers, for all the outcomes of one state
_SLICE = 2_000_000  # outcomes between looks at progress, limits and Ctrl-C
_MOST_TRIES = 4
_CHECKED_OUTCOMES = 5_000
_ONE, _TWO = np.uint64(1), np.uint64(2)
_EXPLORED, _NUMBERED, _PAIRS, _OUTCOMES, _WAITING = range(5)
_DONE, _FULL, _DECLINED = range(3)


def compiled_table(
    listing: Listing, roots: int, report: Callable[[float], None]
) -> tuple[Choices, Transitions]:
    """What `listing` would find from its first `roots` states, of which it has seen some."""
    states = [listing.states[at] for at in spread(len(listing.states), 100)]
    explored = [listing.states[at] for at in spread(listing.explored, 20)]
    actions = [each for state in explored for each in actions_in(listing.actions, state)[:100]]
    for _ in range(_MOST_TRIES):
        search = _CompiledListing(listing, Packing.of(states), Packing.of(actions or [0]))
        try:
            return search.run(roots, report)
        except Unpackable as misfit:  # only Python could make it, so the tracer had not seen it
            (states if misfit.packing is search.states else actions).append(misfit.value)
    raise Unsupported("makes states of ever new kinds")


def _with_room(rows: Numbering, more: int) -> Numbering:
    needed = int(rows.size[0]) + more
    return rows if needed < len(rows.rows) else numbered(rows.known, 4 * needed)[0]


class Discovered(NamedTuple):
    """Until the end, `raw` names a next state by its row, and not by its number."""

    number: np.ndarray
    """Of the state in each row, plus 1; 0 while it has been reached only by terminating."""
    row: np.ndarray
    counts: np.ndarray
    pair_action: np.ndarray
    raw: Transitions
    tally: np.ndarray


class _CompiledListing:
    def __init__(self, listing: Listing, states: Packing, actions: Packing) -> None:
        self.listing, self.states, self.actions = listing, states, actions
        given, measures = listing.actions, len(listing.measures)
        outcomes = listing.outcomes
        offered = indexable(given if callable(given) else list(listed_actions(given) or ()))

        def expand(vector: np.ndarray, _: int, out: np.ndarray, rng: Any) -> int:
            """For each action: where its outcomes end, the action, and then the outcomes."""
            available, at, position = offered(states.read(vector)), counter(), counter()
            while position < len(available):
                action, head = available[position], at
                actions.write(out, head + 1, action)
                at, position = at + 1 + actions.width, position + 1
                for outcome in outcomes(states.read(vector), action):
                    probability, following, reward, ends = (
                        outcome if len(outcome) > 3 else (*outcome, False)
                    )
                    if ends and ends != 1:
                        raise ValueError
                    out[at], out[at + 1] = probability * 1.0, float(bool(ends))
                    write_amounts(out, at + 2, reward, measures)
                    states.write(out, at + 3 + measures, following)
                    at += 3 + measures + states.width
                out[head] = at
            return at

        self.native = Native(expand, lambda: _ROOM, states, actions)

    def run(self, roots: int, report: Callable[[float], None]) -> tuple[Choices, Transitions]:
        listing, packing = self.listing, self.states
        vectors = packing.encode_all(listing.states[:roots])
        self._check(vectors[spread(roots, 2)])
        states, actions = numbered(vectors)[0], numbered(np.zeros((0, self.actions.width)))[0]
        raw = Transitions(
            np.zeros(1, np.int64), *map(np.empty, [0] * 4, (np.int32, float, float, bool))
        )
        order, none = np.arange(roots, dtype=np.int32), np.empty(0, np.int32)
        found = Discovered(
            order + 1, order.copy(), none, none.copy(), raw, np.array([0, roots, 0, 0, -1])
        )
        out, tally, status, in_python = np.empty(_ROOM), found.tally, _FULL, 0
        amounts = 1 + len(listing.measures)
        while status != _DONE:
            if status == _DECLINED:
                in_python += 1
                if in_python > 100 + tally[_EXPLORED] // 5:
                    raise Unsupported(TOO_OFTEN)
                tally[_WAITING] = self._in_python(states.rows[found.row[tally[_EXPLORED]]], out)
            more = int(max(tally[_WAITING], 0)) + 1
            states, actions = _with_room(states, more), _with_room(actions, more)
            found = _with_room_for(found, len(states.rows), more, amounts)
            address, forbidden = self.native.address, listing.forbidden
            status = _explore(address, states, actions, found, out, forbidden, amounts)
            latest = packing.read(states.known[-1])
            check_size(tally[_NUMBERED], tally[_OUTCOMES], listing.max_states, latest)
            report(tally[_EXPLORED])
        return self._table(states, actions, found)

    def _check(self, vectors: np.ndarray) -> None:
        self.native.check(
            ((vector, 0) for vector in vectors), most=_CHECKED_OUTCOMES * (3 + self.states.width)
        )

    def _in_python(self, vector: np.ndarray, out: np.ndarray) -> int:
        try:
            return self.native.routine(vector, 0, out, None)
        except Unpackable:
            raise
        except Exception as error:  # the listing in Python will come to this, and report it
            raise Unsupported(f"raises {type(error).__name__}") from None

    def _table(
        self, states: Numbering, actions: Numbering, found: Discovered
    ) -> tuple[Choices, Transitions]:
        _, count, pairs, outcomes, _ = found.tally.tolist()
        number, raw = found.number[: states.size[0]] - 1, found.raw
        rows = np.append(found.row[:count], endings := np.flatnonzero(number < 0))
        vectors = states.rows[rows]
        self._check(vectors[spread(count)])
        measures = len(self.listing.measures)
        sizes = pairs, pairs + 1, outcomes, outcomes, outcomes * (1 + measures), outcomes
        for array, size in zip((found.pair_action, *raw[:5]), sizes, strict=True):
            array.resize(size, refcheck=False)
        number[endings] = np.arange(count, len(rows))
        if (number != np.arange(len(number))).any():
            np.take(number, raw.next_state, out=raw.next_state)
        choices = Choices(
            _labels(self.states, vectors),
            Labels(map(self.actions.decode, actions.known.tolist())),
            offsets(np.pad(found.counts[:count], (0, len(endings)))),
            found.pair_action,
        )
        refuse_repeats(choices)
        return choices, raw.apart(measures)


def _labels(packing: Packing, vectors: np.ndarray) -> Labels:
    if packing.is_tuple_of_ints:
        return Labels(vectors.astype(np.int64))
    return Labels(map(packing.decode, vectors.tolist()))


def _with_room_for(found: Discovered, states: int, more: int, amounts: int) -> Discovered:
    def grown(array: np.ndarray, size: int) -> np.ndarray:
        if len(array) >= size:
            return array
        # What is never touched costs nothing, and a copy costs as much as the search.
        larger = np.zeros(size + min(15 * size + 50_000, MAX_TRANSITIONS // 2), array.dtype)
        larger[: len(array)] = array
        return larger

    pairs, outcomes = found.tally[_PAIRS] + more, found.tally[_OUTCOMES] + more
    number, row, counts, pair_action = map(grown, found[:4], (states, states, states, pairs))
    sizes = pairs, outcomes, outcomes, outcomes * amounts, outcomes
    raw = Transitions(*map(grown, found.raw, sizes))
    return Discovered(number, row, counts, pair_action, raw, found.tally)


@lean_kernel
def _explore(
    address: int,
    states: Numbering,
    actions: Numbering,
    found: Discovered,
    out: np.ndarray,
    forbidden: float,
    amounts: int,
) -> int:
    """Go on with the search. `out` may hold a state's outcomes already."""
    tally, raw, head = found.tally, found.raw, np.uint64(2 + amounts)
    stride, named = head + np.uint64(states.rows.shape[1]), np.uint64(1 + actions.rows.shape[1])
    room, stop = min(len(raw.probability), len(raw.reward) // amounts), tally[_OUTCOMES] + _SLICE
    pair, written = tally[_PAIRS], np.uint64(tally[_OUTCOMES])
    while tally[_EXPLORED] < tally[_NUMBERED]:
        size = tally[_WAITING]
        if size < 0:
            size = call_native(address, states.rows[found.row[tally[_EXPLORED]]], 0, out, 0)
            if size < 0:
                return _DECLINED
        tally[_WAITING] = size
        spare = min(len(states.rows) - states.size[0], len(actions.rows) - actions.size[0])
        spare = min(spare, room - wide(written), min(len(raw.first), len(found.pair_action)) - pair)
        if size >= spare or wide(written) > stop:
            return _FULL
        at = np.uint64(0)
        while at < size:  # each hash joins the flag for an ending, and its bucket is fetched ahead
            end, at = np.uint64(out[at]), at + named
            while at < end:
                states.ask(out, at + head)
                code = states.code(states.size[0])
                prefetch(states.buckets, code & (len(states.buckets) - 1))
                out[at + _ONE], at = out[at + _ONE] + 2 * code, at + stride
        at = np.uint64(0)
        while at < size:
            actions.ask(out, at + _ONE)
            found.pair_action[pair] = actions.add()
            end, at = np.uint64(out[at]), at + named
            while at < end:
                probability, marks, reward = out[at], wide(out[at + _ONE]), out[at + _TWO]
                ends = marks & 1 != 0
                leads_on = not ends and probability != 0 and reward != forbidden
                states.ask(out, at + head)
                row = np.uint64(states.add_by(marks >> 1) if ends or leads_on else 0)
                if leads_on and found.number[row] == 0:
                    found.row[tally[_NUMBERED]] = row
                    tally[_NUMBERED] += 1
                    found.number[row] = tally[_NUMBERED]
                raw.next_state[written], raw.terminated[written] = row, ends
                raw.probability[written], raw.reward[written * (head - _TWO)] = probability, reward
                for column in range(_ONE, head - _TWO):
                    raw.reward[written * (head - _TWO) + column] = out[at + _TWO + column]
                written, at = written + _ONE, at + stride
            pair += 1
            raw.first[pair] = written
        found.counts[tally[_EXPLORED]] = pair - tally[_PAIRS]
        tally[_PAIRS], tally[_OUTCOMES], tally[_WAITING] = pair, written, -1
        tally[_EXPLORED] += 1
    return _DONE
