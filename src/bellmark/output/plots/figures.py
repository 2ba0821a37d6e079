"""The pictures that suit each result, as whole figures."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bellmark.base.charts import Comparison, Lines, Ranges
from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.model.mdp import MDP
from bellmark.model.result import Chart, Decisions, View, as_result
from bellmark.output.maps import scale_of
from bellmark.output.plots import graphs, lines, maps, rows, states
from bellmark.output.plots.planes import Focus

FORMATS = ("png", "svg", "pdf")
Panel = Callable[..., Any]
"""Draws on the axes that it is given as `ax`."""
_DRAW: dict[type, Panel] = {
    Lines: lines.draw_lines,
    Comparison: rows.draw_comparison,
    Ranges: rows.draw_ranges,
}


class NotebookFigure(Figure):
    """It shows as a picture even in a notebook where pyplot has not set that up."""

    def _repr_png_(self) -> bytes:
        self.savefig(data := io.BytesIO(), format="png")
        return data.getvalue()


def figure(result: Any, **focus: Any) -> Figure:
    """The pictures that suit `result`, side by side. `x`, `y` and `where` are as for `values`.

    >>> drawn = bm.plot.figure(bm.solve(bm.problems.grid_4x3()))
    """
    charts = charts_of(result, chosen := Focus(**focus))
    if not (found := panels(charts, chosen)):
        raise ModelError(
            f"There is no picture of {result!r}. Draw a solution, a run, a study, advice, "
            "a sensitivity, a map or a small model."
        )
    shapes = [each.grid.cells.shape for each in charts if isinstance(each, View) and each.grid]
    return figure_of(found, stacked=any(columns > 2 * rows for rows, columns in shapes))


def save(result: Any, path: PathLike, **focus: Any) -> None:
    """Write `figure(result)` in the format that `path` ends with: .png, .svg or .pdf.

    >>> bm.plot.save(bm.solve(bm.problems.grid_4x3()), "grid.png")
    """
    if (ending := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise ModelError(f"Cannot tell the format of {path}. End it with .png, .svg or .pdf.")
    drawn = figure(result, **focus)
    with atomic_write(path) as file:
        drawn.savefig(file, format=ending, dpi=140, bbox_inches="tight")


def figure_of(found: list[Panel], stacked: bool = False) -> Figure:
    columns = 1 if stacked else min(2, len(found))
    rows = -(-len(found) // columns)
    # A figure made without pyplot needs no screen, and is safe in any thread.
    made = NotebookFigure((12 if stacked or columns > 1 else 7.5, 4.4 * rows), layout="constrained")
    for number, panel in enumerate(found, start=1):
        panel(ax=made.add_subplot(rows, columns, number))
    return made


def charts_of(result: Any, focus: Focus) -> Sequence[Chart]:
    """A plane that is asked for is always drawn. A heat map of values has its policy beside it."""
    charts = list(as_result(result).charts())
    views = [chart for chart in charts if isinstance(chart, View)]
    if "stage" in (focus.x, focus.y):
        charts = list(views := [states.focused_view(result, focus)[0]])
    elif focus and not views:
        charts = (views := [result.view_at(focus.grid)]) + charts
    if (focus or len(views) == 1) and not any(isinstance(chart, Decisions) for chart in charts):
        view = views[-1]
        if view.pairs is not None and (focus or (view.choices.states.names[1:] and not view.grid)):
            charts.insert(charts.index(view) + 1, Decisions(view))
    return charts


def panels(charts: Sequence[Chart], focus: Focus, with_maps: bool = True) -> list[Panel]:
    """`with_maps=False` is for a page that draws the values on a map by itself."""
    views, found = [chart for chart in charts if isinstance(chart, View)], list[Panel]()
    for chart in charts:
        if isinstance(chart, View):
            drawn = partial(states.draw_values, chart, scale=scale_of(*views), focus=focus)
            found += [drawn] * bool(
                (with_maps or focus) if chart.grid else ~np.isnan(chart.values).all()
            )
        elif isinstance(chart, Decisions):
            found += [partial(draw, chart.view) for draw in _for_decisions(chart.view, focus)]
        else:
            found.append(partial(_DRAW[type(chart)], chart))
    return found


def _for_decisions(view: View, focus: Focus) -> list[Panel]:
    mdp, by_state = view.problem, partial(states.draw_policy, focus=focus)
    if focus and view.pairs is not None:
        return [by_state]
    if view.grid is not None:
        return [maps.draw_q_values] * (max(view.grid.cells.shape) <= 12)
    if view.pairs is None:
        return [graphs.draw_graph] * graphs.fits(mdp)
    whole = isinstance(mdp, MDP) and not mdp.staged
    small = whole and len(mdp.states) <= 8 and mdp.transition_count <= 40
    return [graphs.draw_graph if small else by_state]
