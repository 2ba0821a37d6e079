"""The search of `Listing` in compiled code. It gives the very same table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellmark._jit import lean_kernel, prefetch, record, wide
from bellmark.compiling.calling import call_native
from bellmark.compiling.native import Native
from bellmark.compiling.obstacles import TOO_OFTEN, Unsupported
from bellmark.compiling.offers import counter, indexable
from bellmark.compiling.packing import Packing, Unpackable
from bellmark.model.actions import actions_in, listed_actions
from bellmark.model.choices import Choices, offsets
from bellmark.model.transitions import Transitions
from bellmark.sources.code.checks import spread, write_amounts
from bellmark.sources.code.listing import MAX_TRANSITIONS, Listing, check_size, refuse_repeats
from bellmark.states.labels import Labels

_ROOM = 4_000_000  # numbers, for all the outcomes of one state
_SLICE = 2_000_000  # outcomes between looks at progress, limits and Ctrl-C
_MOST_TRIES = 4
_CHECKED_OUTCOMES = 5_000
_MIX, _HALF, _ONE, _TWO = map(np.uint64, (0x9E3779B97F4A7C15, 32, 1, 2))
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
        except (
            Unpackable
        ) as misfit:  # only Python could make it, so the tracer had not seen its like
            (states if misfit.packing is search.states else actions).append(misfit.value)
    raise Unsupported("makes states of ever new kinds")


@record
class RowNumbers(NamedTuple):
    """A hash table that numbers rows of numbers as they come."""

    bits: np.ndarray
    slots: np.ndarray
    """One more than a row's number, or 0. There are at least twice as many as rows, and the bits
    to spare are those of the row's hash, so that few other rows are fetched to be compared."""
    used: np.ndarray

    def hash(self, words: np.ndarray, at: Any) -> Any:
        key, end = np.uint64(0), at + np.uint64(self.bits.shape[1])
        while at < end:
            key, at = (key ^ words[at] ^ (words[at] >> _HALF)) * _MIX, at + _ONE
        return key >> _HALF

    def find(self, words: np.ndarray, at: Any, key: Any, may_add: bool) -> int:
        width, mask = np.uint64(self.bits.shape[1]), np.uint64(len(self.slots) - 1)
        slot, mark = key & mask, key & ~mask
        while self.slots[slot]:
            row, column = (self.slots[slot] ^ mark) - _ONE, np.uint64(0)
            while row < mask and column < width and self.bits[row, column] == words[at + column]:
                column += _ONE
            if row < mask and column == width:
                return wide(row)
            slot = (slot + _ONE) & mask
        if not may_add:
            return -1
        row = np.uint64(self.used[0])
        for entry in range(width):
            self.bits[row, entry] = words[at + entry]
        self.slots[slot], self.used[0] = mark | (row + _ONE), row + _ONE
        return wide(row)


def _with_room(rows: RowNumbers, more: int) -> RowNumbers:
    if (count := int(rows.used[0])) + more <= len(rows.bits):
        return rows
    size = 1 << (2 * count + more).bit_length()
    bits = np.empty((size, rows.bits.shape[1]), np.uint64)
    grown = RowNumbers(bits, np.zeros(2 * size, np.uint32), np.zeros(1, np.int64))
    _add_all(grown, rows.bits.ravel(), count)
    return grown


@lean_kernel
def _add_all(rows: RowNumbers, words: np.ndarray, count: int) -> None:
    for row in range(count):
        at = np.uint64(row * rows.bits.shape[1])
        rows.find(words, at, rows.hash(words, at), True)


def _no_rows(width: int) -> RowNumbers:
    return RowNumbers(
        np.empty((0, width), np.uint64), np.zeros(1, np.uint32), np.zeros(1, np.int64)
    )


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
        outcomes, offered = (
            listing.outcomes,
            indexable(given if callable(given) else list(listed_actions(given) or ())),
        )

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
        states, actions = _with_room(_no_rows(packing.width), roots), _no_rows(self.actions.width)
        _add_all(states, vectors.view(np.uint64).ravel(), roots)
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
                tally[_WAITING] = self._in_python(states.bits[found.row[tally[_EXPLORED]]], out)
            more = int(max(tally[_WAITING], 0)) + 1
            states, actions = _with_room(states, more), _with_room(actions, more)
            found = _with_room_for(found, len(states.bits), more, amounts)
            bits = states.bits
            status = _explore(
                self.native.address,
                bits.view(float),
                states,
                actions,
                found,
                out,
                out.view(np.uint64),
                listing.forbidden,
                amounts,
            )
            latest = packing.read(bits[states.used[0] - 1].view(float))
            check_size(tally[_NUMBERED], tally[_OUTCOMES], listing.max_states, latest)
            report(tally[_EXPLORED])
        return self._table(states, actions, found)

    def _check(self, vectors: np.ndarray) -> None:
        self.native.check(
            ((vector, 0) for vector in vectors), most=_CHECKED_OUTCOMES * (3 + self.states.width)
        )

    def _in_python(self, bits: np.ndarray, out: np.ndarray) -> int:
        try:
            return self.native.routine(bits.view(float), 0, out, None)
        except Unpackable:
            raise
        except Exception as error:  # the listing in Python will come to this, and report it
            raise Unsupported(f"raises {type(error).__name__}") from None

    def _table(
        self, states: RowNumbers, actions: RowNumbers, found: Discovered
    ) -> tuple[Choices, Transitions]:
        _, numbered, pairs, outcomes, _ = found.tally.tolist()
        number, raw = found.number[: states.used[0]] - 1, found.raw
        rows = np.append(found.row[:numbered], endings := np.flatnonzero(number < 0))
        vectors = states.bits[rows].view(float)
        self._check(vectors[spread(numbered)])
        measures = len(self.listing.measures)
        sizes = pairs, pairs + 1, outcomes, outcomes, outcomes * (1 + measures), outcomes
        for array, size in zip((found.pair_action, *raw[:5]), sizes, strict=True):
            array.resize(size, refcheck=False)
        number[endings] = np.arange(numbered, len(rows))
        if (number != np.arange(len(number))).any():
            np.take(number, raw.next_state, out=raw.next_state)
        taken = actions.bits[: actions.used[0]].view(float)
        choices = Choices(
            _labels(self.states, vectors),
            Labels(map(self.actions.decode, taken.tolist())),
            offsets(np.pad(found.counts[:numbered], (0, len(endings)))),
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
    vectors: np.ndarray,
    states: RowNumbers,
    actions: RowNumbers,
    found: Discovered,
    out: np.ndarray,
    words: np.ndarray,
    forbidden: float,
    amounts: int,
) -> int:
    """Go on with the search. `words` is `out` as bits, and may hold a state's outcomes already."""
    tally, raw, head = found.tally, found.raw, np.uint64(2 + amounts)
    stride, named = head + np.uint64(vectors.shape[1]), np.uint64(1 + actions.bits.shape[1])
    room, stop = min(len(raw.probability), len(raw.reward) // amounts), tally[_OUTCOMES] + _SLICE
    pair, written = tally[_PAIRS], np.uint64(tally[_OUTCOMES])
    while tally[_EXPLORED] < tally[_NUMBERED]:
        size = tally[_WAITING]
        if size < 0:
            size = call_native(address, vectors[found.row[tally[_EXPLORED]]], 0, out, 0)
            if size < 0:
                return _DECLINED
        tally[_WAITING] = size
        spare = min(len(vectors) - states.used[0], len(actions.bits) - actions.used[0])
        spare = min(spare, room - wide(written), min(len(raw.first), len(found.pair_action)) - pair)
        if size >= spare or wide(written) > stop:
            return _FULL
        at = np.uint64(0)
        while at < size:  # each hash joins the flag for an ending, and its slot is fetched ahead
            end, at = np.uint64(out[at]), at + named
            while at < end:
                key = states.hash(words, at + head)
                prefetch(states.slots, wide(key) & (len(states.slots) - 1))
                words[at + _ONE], at = key << _ONE | np.uint64(out[at + _ONE] != 0), at + stride
        at = np.uint64(0)
        while at < size:
            key = actions.hash(words, at + _ONE)
            found.pair_action[pair] = actions.find(words, at + _ONE, key, True)
            end, at = np.uint64(out[at]), at + named
            while at < end:
                probability, reward, ends = out[at], out[at + _TWO], words[at + _ONE] & _ONE != 0
                leads_on = not ends and probability != 0 and reward != forbidden
                found_at = states.find(words, at + head, words[at + _ONE] >> _ONE, ends or leads_on)
                row = np.uint64(max(found_at, 0))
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
