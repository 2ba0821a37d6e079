"""The model that a log gives by counting."""

import dataclasses

import numpy as np

from bellmark.base.arrays import number_keys, offsets
from bellmark.model.build import build_mdp
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.transitions import Transitions
from bellmark.offline.logged.endings import say_ended
from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps, ratio, require_log
from bellmark.offline.table.tally import Tally


def estimate(log: Log) -> MDP:
    """The model whose probabilities are the frequencies in `log`, and whose rewards are its means.

    It has only the actions that were seen, and takes thin data at face value. For advice that
    allows for chance, use `recommend`.

    >>> bm.solve(bm.estimate(bm.from_log("examples/repairs.csv", discount=0.95))).action("worn")
    'repair'
    """
    steps = LoggedSteps.of(dataclasses.replace(require_log(log), raw=None), clustered=False)
    if log.objective.duration is not None:  # a mean time is not discounted as the times are
        time = np.unique(log.durations, return_inverse=True)[1]
        vars(steps)["outcome"] = number_keys(steps.outcome.astype(np.int64) * len(log) + time)[1]
    tally = Tally(steps)
    choices, pair = log.choices, tally.pair
    state = choices.pair_state[pair]
    lost = (tally.next_state == UNKNOWN) & ~tally.terminated
    reached = np.where(tally.next_state == UNKNOWN, state, tally.next_state)
    weight = tally.fill_in(lost)

    # Rows that were shared out bring their rewards and measures with them.
    grown, paid = weight > tally.count, []
    for mean in map(tally.mean, (log.reward, *log.measures.values())):
        moved = tally.per_pair((tally.count - weight) * mean)
        paid.append(mean + grown * ratio(moved, tally.per_pair(weight * grown))[pair])

    # An action that was merely the last one logged must not pass for a way to end the episode.
    if not log.objective.one_step:
        blind = lost & (np.bincount(pair, ~lost) == 0)[pair]
        weight = weight * ~(blind & (np.bincount(state, ~blind) > 0)[state])
        say_ended(log.states, reached[tally.unfollowed & (weight > 0)])

    raw = Transitions(
        offsets(np.bincount(pair)),
        reached,
        ratio(weight, tally.per_pair(weight)[pair]),
        np.column_stack(paid).ravel() + 0.0,
        tally.terminated | lost,
    ).apart(len(paid) - 1)
    settings = log.objective.settings
    return build_mdp(choices, raw, settings, derived=True).starting(log.start)
