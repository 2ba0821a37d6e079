"""Policy iteration that evaluates each policy only as closely as it deserves.

It needs nothing but a `BellmanOperator`, so it serves a model with no table too.
"""

from collections.abc import Iterator

import numpy as np

from bellmark.base.errors import counted
from bellmark.model.digest import UNIT
from bellmark.planning.bellman import Answer, BellmanOperator, Residual, span_bounds
from bellmark.planning.linalg.iterative import NEARLY_ONE, IterativeSolver
from bellmark.planning.linalg.krylov import centre
from bellmark.planning.linalg.race import CALL, Race

_ROUGH = 0.2  # of the residual is left while the policy is still changing
_DEAR = 8  # a ratio of work past which the lesser hardly counts
_FIRST_REACH = 50.0  # steps; it is tripled for each policy
_PATIENCE = 200  # rounds with no halving of the span


def iterate(
    operator: BellmanOperator, aim: float, values: np.ndarray | None = None, average: bool = False
) -> Iterator[Answer]:
    """An answer with a true bound after each backup, until one meets `aim` or none can improve.

    The discount is below 1, unless the objective is the `average`. Then the bound closes only if
    all states have one gain.
    """
    rounds = InexactPolicyIteration(operator, aim, values, average)
    while True:
        rounds.improve()
        yield (answer := rounds.answer())
        if rounds.stalled or (rounds.is_close and answer.bound <= aim):
            return
        rounds.advance()


class InexactPolicyIteration:
    """Call `improve` and `evaluate` in turn. Between rounds, `values` may be changed at will."""

    def __init__(
        self,
        operator: BellmanOperator,
        aim: float,
        values: np.ndarray | None = None,
        average: bool = False,
    ) -> None:
        size = operator.size
        self.operator, self.aim, self.average = operator, aim, average
        self.values = np.zeros(size) if values is None else values.copy()
        self.updated, self.choices = np.zeros(size), np.full(size, -1, np.int32)
        self.race, self.residual = Race(), Residual(0.0, 0.0, 0.0, 0.0)
        self.span = self.wanted = self._least = np.inf
        self.backups = self.waited = self.changed = 0
        """Actions `changed` since the last evaluation; rounds `waited` for the span to halve."""
        self._before, self._skipped, self._latest = self.choices.copy(), 0, 0
        self._reach, self._discount = _FIRST_REACH, 0.0
        self._mark = self._pace = self._deadline = 0.0

    def improve(self) -> None:
        """Make `choices` greedy for the values."""
        self._before, self.choices = self.choices, self._before
        self.residual = self.operator.backup(self.values, self.updated, self.choices)
        self.race.work += self.operator.cost + 2 * CALL
        self.span, self.backups = self.residual.span(self.operator.ends), self.backups + 1
        self._latest = int(np.count_nonzero(self.choices != self._before))
        self.changed += self._latest
        if self.span < self._least / 2:
            self._least, self.waited = self.span, 0
        else:
            self.waited += not self._skipped

    def advance(self) -> None:
        """Evaluate the policy, or just take the backup, if that changes more actions for the work.

        It does where backups are cheap, or the policy changes along a line of states, one by one.
        """
        spent, self._mark = self.race.work - self._mark, self.race.work
        if self._skipped:
            skips = self._latest / spent >= self._pace and self.race.work < self._deadline
        else:
            # Actions can change back and forth too, so the backups get only so much work.
            self._pace, self._deadline = self._latest / spent, self.race.work + _DEAR * spent
            is_cheap = _DEAR * (self.operator.cost + 2 * CALL) < spent
            skips = self._latest > 0 and (is_cheap or self._latest <= self.waited)
        self._skipped = self._skipped + 1 if skips else 0
        if skips:
            self.values, self.updated = self.updated, self.values
        else:
            self.evaluate()

    def evaluate(self) -> None:
        """Move the values toward those of `choices`, by summing their residual along its chain."""
        operator = self.operator
        discount = NEARLY_ONE if self.average else operator.discount
        # An early policy may linger where no good one would, so it is followed only so far. This
        # is λ-policy iteration (Bertsekas and Ioffe, 1996), with λ rising to 1.
        self._reach *= 3
        discount = min(discount, 1 - 1 / self._reach) if self.changed else discount
        if self.changed:
            self._reduced = operator.reduced(self.choices)
        if self.changed or discount != self._discount:
            live = None if operator.ends or discount == 1 else self._reduced.live
            self._solver = IterativeSolver(self._reduced.chain, discount, self.race, live)
            self._discount = discount
        self.race.work += 8 * operator.size + 4 * CALL
        change = np.subtract(self.updated, self.values, out=self.updated)
        if relative := self.average and not operator.ends:
            centre(change, self.choices >= 0)
        summed = self._solver.solve(self._reduced.restrict(change), self._share())
        self.values += self._reduced.lift(change, summed)
        self.changed = 0
        if relative:
            centre(self.values, self.choices >= 0)

    def _share(self) -> float:
        """How much of the residual an evaluation may leave."""
        last = min(max(self.target / self.span / 3, 1e-12), _ROUGH)
        if not self.changed and self.waited < 2:
            return last
        if self.changed > self.operator.size / 2 and not self.waited:
            return 1 - _ROUGH  # the values of a policy so unsettled are worth little
        # A dear backup deserves a closer evaluation. So does a search that makes no progress,
        # since exact policy iteration cannot go round in circles.
        dearness = self.operator.cost / (self._reduced.chain.cost + CALL) * _ROUGH
        return max(_ROUGH / max(dearness, 1.0) / (1 + self.waited / 2), last)

    @property
    def target(self) -> float:
        """The span that should meet the aim. Small values get as many digits as those near 1."""
        residual, closing = self.residual, 1 - self.operator.discount
        scale = min(residual.largest + max(-residual.low, residual.high) / (closing or 1), 1.0)
        # At discount 1 the steps to the end are unknown, so this is a first guess.
        span = self.aim * scale * (1.9 * closing or (1.0 if self.average else 1e-4))
        return max(min(span, self.wanted), residual.noise)

    @property
    def is_close(self) -> bool:
        return self.span <= self.target

    @property
    def at_limit(self) -> bool:
        return not self.span > self.residual.noise + (self.waited > 1) * self.residual.rounding

    @property
    def stalled(self) -> bool:
        """Whether rounding is all that is left or, under the average, gains differ by state."""
        stuck = self.average and not self.changed and self.waited > 2
        return self.at_limit or stuck or self.waited >= _PATIENCE

    def answer(self) -> Answer:
        """What the last backup proves. At discount 1 that is nothing, unless under the average."""
        operator, residual, pairs = self.operator, self.residual, self.choices.copy()
        low, high = residual.low - residual.rounding, residual.high + residual.rounding
        if self.average:
            # Along any path the values cancel, so the mean reward is the mean change.
            low, high = (min(low, 0.0), max(high, 0.0)) if operator.ends else (low, high)
            bound = (high - low) / 2 + 4 * UNIT * max(-low, high)
            answer = Answer(self.values.copy(), pairs, bound, gains=(pairs >= 0) * (low + high) / 2)
        else:
            answer = span_bounds(self.values, pairs, low, high, operator.discount, operator.ends)
        if self.is_close and answer.bound > self.aim:
            self.wanted = self.span / 4
        return answer._replace(work=self.work, at_limit=self.at_limit)

    @property
    def work(self) -> str:
        steps = {"backup": self.backups, **self.race.steps}
        return f"adaptive iteration: {', '.join(counted(n, step) for step, n in steps.items())}"
