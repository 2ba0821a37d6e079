"""Policy iteration that leaves the logged practice only where the data supports it."""

from dataclasses import dataclass

import numpy as np

from bellmark.base.progress import progress
from bellmark.offline.chain import solve_chain
from bellmark.offline.fit import Fit
from bellmark.offline.noise import BORROWED_ROWS, Noise
from bellmark.offline.shrink import Belief, against_practice, shrink
from bellmark.offline.tally import ratio

KEEP = -1

_SURPRISE = 6.0
"""How clearly the whole log must show that actions matter: the 5% point, for two parameters."""
_EVIDENCE, _CLEAR = 1.0, 6.0
"""The standard errors by which an action must beat the practice, after shrinking; and by far."""
_FEWEST_ROWS = 3
"""No action is advised on fewer rows."""
_DOUBT_STEPS = 4
"""Errors further ahead than this are mostly shared by a state's actions, and cancel."""
_ROUNDS, _MOST_ROUNDS, _MOST_WORK = 3, 200, 30_000_000
"""The usual and greatest number of rounds, and of rounds times outcomes."""


@dataclass(frozen=True)
class Changes:
    """For each state, the pair to change to, or `KEEP`, and the case for it."""

    pair: np.ndarray
    advantage: np.ndarray
    """What one use of it is believed to gain over the practice."""
    evidence: np.ndarray
    """That advantage in standard errors."""
    luck: np.ndarray
    """How much more than that the log shows, by chance."""


def weights_of(fit: Fit, pairs: np.ndarray) -> np.ndarray:
    """The policy that takes `pairs`, and elsewhere keeps the practice."""
    chosen = pairs[..., fit.pair_state]
    return np.where(chosen == KEEP, fit.practice, chosen == np.arange(len(fit.practice)))


def improve(fit: Fit, values: np.ndarray) -> list[Changes]:
    """The changes for each stage, or one set for all time, given the practice's `values`."""
    if not _actions_matter(fit, values):
        return [Changes(np.full(fit.size, KEEP), *np.zeros((3, fit.size)))] * (fit.horizon or 1)
    return [_for_all_time(fit, values)] if fit.horizon is None else _by_stage(fit, fit.horizon)


def _actions_matter(fit: Fit, values: np.ndarray) -> bool:
    """Whether chance fails to explain the differences between actions.

    It is asked once, of the practice's own values. Those of a policy chosen on the same log are
    raised by luck, and asking in every round would give luck a new try each time.
    """
    later, doubt = np.zeros((2, fit.size + 1))
    if fit.horizon is None:
        step = _Step(fit, values)
        return step.is_telling(step.doubt(fit.practice, doubt, _DOUBT_STEPS))
    for _ in range(fit.horizon):
        step = _Step(fit, later)
        if step.is_telling(doubt):
            return True
        later, doubt = fit.back_up(fit.practice, later), step.doubt(fit.practice, doubt, 1)
    return False


def _by_stage(fit: Fit, horizon: int) -> list[Changes]:
    stages: list[Changes] = []
    later, doubt = np.zeros((2, fit.size + 1))
    with progress("Weighing the log", horizon) as report:
        for done in range(horizon):
            step = _Step(fit, later)
            stages.append(step.decide(doubt))
            weights = weights_of(fit, stages[-1].pair)
            later, doubt = fit.back_up(weights, later), step.doubt(weights, doubt, 1)
            report(done)
    return stages[::-1]


def _for_all_time(fit: Fit, values: np.ndarray) -> Changes:
    weights, before, turns = fit.practice, np.full(fit.size, KEEP), np.zeros(fit.size)
    rounds = int(np.clip(_MOST_WORK // len(fit.probability), _ROUNDS, _MOST_ROUNDS))
    with progress("Weighing the log") as report:
        for done in range(1, rounds + 1):
            step = _Step(fit, values)
            changes = step.decide(step.doubt(weights, np.zeros(fit.size + 1), _DOUBT_STEPS))
            if fit.discount == 1:
                _keep_practice_in_loops(fit, changes.pair)
            moved = changes.pair != before
            turns += moved
            # Close calls may flicker for ever, so only clear, fresh gains earn further rounds.
            clear = moved & (changes.evidence > _CLEAR) & (turns <= _ROUNDS)
            if done == rounds or not (moved if done < _ROUNDS else clear).any():
                break
            before, weights = changes.pair, weights_of(fit, changes.pair)
            chain = fit.chain(weights)
            values = solve_chain(chain.moves, chain.reward, values, tolerance=1e-3)
            report(done)
    return changes


def _keep_practice_in_loops(fit: Fit, pairs: np.ndarray) -> None:
    """At discount 1, undo any changes that would stop the episode from ending."""
    while (caught := fit.chain(weights_of(fit, pairs)).endless[:-1] & (pairs != KEEP)).any():
        pairs[caught] = KEEP


class _Step:
    """Each action's advantage over the practice, if `later` is what the next state is worth."""

    def __init__(self, fit: Fit, later: np.ndarray) -> None:
        q, noise = fit.q(later), Noise.of(fit, later)
        self.fit, self.advantage = fit, q - fit.usual(q)
        visits = fit.state_visits[fit.pair_state]
        squares = visits * fit.usual(noise.seen + self.advantage**2)
        spread = _borrow(squares, visits, noise.pooled) + noise.unseen
        # Differences at the level of rounding must not pass for evidence.
        spread += (1e-7 * np.abs(q).max()) ** 2 + 1e-300
        self.scale = np.sqrt(spread)
        own = _borrow(fit.samples * noise.seen, fit.samples, spread) + noise.unseen
        self.variance = own / fit.samples
        """Of each pair's mean return, were the later values exact."""

    def doubt(self, weights: np.ndarray, later_doubt: np.ndarray, steps: int) -> np.ndarray:
        """Roughly the variance of each state's value, `steps` before it is `later_doubt`."""
        own = self.fit.per_state(weights**2 * self.variance)
        carried = self.fit.between_states(self.fit.flow(weights) ** 2)
        own[-1] = self.fit.visits @ self.scale**2 / len(self.fit.log)
        for _ in range(steps):
            later_doubt = own + carried @ later_doubt
        return later_doubt

    def _weigh(self, doubt: np.ndarray) -> tuple[Belief, np.ndarray]:
        """What the whole log says of each advantage, and its standard errors if it stands out."""
        fit, scale = self.fit, self.scale
        # A next state's doubt counts as far as an action leads there more or less than is usual.
        usual = fit.flow(fit.practice)
        apart = fit.onward * (fit.onward - 2 * usual[fit.edge]) * doubt[fit.target]
        carried = fit.tally.per_pair(apart) + (fit.between_states(usual**2) @ doubt)[fit.pair_state]
        measured = self.advantage / scale
        variance = (self.variance + np.maximum(carried, 0)) / scale**2
        # An action may also stand out alone, further than the luckiest of them all could.
        alone = ratio(measured, np.sqrt(against_practice(fit, variance)))
        far = (alone > np.sqrt(2 * np.log(len(measured))) + 1) & (fit.samples >= _FEWEST_ROWS)
        return shrink(fit, measured, variance), alone * far

    def is_telling(self, doubt: np.ndarray) -> bool:
        belief, alone = self._weigh(doubt)
        return bool(belief.surprise > _SURPRISE or alone.any())

    def decide(self, doubt: np.ndarray) -> Changes:
        """Change to the most promising action that is supported, given the later values' doubt."""
        fit, scale, measured = self.fit, self.scale, self.advantage / self.scale
        belief, alone = self._weigh(doubt)
        evidence = ratio(belief.mean, belief.error)
        backed = evidence > _EVIDENCE
        stands_out = ~backed & (alone > 0)
        mean = np.where(stands_out, measured / 2, belief.mean)
        supported = (backed | stands_out) & (fit.samples >= _FEWEST_ROWS) & (fit.practice < 1)

        best = fit.choices.best_pairs(np.where(supported, mean, -np.inf))
        changed = supported[best] & (best >= 0)
        return Changes(
            np.where(changed, best, KEEP),
            (mean * scale)[best],
            np.where(stands_out, alone, evidence)[best] * changed,
            ((measured - mean) * scale)[best],
        )


def _borrow(squares: np.ndarray, rows: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """The variance given by a sum of squares about the mean of `rows`, drawn toward `prior`."""
    return (squares + BORROWED_ROWS * prior) / (rows - 1 + BORROWED_ROWS)
