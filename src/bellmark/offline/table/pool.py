"""Noisy rewards, pooled over the rows that have something in common (empirical Bayes).

An outcome's true reward is taken to be a sum of effects: one for the whole log, and one each for
its action, state, next state and so on. The log decides how large each kind of effect is. So if
the reward depends only on where a step lands, every row that lands there informs it; and rewards
that are pure noise pool to almost nothing.
"""

from dataclasses import dataclass

import numpy as np

from bellmark.offline.table.empirical import BORROWED_ROWS, EmpiricalModel

_SIZES, _SWEEPS, _STEPS, _BLOCK = 8, 3, 12, 8192
_MANY = 1_000_000
"""With so many outcomes, one sweep tells the effects apart."""


@dataclass
class _Effect:
    """Each outcome gets its `group`'s effect, times `scale`."""

    group: np.ndarray
    scale: np.ndarray | float = 1.0
    mean: np.ndarray | float = 0.0
    variance: np.ndarray | float = 0.0

    def refit(self, left: np.ndarray, precision: np.ndarray) -> None:
        """Explain what can be of `left`, which is what the other effects do not, and update it."""
        left += self.mean
        weight = np.bincount(self.group, precision * self.scale**2)
        total, seen = np.bincount(self.group, precision * self.scale * left), weight > 0
        if seen.any():
            mean, variance = _believe(total[seen] / weight[seen], 1 / weight[seen])
            position = (np.cumsum(seen) - 1)[self.group]
            self.mean = mean[position] * self.scale
            self.variance = variance[position] * self.scale**2
        left -= self.mean


def pool_rewards(model: EmpiricalModel, design_effect: float) -> EmpiricalModel:
    """`model` with the rewards to be believed, and the doubt left in them as their noise."""
    tally = model.tally
    freedom = np.maximum(tally.per_pair(tally.count - 1), 0)
    squares = model.reward_noise * model.visits
    if freedom.sum() <= BORROWED_ROWS or squares.sum() <= 1e-14 * (tally.count @ tally.reward**2):
        return model  # the rewards are exact, or there is no telling how far off they are
    noise = (squares + BORROWED_ROWS * squares.sum() / freedom.sum()) / (freedom + BORROWED_ROWS)
    worth = tally.effective_visits / model.visits / design_effect
    precision, everywhere = tally.count * (worth / noise)[tally.pair], np.zeros_like(tally.pair)

    level, state = _Effect(everywhere), _Effect(model.source)
    action = _Effect(model.choices.pair_action[tally.pair])
    habit = _Effect(everywhere, (model.practice - model.usual(model.practice))[tally.pair])
    arrival = _Effect((tally.next_state + 1) * 2 + tally.terminated)
    pair, outcome = _Effect(tally.pair), _Effect(np.arange(len(tally.pair)))
    left = model.outcome_reward.copy()
    for _ in range(_SWEEPS if len(left) < _MANY else 1):
        for effect in (level, action, habit, arrival, state, pair, outcome):
            effect.refit(left, precision)

    # What a state's actions share cannot change their order, so its doubt does not count.
    share = tally.count / model.visits[tally.pair]
    doubt = tally.per_pair(
        share * (action.variance + habit.variance + pair.variance)
        + share**2 * (arrival.variance + outcome.variance)
    )
    return model.paying(
        model.outcome_reward - left, np.minimum(doubt * model.visits * worth, noise)
    )


def _believe(measured: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each true effect's mean and variance, from its measure and that measure's variance.

    The prior is a mixture of centred normals, from no width up, so that a few large effects can
    stand among many small ones (after Stephens, "False discovery rates: a new deal", 2017).
    """
    largest = max((measured**2).max(), variance.min())
    sizes = np.append(0, np.geomspace(variance.min() / 4, 2 * largest, _SIZES))[:, None]

    def likelihoods(part: slice) -> np.ndarray:
        total = variance[part] + sizes
        logs = -(measured[part] ** 2 / total + np.log(total)) / 2
        return np.exp(logs - logs.max(axis=0))

    sample = likelihoods(slice(None, None, 1 + len(measured) // _BLOCK))
    prior = np.append(1, np.full(_SIZES, 1 / _SIZES))  # even odds that an effect is nothing
    shares = prior / prior.sum()
    for _ in range(_STEPS):
        shares = shares * (sample @ (1 / (shares @ sample))) + prior
        shares /= shares.sum()

    trust, unsure = np.empty((2, len(measured)))
    for first in range(0, len(measured), _BLOCK):
        part = slice(first, first + _BLOCK)
        likelihood = likelihoods(part)
        mixed, kept = shares @ likelihood, sizes / (variance[part] + sizes)
        trust[part] = shares @ (likelihood * kept) / mixed
        unsure[part] = shares @ (likelihood * (kept - trust[part]) ** 2) / mixed
    return trust * measured, trust * variance + unsure * measured**2
