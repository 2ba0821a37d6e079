"""Models given as arrays."""

from collections.abc import Hashable, Iterable
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from bellmark.base.errors import ModelError
from bellmark.model.build import build_mdp, group_rows
from bellmark.model.choices import Choices
from bellmark.model.labels import Labels, as_label
from bellmark.model.mdp import MDP, Transitions
from bellmark.model.objective import Settings
from bellmark.sources.exits import add_exits


def from_arrays(
    P: Any,
    R: Any,
    *,
    action_axis: int | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model from transition probabilities `P` and rewards `R`.

    `P` is dense `(S, A, S)` (`action_axis=1`) or `(A, S, S)` (`action_axis=0`), a list of A
    matrices, or `(S*A, S)` with row `s*A + a`. `R` is per state `(S,)`, per pair (`(S, A)` or
    flat), or per transition in the form of `P`. A reward of `-inf` (`+inf` under `minimize`) or a
    row of zeros marks an unavailable action. `states` and `actions` give labels to the positions.
    """
    rows, axis = _pair_rows(P, action_axis, "P")
    rows = sparse.csr_array(rows)
    state_count = rows.shape[1]
    action_count = rows.shape[0] // state_count
    choices = Choices(
        _labels(states, state_count, "states"),
        _labels(actions, action_count, "actions"),
        np.arange(state_count + 1, dtype=np.int64) * action_count,
        np.tile(np.arange(action_count, dtype=np.int32), state_count),
    )
    raw = Transitions(
        rows.indptr.astype(np.int64),
        rows.indices.astype(np.int32),
        rows.data.astype(np.float64),
        _outcome_rewards(R, rows, axis),
        np.zeros(rows.nnz, np.bool_),
    )
    if not _is_list_of_matrices(R) and np.shape(R) == (state_count,):
        choices, raw = _with_exits(choices, raw, _dense(R))
    return build_mdp(choices, raw, settings)


def _with_exits(
    choices: Choices, raw: Transitions, own_reward: np.ndarray
) -> tuple[Choices, Transitions]:
    """A state whose rows are all zeros still pays its own reward."""
    bounds = raw.first[choices.first_pair]
    if not raw.probability.all():  # a sparse matrix may store zeros
        bounds = np.searchsorted(np.flatnonzero(raw.probability), bounds)
    terminal = (np.diff(bounds) == 0) & np.isfinite(own_reward)
    if not own_reward[terminal].any():
        return choices, raw
    pair = np.repeat(np.arange(choices.pair_count), np.diff(raw.first))
    rows = {"state": choices.pair_state[pair], "action": choices.pair_action[pair]}
    rows |= dict(zip(raw._fields[1:], raw[1:], strict=True))
    actions, rows = add_exits(choices.actions, rows, own_reward, terminal)
    return group_rows(choices.states, actions, **rows)[:2]


def _pair_rows(given: Any, action_axis: int | None, name: str) -> tuple[Any, int | None]:
    """`given` as a matrix with row `s*A + a`, and the axis on which it had the actions."""
    if action_axis not in (None, 0, 1):
        raise ModelError(f"action_axis is 0 for (A, S, S) or 1 for (S, A, S), not {action_axis!r}.")
    if _is_list_of_matrices(given) and action_axis != 1:
        blocks = [sparse.csr_array(_numbers(block, name)) for block in given]
        size = blocks[0].shape[1]
        if all(block.shape == (size, size) for block in blocks):
            order = np.arange(len(blocks) * size).reshape(len(blocks), size).T.ravel()
            return sparse.vstack(blocks, format="csr")[order], 0
    array = _numbers(given, name)
    shape = array.shape
    if len(shape) == 2 and 0 not in shape and shape[0] % shape[1] == 0:
        return array, action_axis
    fits = [axis for axis in (0, 1) if len(shape) == 3 and shape[1 - axis] == shape[2]]
    fits = [axis for axis in fits if action_axis in (None, axis) and 0 not in shape]
    if not fits:
        raise ModelError(
            f"{name} has shape {shape}. Give (S, A, S), (A, S, S), (S*A, S) or a list of A "
            "matrices of shape (S, S), to match any action_axis."
        )
    if len(fits) == 2 and shape[0] > 1:
        raise ModelError(
            f"{name} has shape {shape}, with as many actions as states. "
            "Give action_axis=0 if it is (A, S, S), or action_axis=1 if it is (S, A, S)."
        )
    by_state = array.transpose((1, 0, 2)) if fits[0] == 0 else array
    return by_state.reshape((-1, shape[2])), fits[0]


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


def _outcome_rewards(R: Any, rows: Any, action_axis: int | None) -> np.ndarray:
    pair_count, state_count = rows.shape
    action_count, sizes = pair_count // state_count, np.diff(rows.indptr)
    if not _is_list_of_matrices(R):
        R = _numbers(R, "R")
        if R.shape in ((pair_count,), (state_count, action_count)):
            return np.repeat(_dense(R).ravel(), sizes)
        if R.shape in ((state_count,), (state_count, 1)):
            return np.repeat(np.repeat(_dense(R).ravel(), action_count), sizes)
    if _is_list_of_matrices(R) or R.ndim == 3 or R.shape == rows.shape:
        R, _ = _pair_rows(R, action_axis, "R")
    if R.shape != rows.shape:
        raise ModelError(
            f"R has shape {R.shape}. Give a reward per state ({state_count},), per pair "
            f"({state_count}, {action_count}), or per transition in the form of P."
        )
    lookup = sparse.csr_array(R) if sparse.issparse(R) else R
    return _dense(lookup[np.repeat(np.arange(pair_count), sizes), rows.indices])


def _dense(array: Any) -> np.ndarray:
    return np.asarray(array.toarray() if sparse.issparse(array) else array, np.float64)


def _labels(given: Iterable[Hashable] | None, count: int, name: str) -> Labels:
    if given is None:
        return Labels(range(count))
    if not isinstance(given, np.ndarray | range | Labels) and np.iterable(given):
        given = as_label(tuple(given), f"list of {name}")
    labels = Labels(given if np.iterable(given) else ())
    if not len(labels) == len(set(labels)) == count:
        raise ModelError(f"P has {count} {name}, so {name}= must give {count} different labels.")
    return labels
