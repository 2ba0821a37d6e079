"""The evidence behind advice."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bellmark.base.errors import ModelError, counted
from bellmark.output.colours import SERIES
from bellmark.output.of_advice import by_evidence
from bellmark.output.plots import canvas
from bellmark.output.view import kind

_MOST_ROWS, _NORMAL_95 = 20, 1.96


def evidence(advice: Any, ax: Axes | None = None) -> Axes:
    """What each advised change gains over current practice, give or take two standard errors.

    Where nothing is advised, it shows how many visits each state had.
    """
    if kind(advice) != "Advice":
        raise ModelError(f"evidence draws the result of recommend, not {type(advice).__name__}.")
    ax, table = canvas.axes(ax), by_evidence(advice)
    if advice.changed:
        table = table.drop_nulls("advised_action")
    rows = table.head(_MOST_ROWS).to_dicts()
    names = [canvas.text(row["state"], 24) for row in rows]
    if "stage" in table.columns:
        names = [f"{name}, stage {row['stage']}" for name, row in zip(names, rows, strict=True)]
    if advice.changed:
        gains, sureness = (
            np.array([row[key] for row in rows]) for key in ("advantage", "evidence")
        )
        errors = _NORMAL_95 * gains / sureness
        ax.errorbar(gains, range(len(rows)), xerr=errors, fmt="o", color=SERIES[0], capsize=3)
        ax.axvline(0, color="black", linewidth=0.8)
        for at, row in enumerate(rows):
            visits = counted(row["visits"], "visit")
            names[at] += f": {canvas.text(row['advised_action'], 20)} ({visits})"
        title, measure = "Advised changes", "gain of one use over current practice, with 95% bars"
    else:
        ax.barh(range(len(rows)), [row["visits"] for row in rows], color=SERIES[0])
        title, measure = "No change is advised", "visits in the log"
    _rows(ax, names, title + f": {len(rows)} of {table.height:,}" * (table.height > len(rows)))
    canvas.tidy(ax, measure, "")
    return ax


def worth(advice: Any, ax: Axes | None = None) -> Axes:
    """What current practice and the advice are each worth, with 95% intervals."""
    ax, intervals = canvas.axes(ax), {"current practice": advice.logged_value}
    if advice.changed:
        intervals["if followed"] = advice.value
    for row, (each, colour) in enumerate(zip(intervals.values(), SERIES[1::-1], strict=False)):
        ax.plot(each.estimate, row, "o", color=colour, markersize=9)
        if np.isfinite([each.low, each.high]).all():
            ax.hlines(row, each.low, each.high, colour, linewidth=3)
    _rows(ax, list(intervals), "From the start, with 95% intervals")
    canvas.tidy(ax, "cost" if advice.log.objective.minimize else "value", "")
    return ax


def _rows(ax: Axes, names: list[str], title: str) -> None:
    ax.set_yticks(range(len(names)), names, size="small")
    ax.set(ylim=(len(names) - 0.4, -0.6), title=title)
