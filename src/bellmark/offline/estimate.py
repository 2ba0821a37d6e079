"""The model that a log gives by counting."""

from dataclasses import asdict
from typing import cast

import numpy as np

from bellmark.model.build import build_mdp
from bellmark.model.choices import offsets
from bellmark.model.log import Log
from bellmark.model.mdp import MDP, Transitions
from bellmark.model.objective import Settings
from bellmark.offline.tally import UNKNOWN, Tally, ratio


def estimate(log: Log) -> MDP:
    """The model whose probabilities are the log's frequencies, and whose rewards are its means.

    It has only the actions that were seen, and takes thin data at face value. For advice that
    allows for chance, use `recommend`.
    """
    tally = Tally(log)
    choices, pair = log.choices, tally.pair
    state = choices.pair_state[pair]
    lost = (tally.next_state == UNKNOWN) & ~tally.terminated
    weight = tally.fill_in(lost)

    # Rows that were shared out bring their rewards with them.
    grown = weight > tally.count
    owed = tally.per_pair((tally.count - weight) * tally.reward)
    reward = tally.reward + grown * ratio(owed, tally.per_pair(weight * grown))[pair]

    # An action that was merely the last one logged must not pass for a way to end the episode.
    if not log.objective.one_step:
        blind = lost & ~tally.final & (tally.count == tally.visits[pair])
        weight = weight * ~(blind & (np.bincount(state, ~blind) > 0)[state])
    tally.say_ended(tally.unfollowed & (weight > 0))

    raw = Transitions(
        offsets(np.bincount(pair)),
        np.where(tally.next_state == UNKNOWN, state, tally.next_state),
        ratio(weight, tally.per_pair(weight)[pair]),
        reward,
        tally.terminated | lost,
    )
    return build_mdp(choices, raw, cast(Settings, asdict(log.objective))).starting(log.start)
