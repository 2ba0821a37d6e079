"""A log made ready for judging policies: its steps, and the kind of model that suits them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.interval import Interval
from bellmark.model.log import Log
from bellmark.offline.choice import is_table_sized, stage_matters, table_adds
from bellmark.offline.judge import cross_fit, score_policy, spanning, without_each_fold
from bellmark.offline.logged.situations import (
    Situations,
    with_inferred_offers,
    with_offers,
    with_stages,
)
from bellmark.offline.logged.steps import LoggedSteps, require_log
from bellmark.offline.model import Model, TargetPolicy, practice_of
from bellmark.offline.regression.cases import Coding
from bellmark.offline.regression.effects import PEERS
from bellmark.offline.regression.model import RegressionModel
from bellmark.offline.table.model import TableModel
from bellmark.offline.terms.smooth import Dictionary
from bellmark.states.bins import BinnedLabels

_MOST_ACTIONS, _MOST_COLUMNS = 100, 1_000
"""Beyond these, only a table is tried. The search for products is quadratic in the columns."""


class Estimator:
    """The kind of model is chosen once, by what predicts best and not by what seems to gain."""

    def __init__(self, log: Log, advising: bool = True) -> None:
        self.log = require_log(log)
        self.coding: Coding | None = None
        steps, situations = with_offers(log, LoggedSteps.of(log))
        regress = situations.offers_vary or (advising and log.raw is not None)
        may_smooth = not isinstance(situations.labels, BinnedLabels)
        for count, most, things, remedy in [
            (steps.actions, _MOST_ACTIONS, "actions", "Group the actions"),
            (len(log.state_space.parts), _MOST_COLUMNS, "columns of state", "Name fewer"),
        ]:
            may_smooth &= count <= most
            if count > most and (regress or 2 * len(np.unique(steps.state)) > len(steps)):
                raise ModelError(
                    f"With bins, varying offers or states that seldom recur, a log can have at "
                    f"most {most:,} {things}, and this has {count:,}. {remedy}."
                )
        if not regress and may_smooth and not is_table_sized(steps):
            regress = not table_adds(steps, situations)
        if regress and log.available is None and log.raw is None:
            situations = with_inferred_offers(steps, situations)
        if steps.horizon and (regress or stage_matters(steps, log.step_numbers % steps.horizon)):
            steps, situations = with_stages(log, steps, situations)
        if regress:
            self._encode(steps, situations)
        self.steps, self.situations = steps, situations
        self.visits = np.bincount(steps.state[: len(log)], minlength=steps.states)
        """The log's rows in each of the steps' states."""

    def fit(self, steps: LoggedSteps, target: TargetPolicy | None = None) -> Model:
        """A model of some of the steps, made for `target` or else for finding the best policy."""
        if self.coding is None:
            return TableModel(steps)
        return RegressionModel(steps, self.cases, self.coding, self.dictionary, self._peers, target)

    def scorer(self, whole: Model, part: Model) -> Model:
        """The model to score a fold by, if the `part` of the log without it made a choice.

        Only the choice must owe nothing to the fold. No row moves a regression much, so that of the
        `whole` log is as fair, and far steadier. A table's rows may be all that it knows of a pair.
        """
        return part if self.coding is None else whole

    def measures(
        self, target: TargetPolicy, others: Sequence[TargetPolicy] = ()
    ) -> dict[str, Interval]:
        """Under `target`. If it was chosen from the log, so were `others`, without each fold."""
        found, practice = {}, practice_of(self.steps)
        for at, name in enumerate(self.log.measure_names):
            steps = self.steps.paying(at)
            own = score_policy(model := self.fit(steps, target), target)
            found[name] = own.interval(steps, own.resampling * bool(others))
            if others:
                parts = without_each_fold(steps, len(others))
                models = (model if self.coding else self.fit(rows) for rows in parts)
                gain = cross_fit(steps, len(others), zip(models, others, strict=True))
                fair = (score_policy(model, practice) + gain).interval(steps)
                found[name] = spanning(fair, found[name])
        return found

    @property
    def may_never_end(self) -> bool:
        """With no discount or horizon, a regression cannot tell whether its advice would end."""
        return self.coding is not None and self.coding.stages == self.steps.discount.min() == 1

    @cached_property
    def bins(self) -> np.ndarray:
        """Which of the log's own states, which may be bins, each of the steps' states falls in."""
        log, raw = self.log, self.log.unbinned
        place, shown = np.zeros(len(raw.states), np.int64), raw.next_state >= 0
        place[raw.next_state[shown]], place[raw.state] = log.next_state[shown], log.state
        return place[self.situations.position]

    def _encode(self, steps: LoggedSteps, situations: Situations) -> None:
        bins = getattr(self.log.states, "bins", ()) if self.log.raw else ()
        cuts = {at: [low for low, *_ in own] for at, own in enumerate(bins) if own}
        # Even where no state recurs to show it, what is on offer may say something of the case.
        stated = self.log.available is not None and situations.offered is not None
        self.coding = coding = Coding.of(steps, replace(situations, offers_vary=stated), cuts, True)
        self.cases, self.dictionary = coding.cases_of(situations), Dictionary(coding.columns)
        shuffled = np.random.default_rng(0).permutation
        self._peers = {
            at: coding.columns[at].peers(own, PEERS)[:, shuffled(PEERS)]
            for at, own in cuts.items()
            if not coding.columns[at].is_category
        }
