"""An account of how a file was understood, with all of its faults."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass, field
from operator import eq
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.endings import slips
from bellmark.model.log import Log
from bellmark.model.objective import Settings, states_objective
from bellmark.sources.logs.endings import Ends
from bellmark.sources.logs.log import Meaning, read_log
from bellmark.sources.logs.rows import Timing
from bellmark.sources.reader.cells import Cells
from bellmark.sources.reader.columns import LOG, RATES, TABLE, Columns, assign, role_of
from bellmark.sources.reader.formats.matrices import by_next_state
from bellmark.sources.reader.loading import open_source
from bellmark.sources.reader.numerals import loose_numbers
from bellmark.sources.reader.sheet import Findings, Reading, is_blank, settings_for
from bellmark.sources.reader.states import Bins
from bellmark.sources.rewards import open_beside
from bellmark.sources.tables.outcomes import Outcomes, read_table
from bellmark.sources.tables.table import has_rates, open_table
from bellmark.states.labels import Labels

Kind = Literal["table", "log"]

KINDS = (
    "Bellmark reads a transition table (state, action, next_state, probability, reward) or a log "
    "(state, action, reward) from CSV, TSV, xlsx, Parquet or JSON, a map (. # S and numbers) from "
    "text, and the files that it saves."
)
_TABULAR = (".csv", ".tsv", ".xlsx", ".parquet")
_SHOWN, _THIN = 12, 5


@dataclass
class Account:
    """How a source was understood. Print it, or take `to_dict()` for JSON."""

    source: str
    kind: Kind | None = None
    rows: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    """For each role, the columns that play it."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Counts, and lists of the first few labels."""
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "ok": self.ok}

    def __str__(self) -> str:
        kind = {"table": "a transition table", "log": "a log", None: "not understood"}[self.kind]
        lines = [f"{self.source}: {kind}" + f" of {self.rows:,} rows" * bool(self.rows)]
        columns = {role: ", ".join(map(repr, names)) for role, names in self.columns.items()}
        contents = "Contents" if self.ok else "Contents, leaving out any faulty rows"
        for title, entries in (("Columns", columns), (contents, self._contents())):
            width = max(map(len, entries), default=0)
            lines += [f"\n{title}"] * bool(entries)
            lines += [f"  {name:{width}}  {text}" for name, text in entries.items()]
        for title, texts in (("Notes", self.notes), ("Faults", self.faults)):
            lines += [f"\n{title}"] * bool(texts) + [f"  {text}" for text in texts]
        return "\n".join(lines + ["\nNo faults."] * self.ok)

    def _contents(self) -> dict[str, str]:
        contents = {}
        for name, fact in self.facts.items():
            if isinstance(fact, dict):
                labels = [*map(repr, fact["first"]), *["..."] * (fact["count"] > _SHOWN)]
                text = f"{fact['count']:,}" + f": {', '.join(labels)}" * bool(labels)
            else:
                text = f"{fact:,}"
            contents[name.replace("_", " ")] = text
        return contents

    def __repr__(self) -> str:
        return str(self)


def check(
    source: Any,
    kind: Kind | None = None,
    *,
    columns: Columns | None = None,
    rewards: Any = None,
    bins: Bins | None = None,
    ends: Ends | None = None,
    terminal: Iterable[Hashable] | None = None,
    timing: Timing | None = None,
    reset_rows: bool | None = None,
    exact_labels: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    **settings: Unpack[Settings],
) -> Account:
    """Read `source` as `from_table` or `from_log` would, and say what it holds.

    It lists a file's faults where those functions raise them. It needs no objective, but takes
    one, since what is asked about a log depends on it. `kind` is "table" or "log", and is told from
    the columns unless it is given.

    `columns`, `rewards`, `terminal`, `sheet`, `encoding` and `decimal` are as in both functions.
    `bins`, `ends`, `timing`, `reset_rows`, `exact_labels` and `day_first` are as in `from_log`.

    >>> print(bm.check("examples/machine.csv"))
    examples/machine.csv: a transition table of 16 rows
    ...
    No faults.
    """
    if kind not in (None, "table", "log"):
        raise ModelError(f"kind is 'table' or 'log', not {kind!r}.")
    reading = Reading(columns, sheet, encoding, decimal, day_first)
    meaning = Meaning(bins, ends, terminal, timing, reset_rows, exact_labels, rewards)
    findings = Findings()
    account = Account(str(source)[:200], kind, notes=findings.notes, faults=findings.faults)
    try:
        cells = open_any(source, reading)
        account.source = cells.name
        account.kind = kind or kind_of(cells, reading)
        if account.kind == "table":
            opened, settings = open_table(cells, reading, rewards, findings, settings)
        else:
            settings = settings_for(cells, settings)
            opened = open_beside(rewards, cells, LOG, reading, findings, settings)
        account.rows = len(opened)
        account.columns = {
            role: [opened.headers[at] for at in positions]
            for role, positions in opened.roles.items()
        }
        minimize = settings.get("minimize")
        if minimize is None and opened.costs:
            costs = f"{opened.header(opened.costs)!r} seems to hold costs."
            opened.note(costs, Remedy("Give {minimize}.", minimize=True))
            minimize = True
        if account.kind == "table":
            table = read_table(opened, rewards, terminal, {**settings, "minimize": minimize})
            account.facts = _table_facts(table)
            if not findings.faults:
                findings.faults += slips(table.choices, table.raw, table.declared)
        elif log := read_log(opened, meaning, _with_objective(settings, minimize)):
            account.facts = _log_facts(log)
            if not findings.faults:
                log.check_endings(valuing=False)
            if not (log.terminated.any() or log.objective.one_step):
                opened.note(
                    "nothing ends: every episode is taken as cut off.",
                    Remedy("If their last rows are endings, give {ends}.", ends="terminated"),
                )
    except ModelError as error:
        findings.faults.append(error.message)
    if findings.unlisted:
        findings.faults.append(f"There are {findings.unlisted:,} more faults of these kinds.")
    return account


def _with_objective(settings: Settings, minimize: bool | None) -> Settings:
    """With none given, a discount stands in for any objective that links a log's rows."""
    stand_in: Settings = {} if states_objective(settings) else {"discount": 0.5}
    return {**settings, **stand_in, "minimize": minimize}


def open_any(source: Any, reading: Reading) -> Cells:
    """The cells of a transition table or a log, before it is known which."""
    try:
        return open_source(source, [TABLE, LOG, RATES], reading)
    except ModelError as error:
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path is None or not path.is_file() or path.suffix.lower() in _TABULAR:
            raise
        raise ModelError(f"{source} may be of no known kind.", KINDS, "\n", error.message) from None


def kind_of(cells: Cells, reading: Reading) -> Kind:
    """Whether these are a transition table or a log, going by their columns."""
    given = reading.columns or {}
    cells = by_next_state(cells, given)
    roles = {role_of(name, kind) for name in cells.headers or [] for kind in (TABLE, LOG)}
    roles = {role for role in roles | set(given) if role and given.get(role, role)}
    if cells.headers is None and not given and _could_be_table(cells):
        return "table"
    if "action" not in roles and len(roles) < 2:
        begins = f", and begins with {brief(cells.headers)[1:-1]}" * bool(cells.headers)
        raise ModelError(
            f"{cells.name} is of no known kind{begins}.",
            KINDS,
            Remedy(
                "If it is one of those, name its columns with {columns}.", columns={"state": ...}
            ),
        )
    weighted = "probability" in roles or (has_rates(cells, given) and not _follows_on(cells, given))
    return "table" if weighted and not roles & {"episode", "step", "time"} else "log"


def _follows_on(cells: Cells, columns: Columns) -> bool:
    """Whether the rows lack next states, or mostly begin where the last led, as a log's do."""
    try:
        roles = assign(cells.headers or [], RATES, {}, cells.name, [])
    except ModelError:
        return "rate" not in columns and "next_state" not in columns
    rows = cells.body.head(200).collect()
    here, ahead = (rows.select(map(str, roles[role])).rows() for role in ("state", "next_state"))
    return len(rows) > 20 and np.mean(list(map(eq, here[1:], ahead))) > 0.8


def _could_be_table(cells: Cells) -> bool:
    """With no header, its first row must be whole, and most chances and rewards must be numbers."""
    sample = cells.body.head(50).collect()
    filled = [column for column in sample if not is_blank(column).all()]
    if len(filled) not in TABLE.unheaded or any(is_blank(column)[0] for column in filled):
        return False
    return all(2 * loose_numbers(column).null_count() <= len(column) for column in filled[3:5])


def _some(labels: Labels, mask: np.ndarray | None = None) -> dict[str, Any]:
    positions = np.arange(len(labels)) if mask is None else np.flatnonzero(mask)
    first = labels.take(positions[:_SHOWN])
    plain = [each if isinstance(each, int | float | tuple) else str(each) for each in first]
    return {"count": len(positions), "first": plain}


def _table_facts(table: Outcomes) -> dict[str, Any]:
    choices, raw, possible = table.choices, table.raw, table.raw.probability != 0
    reached = np.bincount(raw.next_state[possible], minlength=len(choices.states)) > 0
    return {
        "states": _some(choices.states),
        "actions": _some(choices.actions),
        "terminal_states": _some(choices.states, table.terminal),
        "states_never_reached": _some(choices.states, ~reached),
        "state_action_pairs": int(np.logical_or.reduceat(possible, raw.first[:-1]).sum()),
    }


def _log_facts(log: Log) -> dict[str, Any]:
    choices, visits = log.choices, np.bincount(log.pair)
    idle = choices.counts == 0
    ending = np.isin(np.arange(len(idle)), log.next_state[log.terminated])
    return {
        "steps": len(log),
        "episodes": log.episodes,
        "episodes_that_end": int(log.terminated.sum()),
        "episodes_cut_off": int(log.truncated.sum()),
        "states": _some(choices.states),
        "actions": _some(choices.actions),
        "terminal_states": _some(choices.states, idle & ending),
        "states_with_no_sequel": _some(choices.states, idle & ~ending),
        "states_with_one_action_tried": _some(choices.states, choices.counts == 1),
        "pairs_seen": choices.pair_count,
        f"pairs_seen_under_{_THIN}_times": int((visits < _THIN).sum()),
        "pairs_never_seen": int((~idle).sum()) * len(choices.actions) - choices.pair_count,
    }
