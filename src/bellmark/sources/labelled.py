"""Matrices and vectors that carry labels, as pandas' do, put in the order of one set of labels."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.sources.reader.columns import REWARDS, role_of


class _LabelledArray(NamedTuple):
    """A vector, a matrix or a list of them, with the labels of each axis that has any."""

    values: Any
    rows: list[Any] | None = None
    columns: list[Any] | None = None


@dataclass
class _LabelOrder:
    """The states or the actions. Unless they were given, the first labels met name them."""

    kind: str
    labels: list[Any] | None

    def has(self, found: list[Any] | None) -> bool:
        return found is not None and set(map(str, found)) <= set(map(str, self.labels or ()))

    def place(self, found: list[Any] | None, count: int, name: str) -> np.ndarray:
        """Where each of `count` rows belongs. A file's header makes text of 7, so "7" is 7."""
        if found is not None and self.labels is None:
            self.labels = list(range(count)) if _are_positions(found) else found
        if found is None or self.labels is None:
            if self.labels is not None and count != len(self.labels):
                raise ModelError(f"{name} has {count} {self.kind}, not {len(self.labels)}.")
            return np.arange(count)
        if len(set(found)) < len(found):
            raise ModelError(f"{name} repeats a label of its {self.kind}. Give each once.")
        known = {str(label): at for at, label in enumerate(self.labels)}
        known |= {label: at for at, label in enumerate(self.labels)}
        positions = [known.get(label, known.get(str(label), -1)) for label in found]
        if -1 not in positions:
            return np.array(positions, np.int64)
        if _are_positions(found) and count == len(self.labels):
            return np.array(found).astype(np.int64)
        raise ModelError(
            f"{name} has the label {brief(found[positions.index(-1)])}, but the {self.kind} are "
            f"{brief(tuple(self.labels))}. Spell them alike, or give a plain array in their order."
        )


def has_labels(given: Any) -> bool:
    parts = given if isinstance(given, list | tuple) else [given]
    return any(
        isinstance(part, Mapping) or hasattr(part, "iloc") or hasattr(part, "columns")
        for part in parts
    )


def by_label(
    P: Any,
    R: Any,
    action_axis: int | None,
    states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
) -> tuple[Any, Any, int | None, list[Any] | None, list[Any] | None]:
    """The same arguments of `from_arrays`, with plain arrays in the order of the labels."""
    state = _LabelOrder("states", None if states is None else list(states))
    action = _LabelOrder("actions", None if actions is None else list(actions))
    pay = _block(R, by_state=True) if has_labels(R) else None
    if isinstance(P, Mapping) and not has_labels(list(P.values())) and action_axis != 1:
        matrices = list(P.values())  # these may be sparse, and must stay so
        P = [matrices[at] for at in np.argsort(action.place(list(P), len(P), "P"))]
        action_axis = 0
    elif has_labels(P):
        moves = _block(P)
        if _is_by_pair(moves) and pay is None and np.shape(R)[:1] == (len(moves.values),):
            pay = _LabelledArray(
                np.asarray(R), moves.rows, moves.columns if np.ndim(R) == 2 else None
            )
        P, action_axis = _matrices(moves, state, action, action_axis, "P", 0.0), action_axis or 0
    if pay is not None:
        R = _rewards(pay, state, action, action_axis)
    return P, R, action_axis, state.labels, action.labels


def _block(given: Any, by_state: bool = False) -> _LabelledArray:
    if isinstance(given, Mapping):
        numbers = all(isinstance(part, Real) for part in given.values())
        parts = list(given.values())
        return _LabelledArray(np.array(parts) if numbers else list(map(_block, parts)), list(given))
    if isinstance(given, list | tuple) and has_labels(given):
        return _LabelledArray(list(map(_block, given)))
    if not has_labels(given):
        return _LabelledArray(given.toarray() if hasattr(given, "toarray") else np.asarray(given))
    index = getattr(given, "index", None)
    roles = [role_of(str(name), REWARDS) for name in getattr(index, "names", ())]
    if roles == ["next_state"] and given.ndim == 1:
        raise ModelError(
            f"A series by {given.index.name!r} is paid on entering a state, but from_arrays pays "
            "one on leaving. Give the reward of each pair, which is P @ R, or use from_table."
        )
    if roles == ["action"] and given.ndim == 2 and given.shape[1] > 1 and by_state:
        return _block(given.T)
    if len(roles) == 2 and roles[0] == "action":
        index = given.index.swaplevel()
    return _LabelledArray(
        given.to_numpy(), _stated(index), _stated(getattr(given, "columns", None))
    )


def _stated(axis: Any) -> list[Any] | None:
    """An axis's labels, unless they are only those that a frame gives by default."""
    if axis is None or (getattr(axis, "start", None), getattr(axis, "step", None)) == (0, 1):
        return None
    labels = list(axis)
    return None if labels == [f"column_{at}" for at in range(len(labels))] else labels


def _are_positions(labels: list[Any]) -> bool:
    return set(map(str, labels)) == set(map(str, range(len(labels))))


def _is_by_pair(block: _LabelledArray) -> bool:
    """Whether each row is labelled by a state and an action."""
    rows = [] if isinstance(block.values, list) else block.rows or []
    paired = {len(row) if isinstance(row, tuple) else 0 for row in rows} == {2}
    return paired and not set(rows) & set(block.columns or ())


def _square(block: _LabelledArray) -> _LabelledArray:
    """A matrix from states to states that is labelled on one side has the same on the other."""
    labels = block.rows or block.columns
    if labels is None or _are_positions(labels) or len(set(np.shape(block.values))) > 1:
        return block
    return _LabelledArray(block.values, block.rows or labels, block.columns or labels)


def _matrices(
    block: _LabelledArray,
    state: _LabelOrder,
    action: _LabelOrder,
    action_axis: int | None,
    name: str,
    absent: float,
) -> np.ndarray:
    """`block` as an array of three axes, with the actions on `action_axis` or else first."""
    if _is_by_pair(block):
        block = _by_action(block, state, action_axis)
    elif not isinstance(block.values, list):
        block = _LabelledArray([block])
    elif action_axis == 1:
        return _stack(block, (state, action, state), name, absent)
    parts = list(map(_square, block.values))
    if state.labels is None:  # a table of counts lacks the states that an action never met
        sides = [part.rows for part in parts] + [part.columns for part in parts]
        named = {str(label): label for side in reversed(sides) for label in side or ()}
        met = [named[text] for text in dict.fromkeys(str(x) for side in sides for x in side or ())]
        state.labels = list(range(len(met))) if met and _are_positions(met) else met or None
    stacked = _stack(_LabelledArray(parts, block.rows), (action, state, state), name, absent)
    return np.moveaxis(stacked, 0, action_axis or 0)


def _by_action(
    block: _LabelledArray, state: _LabelOrder, action_axis: int | None
) -> _LabelledArray:
    """Rows that are labelled by pairs, as a block for each action."""
    first, second = map(list, zip(*block.rows or (), strict=True))
    known = _LabelOrder("states", state.labels or block.columns)
    if known.has(second) and (action_axis == 0 or not known.has(first)):
        first, second = second, first
    names = list(dict.fromkeys(second))
    rows = [[at for at, each in enumerate(second) if each == name] for name in names]
    parts = [
        _LabelledArray(block.values[own], [first[at] for at in own], block.columns) for own in rows
    ]
    return _LabelledArray(parts, names)


def _rewards(
    block: _LabelledArray, state: _LabelOrder, action: _LabelOrder, action_axis: int | None
) -> np.ndarray:
    """A reward that is not listed is NaN, which is refused wherever it could be paid."""
    by_pair = _is_by_pair(block) and not state.has(block.rows)
    if by_pair and (block.values.ndim == 1 or block.values.shape[1] == 1):
        block = _by_action(_LabelledArray(block.values.ravel(), block.rows), state, action_axis)
    elif by_pair or (isinstance(block.values, list) and np.ndim(block.values[0].values) == 2):
        return _matrices(block, state, action, action_axis, "R", np.nan)
    rows, columns = block.rows, block.columns
    if isinstance(block.values, list):
        columns = block.values[0].rows
    elif block.values.ndim == 1:
        return _stack(block, (state,), "R", np.nan)
    elif block.values.shape[1] == 1 and not action.has(columns):
        return _stack(_LabelledArray(block.values[:, 0], rows), (state,), "R", np.nan)
    by_state, by_action = state.has(rows) or action.has(columns), action.has(rows)
    by_action = by_action or state.has(columns)
    listed = isinstance(block.values, list)  # a list is by action, as a list of matrices is
    if by_action > by_state or (listed and by_action == by_state):
        return _stack(block, (action, state), "R", np.nan).T
    return _stack(block, (state, action), "R", np.nan)


def _stack(
    block: _LabelledArray, axes: tuple[_LabelOrder, ...], name: str, absent: float
) -> np.ndarray:
    """`block` as an array with its labels in the order of `axes`, and `absent` for the others."""
    values = block.values
    if isinstance(values, list):
        values = [_stack(part, axes[1:], name, absent) for part in values]
    try:
        values = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise ModelError(
            f"{name} must hold only numbers. Make a column of labels the index, with set_index."
        ) from None
    if values.ndim != len(axes):
        raise ModelError(f"{name} has a part of shape {values.shape}, where a matrix is needed.")
    sides = zip(axes, (block.rows, block.columns, None), values.shape, strict=False)
    places = [axis.place(found, count, name) for axis, found, count in sides]
    sizes = [
        len(axis.labels or range(len(place))) for axis, place in zip(axes, places, strict=True)
    ]
    result = np.full(sizes, absent)
    result[np.ix_(*places)] = values
    return result
