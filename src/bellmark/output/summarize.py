"""The summary of any result."""

from typing import Any

from bellmark.output import of_advice, of_models, of_runs
from bellmark.output.summary import ROWS, Listing, Summary
from bellmark.output.view import kind

_SUMMARIES = {
    "MDP": of_models.model,
    "Simulator": of_models.simulator,
    "Solution": of_models.solution,
    "Evaluation": of_models.evaluation,
    "Chain": of_models.chain,
    "Lookahead": of_models.lookahead,
    "Sensitivity": of_models.sensitivity,
    "Advice": of_advice.advice,
    "Run": of_runs.run,
    "Study": of_runs.study,
    "Log": of_models.log,
}


def summarize(result: Any, rows: int = ROWS) -> Summary:
    """What there is to say of `result`, with at most `rows` rows in each table."""
    return _SUMMARIES.get(kind(result), _any_result)(result, rows)


def _any_result(result: Any, rows: int) -> Summary:
    summary = Summary(repr(result))
    if hasattr(result, "to_frame"):
        summary.tables.append(Listing.of_frame("", result.to_frame(), rows))
    return summary
