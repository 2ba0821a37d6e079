"""A table as a model for the judge."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from bellmark.offline.logged.steps import LoggedSteps, ratio
from bellmark.offline.model import KEEP, Changes, Predictions, TargetPolicy, Valuation
from bellmark.offline.table.empirical import EmpiricalModel, PolicyValues
from bellmark.offline.table.improve import FEWEST_ROWS, Improver
from bellmark.offline.table.pool import pool_rewards

_MOST_UNSEEN = 0.01
"""The unlogged steps that a policy may take in an episode, on average, and still be judged."""
_ENOUGH_ROWS, _ENOUGH_CLUSTERS = 200_000, 5_000


class TableModel:
    def __init__(self, steps: LoggedSteps) -> None:
        self.steps, self.counted = steps, EmpiricalModel(steps)
        choices = self.counted.choices
        numbers = np.arange(1, choices.pair_count + 1), choices.pair_action, choices.first_pair
        self._numbers = sparse.csr_array(numbers, shape=(steps.states, steps.actions))

    def pairs(self, rows: LoggedSteps) -> np.ndarray:
        """Each row's pair, or -1 if the table lacks it."""
        if rows is self.steps.distinct:
            return self.counted.tally.pair
        return self._numbers[rows.state, rows.action] - 1

    def propensity(self, rows: LoggedSteps) -> np.ndarray:
        return np.append(self.counted.practice, 0)[self.pairs(rows)]

    def leverage(self, rows: LoggedSteps) -> np.ndarray:
        return 1 / self.counted.samples[self.pairs(rows)]

    def tried(self, state: int) -> np.ndarray:
        return self._numbers[[state]].toarray()[0] > 0

    def overlap(self) -> np.ndarray:
        counted = self.counted
        tried = counted.per_state(counted.samples >= FEWEST_ROWS)[:-1]
        return (tried > 0) & (counted.choices.counts > 1)

    def is_convinced(self, firmly: bool = False) -> bool:
        return self._improver.actions_matter

    def improve(self) -> Changes:
        pair, advantage, evidence = self._improver.improve()
        action = np.where(pair == KEEP, KEEP, self.counted.choices.pair_action[pair])
        return Changes(action, advantage, evidence)

    def weights(self, target: TargetPolicy) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's probability, and each state's chance of an action that the table lacks.

        The practice takes the place of such an action.
        """
        counted, choices = self.counted, self.counted.choices
        weights = np.array([each[counted.pair_state, choices.pair_action] for each in target])
        left = np.maximum(1 - choices.reduce(np.add, weights), 0)
        lacking = np.array([each.sum(axis=1) for each in target]) - (1 - left)
        weights += left[:, counted.pair_state] * counted.practice
        return weights, np.where((lacking > 1e-9) & (choices.counts > 0), lacking, 0)

    def follow(self, target: TargetPolicy) -> Valuation:
        model, values, unsupported = self.pooled, self.usual, np.zeros((1, self.steps.states))
        endless = []
        if any(each.nnz for each in target):
            weights, lacking = self.weights(target)
            values = model.evaluate(weights)
            unsupported = self.steps.scale * values.visits[:, :-1] * lacking
            if model.undiscounted:
                caught = model.process(weights[0]).endless & ~model.process(model.practice).endless
                endless = np.flatnonzero(caught & (values.visits[0] > 1e-9)).tolist()
        now = values.now[0]
        # Where the typical state stands in, the truth could be like any state. An action that
        # the table lacks could lead anywhere.
        spread = np.sqrt(model.visited @ (now - model.visited @ now) ** 2)
        widest = np.ptp(np.append(now[model.visited > 0], now[-1] * (self.steps.scale < 1)))
        doubt = values.visits[:, -1].sum() * spread
        doubt += unsupported.sum() / self.steps.scale * (widest + np.ptp(self.steps.reward))
        return Valuation(
            now[model.place[:-1]],
            lambda rows: self._predict(values, rows),
            unsupported,
            unsupported.sum() > _MOST_UNSEEN,
            doubt,
            endless,
        )

    def _predict(self, values: PolicyValues, rows: LoggedSteps) -> Iterator[Predictions]:
        model, pair = self.pooled, self.pairs(rows)
        state, reached = model.place[rows.state], model.place[rows.next_state]
        going = model.tally.per_pair(model.onward)
        known, seen = reached < model.size, pair >= 0
        known_ahead = np.append(going > 0, False)[pair]
        for now, later, visits in zip(values.now, values.later, values.visits, strict=True):
            ahead = model.moves @ later
            yield Predictions(
                ratio(visits, model.visited)[state],
                now[state],
                np.where(seen, (model.reward + ahead)[pair], now[state]),
                np.where(known, later[reached], np.nan),
                np.where(known_ahead, ratio(ahead, going)[pair], later[state]),
            )

    @cached_property
    def usual(self) -> PolicyValues:
        return self.pooled.evaluate(self.pooled.practice)

    @cached_property
    def pooled(self) -> EmpiricalModel:
        return pool_rewards(self.counted, self._design_effect)

    @cached_property
    def _improver(self) -> Improver:
        """Pooling can wipe out many small differences that the plain means show between them."""
        pooled = Improver(self.pooled, self.usual.now[0], self._design_effect, 2.0)
        counted = self.counted
        if self.pooled is counted or pooled.actions_matter:
            return pooled
        # Between them, the two bars let pure noise by about one time in 20.
        plain = Improver(
            counted, counted.evaluate(counted.practice).now[0], self._design_effect, 4.0
        )
        return plain if plain.actions_matter else pooled

    @cached_property
    def _design_effect(self) -> float:
        """How many rows are worth one independent row, in comparing the actions' rewards."""
        steps, counted, choices = self.steps, self.counted, self.counted.choices
        if (step := min(len(steps) // _ENOUGH_ROWS, steps.cluster.max() // _ENOUGH_CLUSTERS)) > 1:
            steps = steps.take(np.flatnonzero(steps.cluster <= steps.cluster.max() // step))
        clusters, pair = np.count_nonzero(np.bincount(steps.cluster)), self.pairs(steps)
        surprise = steps.reward - counted.reward[pair]
        if clusters == len(steps) or not surprise.any():
            return 1.0
        shares = counted.practice, choices.pair_action, choices.first_pair
        practice = sparse.csr_array(shares, shape=self._numbers.shape)
        shape = steps.cluster.max() + 1, steps.actions
        taken = sparse.coo_array((surprise, (steps.cluster, steps.action)), shape)
        met = sparse.coo_array((surprise, (steps.cluster, steps.state)), (shape[0], steps.states))
        together = np.sum((taken.tocsr() - met.tocsr() @ practice).data ** 2)
        unusual = 1 - 2 * counted.practice + counted.usual(counted.practice)
        apart = surprise**2 @ unusual[pair]
        effect = together / apart if apart > 0 else 1.0
        return effect if effect > 1 + 2 * np.sqrt(2 / clusters) else 1.0
