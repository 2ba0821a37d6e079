"""From a model to changes, in the shape that the advice is to have: by state, or by bin."""

from functools import cached_property
from typing import cast

import numpy as np

from bellmark.model.policies.table import TablePolicy
from bellmark.offline.estimator import Estimator
from bellmark.offline.familiarity import Familiarity
from bellmark.offline.model import KEEP, Changes, Model, TargetPolicy, one_action_each
from bellmark.offline.regression.binned import advise_by_bin
from bellmark.offline.regression.cases import Coding
from bellmark.offline.regression.model import RegressionModel
from bellmark.offline.regression.policy import RegressionPolicy
from bellmark.offline.report.cases import AdvisedCases, part_names


class Chooser:
    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.log = estimator, estimator.log
        self.steps, self.situations = estimator.steps, estimator.situations

    @cached_property
    def cell(self) -> np.ndarray:
        """Where each of the steps' states stands in a table of stages by the log's states."""
        stage = 0 if self.situations.stage is None else self.situations.stage
        return stage * len(self.log.states) + self.estimator.bins

    def changes(self, model: Model) -> Changes:
        """For each of the steps' states."""
        if self.log.raw is None:
            return model.improve()
        cells = self.situations.stages * len(self.log.states)
        by_bin = advise_by_bin(cast(RegressionModel, model), self.cell, cells)
        return by_bin.at(self.cell)

    def target(self, changes: Changes) -> TargetPolicy:
        action, offered = changes.action, self.situations.offered
        if offered is not None:
            action = np.where(offered[np.arange(len(offered)), action], action, KEEP)
        return [one_action_each(stage, self.steps.actions) for stage in action]

    def present(
        self, model: Model, changes: Changes
    ) -> tuple[TablePolicy | RegressionPolicy, AdvisedCases]:
        """The advice as a policy, and as a row for each case."""
        if isinstance(model, RegressionModel) and self.log.raw is None:
            return self._regression_policy(model, changes), self._logged_cases(changes)
        log, choices, situations = self.log, self.log.choices, self.situations
        live, counts = np.flatnonzero(self.estimator.visits), np.bincount(log.pair)[None]
        if situations.stage is not None:
            stage = situations.stage[self.steps.state[: len(log)]]
            size = situations.stages * choices.pair_count
            counts = np.bincount(stage * choices.pair_count + log.pair, None, size)
            counts = counts.reshape(situations.stages, -1)
        stages = max(situations.stages, len(changes.action))
        table = np.full((3, stages * len(log.states)), float(KEEP))
        for stage, row in enumerate(zip(*changes, strict=True)):
            table[:, stage * len(log.states) + self.cell[live]] = np.array(row)[:, live]
        action, advantage, evidence = table.reshape(3, stages, -1)
        changes = Changes(action.astype(np.int64), advantage, evidence)

        # A state with no rows at some stage keeps what is done there at the others.
        visits = choices.reduce(np.add, counts)[:, choices.pair_state]
        usual = np.where(visits > 0, counts, counts.sum(axis=0))
        usual = usual / choices.reduce(np.add, usual)[:, choices.pair_state]
        advised = changes.action[:, choices.pair_state]
        weights = np.where(advised == KEEP, usual, advised == choices.pair_action)
        return TablePolicy(choices, weights), AdvisedCases.of_table(choices, changes, counts)

    def explain(self, model: Model) -> tuple[str, dict[str, float]]:
        """The kind of model, and how far each column moves its values."""
        if not isinstance(model, RegressionModel):
            return "table", {}
        names = self._column_names()
        has_nodes = any(term.kind == "node" for each in model.found for term in each.earned)
        shares = {names[at]: float(size) for at, size in model.importance.items()}
        return "trees" if has_nodes else "smooth", shares

    def _column_names(self) -> list[str]:
        space, actions = self.situations.labels.space, self.log.choices.actions
        stage = ["stage"] * (self.situations.stages > 1)
        return [*part_names(space), *stage, *(f"{action} on offer" for action in actions)]

    def _logged_cases(self, changes: Changes) -> AdvisedCases:
        steps, situations, visits = self.steps, self.situations, self.estimator.visits
        rows, live = slice(len(self.log)), np.flatnonzero(visits)
        cells = steps.state[rows].astype(np.int64) * steps.actions + steps.action[rows]
        counts = np.bincount(cells, None, steps.states * steps.actions).reshape(steps.states, -1)
        return AdvisedCases(
            situations.position[live],
            *changes.at(live).flattened(),
            visits[live],
            counts.argmax(axis=1)[live],
            counts.max(axis=1)[live],
            None if situations.stage is None else situations.stage[live],
            cast(np.ndarray, situations.offered)[live] if situations.offers_vary else None,
        )

    def _regression_policy(self, model: RegressionModel, changes: Changes) -> RegressionPolicy:
        situations, labels = self.situations, self.situations.labels
        used = [*model.importance, *(at for term in model.practice.terms for at in term.columns)]
        needed = [at for at in dict.fromkeys(used) if at < len(labels.space.parts)]
        logged = situations.position[self.estimator.visits > 0]
        offers = None
        if situations.offered is not None and not situations.offers_vary:
            positions, first = np.unique(situations.position, return_index=True)
            offers = labels.subset(positions), situations.offered[first]
        return RegressionPolicy(
            labels.space,
            self.log.choices.actions,
            cast(Coding, self.estimator.coding),
            model.adviser,
            Familiarity.of(labels.space, labels.matrix, logged, needed),
            np.array(needed, np.int64),
            bool((changes.action != KEEP).any()),
            offers,
        )
