"""The verbs that start from a log."""

from typing import Annotated

from cyclopts import Parameter

import bellmark as bm
from bellmark.cli.emit import check_outputs, check_paths, emit
from bellmark.cli.flags import AS_GIVEN, PRINT, Output, Source
from bellmark.cli.problems import open_problem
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
