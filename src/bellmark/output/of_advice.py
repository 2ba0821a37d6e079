"""The summary of advice."""

from typing import TYPE_CHECKING, Any

from bellmark.output import words
from bellmark.output.of_models import problem_facts
from bellmark.output.summary import Listing, Summary

if TYPE_CHECKING:
    import polars as pl


def advice(given: Any, rows: int) -> Summary:
    costs, changed = given.log.objective.minimize, bool(given.changed)
    noun = "Cost" if costs else "Value"
    summary = Summary("Advice", problem_facts(given.log) | {"Verdict": given.verdict})
    summary.facts[f"{noun} of current practice"] = str(given.logged_value)
    if changed:
        summary.facts[f"{noun} if followed"] = str(given.value)
        summary.facts["Saving" if costs else "Improvement"] = str(given.improvement)
    table = by_evidence(given)
    shown = table.head(rows).to_dict(as_series=False)
    columns: dict[str, Any] = {name: shown[name] for name in ("stage", "state") if name in shown}
    columns["advised action"] = [
        "(as now)" if action is None else action for action in shown["advised_action"]
    ]
    usual = zip(shown["usual_action"], shown["usual_share"], strict=True)
    columns["usual action"] = [
        f"{words.label(action, 40)} ({share:.0%})" for action, share in usual
    ]
    columns["visits"] = shown["visits"]
    columns |= {name: list(map(words.rounded, shown[name])) for name in ("advantage", "evidence")}
    summary.tables.append(Listing.of_columns("", columns, table.height))
    if changed:
        summary.notes.append(
            "The advantage is what one use of the advised action gains over current practice, and "
            "the evidence is that in standard errors."
        )
    else:
        summary.notes.append("The log does not show that any change would be better.")
    summary.notes.append("This assumes that the logged state holds all that drove the decisions.")
    return summary


def by_evidence(given: Any) -> "pl.DataFrame":
    """The advice's rows: the changes, best supported first, and then the rest by their visits."""
    order = ["evidence", "visits"]
    return given.to_frame().sort(order, descending=True, nulls_last=True, maintain_order=True)
