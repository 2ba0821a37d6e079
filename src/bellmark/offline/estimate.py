"""The model that a log gives by counting."""

import logging
from dataclasses import asdict
from typing import cast

import numpy as np

from bellmark.model.build import build_mdp
from bellmark.model.choices import offsets
from bellmark.model.labels import Labels
from bellmark.model.log import Log
from bellmark.model.mdp import MDP, Transitions
from bellmark.model.objective import Settings
from bellmark.offline.tally import ALWAYS_STOPS, UNKNOWN, Outcomes, fill_in, require_log


def estimate(log: Log) -> MDP:
    """The model whose probabilities are the log's frequencies, and whose rewards are its means.

    It has only the actions that were seen, and takes thin data at face value. For advice that
    allows for chance, use `recommend`.
    """
    require_log(log, "estimate")
    outcomes, outcome = Outcomes.of(log)
    choices, pair = log.choices, outcomes.pair
    count = np.bincount(outcome).astype(np.float64)
    reward = np.bincount(outcome, log.reward) / count
    lost = (outcomes.next_state == UNKNOWN) & ~outcomes.terminated
    weight = fill_in(outcomes, count, lost)

    # Rows that were shared out bring their rewards with them.
    grown = weight > count
    owed = outcomes.per_pair((count - weight) * reward)
    reward[grown] += owed[pair[grown]] / outcomes.per_pair(weight * grown)[pair[grown]]

    # An action whose sequel was never seen would pass for a way to end the episode.
    blind = lost & (weight > 0) & (weight < ALWAYS_STOPS)
    informed = outcomes.per_pair(weight * ~blind) > 0
    weight[blind & choices.reduce(np.maximum, informed)[choices.pair_state[pair]]] = 0
    totals = outcomes.per_pair(weight)

    state = choices.pair_state[pair]
    target = np.where(outcomes.next_state == UNKNOWN, state, outcomes.next_state)
    stops = (weight > 0) & ~outcomes.terminated & (lost | (choices.counts[target] == 0))
    if stops.any() and log.discount > 0 and log.objective.horizon != 1:
        places = Labels(log.states.take(np.unique(target[stops])))
        logging.getLogger("bellmark").warning(
            f"The log never shows what follows the states {places}, so the model ends there."
        )
    raw = Transitions(
        offsets(np.bincount(pair)),
        target.astype(np.int32),
        weight / np.where(totals > 0, totals, 1)[pair],
        reward,
        outcomes.terminated | lost,
    )
    return build_mdp(choices, raw, cast(Settings, asdict(log.objective))).starting(log.start)
