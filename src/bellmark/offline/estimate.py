"""The model that a log gives by counting."""

import dataclasses
from typing import cast

import numpy as np

from bellmark.model.build import build_mdp
from bellmark.model.choices import offsets
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings
from bellmark.model.transitions import Transitions
from bellmark.offline.logged.endings import say_ended
from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps, ratio, require_log
from bellmark.offline.table.tally import Tally


def estimate(log: Log) -> MDP:
    """The model whose probabilities are the log's frequencies, and whose rewards are its means.

    It has only the actions that were seen, and takes thin data at face value. For advice that
    allows for chance, use `recommend`.
    """
    tally = Tally(LoggedSteps.of(dataclasses.replace(require_log(log), raw=None), clustered=False))
    choices, pair = log.choices, tally.pair
    state = choices.pair_state[pair]
    lost = (tally.next_state == UNKNOWN) & ~tally.terminated
    reached = np.where(tally.next_state == UNKNOWN, state, tally.next_state)
    weight = tally.fill_in(lost)

    # Rows that were shared out bring their rewards with them.
    grown = weight > tally.count
    moved = tally.per_pair((tally.count - weight) * tally.reward)
    reward = tally.reward + grown * ratio(moved, tally.per_pair(weight * grown))[pair]

    # An action that was merely the last one logged must not pass for a way to end the episode.
    if not log.objective.one_step:
        blind = lost & (np.bincount(pair) == 1)[pair]
        weight = weight * ~(blind & (np.bincount(state, ~blind) > 0)[state])
        say_ended(log.states, reached[tally.unfollowed & (weight > 0)])

    raw = Transitions(
        offsets(np.bincount(pair)),
        reached,
        ratio(weight, tally.per_pair(weight)[pair]),
        log.objective.sign * reward + 0.0,
        tally.terminated | lost,
    )
    settings = cast(Settings, dataclasses.asdict(log.objective))
    return build_mdp(choices, raw, settings, derived=True).starting(log.start)
