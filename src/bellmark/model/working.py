"""The working that `explain` keeps: records that print one a line."""

from dataclasses import fields
from typing import Any, ClassVar

from bellmark.model.result import Description, Result, ResultTable, labelled


class Working(tuple[Any, ...], Result):
    """Dataclasses of the class `item`, whose fields are the columns. A label's type is `Any`."""

    item: ClassVar[Any]

    def tabulate(self) -> ResultTable:
        table = ResultTable()
        for field in fields(self.item):
            column = [getattr(each, field.name) for each in self]
            if not self or any(each is not None and each != "" for each in column):
                table[field.name] = labelled(column) if field.type is Any else column
        return table

    def describe(self) -> Description:
        return Description("Working", notes=repr(self).splitlines())

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No working was kept. Give explain=True."


def shown(value: float) -> str:
    return f"{value + 0.0:.6g}".replace("-", "−")
