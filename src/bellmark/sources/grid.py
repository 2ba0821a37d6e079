"""Models given as maps."""

import ast
import contextlib
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError, brief, check_number
from bellmark.base.files import PathLike
from bellmark.base.messages import Remedy
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.grid import DIRECTIONS, Grid
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.model.transitions import Transitions
from bellmark.states.labels import Labels

Rows = Sequence[str] | Sequence[Sequence[Any]] | np.ndarray
_Symbols = dict[str, tuple[int, float]]

MAX_CELLS = 25_000_000

_OPEN, _START, _WALL, _EXIT = range(4)
_SYMBOLS = {
    ".": (_OPEN, 0.0),
    "S": (_START, 0.0),
    "#": (_WALL, 0.0),
    "F": (_OPEN, 0.0),
    "H": (_EXIT, 0.0),
    "G": (_EXIT, 1.0),
}
_OTHER_SYMBOLS = Remedy("or say what yours are, as in {symbols}.", symbols={"0": ".", "1": "#"})
_LIST = re.compile(r"\s*\[\s*[\[(\"']")
_MOVES = len(DIRECTIONS)


def from_grid(
    text_or_path: PathLike | Rows,
    noise: float = 0.2,
    step_reward: float = -0.04,
    *,
    symbols: Mapping[Any, str | float] | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model from a map, by default at discount 1.

    Cells are separated by spaces: `.` is open, `#` a wall, `S` a start, and a number an exit,
    whose one action pays that number and ends the episode. FrozenLake's `SFHG` rows are read too.
    A move pays `step_reward`, and slips to each side with probability `noise / 2`.
    A state is `(x, y)`, with `(1, 1)` at the bottom left.

    `text_or_path` may also be a list of rows. `symbols` says what a map's own symbols stand for.

    >>> maze = bm.from_grid([[2, 0, 0], [1, 1, 3]], symbols={0: ".", 1: "#", 2: "S", 3: +10})
    >>> bm.solve(maze).action((3, 2))
    'south'
    """
    noise = check_number("noise", noise, 0, 1)
    step_reward = check_number("step_reward", step_reward)
    own = _own_symbols(symbols)
    kinds, payments = _parse(*_rows_of(text_or_path, own), own)
    row, column = np.nonzero(kinds != _WALL)
    if not len(row):
        raise ModelError("The map has only walls. Add an open cell.")
    cells = np.full(kinds.shape, -1, np.int32)
    cells[row, column] = here = np.arange(len(row), dtype=np.int32)
    states = Labels(np.column_stack([column + 1, len(kinds) - row])).named(("x", "y"))

    walled = np.pad(cells, 1, constant_values=-1)
    ahead = np.column_stack([walled[row + 1 - y, column + 1 + x] for x, y in DIRECTIONS.values()])
    ahead = np.where(ahead < 0, here[:, None], ahead)
    # Each cell gets all five actions; those that it lacks have no outcomes, and so are dropped.
    is_exit = kinds[row, column] == _EXIT
    _refuse_mostly_exits(is_exit, ahead)
    slips = [(move + turn) % _MOVES for move in range(_MOVES) for turn in (0, -1, 1)]
    present = np.column_stack([~is_exit] * len(slips) + [is_exit])

    def outcomes(moving: object, exiting: object, dtype: type) -> np.ndarray:
        table: np.ndarray = np.empty(present.shape, dtype)
        table[:, :-1], table[:, -1] = moving, exiting
        return table[present]

    raw = Transitions(
        offsets(np.column_stack([3 * ~is_exit] * _MOVES + [is_exit]).ravel()),
        outcomes(ahead[:, slips], here, np.int32),
        outcomes([1 - noise, noise / 2, noise / 2] * _MOVES, 1, np.float64),
        outcomes(step_reward, payments[row, column], np.float64),
        outcomes(False, True, np.bool_),
    )
    actions = Labels([*DIRECTIONS, "exit"])
    choices = Choices.of(
        states, actions, np.repeat(here, len(actions)), np.tile(np.arange(len(actions)), len(here))
    )
    mdp = build_mdp(
        choices,
        raw,
        with_defaults(settings, {"discount": 1}),
        grid=Grid(cells, (*DIRECTIONS, None)),
    )
    starts = kinds[row, column] == _START
    return mdp.starting(starts) if starts.any() and settings.get("start") is None else mdp


def _refuse_mostly_exits(is_exit: np.ndarray, ahead: np.ndarray) -> None:
    """Where numbers stand for walls or open cells, most of the map can never be entered."""
    entered = ~is_exit
    entered[ahead[~is_exit]] = True
    if 2 * np.count_nonzero(entered) < len(entered):
        raise ModelError(
            "A number on a map is an exit, and most of this map is exits that no open cell "
            "touches. Write . for an open cell, # for a wall and S for the start,",
            _OTHER_SYMBOLS,
        )


def looks_like_a_map(text: str) -> bool:
    """Whether each of the first lines of `text` is mostly cells, and some are not numbers."""
    try:
        rows = list(islice(filter(None, _split(text, {})), 50))
    except ModelError:
        return False
    cells = all(2 * sum(_cell(token) is not None for token in row) >= len(row) for row in rows)
    # Between commas, letters and numbers alone are more likely a table with no header.
    drawn = {".", "#"} if re.search("[,;]", text) and not _LIST.match(text) else _SYMBOLS.keys()
    return cells and any(token.upper() in drawn for row in rows for token in row)


def _own_symbols(given: Any) -> _Symbols:
    if not isinstance(given, Mapping | None):
        raise ModelError("symbols is a mapping. Leave it out,", _OTHER_SYMBOLS)
    own = {}
    for symbol, meaning in (given or {}).items():
        if (cell := _cell(str(meaning))) is None:
            raise ModelError(
                f"The symbol {brief(symbol)} cannot stand for {brief(meaning)}. "
                "Give . (open), # (wall), S (start) or a number (exit)."
            )
        own[_token(symbol)] = cell
    return own


def _rows_of(source: Any, own: _Symbols) -> tuple[Iterable[list[str]], str]:
    """The cells on each of the map's lines, and what to call it in messages."""
    if not isinstance(source, str | os.PathLike):
        return _listed(source, own), "the map"
    if isinstance(source, str) and ("\n" in source or not _names_a_file(source, own)):
        return _split(source, own), "the map"
    try:
        text = Path(source).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise ModelError(f"Cannot read {source!r}: {error}. Save the map as UTF-8 text.") from error
    return _split(text, own), os.fspath(source)


def _names_a_file(line: str, own: _Symbols) -> bool:
    """A single line is a map if at least half of it reads as cells, and otherwise a path."""
    tokens = _tokens(line, own)
    cells = sum(token in own or _cell(token) is not None for token in tokens)
    return not _LIST.match(line) and ("/" in line or 2 * cells < len(tokens))


def _split(text: str, own: _Symbols) -> Iterable[list[str]]:
    if not _LIST.match(text):
        return _listed(text.splitlines(), own)
    try:
        return _listed(ast.literal_eval(text.strip()), own)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ModelError('Cannot read the map as a list of rows, such as ["S.", "#G"].') from None


def _listed(rows: Any, own: _Symbols) -> Iterable[list[str]]:
    rows = rows.to_numpy() if hasattr(rows, "to_numpy") else rows
    rows = rows.tolist() if hasattr(rows, "tolist") else rows
    if not isinstance(rows, list | tuple) or not all(map(np.iterable, rows)):
        raise ModelError(f"A map is a text, a path or a list of rows, not {brief(rows)}.")
    if " " in own and all(isinstance(row, str) for row in rows):  # editors trim the ends of lines
        width = max(map(len, rows), default=0)
        return (list(row.ljust(width)) if row else [] for row in rows)
    return (_tokens(row, own) if isinstance(row, str) else list(map(_token, row)) for row in rows)


def _tokens(line: str, own: _Symbols) -> list[str]:
    tokens = line.split()
    for mark in ";,":  # as a spreadsheet saves it
        if mark not in own and all(each.endswith(mark) for each in tokens[:-1]) and mark in line:
            tokens = [each.strip(' \t"') for each in line.rstrip(f" {mark}").split(mark)]
            tokens = tokens if any(tokens) else []
            break
    packed = len(tokens) == 1 and tokens[0] not in own
    packed = packed and all(each in own or each.upper() in _SYMBOLS for each in set(tokens[0]))
    return list(tokens[0]) if packed else tokens


def _token(cell: Any) -> str:
    """A cell as text, with a number written in one way only."""
    text = unicodedata.normalize("NFKC", cell.decode() if isinstance(cell, bytes) else str(cell))
    with contextlib.suppress(ValueError):
        return repr(float(cell if isinstance(cell, bool) else text)).removesuffix(".0")
    return text


def _cell(token: str) -> tuple[int, float] | None:
    if token.upper() in _SYMBOLS:
        return _SYMBOLS[token.upper()]
    try:
        payment = float(token.replace("−", "-"))
    except ValueError:
        return None
    return (_EXIT, payment) if math.isfinite(payment) else None


def _parse(lines: Iterable[list[str]], name: str, own: _Symbols) -> tuple[np.ndarray, np.ndarray]:
    """The kind of each cell, and what each exit pays."""
    rows: list[list[int]] = []
    codes: dict[str, int] = {}
    for number, tokens in enumerate(lines, start=1):
        if not tokens:
            continue
        for token in sorted(set(tokens) - codes.keys(), key=tokens.index):
            if _token(token) not in own and _cell(token) is None:
                raise ModelError(
                    f"In {name}, line {number}, cell {tokens.index(token) + 1} is {token[:20]!r}. "
                    "Write . (open), # (wall), S (start) or a number (exit), separated by spaces,",
                    _OTHER_SYMBOLS,
                )
            codes[token] = len(codes)
        if rows and len(tokens) != len(rows[0]):
            raise ModelError(
                f"In {name}, line {number} has {len(tokens)} cells but the first row has "
                f"{len(rows[0])}. Give every row the same number, filling with # for walls."
            )
        rows.append(list(map(codes.__getitem__, tokens)))
        if len(rows) * len(tokens) > MAX_CELLS:
            raise ModelError(f"There are over {MAX_CELLS:,} cells in {name}. Use a smaller map.")
    if not rows:
        raise ModelError(f"There are no cells in {name}. Write a row such as 'S . +1'.")
    kinds, payments = np.array([own.get(_token(token)) or _cell(token) for token in codes]).T
    layout = np.array(rows)
    return kinds.astype(np.int8)[layout], payments[layout]
