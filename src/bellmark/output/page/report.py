"""`report`: one HTML page that needs nothing beside it."""

import base64
import hashlib
import io
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from bellmark.base.files import PathLike, atomic_write
from bellmark.model.result import View
from bellmark.output.maps import scale_of
from bellmark.output.page import markup
from bellmark.output.plots.figures import charts_of, figure_of, panels
from bellmark.output.plots.planes import Focus
from bellmark.output.summary import REPORT_ROWS, Summary, summarize

_MOST_FRAMES, _CELLS_IN_FRAMES, _FEWEST_FRAMES = 100, 20_000, 16


def report(result: Any, path: PathLike, *, summary: Summary | None = None, **focus: Any) -> None:
    """Write a page about any result. For a map, a slider replays the values as they were found.

    `summary` takes the place of `summarize(result)`. `x`, `y` and `where` are as for
    `plot.values`.
    """
    summary = summary or summarize(result, REPORT_ROWS)
    top, rest = markup.findings(summary, _replay(result, summary.maps)), markup.details(summary)
    pictures = f'<div style="{markup.ROW}">{"".join(_pictures(result, Focus(**focus)))}</div>'
    # A few rows say more than their pictures do, and many rows say less.
    brief = sum(len(table.rows) for table in summary.tables) <= 25
    assets = files("bellmark.output.page")
    script = assets.joinpath("page.js").read_text("utf-8")
    page = Template(assets.joinpath("page.html").read_text("utf-8")).substitute(
        title=markup.text(summary.title),
        content=top + (rest + pictures if brief else pictures + rest),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_write(path) as file:
        file.write(page.encode())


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
