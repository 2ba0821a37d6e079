"""The Bellman operator of a stored table. It sums equal rows once, and skips hopeless actions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.threads import in_pieces
from bellmark.model.digest import UNIT
from bellmark.model.mdp import MDP
from bellmark.planning import action_elimination as kernels
from bellmark.planning.bellman import BellmanOperator, Reduction, Residual
from bellmark.planning.linalg.rows import LONG_ROW, Product, Rows
from bellmark.planning.linalg.shared_rows import shared_rows
from bellmark.planning.table import ModelTable, table_of, tables_of


class TableOperator(BellmanOperator):
    """Its choices are the table's pairs. Backups run on every core."""

    def __init__(self, table: ModelTable) -> None:
        rows, size = table.rows, table.size
        self.table, self.shared = table, shared_rows(rows, size)
        self.size, self.discount, self.ends = size, table.discount, table.ends
        self._reader: Any = kernels.LongRows()
        self._own, self._per_row = None, rows.work / rows.size
        if self.shared:
            self._per_row, self._fixed = 1.0, 2 * size + self.shared.rows.work
        elif rows.are_long:
            self._fixed = int(size * self._per_row)
        else:
            first = np.empty(size + 1, np.int64)
            self._own = Rows.empty(0, kernels.make_room(table, first))._replace(first=first)
            self._reader, self._fixed = kernels.ShortRows(self._own), 2 * size + self._own.cost
        # Each row that a ceiling lets through is a wrong branch, so there must be much to skip.
        are_many = rows.size >= LONG_ROW * size and self._per_row > 2
        has_much = not self.shared and (rows.are_long or are_many)
        self._ceiling = np.zeros(rows.size) if has_much else None
        self.cost = int(self._fixed + rows.size * (1 if rows.are_long else self._per_row))
        self._leaders = kernels.Leaders(np.full(size, -1, np.int32), np.zeros(size), np.zeros(size))
        lead = partial(kernels.lead_by_reward, table, self._reader, self._leaders)
        in_pieces(lead, size, rows.size)
        self._values, self._drift, self._rise, self._slack = np.zeros(size), 0.0, 0.0, 0.0
        self.undecided = 0
        """In how many states the last backup found all of several short rows equally good."""

    @property
    def first_values(self) -> np.ndarray:
        """The backup of zeros, which is known before any other is made."""
        return self._leaders.reward

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        table, shared, leaders = self.table, self.shared, self._leaders
        fall, rise = kernels.movement(self._values, values, self.size - (not self.ends))
        slack = self._slack + 4 * UNIT * (abs(fall) + abs(rise) + self._drift + abs(self._rise))
        self._drift += self.discount * (rise - fall) + slack
        self._rise += self.discount * rise + slack
        if shared:
            self._reader = kernels.SummedRows(shared.row, shared.rows.expect(values))
        known = self._reader, leaders, self._drift, self._ceiling, self._rise
        kernel = partial(kernels.backup, table, *known, values, updated)
        found = in_pieces(kernel, self.size, self.cost)
        low, high, largest, scanned, read, undecided = zip(*found, strict=True)
        choices[:], self.undecided = leaders.pair, sum(undecided) if self._own else 0
        self.cost = int(self._fixed + sum(scanned) + self._per_row * sum(read))
        terms = table.longest + 3  # which allows for a leader that is kept in a near tie
        residual = Residual.of(min(low), max(high), max(largest), terms, table.cancelled)
        self._slack = 4 * residual.rounding
        return residual

    def chain(self, choices: np.ndarray) -> Rows | Product:
        """It may change at the next backup, if the choices do."""
        if self._own is None:
            return self.table.rows.view(choices)
        leading = np.array_equal(choices, self._leaders.pair)
        return self._own.filled() if leading else self.table.rows.take(choices)

    def reduced(self, choices: np.ndarray) -> Reduction:
        """Where rows are shared, the chain runs between those in use, which may be very few."""
        if self.shared is None:
            return super().reduced(choices)
        used, number = number_keys(np.where(choices >= 0, self.shared.row.take(choices) + 1, 0))
        rows, live = self.shared.rows, used > 0
        numbers = used.astype(np.int64) - 1
        if rows.are_long:
            view = rows.view(numbers)
            restrict = view.expect
            chain: Rows | Product = view._replace(
                expect=lambda x: restrict(x.take(number)),
                stored=lambda: rows.take(numbers).renamed(number),
            )
        else:
            rows = rows.take(numbers)
            chain, restrict = rows.renamed(number), rows.expect
        return Reduction(chain, live, restrict, lambda b, x: b + self.discount * x.take(number))


class _PlainOperator(BellmanOperator):
    def __init__(self, table: ModelTable) -> None:
        self._table, self.cost = table, table.rows.cost
        self.size, self.discount, self.ends = table.size, table.discount, table.ends

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        table = self._table
        kernel = partial(kernels.backup_all, table, values, updated, choices, False)
        low, high, largest = zip(*in_pieces(kernel, self.size, self.cost), strict=True)
        return Residual.of(min(low), max(high), max(largest), table.longest, table.cancelled)

    def chain(self, choices: np.ndarray) -> Rows:
        return self._table.rows.take(choices)


class _UnboundedOperator(_PlainOperator):
    """For values of -inf, whose changes say nothing of how large the others are."""

    def backup(self, values: np.ndarray, updated: np.ndarray, choices: np.ndarray) -> Residual:
        super().backup(values, updated, choices)
        both, table = np.abs(np.append(values, updated)), self._table
        largest = both.max(initial=0.0, where=both != np.inf) if updated.max() < np.inf else np.inf
        return Residual.of(0.0, 0.0, largest, table.longest, table.cancelled)


def stage_operator(table: ModelTable, finite: bool = True) -> BellmanOperator:
    """With a horizon values keep moving, so skipping pays only where states have much to read.

    Values are not `finite` if a state may be infeasible at one stage and not at another.
    """
    if not finite:
        return _UnboundedOperator(table)
    return (TableOperator if table.rows.cost > LONG_ROW * table.size else _PlainOperator)(table)


def stage_operators(mdp: MDP, final: np.ndarray) -> Callable[[int], BellmanOperator]:
    """That of each stage, before these `final` values."""
    if mdp.staged or np.isinf(final).any():
        table_at = tables_of(mdp)
        return lambda stage: stage_operator(table_at(stage), finite=False)
    operator = stage_operator(table_of(mdp))
    return lambda stage: operator
