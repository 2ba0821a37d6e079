"""What a policy is worth, judged from a log of another."""

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.log import Log
from bellmark.model.policy import Policy, PolicyLike, TablePolicy, as_policy
from bellmark.offline.fit import Fit
from bellmark.offline.noise import interval, variance
from bellmark.planning.evaluation import Evaluation

_MOST_UNSEEN = 0.01
"""The unlogged steps that a policy may take in an episode, on average, and still be judged."""


def evaluate_off_policy(log: Log, policy: PolicyLike) -> Evaluation:
    """The value of `policy` from the log's start, with a 95% interval.

    It is refused if the policy takes actions that the log does not show. The interval does not
    allow for a policy that was tuned on this same log, as those of `recommend` do.
    """
    fit, policy = Fit(log), as_policy(policy)
    if policy.stages not in (1, fit.horizon):
        raise ModelError(
            f"The policy has {policy.stages:,} stages, so give the log horizon={policy.stages}."
        )
    weights = _logged_weights(log, policy)
    unseen = np.maximum(1 - log.choices.reduce(np.add, weights, terminal=1), 0)
    unseen[unseen < 1e-9] = 0
    weights = weights + unseen[:, fit.pair_state] * fit.practice
    worth = fit.worth(weights)

    strays = worth.visits[:, :-1] * unseen
    if strays.sum() > _MOST_UNSEEN:
        stage, position = np.unravel_index(strays.argmax(), strays.shape)
        raise ModelError(_why_unseen(log, policy, log.states[position], int(stage)))
    if fit.discount == 1 and fit.horizon is None:
        caught = fit.chain(weights[0]).endless & ~fit.chain(fit.practice).endless
        for state in log.states.take(np.flatnonzero(caught & (worth.visits[0] > 1e-9))):
            raise ModelError(
                f"Going by the log, the policy never ends once it reaches state {state!r}, so it "
                "has no total. Change the policy there, or give a discount below 1."
            )
    # The rare unlogged step could lead anywhere.
    widest = np.ptp(np.append(worth.now[fit.visited > 0], [] if log.objective.average else 0))
    doubt = (strays.sum() * (widest + np.ptp(log.reward))) ** 2
    value = interval(fit, log.objective.sign * worth.total, variance(fit, worth) + doubt)
    return Evaluation(value, episodes=log.episodes)


def _logged_weights(log: Log, policy: Policy) -> np.ndarray:
    """The probability of each logged pair at each stage. What else the policy does is left out."""
    choices = log.choices
    if isinstance(policy, TablePolicy) and policy.choices is choices:
        return policy.weights_on(choices)
    weights = np.zeros((policy.stages, choices.pair_count))
    for position in np.flatnonzero(choices.counts).tolist():
        state = choices.states[position]
        pairs = {choices.action_of(pair): pair for pair in choices.pairs(position)}
        for stage in range(policy.stages):
            try:
                shares = policy.probabilities(state, stage)
            except ModelError:
                continue  # It matters only if the policy gets there, and is raised again then.
            for action in shares.keys() & pairs.keys():
                weights[stage, pairs[action]] = shares[action]
    return weights


def _why_unseen(log: Log, policy: Policy, state: object, stage: int) -> str:
    logged = log.actions(state)
    actions = [each for each in policy.probabilities(state, stage) if each not in logged]
    if not actions:
        return f"The policy has no action for state {state!r}. Add one."
    return (
        f"The policy leaves the data: in state {state!r} it takes {actions[0]!r}, and the log "
        f"shows only {logged!r} there. Keep to logged actions, or collect data on that one."
    )
