"""`report`: one HTML page that needs nothing beside it."""

import base64
import hashlib
import io
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.files import PathLike, atomic_write
from bellmark.model.mdp import MDP
from bellmark.model.policies.forms import as_policy
from bellmark.model.result import Description, ResultTable, View, as_result
from bellmark.output.maps import scale_of
from bellmark.output.page import markup
from bellmark.output.page.lead import LEAVES, Lead, lead_of, problem_of
from bellmark.output.plots.figures import charts_of, figure_of, panels
from bellmark.output.plots.planes import Focus
from bellmark.output.summary import REPORT_ROWS, Excerpt, Summary
from bellmark.planning.solution import Solution
from bellmark.planning.visits import states_in_use
from bellmark.rules.rule import Rule

_MOST_FRAMES, _CELLS_IN_FRAMES, _FEWEST_FRAMES = 100, 20_000, 16


def report(
    result: Any,
    path: PathLike,
    *,
    against: Any = None,
    problem: Any = None,
    leaves: int = LEAVES,
    title: str | None = None,
    **focus: Any,
) -> None:
    """Write a page about any result, which works offline and can be sent on.

    For a solution or a rule it leads with what to do and what that comes to. The method and the
    full table come after. For a map, a slider replays the values as they were found.

    Args:
        result: What to report on.
        path: The file to write.
        against: A baseline policy, such as today's. The page then leads with the gain over it.
        problem: Where to compare the two, if the result does not hold its own problem.
        leaves: The most cases in the rule that sums up a solution. With 0 there is none.
        title: The heading. By default it is the kind of result.
        **focus: `x`, `y` and `where`, as for `plot.values`.

    >>> bm.report(bm.solve(bm.problems.inventory()), "stock.html", against="random")
    """
    said, lead = as_result(result).describe(), lead_of(result, against, problem, leaves)
    said.title = said.title if title is None else str(title)
    write_page(result, path, said, lead, REPORT_ROWS, Focus(**focus))


def write_page(
    result: Any, path: PathLike, said: Description, lead: Lead | None, rows: int, focus: Focus
) -> None:
    if isinstance(result, Rule):  # the lead has its sentences
        views = [] if result.values is None else [result.view()]
        tables = {"": views[0].tabulate(to_read=True)} if views else {}
        said = replace(
            said, notes=words.stage_notes(result.objective) * len(views), tables=tables, views=views
        )
    said, apart = _with_unused_states_apart(result, said, rows)
    summary = Summary(said, rows)
    facts = markup.findings(summary, _replay(result, summary.maps))
    pictures = f'<div style="{markup.ROW}">{"".join(_pictures(result, focus))}</div>'
    rest = markup.details(summary) + apart
    if lead is not None:
        content = f"{_lead(lead)}{pictures}<h2>The method, and the details</h2>{facts}{rest}"
    else:
        # A few rows say more than their pictures do, and many rows say less.
        brief = sum(len(table.rows) for table in summary.tables) <= 25
        content = facts + (rest + pictures if brief else pictures + rest)
    assets = files("bellmark.output.page")
    script = assets.joinpath("page.js").read_text("utf-8")
    page = Template(assets.joinpath("page.html").read_text("utf-8")).substitute(
        title=markup.text(summary.title),
        content=content,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _lead(lead: Lead) -> str:
    parts = []
    if lead.rule is not None:
        lines = "".join(f"<p>{markup.text(each)}</p>" for each in lead.rule.sentences)
        parts += ["<h2>What to do</h2>", f'<div class="rule">{lines}</div>']
        parts += [f'<p class="more">{markup.text(each)}</p>' for each in lead.rule.caveats]
    parts.append("<h2>What it comes to</h2>")
    parts += [f'<p class="headline">{markup.text(lead.headline)}</p>'] * bool(lead.headline)
    parts.append(markup.table(Excerpt.of("", lead.outcomes, REPORT_ROWS)))
    return "".join(parts + [f"<p>{markup.text(note)}</p>" for note in lead.notes])


def _with_unused_states_apart(result: Any, said: Description, rows: int) -> tuple[Description, str]:
    """The description without their rows, and those rows folded away. Both are put in order."""
    mdp, (main, table) = problem_of(result), [("", ResultTable()), *said.tables.items()][-1]
    exact = isinstance(result, Solution | Rule) and isinstance(mdp, MDP) and mdp.stored
    if not exact or mdp.grid or not table:
        return said, ""
    used, settled = states_in_use(mdp, as_policy(result))
    order = np.lexsort((*mdp.states.matrix.T[::-1], mdp.states.plain))
    said = replace(said, tables=said.tables | {main: table.take(order[used[order]])})
    if used.all():
        return said, ""
    title = f"States that the policy never reaches{' once it has settled' * settled}"
    unused = markup.table(Excerpt.of("", table.take(order[~used[order]]), rows))
    return said, f"<details><summary>{title} ({np.sum(~used):,})</summary>{unused}</details>"


def _pictures(result: Any, focus: Focus) -> Iterator[str]:
    for panel in panels(charts_of(result, focus), focus, with_maps=False):
        figure, data = figure_of([panel]), io.BytesIO()
        figure.set_size_inches(6.4, 4.2)
        figure.savefig(data, format="png", dpi=160)
        ax = figure.axes[0]
        yield markup.image(data.getvalue(), f"{ax.get_title()} {ax.get_ylabel()}", "width:490px")


def _replay(result: Any, maps: list[View]) -> str | None:
    """The maps, with the last of them under a slider."""
    if not maps or len(history := result.history()) < 2:
        return None
    most = np.clip(_CELLS_IN_FRAMES // len(maps[-1].values), _FEWEST_FRAMES, _MOST_FRAMES)
    times = np.linspace(0, len(history) - 1, min(most, len(history))).round().astype(int)
    frames, scale, last = (history[time]() for time in times), scale_of(*maps), len(times) - 1
    boards = (
        f'<div class="frame"{" hidden" * (at < last)}>{markup.drawn_map(frame, scale)}</div>'
        for at, frame in enumerate(frames)
    )
    fixed = "".join(markup.drawn_map(view, scale) for view in maps[:-1])
    return (
        f'<div style="{markup.ROW}">{fixed}{"".join(boards)}</div>'
        '<div class="controls"><button id="play" type="button">Play</button>'
        f'<input id="time" type="range" aria-label="Time" max="{last}" value="{last}"></div>'
    )
