"""Learning curves, how a study's result depends on a setting, and any other lines."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from bellmark.base.charts import Lines
from bellmark.base.errors import ModelError
from bellmark.model.result import as_result
from bellmark.output.plots import canvas
from bellmark.studies.study import Study

_MOST_NAMED, _DASHES = 24, ("-", "--", "-.", ":")


def curves(result: Any, ax: Axes | None = None, measure: str | None = None) -> Axes:
    """A measure over time: for a study, each learner's mean with its 95% band.

    `result` is a study, a run, or a mapping from names to runs. `measure` is one of
    `study.measures`, or a column of `run.curve`. By default it is the exact result where there is
    a model, and otherwise what was earned while learning.

    It draws on `ax`, or on a new figure.

    >>> ax = bm.plot.curves(bm.learn(bm.problems.cliff(), bm.Sarsa(), steps=1000))
    """
    if not isinstance(result, Mapping) or not result:
        return draw_lines(as_result(result).over_time(measure), canvas.axes(ax))
    first = as_result(next(iter(result.values()))).over_time(measure)
    lines = [
        line._replace(name=f"{name} {line.name}".strip())
        for name, run in result.items()
        for line in as_result(run).over_time(first.measure, first.x_name).lines
    ]
    title = first.title * (len(result) == 1)
    return draw_lines(replace(first, title=title, lines=lines), canvas.axes(ax))


def settings(study: Any, setting: str, ax: Axes | None = None, measure: str | None = None) -> Axes:
    """The final measure against one setting, with a line for each choice of the others.

    `study` is the result of `compare`, `setting` names what its learners vary, and `measure` is one
    of `study.measures`. It draws on `ax`, or on a new figure.

    >>> learners = bm.variants(bm.Sarsa(), alpha=[0.1, 0.5])
    >>> study = bm.compare(bm.problems.cliff(), learners, steps=1000, seeds=2)
    >>> ax = bm.plot.settings(study, "alpha")
    """
    if not isinstance(study, Study):
        raise ModelError(f"settings draws the result of compare, not {type(study).__name__}.")
    return draw_lines(study.by_setting(setting, measure), canvas.axes(ax))


def draw_lines(chart: Lines, ax: Axes) -> Axes:
    lines, drawn, colours = chart.lines, [], canvas.distinct_colours(len(chart.lines))
    for at, (line, colour) in enumerate(zip(lines, colours, strict=True)):
        read = ~np.isnan(line.y)
        # A policy that never ends may be worth minus infinity, which leaves a break in the line.
        x, y = line.x[read], np.where(np.isinf(line.y), np.nan, line.y)[read]
        style: Any = {"marker": "o", "markersize": 4 if len(x) <= 12 else 1.5}
        drawn += ax.plot(x, y, _DASHES[at // 4 % 4 * (len(lines) > 8)], color=colour, **style)
        canvas.mark_infinite(ax, x, line.y[read], colour)
        if line.low is not None and line.high is not None:
            ax.fill_between(x, line.low[read], line.high[read], color=colour, alpha=0.2, lw=0)
    if len(lines) > 1 or (lines and lines[0].name):
        beside: Any = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if len(lines) > 6 else {}
        names = [canvas.text(line.name, 60) for line in lines[:_MOST_NAMED]]
        ax.legend(drawn[:_MOST_NAMED], names, frameon=False, fontsize="small", **beside)
    broken = any(np.isinf(line.y).any() for line in lines)
    why = "\nA triangle marks where a policy never ends" * broken
    ax.set_title(canvas.text(chart.title, 70) + why, fontsize="medium")
    if not any(np.isfinite(line.y).any() for line in lines):
        ax.set_yticks([])
    if chart.measure in ("gap", "regret", "error"):  # these are judged by how near 0 they are
        ax.update_datalim([(0, 0)], updatex=False)
        ax.autoscale_view()
    if chart.y_range:
        ax.update_datalim([(0, y) for y in chart.y_range], updatex=False)
        ax.autoscale_view()
    if chart.x_name in ("steps", "episodes"):
        ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    elif chart.measure != "limit" and 0 < 100 * ax.dataLim.xmin <= ax.dataLim.xmax:
        ax.set_xscale("log")
    canvas.tidy(ax, chart.x_name, chart.y_name)
    return ax
