"""The mazes that come with Bellmark, and reading others from text."""

import os
import re
from pathlib import Path

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike

MAX_CELLS, MAX_GHOSTS, MAX_CHARACTERS = 10_000, 20, 1_000_000

LAYOUTS = {
    "tiny": """
        %%%%%%%
        %P   .%
        % %%% %
        %.  G %
        %%%%%%%
        """,
    "small": """
        %%%%%%%%%%%
        %o...%....%
        %.%%...%%.%
        %....%..G.%
        %.%%...%%.%
        %P...%....%
        %%%%%%%%%%%
        """,
    "medium": """
        %%%%%%%%%%%%%%%%%%%%
        %.......%..%......o%
        %.%%%.%......%.%%%.%
        %.....%%%..%%%.....%
        %%%.%...%GG%...%.%%%
        %...%.%.%%%%.%.%...%
        %.%%%.%......%.%%%.%
        %.....%%.%%.%%.....%
        %.%.%....P.....%.%.%
        %o....%%....%%.....%
        %%%%%%%%%%%%%%%%%%%%
        """,
    "large": """
        %%%%%%%%%%%%%%%%%%%%%%%%%%%
        %o......%.........%......o%
        %.%%%%%.%.%%%.%%%.%.%%%%%.%
        %.....%.............%.....%
        %%%.%.%.%%%%% %%%%%.%.%.%%%
        %...%...% G G G G %...%...%
        %.%%%%%.% %%%%%%% %.%%%%%.%
        %.......           .......%
        %.%%%.%%%.%%%%%%%.%%%.%%%.%
        %...%.%......%......%.%...%
        %%%.%.%.%%%%.%.%%%%.%.%.%%%
        %............P............%
        %.%%%%%.%.%%%%%%%.%.%%%%%.%
        %o......%.........%......o%
        %%%%%%%%%%%%%%%%%%%%%%%%%%%
        """,
}

_STRANGE = re.compile(r"[^%.oPG ]")
# Some layouts number their ghosts, and text copied from a page may have unbreakable spaces.
_SYNONYMS = str.maketrans({**dict.fromkeys("1234", "G"), "\xa0": " "})


def read_layout(source: PathLike) -> tuple[str, str]:
    """From a name, text or path: a walled rectangle of `%.oPG` and spaces, and what to call it."""
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"A layout is a maze's name, its text or a path, not {source!r}.")
    if isinstance(source, str) and source in LAYOUTS:
        return _tidied(LAYOUTS[source], source), source
    if isinstance(source, str) and ("\n" in source or source.startswith("%")):
        return _tidied(source, "the layout"), "custom"
    try:
        with Path(source).open(encoding="utf-8") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ModelError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        raise ModelError(
            f"Cannot read the maze {os.fspath(source)!r}: {getattr(error, 'strerror', error)}. "
            f"Give a file, a layout's text, or one of {', '.join(LAYOUTS)}."
        ) from error
    return _tidied(text, os.fspath(source)), Path(source).name


def _tidied(text: str, name: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise ModelError(f"There are over {MAX_CHARACTERS:,} characters in {name}. Shrink it.")
    lines = text.removeprefix("\ufeff").translate(_SYNONYMS).splitlines()
    rows = {number: row for number, line in enumerate(lines, start=1) if (row := line.strip())}
    if not rows:
        raise ModelError(f"There is no maze in {name}. Draw one with % . o P and G.")
    top, bottom = min(rows), max(rows)
    for number, row in rows.items():
        place = f"In {name}, line {number}"
        if strange := _STRANGE.search(row):
            raise ModelError(
                f"{place} has {strange[0]!r}. Write % (wall), . (food), o (capsule), "
                "P (player), G (ghost) or a space."
            )
        if set(row if number in (top, bottom) else row[0] + row[-1]) != {"%"}:
            raise ModelError(f"{place} leaves a gap in the outer wall. Close it with %.")
        if len(row) != len(rows[top]):
            raise ModelError(
                f"{place} is {len(row)} wide but line {top} is {len(rows[top])}. "
                "Make every row the same width."
            )
    layout = "\n".join(rows.values())
    _check_contents(layout, name)
    return layout


def _check_contents(layout: str, name: str) -> None:
    if layout.count("P") != 1:
        raise ModelError(f"There are {layout.count('P')} players in {name}. Write exactly one P.")
    if "." not in layout:
        raise ModelError(f"There is no food in {name}, so no way to win. Add a dot.")
    if sum(map(layout.count, ".oPG ")) > MAX_CELLS or layout.count("G") > MAX_GHOSTS:
        raise ModelError(
            f"A maze may have up to {MAX_CELLS:,} open cells and {MAX_GHOSTS} ghosts, "
            f"and {name} has more. Use a smaller one."
        )
    stride = layout.index("\n") + 1
    unreached, frontier = list(layout), [layout.index("P")]
    while frontier:
        here = frontier.pop()
        if unreached[here] != "%":
            unreached[here] = "%"
            frontier += here - stride, here + 1, here + stride, here - 1
    if "." in unreached:
        row, column = divmod(unreached.index("."), stride)
        raise ModelError(
            f"In {name}, the player cannot reach the food in row {row + 1}, column {column + 1}. "
            "Open a wall, or remove the food."
        )
