"""What some of a log's rows say of a rule, by way of the model that advice would rest on."""

import dataclasses
from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle
from typing import Any

import numpy as np

from bellmark.model.choices import Choices
from bellmark.offline.estimator import Estimator
from bellmark.offline.logged.situations import with_inferred_offers
from bellmark.offline.logged.steps import UNKNOWN, LoggedSteps
from bellmark.offline.model import (
    KEEP,
    TargetPolicy,
    Valuation,
    one_action_each,
    practice_of,
)
from bellmark.rules.offers import MOST_CODES, Availability, Menu
from bellmark.rules.search.rounds import Judge
from bellmark.rules.search.sample import Sample, drawn
from bellmark.rules.tree import STAGE, Tree

SLACK = 0.02
"""The share of the gain at stake that a rule may give up, to be shorter."""

_CALL, _PER_ROW = 1e6, 600  # the work in valuing a policy
_RECURRING = 10  # rows a state, in a log whose states are worth listing
_MOST_JUDGED = 30_000  # states


class LogJudge(Judge):
    """Knows only `rows`, which are among the estimator's steps."""

    allowance = 3e8

    def __init__(self, estimator: Estimator, rows: LoggedSteps) -> None:
        log, steps, situations = estimator.log, estimator.steps, estimator.situations
        if log.available is None and log.raw is None:  # a state may never have some action
            situations = with_inferred_offers(steps, situations)
        self.model, self.rows, self.menu = estimator.fit(rows), rows, Menu(log.choices.actions)
        self.advice, self._situations = self.model.improve().target(rows.actions), situations
        self._action = np.argsort(self.menu.ranks(log.choices.actions))  # for each of the menu's
        self.offers = self._offers(situations.offered)
        # A rule that leant on what was merely never tried would hide the practice's own rule.
        self._stated = self._offers(None) if log.available is None else self.offers
        stages = np.arange(steps.horizon or 1)[:, None]
        matrix = np.ascontiguousarray(situations.labels.matrix[situations.position].T, np.float64)
        self.columns = [*matrix, 1.0 * (stages if situations.stage is None else situations.stage)]
        self._parts = (
            *situations.labels.space.parts,
            *[STAGE] * bool(steps.horizon or situations.stages > 1),
        )
        self._visits = 1.0 * np.bincount(rows.state, minlength=steps.states)

    def target(self, tree: Tree, offers: Availability | None = None) -> TargetPolicy:
        offers = offers or self.offers
        pairs = offers.taken(np.arange(self.rows.states)[None], tree.wanted(self.columns))
        actions = np.where(pairs < 0, KEEP, self._action[offers.rank[pairs]])
        return [one_action_each(each, len(self.menu)) for each in actions]

    def choices(self) -> Choices | None:
        """What each state offers, if the states recur and that does not vary."""
        situations = self._situations
        few = _RECURRING * len(situations.labels) <= self._visits.sum()
        if situations.offered is None or situations.offers_vary or not few:
            return None
        positions, first = np.unique(situations.position, return_index=True)
        pairs = np.nonzero(situations.offered[first][:, self._action])
        return Choices.of(situations.labels.subset(positions), self.menu.actions, *pairs)

    def _offers(self, offered: np.ndarray | None) -> Availability:
        shape = self.rows.states, self.rows.actions
        flags = np.ones(shape, np.bool_) if offered is None else offered[:, self._action]
        return Availability.of_flags(self.menu, flags)

    def _taken(self, states: np.ndarray) -> np.ndarray:
        """The log's action that each of `states` takes, if each of the menu's is wanted."""
        return self._action[
            self._stated.rank[self._stated.taken(states[:, None], self.menu.amounts)]
        ]

    def _predicted(self, valuation: Valuation, states: np.ndarray, actions: np.ndarray) -> Any:
        """The visits to `states` and the values of their `actions`, with a line for each stage."""
        state = states.repeat(actions.shape[1])
        rows = dataclasses.replace(
            self.rows.take(np.zeros_like(state)),
            state=state,
            action=actions.ravel(),
            next_state=np.full(len(state), UNKNOWN),
        )
        said = [(each.occupancy, each.action_value) for each in valuation.predict(rows)]
        occupancy, values = np.swapaxes(said, 0, 1).reshape(2, -1, *actions.shape)
        self.work += _CALL + _PER_ROW * values.size / 3
        visits = np.maximum(occupancy[..., 0], 0) + 1e-9
        return visits / visits.mean(), values

    def _sample(self, states: np.ndarray, weights: np.ndarray, regret: np.ndarray) -> Sample:
        """`weights` and `regret` have a line for each stage."""
        menu, shape = self.menu, (len(weights), self.rows.states)
        columns = np.array(
            [np.broadcast_to(each, shape)[:, states].ravel() for each in self.columns]
        )
        quantities, regret = menu.numeric and len(menu) > MOST_CODES, regret.reshape(-1, len(menu))
        return Sample(
            self._parts, columns[: len(self._parts)], menu, weights.ravel(), regret, quantities
        )


class TableJudge(LogJudge):
    """Values each rule on the table of counts."""

    def __init__(self, estimator: Estimator, rows: LoggedSteps) -> None:
        super().__init__(estimator, rows)
        self._follow = lru_cache(4)(self._valuation)
        self._practice = self._loss(self.model.follow(practice_of(rows)))

    def loss(self, tree: Tree) -> float:
        return self._loss(self._follow(tree))

    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        """Within the slack, or within half a standard error."""
        rows, variance = self.rows, 0.0
        targets = zip(cycle(self.target(tree)), cycle(self.target(best)))
        for said, (first, second) in zip(self._follow(best).predict(rows), targets, strict=False):
            differs = abs(first - second).sum(axis=1)[rows.state]
            later = rows.discount * rows.goes_on * np.nan_to_num(said.next_value)
            # As if each action were tried as often, so that a leap in the dark gets no leeway.
            surprise = np.var(rows.reward + later - said.action_value) * len(self.menu)
            variance += surprise * np.sum(differs * said.occupancy**2)
        error = rows.scale * np.sqrt(variance) / len(rows) / 2 + 1e-9 * abs(self._practice)
        return bool(excess <= max(error, SLACK * abs(self._practice - self.loss(best))))

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        states, counts = drawn(self._visits, len(self.menu) * (self.rows.horizon or 1) * 30, rng)
        taken = self._taken(states)
        said = {
            each: self._predicted(self._follow(each), states, taken) for each in [None, *visitors]
        }
        values = said[None][1] + own * (said[visitors[0]][1] - said[None][1])
        tried = np.take_along_axis(np.array(list(map(self.model.tried, states.tolist()))), taken, 1)
        values -= ~tried * (np.ptp(values, axis=2).mean() + self.rows.reward.std())
        return self._sample(states, counts * sum(said[each][0] for each in visitors), -values)

    def _loss(self, valuation: Valuation) -> float:
        """What the log cannot vouch for counts against a rule."""
        if len(valuation.endless):
            return np.inf
        return float(
            self.rows.scale * (valuation.doubt - np.sum(self.rows.start * valuation.values))
        )

    def _valuation(self, tree: Tree | None) -> Valuation:
        self.work += _CALL + _PER_ROW * self.rows.states * (self.rows.horizon or 1)
        return self.model.follow(self.advice if tree is None else self.target(tree, self._stated))


class RegressionJudge(LogJudge):
    """Goes by one set of advantages, each less its standard error.

    A regression can value any rule, but a search would find those that it is most wrong about.
    """

    def __init__(self, estimator: Estimator, rows: LoggedSteps) -> None:
        super().__init__(estimator, rows)
        self._states, counts = drawn(self._visits, 1, np.random.default_rng(0), _MOST_JUDGED)
        model: Any = self.model
        advantage, error = model.adviser.advantages(estimator.cases.take(self._states))
        gain = advantage - error
        usual = model.shares[self._states].argmax(axis=1)
        alone = np.isnan(gain[np.arange(len(gain)), usual])  # it is all that the practice does
        gain[alone, usual[alone]] = 0.0
        untried = np.nanmin(gain) - np.nanstd(gain) - rows.reward.std() * np.isnan(gain).any()
        taken = self._taken(self._states)
        self._gain = np.take_along_axis(np.where(np.isnan(gain), untried, gain), taken, axis=1)
        followed = map(self.model.follow, (self.advice, practice_of(rows)))
        visits = sum(self._predicted(each, self._states, taken[:, :1])[0][0] for each in followed)
        self._weights = visits * counts / np.sum(visits * counts)
        self._columns = [
            np.broadcast_to(c, (1, rows.states))[0, self._states] for c in self.columns
        ]
        self._stake = np.sum(self._weights * np.ptp(np.nan_to_num(advantage), axis=1)) / 2

    def loss(self, tree: Tree) -> float:
        wanted = self.menu.nearest(tree.wanted(self._columns))
        self.work += _CALL / 10 + 10 * len(self._states) * (tree.leaves + 3)
        return float(-np.sum(self._weights * self._gain[np.arange(len(self._gain)), wanted]))

    def is_as_good(self, tree: Tree, best: Tree, excess: float) -> bool:
        return bool(excess <= SLACK * self._stake)

    def sample(
        self, visitors: Sequence[Tree | None], own: float, rng: np.random.Generator
    ) -> Sample:
        kept, weights = drawn(self._weights, len(self.menu), rng)
        return self._sample(self._states[kept], weights[None], -self._gain[kept])
