"""The verbs that start from a log."""

import bellmark as bm
from bellmark.cli.emit import check_paths, emit
from bellmark.cli.flags import AS_GIVEN, PRINT, Output, Source
from bellmark.cli.problems import open_problem
from bellmark.cli.settings import Flags


def estimate(log: str, /, *, source: Source = AS_GIVEN, output: Output = PRINT) -> None:
    """Count a log's steps into a model.

    Args:
        log: A file of steps: [episode,] state, action, reward[, next_state, terminated].
    """
    check_paths(output, log)
    emit(bm.estimate(open_problem(log, source, Flags({}), "log")), output, log)
