"""The flags that several verbs share. Their docstrings are their help."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

_OBJECTIVE = Group("Objective", sort_key=2)
_READING = Group("Reading a file", sort_key=4)
_OUTPUT = Group("Output", sort_key=3)


def _whole(_: Any, tokens: Sequence[Any]) -> int:
    """Takes 1e6 and 1,000,000, and refuses 1.5, which Cyclopts would round."""
    text = tokens[0].value
    if re.fullmatch(r"\d{1,3}(,\d{3})+|\d+", text):
        return int(text.replace(",", ""))
    try:
        if float(text).is_integer() and float(text) >= 0:
            return int(float(text))
    except ValueError:
        pass
    raise ValueError("Give a whole number, such as 1000 or 1e6.")


Whole = Annotated[int, Parameter(converter=_whole)]
Count = Annotated[int | None, Parameter(converter=_whole)]
Label = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Problem = Annotated[
    str,
    Parameter(
        help="A built-in name (see `bellmark list`), a table, log, map or saved file, gym:ID, "
        "or file.py:name."
    ),
]
PolicyName = Annotated[
    str,
    Parameter(
        help="best, random, always:ACTION, a table of state and action, a saved file, or "
        "file.py:name."
    ),
]
AtMost = Annotated[
    Sequence[str], Parameter(help="MEASURE=NUMBER, a limit to keep, such as lost=0.25.")
]
AtLeast = Annotated[Sequence[str], Parameter(help="MEASURE=NUMBER, such as served=4.75.")]
Baseline = Annotated[
    str | None,
    Parameter(
        help="A policy, such as random or today.csv. The report leads with the gain over it."
    ),
]
More = Annotated[
    list[str],
    Parameter(help="A setting of the problem, learner or method, as `bellmark list NAME` shows."),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Source:
    """How to open a problem."""

    discount: Annotated[float | None, Parameter(group=_OBJECTIVE)] = None
    """What a reward one step later is worth, from 0 to 1."""
    horizon: Annotated[Count, Parameter(group=_OBJECTIVE)] = None
    """Stop after this many decisions."""
    average: Annotated[bool | None, Parameter(group=_OBJECTIVE)] = None
    """Go by the reward per step in the long run."""
    minimize: Annotated[bool | None, Parameter(group=_OBJECTIVE, negative="--maximize")] = None
    """The numbers are costs, or rewards."""
    start: Annotated[Label, Parameter(group=_OBJECTIVE)] = None
    """The first state, such as new, 3,1 or stock=3,due=1."""
    final_values: Annotated[Label, Parameter(group=_OBJECTIVE)] = None
    """What states are worth at the horizon: a number, a list, a {mapping} or file.py:name."""
    max_steps: Annotated[Count, Parameter(group=_OBJECTIVE)] = None
    """Cut simulated episodes short after this many steps."""
    state_names: Annotated[str | None, Parameter(group=_OBJECTIVE)] = None
    """What the parts of the state are called, such as stock,due."""
    measures: Annotated[list[str], Parameter(group=_OBJECTIVE)] = field(default_factory=list)
    """Columns to count beside the reward, such as lost,waste."""
    duration: Annotated[str | None, Parameter(group=_OBJECTIVE)] = None
    """The column or measure that is a step's time. Results are then per unit of time."""

    kind: Annotated[Literal["table", "log", "map", "maze"] | None, Parameter(group=_READING)] = None
    """What the file holds, if it is mistaken for something else."""
    column: Annotated[list[str], Parameter(group=_READING)] = field(default_factory=list)
    """OURS=YOURS, such as state=level,age or propensity=p. OURS= says that there is none."""
    rewards: Annotated[str | None, Parameter(group=_READING)] = None
    """A second file, with the rewards of a table or a log."""
    sheet: Annotated[str | None, Parameter(group=_READING)] = None
    """The sheet of a workbook."""
    encoding: Annotated[str | None, Parameter(group=_READING)] = None
    """Such as cp1252, if it is not UTF-8."""
    decimal: Annotated[str | None, Parameter(group=_READING)] = None
    """The decimal mark: . or ,"""
    day_first: Annotated[bool | None, Parameter(group=_READING, negative="--no-day-first")] = None
    """01/02/2025 is the first of February, or else the second of January."""
    bins: Annotated[list[str], Parameter(group=_READING)] = field(default_factory=list)
    """COLUMN=COUNT or COLUMN=EDGE,EDGE,... to bin a continuous column of a log."""
    ends: Annotated[Literal["terminated", "truncated"] | None, Parameter(group=_READING)] = None
    """Whether an episode's last row is an ending or a cut-off."""
    terminal: Annotated[list[str], Parameter(group=_READING)] = field(default_factory=list)
    """A state that ends an episode. Repeat it for each."""
    timing: Annotated[
        Literal["before", "after", "reward-after"] | None, Parameter(group=_READING)
    ] = None
    """Whether a row's state comes before or after its action and reward."""
    reset_rows: Annotated[bool | None, Parameter(group=_READING, negative="--no-reset-rows")] = None
    """The row after each episode's last is a vector environment's reset, or else a real step."""
    symbols: Annotated[list[str], Parameter(group=_READING)] = field(default_factory=list)
    """What a map's own symbols stand for, such as 0=.,1=#,2=S,3=10."""
    exact_labels: Annotated[bool | None, Parameter(group=_READING)] = None
    """In a log, Worn and worn are two states, not a slip."""


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Shown:
    """What to print."""

    json: bool = False
    """Print one JSON object."""
    rows: Count = None
    """How many rows, sweeps or updates to show."""


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output(Shown):
    """What to print and to write."""

    out: Path | None = None
    """Write the result as a table: .csv, .tsv, .xlsx, .parquet or .json. A policy may be .py."""
    save: Path | None = None
    """Save the result whole, to be shown or used later."""
    plot: Path | None = None
    """Draw the result: .png, .svg or .pdf."""
    report: Path | None = None
    """Write one HTML page that works offline."""
    x: str | None = None
    """In pictures, the part of the state that runs across."""
    y: str | None = None
    """In pictures, the part of the state that runs up."""
    where: list[str] = field(default_factory=list)
    """In pictures, the values of other parts, such as due=0,age=2."""


AS_GIVEN, PRINT_ONLY, PRINT = Source(), Shown(), Output()
