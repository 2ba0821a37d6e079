"""A table of cases with their actions, as the command line shows it."""

from dataclasses import dataclass

import polars as pl

from bellmark.base import words
from bellmark.model.result import Description, Result, ResultTable


@dataclass(frozen=True, eq=False)
class AppliedCases(Result):
    table: pl.DataFrame

    def tabulate(self) -> ResultTable:
        return ResultTable(self.table.to_dict())

    def fields(self) -> dict[str, ResultTable]:
        return {"cases": self.tabulate()}

    def describe(self) -> Description:
        counts = self.table["action"].drop_nulls().value_counts(sort=True).rows()
        facts = {"Cases": f"{self.table.height:,}"}
        if counts:
            facts["Actions"] = words.some([f"{words.label(a, 30)} ({n:,})" for a, n in counts], 8)
        facts["Left to current practice"] = f"{self.table['action'].null_count():,}"
        facts["Unfamiliar"] = f"{self.table['unfamiliar'].sum():,}"
        shown = self.table.select(*self.table.columns[:-2][:6], "action", "unfamiliar")
        return Description("Actions", facts, {"": ResultTable(shown.to_dict())})
