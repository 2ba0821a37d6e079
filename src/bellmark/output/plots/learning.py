"""Learning curves, and how a study's result depends on a setting."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from bellmark.base.errors import ModelError, counted
from bellmark.model.mdp import MDP
from bellmark.output import words
from bellmark.output.plots import canvas
from bellmark.output.view import kind

_MOST_NAMED, _DASHES = 24, ("-", "--", "-.", ":")


class _Line(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


def curves(result: Any, ax: Axes | None = None, measure: str | None = None) -> Axes:
    """A measure over time: for a study, each learner's mean with its 95% band.

    `result` is a study, a run, or a mapping from names to runs. `measure` is one of
    `study.measures`, or a column of `run.curve`. By default it is the exact result where there is
    a model, and otherwise what was earned while learning.
    """
    if kind(result) == "Study":
        measure, along = measure or default_measure(result), result.axis
        lines = _lines(result.curves(measure), "learner", along)
        title = f"Mean of {counted(len(result.seeds), 'seed')}, with 95% bands"
    else:
        runs = result if isinstance(result, Mapping) else {"": result}
        if not runs or any(kind(run) != "Run" for run in runs.values()):
            raise ModelError("curves draws a study, a run, or a mapping from names to runs.")
        result = next(iter(runs.values()))
        measure = measure or default_measure(result)
        along = "episodes" if result.job.episodes < result.job.steps else "steps"
        lines = [_line_of(name, run, along, measure) for name, run in runs.items()]
        title = words.described(result.learner) if len(runs) == 1 else ""
    ax = _draw(lines, canvas.axes(ax), title)
    if measure in ("gap", "regret", "error"):
        ax.update_datalim([(0, 0)], updatex=False)
        ax.autoscale_view()
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    canvas.tidy(ax, along, words.measure_name(measure, result.problem.objective))
    return ax


def settings(study: Any, setting: str, ax: Axes | None = None, measure: str | None = None) -> Axes:
    """The final measure against one setting, with a line for each choice of the others."""
    import polars as pl

    if setting not in (known := numeric_settings(study)):
        raise ModelError(
            f"The study does not vary a number called {setting!r}. It varies "
            f"{', '.join(known) or 'none'}."
        )
    others = [
        " ".join(part for part in name.split(" ") if not part.startswith(f"{setting}="))
        for name in study.names
    ]
    table = study.summary(measure).with_columns(
        line=pl.Series(others), low="mean_low", high="mean_high"
    )
    lines = _lines(table.drop_nulls(setting), "line", setting)
    title = f"Mean of {counted(len(study.seeds), 'seed')}, with 95% bands"
    ax = _draw(lines, canvas.axes(ax), title)
    if 0 < 100 * table[setting].min() <= table[setting].max():
        ax.set_xscale("log")
    name = words.measure_name(measure or study.measure, study.problem.objective)
    canvas.tidy(ax, canvas.text(setting), f"{name}, at the end")
    return ax


def numeric_settings(study: Any) -> dict[str, int]:
    """The settings that a study varies over numbers, and how many values each takes."""
    table = study.summary()
    varied = table[:, 1 : table.columns.index("runs")]
    return {each.name: each.drop_nulls().n_unique() for each in varied if each.dtype.is_numeric()}


def default_measure(result: Any) -> str:
    if not isinstance(result.problem, MDP):
        return earned_measure(result)
    if kind(result) == "Study":
        return result.measure
    return "error" if result.estimates.per_state else "gap"


def earned_measure(result: Any) -> str:
    """The return of an episode, unless too few episodes end for that to make a curve."""
    returns = result.array("returns") if kind(result) == "Study" else result.curve.returns
    return "returns" if np.isfinite(returns).mean() > 0.25 else "reward_per_step"


def _line_of(name: Any, run: Any, along: str, measure: str) -> _Line:
    heights = getattr(run.curve, measure, None)
    if not isinstance(heights, np.ndarray):
        known = ", ".join(run.curve.to_frame().columns[2:])
        raise ModelError(f"This run has no measure {measure!r}. It has {known}.")
    return _Line(name, getattr(run.curve, along), heights)


def _lines(table: Any, by: str, along: str) -> list[_Line]:
    return [
        _Line(name, *(part.sort(along)[each].to_numpy() for each in (along, "mean", "low", "high")))
        for (name,), part in table.group_by(by, maintain_order=True)
    ]


def _draw(lines: list[_Line], ax: Axes, title: str) -> Axes:
    drawn, colours = [], canvas.distinct_colours(len(lines))
    for at, (line, colour) in enumerate(zip(lines, colours, strict=True)):
        read = ~np.isnan(line.y)
        # A policy that never ends may be worth minus infinity, which leaves a break in the line.
        x, y = line.x[read], np.where(np.isinf(line.y), np.nan, line.y)[read]
        style: Any = {"marker": "o", "markersize": 4 if len(x) <= 12 else 1.5}
        drawn += ax.plot(x, y, _DASHES[at // 4 % 4 * (len(lines) > 8)], color=colour, **style)
        if line.low is not None and line.high is not None:
            ax.fill_between(x, line.low[read], line.high[read], color=colour, alpha=0.2, lw=0)
    if len(lines) > 1 or (lines and lines[0].name):
        beside: Any = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if len(lines) > 6 else {}
        names = [canvas.text(line.name, 60) for line in lines[:_MOST_NAMED]]
        ax.legend(drawn[:_MOST_NAMED], names, frameon=False, fontsize="small", **beside)
    broken = any(np.isinf(line.y).any() for line in lines)
    why = "\nA line breaks where a policy never ends" * broken
    ax.set_title(canvas.text(title, 70) + why, fontsize="medium")
    return ax
