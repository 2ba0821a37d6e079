"""Solving by passes over a model, between which the work can be kept or stopped."""

import hashlib
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from bellmark.base.errors import counted
from bellmark.base.files import PathLike
from bellmark.base.progress import progress
from bellmark.model.digest import UNIT
from bellmark.planning.bellman import Answer, BellmanOperator, Residual
from bellmark.planning.implicit.operator import BlockOperator
from bellmark.planning.linalg.iterative import NEARLY_ONE
from bellmark.planning.objectives.horizon import stage_table
from bellmark.planning.solvers.modified_policy_iteration import iterate
from bellmark.sources.dynamics.unstored import UnstoredMDP
from bellmark.storage.checkpoint import Checkpoint

_FULL_PRECISION = 1e-10
_SURE = 1e3  # a value this many times its bound is known to be large
_TERMS = 100  # only to tell when rounding is all that is left; no bound rests on it


class Passes:
    """`answer` is the best so far, with a true bound. With a horizon it has the last stages."""

    def __init__(
        self, mdp: UnstoredMDP, operator: BellmanOperator, aim: float, path: PathLike | None = None
    ) -> None:
        self.mdp, self.operator, self.aim = mdp, operator, aim
        self.answer: Answer | None = None
        self.checkpoint = None if path is None else Checkpoint(path, self._identity())

    def _identity(self) -> dict[str, Any]:
        """The checksums cover every outcome of every pair, whatever the code read to give it."""
        mdp, digest = self.mdp, hashlib.sha256()
        for array in mdp.recipe.checksums, mdp.choices.first_pair, mdp.final_values:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return {"model": digest.hexdigest(), "objective": str(vars(mdp.objective)), "tol": self.aim}

    def run(self, guess: np.ndarray | None = None) -> Answer:
        checkpoint, horizon = self.checkpoint, self.mdp.objective.horizon
        if checkpoint is not None:
            if (saved := checkpoint.read()) is None:
                checkpoint.write({})  # a path that cannot be written is refused before the work
            elif saved:
                finished, self.answer = saved.pop("finished"), Answer(**saved)
                if finished:
                    return self.answer
        with progress("Passes over the model", horizon) as report:
            for count, answer in enumerate(self._backward() if horizon else self._onward(guess)):
                self.answer = answer._replace(
                    bound=np.nan_to_num(answer.bound, nan=np.inf, posinf=np.inf)
                )
                report(len(answer.pairs) if horizon else count + 1)
                if checkpoint is not None and checkpoint.due:
                    self.save()
        assert self.answer is not None
        if (
            self.mdp.objective.average
            and not self.operator.ends
            and self.answer.bound <= 1e3 * self.aim
        ):
            self.answer = _with_bias(self.operator, self.answer, self.aim)
        self.save(finished=True)
        return self.answer

    def save(self, finished: bool = False) -> None:
        if self.checkpoint is not None and self.answer is not None:
            self.checkpoint.write(self.answer._asdict() | {"finished": finished}, finished)

    def _onward(self, guess: np.ndarray | None) -> Iterator[Answer]:
        values = guess if self.answer is None else self.answer.values
        for answer in iterate(self.operator, self.aim, values, self.mdp.objective.average):
            yield answer
        if answer.gains is None and answer.at_limit and self.aim < answer.bound < np.inf:
            yield _apart_from_penalties(self.operator, answer, self.aim)

    def _backward(self) -> Iterator[Answer]:
        values, operator, bound, done = stage_table(self.mdp), self.operator, 0.0, 0
        pairs = np.empty((horizon := len(values) - 1, operator.size), np.int32)
        if self.answer is not None:
            bound, done = self.answer.bound, len(self.answer.pairs)
            values[horizon - done :], pairs[horizon - done :] = self.answer[:2]
        for stage in reversed(range(horizon - done)):
            rounding = operator.backup(values[stage + 1], values[stage], pairs[stage]).rounding
            # A backup passes on the error that it is given, discounted, and adds its own.
            bound = max(bound, (operator.discount * bound + rounding) * (1 + 4 * UNIT))
            work = f"backward induction, {counted(horizon - stage, 'stage')}"
            yield Answer(values[stage:], pairs[stage:], bound, work, at_limit=True)


class _Rest(BellmanOperator):
    """The same model, but that the `settled` states end the episode, and pay their `values`."""

    def __init__(self, whole: BellmanOperator, settled: np.ndarray, values: np.ndarray) -> None:
        self._whole, self._settled, self._values = whole, settled, values
        self.size = whole.size
        self.discount = whole.discount
        self.ends = True
        self.cost = whole.cost

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        self._whole.backup(np.where(self._settled, self._values, values), updated, choices)
        updated[self._settled], choices[self._settled] = 0.0, -1
        return _residual(values, updated, choices)

    def chain(self, choices: np.ndarray) -> Any:
        return self._whole.chain(choices)


def _apart_from_penalties(operator: BellmanOperator, answer: Answer, aim: float) -> Answer:
    """States that must pay a huge penalty drown the digits of the rest, which are solved again."""
    values, pairs, bound = answer.values, answer.pairs, answer.bound
    while bound > aim:
        settled = np.abs(values) > _SURE * bound
        others = np.abs(values[~settled & (pairs >= 0)])
        if not (len(others) and others.max() < np.abs(values).max() / _SURE):
            break
        rest = _last(_Rest(operator, settled, values), aim)
        values, pairs = np.where(settled, values, rest.values), np.where(settled, pairs, rest.pairs)
        bound = min(rest.bound, bound / _SURE)
    if values is answer.values:
        return answer
    # The bound is proved afresh: values are within their residual, summed, of the fixed point.
    residual = operator.backup(values, np.empty_like(values), pairs)
    bound = (max(-residual.low, residual.high) + residual.rounding) / (1 - operator.discount)
    return answer._replace(values=values, pairs=pairs, bound=bound * (1 + 1e-6))


def _residual(values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
    changes = (updated - values)[choices >= 0]
    return Residual.of(changes.min(), changes.max(), np.abs(updated).max(), _TERMS, 0.0)


class _ChainOperator(BellmanOperator):
    """A policy's chain that never ends, with other rewards."""

    def __init__(self, operator: BellmanOperator, answer: Answer) -> None:
        self._reward, self._pairs = answer.values, answer.pairs
        self._chain = operator.chain(answer.pairs)
        self.size, self.discount, self.ends, self.cost = operator.size, 1.0, False, self._chain.cost

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        updated[:] = self._reward + self.discount * self._chain.expect(values)
        choices[:] = self._pairs
        return _residual(values, updated, choices)

    def chain(self, choices: np.ndarray) -> Any:
        return self._chain


def _with_bias(operator: BellmanOperator, answer: Answer, aim: float) -> Answer:
    """Relative values are the bias but for their own long-run mean."""
    chain, aim = _ChainOperator(operator, answer), aim * max(np.abs(answer.values).max(), 1.0) / 10
    if (mean := _last(chain, aim, average=True)).bound <= aim or mean.at_limit:
        return answer._replace(values=answer.values - mean.gains)
    chain.discount = NEARLY_ONE  # there are several closed classes, each with a mean of its own
    means = _last(chain, aim / (1 - NEARLY_ONE)).values * (1 - NEARLY_ONE)
    return answer._replace(values=answer.values - means)


def _last(operator: BellmanOperator, aim: float, average: bool = False) -> Answer:
    return deque(iterate(operator, aim, average=average), maxlen=1)[0]


def worth_by_passes(mdp: UnstoredMDP, table: np.ndarray) -> Answer | None:
    """The values of a policy whose rows are many, as far as float64 allows. None if that needs them
    stored: where it acts at random, where gains differ by state, or for the total reward.
    """
    objective, share = mdp.objective, len(mdp.states) / mdp.choices.pair_count
    if table.dtype.kind != "i" or objective.is_total or mdp.is_small(share):
        return None
    if len(table) == 1:
        answer = Passes(mdp, BlockOperator(mdp, table[0]), _FULL_PRECISION).run()
        return answer if answer.at_limit or answer.bound <= _FULL_PRECISION else None
    values, pairs = stage_table(mdp), np.empty(len(mdp.states) + 1, np.int32)
    for stage in reversed(range(len(table))):
        BlockOperator(mdp, table[stage]).backup(values[stage + 1], values[stage], pairs)
    return Answer(values, table, 0.0)
