"""Summaries in the terminal. All text goes in as `Text`, so none of it can act as markup."""

from collections.abc import Iterator

from rich import box
from rich.cells import cell_len
from rich.columns import Columns
from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from bellmark.base import words
from bellmark.model.result import View
from bellmark.output.maps import Board, scale_of
from bellmark.output.summary import Excerpt, Summary
from bellmark.output.terminal.maps import draw_map, fits

_GAP = 4
_LONGEST_BOXED = 500  # Rich lays out about 3,000 rows a second


def parts(summary: Summary, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
    blocks = [each for block in _blocks(summary, options.max_width) for each in ("", block)]
    for text, style, _ in console.render(Group(*blocks[1:]), options):
        yield Segment(words.encodable(text, options.encoding), style)


def _blocks(summary: Summary, width: int) -> Iterator[RenderableType]:
    if summary.working:
        yield from _blocks(summary.working, width)
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for name, fact in summary.facts.items():
        facts.add_row(_text(name), _text(fact))
    if summary.title:
        yield Group(_text(summary.title, "bold"), facts)
    if summary.maps:
        yield _maps(summary.maps, width)
    yield from map(_table, summary.tables)
    if summary.notes:
        yield Text("\n").join(map(_text, summary.notes))


def _maps(views: list[View], width: int) -> RenderableType:
    scale = scale_of(*views)
    if len(views) > 1 and not fits(Board(views[0]), width):
        width = (width - _GAP) // 2  # overviews shrink to fit, so they can always be side by side
    drawn = (
        Group(_text(view.title, "bold"), draw_map(Board(view), scale, width)) for view in views
    )
    return Columns(drawn, padding=(1, _GAP))


def _table(shown: Excerpt) -> RenderableType:
    title = [_text(shown.title, "bold")] if shown.title else []
    rest = [_text(f"{shown.left_out} (see --rows)", "dim")] if shown.left_out else []
    return Group(*title, (_boxed if len(shown.rows) <= _LONGEST_BOXED else _aligned)(shown), *rest)


def _boxed(shown: Excerpt) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, right in zip(shown.header, shown.numeric, strict=True):
        table.add_column(Text(name), justify="right" if right else "left", overflow="fold")
    for row in shown.rows:
        table.add_row(*map(Text, row))
    return table


def _aligned(shown: Excerpt) -> RenderableType:
    sizes = [max(map(cell_len, column)) for column in zip(shown.header, *shown.rows, strict=True)]
    specs = (f"{{:{'<>'[right]}{size}}}" for right, size in zip(shown.numeric, sizes, strict=True))
    line = "  ".join(specs) + "\n"
    return Segments([Segment(line.format(*row)) for row in [shown.header, *shown.rows]])


def _text(text: str, style: str = "") -> Text:
    return Text(words.inert(text), style)
