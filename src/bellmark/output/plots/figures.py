"""The pictures that suit each result, as whole figures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.output.of_runs import exact_answer
from bellmark.output.plots import advice, graphs, learning, maps, ranges, states
from bellmark.output.view import has_states, kind, layout_view, scale_of, view_of

FORMATS = ("png", "svg", "pdf")
Panel = Callable[..., Any]
"""Draws on the axes that it is given as `ax`."""


def figure(result: Any) -> Figure:
    """The pictures that suit `result`, side by side."""
    if not (found := panels(result)):
        raise ModelError(
            f"There is no picture of {result!r}. Draw a solution, a run, a study, advice, "
            "a sensitivity, a map or a small model."
        )
    grid = getattr(getattr(result, "mdp", None), "grid", None)
    return figure_of(found, stacked=grid is not None and grid.cells.shape[1] > 2 * len(grid.cells))


def save(result: Any, path: PathLike) -> None:
    """Write `figure(result)` in the format that `path` ends with: .png, .svg or .pdf."""
    if (ending := Path(path).suffix.lower()[1:]) not in FORMATS:
        raise ModelError(f"Cannot tell the format of {path}. End it with .png, .svg or .pdf.")
    drawn = figure(result)
    with atomic_write(path) as file:
        drawn.savefig(file, format=ending, dpi=140, bbox_inches="tight")


def figure_of(found: list[Panel], stacked: bool = False) -> Figure:
    columns = 1 if stacked else min(2, len(found))
    rows = -(-len(found) // columns)
    # A figure made without pyplot needs no screen, and is safe in any thread.
    made = Figure((12 if stacked or columns > 1 else 7.5, 4.4 * rows), layout="constrained")
    for number, panel in enumerate(found, start=1):
        panel(ax=made.add_subplot(rows, columns, number))
    return made


def panels(result: Any, with_maps: bool = True) -> list[Panel]:
    """`with_maps=False` is for a page that draws the values on a map by itself."""
    match kind(result):
        case "MDP" if result.grid is not None:
            return [partial(states.values, layout_view(result))] * with_maps
        case "MDP":
            return [partial(graphs.graph, result)] * graphs.fits(result)
        case "Solution":
            return _solution(result, with_maps)
        case "Evaluation" if result.exact:
            return [partial(states.values, result)] * (with_maps or result.mdp.grid is None)
        case "Sensitivity":
            return [partial(ranges.sensitivity, result)]
        case "Advice":
            return [partial(advice.evidence, result), partial(advice.worth, result)]
        case "Run":
            return _run(result, with_maps)
        case "Study":
            return _study(result)
    return []


def _solution(best: Any, with_maps: bool) -> list[Panel]:
    mdp, found = best.mdp, [partial(states.values, best)]
    if mdp.grid is not None:
        triangles = [partial(maps.q_values, best)] * (max(mdp.grid.cells.shape) <= 12)
        return [*found * with_maps, *triangles]
    small = len(mdp.states) <= 8 and len(mdp.transitions.reward) <= 40
    return [*found, partial(graphs.graph if small else states.policy, best)]


def _run(run: Any, with_maps: bool) -> list[Panel]:
    found: list[Panel] = []
    if has_states(run):
        learned = view_of(run)
        exact = exact_answer(run) if isinstance(run.problem, MDP) else None
        views = [learned] if exact is None else [exact, learned]
        if with_maps or learned.grid is None:
            found += [partial(states.values, view, scale=scale_of(*views)) for view in views]
    return found if found and isinstance(run.problem, Log) else found + _over_time(run)


def _study(study: Any) -> list[Panel]:
    varied = learning.numeric_settings(study)
    widest = max(varied, key=varied.__getitem__, default=None)
    if widest is None or varied[widest] < 3:
        return _over_time(study)
    return [partial(learning.settings, study, widest), partial(learning.curves, study)]


def _over_time(result: Any) -> list[Panel]:
    measures = dict.fromkeys([learning.default_measure(result), learning.earned_measure(result)])
    return [partial(learning.curves, result, measure=measure) for measure in measures]
