"""Models given as arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import Any, Unpack

import numpy as np
from scipy import sparse

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy, Setting
from bellmark.model.build import build_mdp, group_rows, terminal_mask
from bellmark.model.choices import Choices
from bellmark.model.digest import Digest
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import ROUNDING
from bellmark.model.terms.stages import StagedRows, build_staged, check_stage_size
from bellmark.model.terms.staging import goes_by_stage, with_stage
from bellmark.model.transitions import Transitions
from bellmark.sources.array_forms import AXES, ArrayForm, arranged, dense
from bellmark.sources.exits import EXIT, add_exits
from bellmark.sources.packing import pack
from bellmark.sources.reader.columns import names_cost
from bellmark.states.labels import Labels


def from_arrays(
    P: Any,
    R: Any,
    *,
    action_axis: int | None = None,
    states: Iterable[Hashable] | None = None,
    actions: Iterable[Hashable] | None = None,
    s_indices: Any = None,
    a_indices: Any = None,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model from transition probabilities `P` and rewards `R`.

    `P` is dense `(A, S, S)`, `(S, A, S)` or `(S, S, A)`, a list or mapping of A matrices, or
    `(S*A, S)` with row `s*A + a`. `action_axis` says which axis has the actions, where the shape
    cannot. With `s_indices` and `a_indices`, `P` and `R` have a row for each pair that those list.

    `R` is per state `(S,)`, per pair (`(S, A)`, flat, or a list of A vectors), or per transition
    in the form of `P`. A reward of `-inf` (`+inf` under `minimize`) or a row of zeros marks an
    unavailable action. A state with only rows of zeros is terminal, as are those in `terminal`.
    `states` and `actions` give labels to the positions. Matrices and series
    that have labels of their own, as pandas' do, are matched by label. `measures` maps names to
    arrays in any form that `R` may have. With a `horizon`, any of the arrays may be given by a
    function of `stage`.

    >>> P = {"run": [[0.9, 0.1], [0, 1]], "fix": [[1, 0], [1, 0]]}
    >>> bm.from_arrays(P, [[5, -3], [1, -3]], states=["new", "worn"], discount=0.9)
    MDP(2 states, 2 actions, 5 transitions, discount 0.9)
    """
    if action_axis not in (None, *AXES):
        forms = ", ".join(f"{axis} for {form}" for axis, form in AXES.items())
        raise ModelError(f"action_axis is {forms}, not {brief(action_axis)}.")
    if settings.get("minimize") is None:
        _refuse_costs(R)
    form = ArrayForm(action_axis, s_indices, a_indices, states, actions)
    measures = settings.get("measures") or {}
    given = [P, R, *(measures.values() if isinstance(measures, Mapping) else ())]
    if goes_by_stage(settings.get("horizon"), *((each, 0) for each in given if callable(each))):
        return _staged(P, R, measures, form, terminal, settings)
    choices, raw, rows = _outcomes(P, R, measures, form, Objective.of(settings))
    try:
        return build_mdp(choices, raw, settings, terminal=terminal)
    except ModelError:
        if s_indices is None:
            _refuse_transposed(sparse.csr_array(rows), choices.actions)
        raise


def _outcomes(
    P: Any, R: Any, measures: Any, form: ArrayForm, objective: Objective
) -> tuple[Choices, Transitions | Digest, Any]:
    """The raw table or, if it is valid as it stands, its digest; and `P` as a matrix."""
    choices, rows, order, R, own_reward = arranged(P, R, form)
    form = form._replace(states=choices.states, actions=choices.actions)
    forbidden = objective.worst
    if R.ndim == 1:
        paid = R[order] if (order[1:] < order[:-1]).any() else R
    else:
        barred = np.zeros(len(order), bool) if sparse.issparse(R) else (forbidden == R).all(axis=1)
        paid = np.where(barred, forbidden, 0)[order]
    choices, packed, order = pack(choices, rows, order, paid, forbidden)
    if isinstance(packed, Digest) and R.ndim == 1 and not objective.measures:
        return choices, packed, rows
    raw = packed.table() if isinstance(packed, Digest) else packed

    def per_outcome(amounts: Any) -> np.ndarray:
        row = np.repeat(order, np.diff(raw.first))
        lookup = sparse.csr_array(amounts) if sparse.issparse(amounts) else amounts
        return dense(lookup[row] if amounts.ndim == 1 else lookup[row, raw.next_state])

    if R.ndim > 1:
        raw.reward[:] = per_outcome(R)
    if objective.measures:
        columns = [per_outcome(_measure(P, measures, name, form)) for name in objective.measures]
        raw = raw._replace(measures=np.column_stack(columns))
    if own_reward is not None:
        choices, raw = _with_exits(choices, raw, own_reward)
    return choices, raw, rows


def _staged(
    P: Any, R: Any, measures: Any, form: ArrayForm, terminal: Any, settings: Settings
) -> MDP:
    objective, parts = Objective.of(settings), list[StagedRows]()

    def now(given: Any) -> Any:
        return with_stage(given, 0)(len(parts)) if callable(given) else given

    for stage in range(objective.horizon or 1):
        own = (
            {name: now(measures[name]) for name in measures}
            if isinstance(measures, Mapping)
            else {}
        )
        try:
            choices, raw, _ = _outcomes(now(P), now(R), own, form, objective)
        except ModelError as error:
            raise ModelError(f"At stage {stage}:", error.message) from None
        raw = raw.table() if isinstance(raw, Digest) else raw
        check_stage_size(objective.horizon or 1, choices.pair_count)
        if not parts:  # the first stage's labels hold for all
            exits = choices.actions[-1] == EXIT and form.actions is None
            actions = list(choices.actions)[: -1 if exits else None]
            form = form._replace(
                states=choices.states, actions=actions if form.actions is None else form.actions
            )
        numbers = np.full(choices.pair_count, stage), choices.pair_state, choices.pair_action
        part = StagedRows(choices.states, choices.actions, *numbers, raw)
        parts.append(part.keeping(~terminal_mask(choices.states, terminal)[choices.pair_state]))
    rows = StagedRows.joined(parts)._replace(actions=max((x.actions for x in parts), key=len))
    return build_staged(rows, np.ones((len(parts), len(rows.states)), np.bool_), settings)


def _measure(P: Any, measures: Any, name: str, form: ArrayForm) -> Any:
    if not (isinstance(measures, Mapping) and name in measures):
        raise ModelError(
            f"The measure {brief(name)} has no array.",
            Remedy("In {measures}, map its name to one in any form that R may have.", measures=...),
        )
    try:
        return arranged(P, measures[name], form)[3]
    except ModelError as error:
        raise ModelError(f"The measure {brief(name)} is read as R is.", error.message) from None


def _refuse_costs(R: Any) -> None:
    """Stop what is named as a cost from being maximised by an oversight."""
    parts = R.values() if isinstance(R, Mapping) else R if isinstance(R, list | tuple) else [R]
    for part in islice(parts, 1):
        columns = list(getattr(part, "columns", ()))
        name = columns[0] if len(columns) == 1 else getattr(part, "name", None)
        if isinstance(name, str) and names_cost(name):
            raise ModelError(
                f"R is named {brief(name)}, so it seems to hold costs.",
                Remedy(
                    "Give {}, or {} if more is better.",
                    *(Setting("minimize", x) for x in (True, False)),
                ),
            )


def _refuse_transposed(rows: Any, actions: Labels) -> None:
    count = rows.shape[0] // rows.shape[1]
    for action in range(count):
        matrix = rows[action::count]
        columns, own = (np.abs(matrix.sum(axis) - 1) <= ROUNDING for axis in (0, 1))
        if columns.all() and not own.all():
            raise ModelError(
                f"In P, the columns of action {brief(actions[action])} sum to 1 but its rows do "
                "not. A row is where a step starts and a column where it leads, so transpose it."
            ) from None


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
    rows |= raw.columns
    actions, rows = add_exits(choices.actions, rows, own_reward, terminal)
    return group_rows(choices.states, actions, **rows)[:2]
