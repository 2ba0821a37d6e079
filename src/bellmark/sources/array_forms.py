"""The shapes in which P and R come, brought to one."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy, Setting
from bellmark.model.choices import Choices
from bellmark.sources.labelled import by_label, has_labels
from bellmark.states.labels import Labels, as_label
from bellmark.states.space import StateSpace

AXES = {0: "(A, S, S)", 1: "(S, A, S)", 2: "(S, S, A)"}


class ArrayForm(NamedTuple):
    """How the arrays are laid out and labelled."""

    action_axis: int | None
    s_indices: Any
    a_indices: Any
    states: Any
    actions: Any


def arranged(P: Any, R: Any, form: ArrayForm) -> tuple[Choices, Any, np.ndarray, Any, Any]:
    """The pairs, `P` as a matrix, each pair's row of it, `R` for each row or for each entry, and
    `R` for each state if it was given so.
    """
    action_axis, s_indices, a_indices, states, actions = form
    if hasattr(states, "columns"):  # a frame, with a column for each part
        states = StateSpace.of_frame(states).each(states)
    # SciPy reads a MATLAB cell array as one row of objects.
    P, R = (x[0] if _is_cell_array(x) else x for x in (P, R))
    if s_indices is not None or a_indices is not None:
        return *_listed_pairs(P, R, s_indices, a_indices, states, actions), None
    if has_labels(P) or has_labels(R):
        P, R, action_axis, states, actions = by_label(P, R, action_axis, states, actions)
    rows, axis = _pair_rows(P, action_axis, "P")
    state_count, action_count = rows.shape[1], rows.shape[0] // rows.shape[1]
    choices = Choices(
        _labels(states, state_count, "states"),
        _labels(actions, action_count, "actions"),
        np.arange(state_count + 1, dtype=np.int64) * action_count,
        np.tile(np.arange(action_count, dtype=np.int32), state_count),
    )
    R = _by_state(R, P, axis, state_count, action_count)
    own = dense(R) if not _is_list_of_matrices(R) and np.shape(R) == (state_count,) else None
    return choices, rows, np.arange(rows.shape[0]), _rewards(R, rows, axis), own


def _listed_pairs(
    P: Any, R: Any, s_indices: Any, a_indices: Any, states: Any, actions: Any
) -> tuple[Choices, Any, np.ndarray, Any]:
    """QuantEcon's pair form, in any order: the pairs, `P`, the row of each pair, and `R`."""
    P, R = _numbers(P, "P"), _numbers(R, "R")
    state, action = (
        given
        if isinstance(given, np.ndarray) and given.dtype.kind in "iu"
        else _numbers(given, name)
        for given, name in ((s_indices, "s_indices"), (a_indices, "a_indices"))
    )
    if P.ndim != 2 or 0 in P.shape or not state.shape == action.shape == P.shape[:1]:
        raise ModelError(
            f"P has shape {P.shape}. Give it a row for each pair and a column for each state, "
            "and give both s_indices and a_indices, with an entry for each row."
        )
    if R.shape not in (state.shape, P.shape):
        raise ModelError(f"R has shape {R.shape}. Give a reward for each of {len(state)} pairs.")
    names = None if actions is None else list(actions)
    limits = {"s_indices": (state, P.shape[1]), "a_indices": (action, len(names or ()) or 2**31)}
    for name, (indices, limit) in limits.items():
        if indices.dtype.kind == "f" or not 0 <= indices.min() <= indices.max() < limit:
            for wrong in indices[~((indices >= 0) & (indices < limit) & (indices % 1 == 0))]:
                raise ModelError(
                    f"{name} has {wrong:g}. Give whole numbers from 0 to {limit - 1:,}."
                )
    state, action, order = state.astype(np.int32), action.astype(np.int32), np.arange(len(state))
    if not (
        (state[1:] > state[:-1]) | (state[1:] == state[:-1]) & (action[1:] > action[:-1])
    ).all():
        order = np.lexsort((action, state))
        state, action = state[order], action[order]
        for at in np.flatnonzero((np.diff(state) == 0) & (np.diff(action) == 0)):
            raise ModelError(
                f"State {state[at]} and action {action[at]} are listed twice. Keep one."
            )
    labels = _labels(names, len(names or ()) or int(action.max()) + 1, "actions")
    choices = Choices.of(_labels(states, P.shape[1], "states"), labels, state, action)
    return choices, P, order, dense(R) if R.ndim == 1 else R


def _pair_rows(given: Any, action_axis: int | None, name: str) -> tuple[Any, int | None]:
    """`given` as a matrix with row `s*A + a`, and the axis on which it had the actions."""
    if _is_list_of_matrices(given) and action_axis in (None, 0):
        blocks = [sparse.csr_array(_numbers(block, name)) for block in given]
        size = blocks[0].shape[1]
        if all(block.shape == (size, size) for block in blocks):
            return _interleaved(sparse.vstack(blocks, format="csr")), 0
    array = _numbers(given, name)
    shape = array.shape
    if len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0:
        return _interleaved(array) if action_axis == 0 else array, action_axis
    fits = [axis for axis in AXES if len(shape) == 3 and len({*np.delete(shape, axis)}) == 1]
    fits = [axis for axis in fits if action_axis in (None, axis) and 0 not in shape]
    if not fits:
        raise ModelError(
            f"{name} has shape {shape}. Give {', '.join(AXES.values())}, (S*A, S) or a list of "
            "A matrices of shape (S, S), to match any action_axis."
        )
    if len(fits) > 1 and shape[0] > 1:
        ways = (Setting("action_axis", axis) for axis in AXES)
        raise ModelError(
            f"{name} has shape {shape}, with as many actions as states.",
            Remedy("Give {} for (A, S, S), {} for (S, A, S) or {} for (S, S, A).", *ways),
        )
    by_state = array.transpose([(1, 0, 2), (0, 1, 2), (0, 2, 1)][fits[0]])
    return by_state.reshape((-1, by_state.shape[2])), fits[0]


def _interleaved(stacked: Any) -> Any:
    """Rows `s*A + a` from one action's matrix on top of the next."""
    order = np.arange(stacked.shape[0]).reshape(-1, stacked.shape[1]).T.ravel()
    return (sparse.csr_array(stacked) if sparse.issparse(stacked) else stacked)[order]


def _by_state(R: Any, P: Any, axis: int | None, states: int, actions: int) -> Any:
    """`R`, as `(S, A)` where it runs through the actions in the way that `P` does."""
    if axis != 0 or actions == 1 or _is_list_of_matrices(R):
        return R
    array = _numbers(R, "R")
    if array.shape == (states * actions,) and getattr(P, "ndim", 0) == 2:
        return dense(array).reshape(actions, states).T
    if not isinstance(R, list | tuple) or array.shape != (actions, states):
        return array
    if states != actions:
        return array.T
    if hasattr(R[0], "ndim") or _is_list_of_matrices(P):
        raise ModelError(
            "R lists as many vectors as there are states, and actions. Give np.column_stack(R) if "
            "each holds the rewards of an action, or np.array(R) if each holds those of a state."
        )
    return array


def _is_cell_array(given: Any) -> bool:
    is_row = isinstance(given, np.ndarray) and given.shape[:-1] == (1,)
    return is_row and _is_list_of_matrices(given[0])


def _is_list_of_matrices(given: Any) -> bool:
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.object_
    return is_list and len(given) > 0 and all(getattr(part, "ndim", 0) == 2 for part in given)


def _numbers(given: Any, name: str) -> Any:
    if sparse.issparse(given):
        return given
    try:
        return np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise ModelError(f"{name} must be an array of numbers with rows of equal length.") from None


def _rewards(R: Any, rows: Any, action_axis: int | None) -> Any:
    """`R` as a vector with a reward for each of `rows`, or as a matrix like it."""
    pair_count, state_count = rows.shape
    action_count = pair_count // state_count
    if not _is_list_of_matrices(R):
        R = _numbers(R, "R")
        if R.shape in ((pair_count,), (state_count, action_count)):
            return dense(R).ravel()
        if R.shape in ((state_count,), (state_count, 1)):
            return np.repeat(dense(R).ravel(), action_count)
    if _is_list_of_matrices(R) or R.ndim == 3 or R.shape == rows.shape:
        told = state_count != action_count and getattr(R, "ndim", 0) == 3  # by its shape alone
        R, _ = _pair_rows(R, None if told else action_axis, "R")
    if R.shape != rows.shape:
        raise ModelError(
            f"R has shape {R.shape}. Give a reward per state ({state_count},), per pair "
            f"({state_count}, {action_count}), or per transition in the form of P."
        )
    return R


def dense(array: Any) -> np.ndarray:
    return np.asarray(array.toarray() if sparse.issparse(array) else array, np.float64)


def _labels(given: Iterable[Hashable] | None, count: int, name: str) -> Labels:
    if given is None:
        return Labels(range(count))
    if not isinstance(given, np.ndarray | range | Labels) and np.iterable(given):
        given = as_label(tuple(given), f"list of {name}")
    labels = Labels(given if np.iterable(given) else ())
    if not len(labels) == len(set(labels)) == count:
        remedy = Remedy("So {} must give {} different labels.", Setting(name), count)
        raise ModelError(f"P has {count} {name}.", remedy)
    return labels
