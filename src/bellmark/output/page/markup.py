"""Summaries as HTML. Every string is escaped here. Styles are inline, which notebooks keep."""

import base64
import io
from collections.abc import Sequence
from html import escape

import numpy as np

from bellmark.base import words
from bellmark.model.result import View
from bellmark.output.colours import WALL, Scale, css, ink_on
from bellmark.output.maps import Board, scale_of, value_format, value_text
from bellmark.output.summary import Excerpt, Summary

_NUMBERED, _ARROWED, _PIXELS = 16, 40, 400  # the longest side of a map, for each kind of detail
_WIDTH = 440
ROW = "display:flex;flex-wrap:wrap;gap:16px 32px;margin:12px 0"


def fragment(summary: Summary) -> str:
    return f"<div><strong>{text(summary.title)}</strong>{findings(summary)}{details(summary)}</div>"


def findings(summary: Summary, maps: str | None = None) -> str:
    """The facts, maps and notes. `maps` takes the place of the summary's own."""
    facts = "".join(
        f'<tr><th style="text-align:left">{text(name)}</th>'
        f'<td style="text-align:left">{text(fact)}</td></tr>'
        for name, fact in summary.facts.items()
    )
    parts = [f'<table class="facts">{facts}</table>', maps or side_by_side(summary.maps)]
    parts += [f'<p class="note">{text(note)}</p>' for note in summary.notes]
    return "".join(parts)


def details(summary: Summary) -> str:
    """The tables, and the working."""
    parts = list(map(table, summary.tables))
    if working := summary.working:
        lines = "\n".join(map(text, working.notes))
        inner = f"{side_by_side(working.maps)}{details(working)}<pre>{lines}</pre>"
        parts.append(f"<details><summary>The working</summary>{inner}</details>")
    return "".join(parts)


def text(plain: str) -> str:
    return escape(words.inert(plain))


def table(listing: Excerpt) -> str:
    sides = ["right" if numeric else "left" for numeric in listing.numeric]

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(sides, cells, strict=True)
        inner = (f'<{tag} style="text-align:{side}">{text(cell)}</{tag}>' for side, cell in pairs)
        return f"<tr>{''.join(inner)}</tr>"

    title = f"<h3>{text(listing.title)}</h3>" * bool(listing.title)
    rest = f'<p class="more">{listing.left_out}</p>' * bool(listing.left_out)
    head, rows = row("th", listing.header), "".join(row("td", each) for each in listing.rows)
    return f'{title}<div class="listing"><table><thead>{head}</thead>{rows}</table></div>{rest}'


def side_by_side(views: list[View]) -> str:
    if not views:
        return ""
    scale = scale_of(*views)
    return f'<div style="{ROW}">{"".join(drawn_map(view, scale) for view in views)}</div>'


def drawn_map(view: View, scale: Scale) -> str:
    """A map under its title: as SVG with values or arrows, or as a bitmap if it is large."""
    board = Board(view)
    drawn = _bitmap(board, scale) if max(board.cells.shape) > _ARROWED else _squares(board, scale)
    key = f'<div class="more">{scale.key}</div>' * (max(board.cells.shape) > _NUMBERED)
    title = f'<div class="caption" style="margin-bottom:4px">{text(board.title)}</div>'
    return f'<div style="max-width:100%">{title}{drawn}{key}</div>'


def _squares(board: Board, scale: Scale) -> str:
    (rows, columns), colours = board.cells.shape, scale.rgb(board.values)
    numbered = max(rows, columns) <= _NUMBERED
    spec, shapes = value_format(scale, 4 if columns <= 8 else 3), []
    for (row, column), position in np.ndenumerate(board.cells):
        x, y, fill = 50 * column, 50 * row, WALL if position < 0 else colours[position]
        shapes.append(f'<path d="M{x + 1} {y + 1}h48v48h-48z" fill="{css(fill)}"/>')
        if position < 0:
            continue
        at = f'<text x="{x + 25}" fill="{ink_on(colours[position])}"'
        mark, value = board.mark(position), board.values[position]
        if numbered:
            shown = value_text(value, spec)
            size = 12 if len(shown) < 7 else 9
            shapes.append(f'{at} y="{y + 22}" font-size="{size}">{shown}</text>')
            shapes.append(f'{at} y="{y + 39}">{"S " * board.is_start(position)}{mark}</text>')
        else:
            shapes.append(f'{at} y="{y + 38}" font-size="40">{mark}</text>')
    width = min(76 * columns, max(_WIDTH, (48 if numbered else 20) * columns))
    return (
        f'<svg role="img" aria-label="{text(board.title)}" width="{width}" style="max-width:100%" '
        f'viewBox="0 0 {50 * columns} {50 * rows}" text-anchor="middle" font-size="13" '
        f'font-family="system-ui,sans-serif">{"".join(shapes)}</svg>'
    )


def _bitmap(board: Board, scale: Scale) -> str:
    from PIL import Image

    picture = Image.fromarray(board.pixels(scale, board.block_for(_PIXELS, _PIXELS)))
    data = io.BytesIO()
    picture.save(data, "png")
    width = max(40, _WIDTH * picture.width // max(picture.size))
    return image(data.getvalue(), board.title, f"width:{width}px;image-rendering:pixelated")


def image(png: bytes, description: str, style: str) -> str:
    source = "data:image/png;base64," + base64.b64encode(png).decode()
    return f'<img alt="{text(description)}" style="max-width:100%;{style}" src="{source}">'
