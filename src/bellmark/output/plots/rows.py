"""Pictures with a named row for each thing: estimates, and the ranges in which actions are best."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bellmark.base import words
from bellmark.base.charts import Comparison, Ranges
from bellmark.base.errors import ModelError
from bellmark.model.result import as_result
from bellmark.output.colours import SERIES
from bellmark.output.plots import canvas
from bellmark.states.labels import Labels
from bellmark.states.layout import field_names

_MOST_ESTIMATES, _MOST_RANGES = 20, 40


def evidence(advice: Any, ax: Axes | None = None) -> Axes:
    """What each advised change gains over current practice, give or take two standard errors.

    Where nothing is advised, it shows how many visits each state had.

    `advice` is the result of `recommend`. It draws on `ax`, or on a new figure.

    >>> ax = bm.plot.evidence(bm.recommend(bm.from_log("examples/repairs.csv", discount=0.95)))
    """
    chart = _first(advice, Comparison, "evidence draws the result of recommend")
    return draw_comparison(chart, canvas.axes(ax))


def sensitivity(result: Any, ax: Axes | None = None) -> Axes:
    """A bar for each state whose best action changes, coloured by that action, at stage 0.

    `result` is that of `sensitivity`. It draws on `ax`, or on a new figure.

    >>> ax = bm.plot.sensitivity(bm.sensitivity(lambda x: bm.problems.forest(discount=x), 0.1, 0.9))
    """
    chart = _first(result, Ranges, "This draws the result of sensitivity")
    return draw_ranges(chart, canvas.axes(ax))


def _first(result: Any, kind: type, wanted: str) -> Any:
    for chart in as_result(result).charts():
        if isinstance(chart, kind):
            return chart
    raise ModelError(f"{wanted}, not {type(result).__name__}.")


def draw_comparison(chart: Comparison, ax: Axes) -> Axes:
    values = np.array(chart.values[:_MOST_ESTIMATES])
    rows = np.arange(len(values))
    if chart.intervals is None:
        ax.barh(rows, values, color=SERIES[0])
    else:
        reach = np.abs(np.transpose(chart.intervals[: len(rows)]) - values)
        reach[np.isinf(reach)] = np.nan
        ax.errorbar(values, rows, xerr=reach, fmt="o", color=SERIES[0], capsize=3)
    if chart.baseline is not None:
        ax.axvline(chart.baseline, color="black", linewidth=0.8)
    canvas.tidy(ax, chart.measure, "")
    return _name_rows(ax, chart.title, chart.names, len(rows))


def draw_ranges(chart: Ranges, ax: Axes) -> Axes:
    edges, taken = np.array(chart.edges), list(islice(chart.actions.values(), _MOST_RANGES))
    actions = Labels(words.in_order([action for row in taken for action in row]))
    colours, spans = canvas.action_colours(actions), np.c_[edges[:-1], np.diff(edges)]
    for row, each in enumerate(taken):
        shades = colours[list(map(actions.position, each))]
        ax.broken_barh(spans.tolist(), (row - 0.4, 0.8), color=shades, lw=0)
    ax.vlines(edges[1:-1], -0.5, len(taken) - 0.5, "black", linewidth=0.6, linestyles=":")
    ax.set(
        xlim=edges[[0, -1]],
        ylabel=canvas.text(", ".join(field_names(next(iter(chart.actions)))) or "state"),
    )
    canvas.action_key(ax, actions, colours)
    return _name_rows(ax, chart.title, list(chart.actions), len(taken))


def _name_rows(ax: Axes, title: str, names: Sequence[Any], shown: int) -> Axes:
    lines = (name.splitlines()[:3] if isinstance(name, str) else [name] for name in names[:shown])
    ticks = ["\n".join(canvas.text(line, 70) for line in each) for each in lines]
    ax.set_yticks(range(shown), ticks, size="small")
    title += f": {shown} of {len(names):,}" * (len(names) > shown)
    ax.set(ylim=(shown - 0.5, -0.5), title=canvas.text(title, 70))
    return ax
