"""A model's changes in the shape that advice has: a policy, and a row for each logged case."""

import dataclasses

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.model.choices import Choices
from bellmark.model.log import Log
from bellmark.model.policies.table import TablePolicy
from bellmark.offline.estimator import Estimator
from bellmark.offline.familiarity import Familiarity
from bellmark.offline.model import KEEP, Changes, Model
from bellmark.offline.regression.model import RegressionModel
from bellmark.offline.regression.policy import RegressionPolicy
from bellmark.offline.report.cases import AdvisedCases, part_names

_RECURRING = 10
"""The rows for each state, in a log whose states are worth listing."""


def present(
    estimator: Estimator, model: Model, changes: Changes
) -> tuple[Log, TablePolicy | RegressionPolicy, AdvisedCases]:
    """Bins make a table of the advice, unless other columns have too many values for one."""
    log = estimator.log
    if not isinstance(model, RegressionModel) or (log.raw and _is_listable(estimator, model)):
        return log, *_as_table(estimator, changes)
    policy = _as_regression(estimator, model, changes)
    return _unbinned(log), policy, _cases(estimator, model.shares, changes)


def explain(estimator: Estimator, model: Model) -> tuple[str, dict[str, float]]:
    """The kind of model, and how far each column moves its values."""
    if not isinstance(model, RegressionModel):
        return "table", {}
    names = [*part_names(estimator.situations.labels.space), *["stage"] * (model.coding.stages > 1)]
    names += [f"{action} on offer" for action in estimator.log.choices.actions]
    has_nodes = any(term.kind == "node" for each in model.found for term in each.earned)
    shares = {names[at]: float(size) for at, size in model.importance.items()}
    return "trees" if has_nodes else "smooth", shares


def _is_listable(estimator: Estimator, model: RegressionModel) -> bool:
    log, binned = estimator.log, model.adviser.peers
    others = [part for at, part in enumerate(log.state_space.parts) if at not in binned]
    recur = len(log) >= _RECURRING * len(log.states) and all(p.kind != "real" for p in others)
    if log.available is not None:
        offered = np.empty((len(log.states), log.available.shape[1]), np.bool_)
        offered[log.state] = log.available
        if not np.array_equal(offered[log.state], log.available):
            return False
    return recur or not others


def _unbinned(log: Log) -> Log:
    if (raw := log.raw) is None:
        return log
    actions = log.choices.actions
    keys, pair = number_keys(raw.state.astype(np.int64) * len(actions) + log.action)
    choices = Choices.of(raw.states, actions, *np.divmod(keys, len(actions)))
    return dataclasses.replace(
        log, choices=choices, pair=pair, next_state=raw.next_state, raw=None, given_start=None
    )


def _as_table(estimator: Estimator, changes: Changes) -> tuple[TablePolicy, AdvisedCases]:
    log, choices, situations = estimator.log, estimator.log.choices, estimator.situations
    live, stages = np.flatnonzero(estimator.visits), max(situations.stages, len(changes.action))
    stage = 0 * situations.position if situations.stage is None else situations.stage
    cell = stage[estimator.steps.state[: len(log)]] * choices.pair_count + log.pair
    counts = np.bincount(cell, None, situations.stages * choices.pair_count)
    counts = counts.reshape(situations.stages, -1)
    table = np.full((3, stages, len(log.states)), float(KEEP))
    place = np.arange(len(changes.action))[:, None] + stage[live], estimator.bins[live]
    table[:, *place] = changes.at(live)
    changes = Changes(table[0].astype(np.int64), *table[1:])

    # A state with no rows at some stage keeps what is done there at the others.
    visits = choices.reduce(np.add, counts)[:, choices.pair_state]
    usual = np.where(visits > 0, counts, counts.sum(axis=0))
    usual = usual / choices.reduce(np.add, usual)[:, choices.pair_state]
    advised = changes.action[:, choices.pair_state]
    weights = np.where(advised == KEEP, usual, advised == choices.pair_action)
    # Advice for a bin may be an action that was taken only in cases like those in it.
    untaken = choices.reduce(np.add, weights) == 0
    changes.action[untaken] = KEEP
    weights = np.where(untaken[:, choices.pair_state], usual, weights)
    return TablePolicy(choices, weights), AdvisedCases.of_table(choices, changes, counts)


def _cases(estimator: Estimator, practice: np.ndarray, changes: Changes) -> AdvisedCases:
    """A state may have a single row, so what is usual there is the estimated `practice`."""
    situations, visits = estimator.situations, estimator.visits
    live = np.flatnonzero(visits)
    stated = None if estimator.log.available is None else situations.offered
    return AdvisedCases(
        situations.position[live],
        *changes.at(live).flattened(),
        visits[live],
        practice.argmax(axis=1)[live],
        (practice.max(axis=1) * visits)[live],
        None if situations.stage is None else situations.stage[live],
        None if stated is None else stated[live],
    )


def _as_regression(
    estimator: Estimator, model: RegressionModel, changes: Changes
) -> RegressionPolicy:
    situations, labels = estimator.situations, estimator.situations.labels
    terms = [*(term for each in model.found for term in each.design.terms), *model.practice.terms]
    used = [*model.importance, *(at for term in terms for at in term.columns)]
    needed = [at for at in dict.fromkeys(used) if at < len(labels.space.parts)]
    logged, offers = situations.position[estimator.visits > 0], None
    if situations.offered is not None and not situations.offers_vary:
        positions, first = np.unique(situations.position, return_index=True)
        offers = labels.subset(positions), situations.offered[first]
    return RegressionPolicy(
        labels.space,
        estimator.log.choices.actions,
        model.coding,
        model.adviser,
        Familiarity.of(labels.space, labels.matrix, logged, needed),
        np.array(needed, np.int64),
        bool((changes.action != KEEP).any()),
        offers,
    )
