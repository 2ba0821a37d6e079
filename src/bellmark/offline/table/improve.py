"""Policy iteration that leaves the logged practice only where the data supports it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellmark.offline.logged.steps import ratio
from bellmark.offline.model import KEEP, SURPRISES, Changes
from bellmark.offline.table.empirical import BORROWED_ROWS, EmpiricalModel
from bellmark.offline.table.shrink import Belief, against_practice, shrink

_CLEAR = 6.0
"""The standard errors by which an action beats the practice, if it does so by far."""
FEWEST_ROWS = 3
"""No action is advised on fewer rows."""
_DOUBT_STEPS = 4
"""Errors further ahead than this are mostly shared by a state's actions, and cancel."""
_ROUNDS, _MOST_ROUNDS, _MOST_WORK = 5, 200, 30_000_000
"""The usual and greatest number of rounds, and of rounds times outcomes."""


@dataclass(frozen=True)
class Improver:
    model: EmpiricalModel
    values: np.ndarray
    """The practice's."""
    design_effect: float
    least_surprise: float
    """How clearly the whole log must show that actions matter."""

    def improve(self) -> Changes:
        """With a row for each stage, or one for all time, and with pairs for actions."""
        horizon = self.model.horizon
        stages = [self._for_all_time()] if horizon is None else self._by_stage(horizon)
        return Changes(*map(np.array, zip(*stages, strict=True)))

    @cached_property
    def actions_matter(self) -> bool:
        """Whether chance fails to explain the differences between actions.

        It is asked of the practice's own values, since those of a policy that was chosen on the
        same log are biased upward.
        """
        model = self.model
        later, doubt = np.zeros((2, model.size + 1))
        if model.horizon is None:
            step = self._step(self.values)
            return step.is_telling(
                step.doubt(model.practice, doubt, _DOUBT_STEPS), self.least_surprise
            )
        for _ in range(model.horizon):
            step = self._step(later)
            if step.is_telling(doubt, self.least_surprise):
                return True
            later = model.back_up(model.practice, later)
            doubt = step.doubt(model.practice, doubt, 1)
        return False

    def _step(self, later: np.ndarray) -> "_Advantages":
        return _Advantages(self.model, later, self.design_effect)

    def _weights(self, pairs: np.ndarray) -> np.ndarray:
        """The policy that takes `pairs`, and elsewhere keeps the practice."""
        chosen = pairs[self.model.pair_state]
        return np.where(chosen == KEEP, self.model.practice, chosen == np.arange(len(chosen)))

    def _by_stage(self, horizon: int) -> list[Changes]:
        stages = []
        later, doubt = np.zeros((2, self.model.size + 1))
        for _ in range(horizon):
            step = self._step(later)
            stages.append(step.decide(doubt))
            weights = self._weights(stages[-1].action)
            later, doubt = self.model.back_up(weights, later), step.doubt(weights, doubt, 1)
        return stages[::-1]

    def _for_all_time(self) -> Changes:
        model, values = self.model, self.values
        weights, before, turns = model.practice, np.full(model.size, KEEP), np.zeros(model.size)
        rounds = int(np.clip(_MOST_WORK // len(model.probability), 3, _MOST_ROUNDS))
        for done in range(1, rounds + 1 if model.discount.any() else 2):
            step = self._step(values)
            decided = step.decide(step.doubt(weights, np.zeros(model.size + 1), _DOUBT_STEPS))
            if model.undiscounted:
                self._keep_practice_in_loops(decided.action)
            moved = decided.action != before
            turns += moved
            # Close calls may flicker for ever, so only clear, fresh gains earn further rounds.
            clear = moved & (decided.evidence > _CLEAR) & (turns <= _ROUNDS)
            if done == rounds or not (moved if done < _ROUNDS else clear).any():
                break
            before, weights = decided.action, self._weights(decided.action)
            values = model.process(weights).values(values)
        return decided

    def _keep_practice_in_loops(self, pairs: np.ndarray) -> None:
        """At discount 1, undo any changes that would stop the episode from ending."""
        while (
            caught := self.model.process(self._weights(pairs)).endless[:-1] & (pairs >= 0)
        ).any():
            pairs[caught] = KEEP


class _Advantages:
    """Each action's advantage over the practice, if `later` is what the next state is worth."""

    def __init__(self, model: EmpiricalModel, later: np.ndarray, design_effect: float) -> None:
        q, tally = model.q(later), model.tally
        self.model, self.advantage = model, q - model.usual(q)
        # How much one step's return varies: in a pair's own rows, and in the log at large.
        surprise = model.outcome_reward + model.discount * later[model.target]
        surprise -= tally.per_pair(model.probability * surprise)[tally.pair]
        squares = surprise**2 + model.discount_noise * later[model.target] ** 2
        seen = tally.per_pair(model.probability * squares) + model.reward_noise
        freedom = model.rows - np.count_nonzero(model.state_visits)
        pooled = model.visits @ (seen + self.advantage**2) / max(freedom, 1)
        # Events too rare to have been logged could add to any pair.
        squares = (surprise + self.advantage[tally.pair]) ** 2
        largest = np.max(squares, where=model.probability > 0, initial=model.reward_noise.max())
        unseen, visits = SURPRISES * largest / model.rows, model.state_visits[model.pair_state]
        spread = _borrow(visits * model.usual(seen + self.advantage**2), visits, pooled) + unseen
        # Differences at the level of rounding must not pass for evidence.
        spread += (1e-7 * np.abs(q).max()) ** 2 + 1e-300
        self.scale = np.sqrt(spread)
        own = _borrow(model.samples * seen, model.samples, spread) + unseen
        self.variance = design_effect * own / model.samples
        """Of each pair's mean return, were the later values exact."""

    def doubt(self, weights: np.ndarray, later_doubt: np.ndarray, steps: int) -> np.ndarray:
        """Roughly the variance of each state's value, `steps` before it is `later_doubt`."""
        own = self.model.per_state(weights**2 * self.variance)
        carried = self.model.between_states(self.model.flow(weights) ** 2)
        own[-1] = self.model.visits @ self.scale**2 / self.model.rows
        for _ in range(steps):
            later_doubt = own + carried @ later_doubt
        return later_doubt

    def _weigh(self, doubt: np.ndarray) -> tuple[Belief, np.ndarray]:
        """What the whole log says of each advantage, and its standard errors if it stands out."""
        model, scale = self.model, self.scale
        # A next state's doubt counts as far as an action leads there more or less than is usual.
        usual = model.flow(model.practice)
        apart = model.onward * (model.onward - 2 * usual[model.edge]) * doubt[model.target]
        carried = (
            model.tally.per_pair(apart) + (model.between_states(usual**2) @ doubt)[model.pair_state]
        )
        measured = self.advantage / scale
        variance = (self.variance + np.maximum(carried, 0)) / scale**2
        # An action may also stand out alone, further than the luckiest of them all could.
        alone = ratio(measured, np.sqrt(against_practice(model, variance)))
        far = (alone > np.sqrt(2 * np.log(len(measured))) + 1) & (model.samples >= FEWEST_ROWS)
        return shrink(model, measured, variance), alone * far

    def is_telling(self, doubt: np.ndarray, least: float) -> bool:
        belief, alone = self._weigh(doubt)
        return bool(belief.surprise > least or alone.any())

    def decide(self, doubt: np.ndarray) -> Changes:
        """Change to the most promising action that is supported, given the later values' doubt."""
        model, scale, measured = self.model, self.scale, self.advantage / self.scale
        belief, alone = self._weigh(doubt)
        evidence = ratio(belief.mean, belief.error)
        # The more firmly the practice does something else, the more it takes to overturn it.
        firmest = model.choices.reduce(np.maximum, model.practice)[model.pair_state]
        backed = evidence > firmest - model.practice
        stands_out = ~backed & (alone > 0)
        mean = np.where(stands_out, measured / 2, belief.mean)
        supported = (backed | stands_out) & (model.samples >= FEWEST_ROWS) & (model.practice < 1)

        best = model.choices.best_pairs(np.where(supported, mean, -np.inf))
        changed = supported[best] & (best >= 0)
        return Changes(
            np.where(changed, best, KEEP),
            (mean * scale)[best],
            np.where(stands_out, alone, evidence)[best] * changed,
        )


def _borrow(squares: np.ndarray, rows: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """The variance given by a sum of squares about the mean of `rows`, drawn toward `prior`."""
    return (squares + BORROWED_ROWS * prior) / (rows - 1 + BORROWED_ROWS)
