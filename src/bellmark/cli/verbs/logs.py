"""The verbs that start from a log."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli import files
from bellmark.cli.emit import check_outputs, check_paths, emit
from bellmark.cli.flags import AS_GIVEN, PRINT, PRINT_ONLY, Count, More, Output, Shown, Source
from bellmark.cli.problems import open_policy, open_problem
from bellmark.cli.saved_code import claim_code, with_code
from bellmark.cli.settings import Flags

LogFile = Annotated[
    str, Parameter(help="A file of steps: episode, state, action, reward, next_state, terminated.")
]


def estimate(log: LogFile, /, *, source: Source = AS_GIVEN, output: Output = PRINT) -> None:
    """Count a log's steps into a model."""
    check_paths(output, log)
    emit(bm.estimate(open_problem(log, source, Flags({}), "log")), output, log)


def recommend(log: LogFile, /, *, source: Source = AS_GIVEN, output: Output = PRINT) -> None:
    """Advise what to change in the logged practice, where the data supports it."""
    check_paths(output, log)
    opened = open_problem(log, source, Flags({}), "log")
    check_outputs(output, bm.Advice, opened)
    emit(bm.recommend(opened), output, log)


def apply(
    policy: str,
    cases: str,
    /,
    *,
    out: Path | None = None,
    stage: Count = None,
    column: list[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    shown: Shown = PRINT_ONLY,
    **more: More,
) -> None:
    """Add the action that advice, or any policy, takes to each row of a table of cases.

    Args:
        policy: A saved file, a table of state and action, or file.py:name.
        cases: A table with the state's columns.
        out: Write the table with its actions: .csv, .tsv, .xlsx, .parquet or .json.
        stage: With a horizon, that of all the cases. By default their stage column.
        column: OURS=YOURS, such as state=level,age or available=in_stock.
        sheet: The sheet of a workbook.
        encoding: Such as cp1252, if it is not UTF-8.
        decimal: The decimal mark: . or ,
    """
    from bellmark.offline.report.applied import AppliedCases

    output = Output(out=out, json=shown.json, rows=shown.rows)
    check_paths(output, policy, cases)
    source = Source(column=column or [], sheet=sheet, encoding=encoding, decimal=decimal)
    code = claim_code(policy, flags := Flags(more))
    flags.finish()
    if files.is_file(policy):
        followed = with_code(policy, code, None, same_objective=False) or bm.read_policy(policy)
    elif ".py:" in policy:
        followed = open_policy(policy, None, AS_GIVEN)
    else:
        raise ModelError(f"There is no file {policy!r}. Save advice with recommend --save.")
    table = bm.apply(followed, cases, stage=stage, **files.reading(source))
    emit(AppliedCases(table), output, cases)
