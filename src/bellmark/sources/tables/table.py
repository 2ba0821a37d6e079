"""Models given as a table of outcomes."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.build import build_mdp
from bellmark.model.endings import slips
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings
from bellmark.model.terms.stages import StagedRows, build_staged, check_stage_size
from bellmark.model.terms.timing import for_rates
from bellmark.sources.reader.cells import Cells
from bellmark.sources.reader.columns import (
    RATES,
    TABLE,
    Columns,
    listed_names,
    plain,
    role_of,
)
from bellmark.sources.reader.formats.matrices import by_next_state
from bellmark.sources.reader.loading import open_source
from bellmark.sources.reader.rivals import ask_about_rivals, refuse_mixed_senses
from bellmark.sources.reader.sheet import Findings, Reading, Sheet, settings_for
from bellmark.sources.rewards import open_beside
from bellmark.sources.tables.outcomes import Outcomes, read_table
from bellmark.states.labels import Labels


def from_table(
    source: Any,
    *,
    columns: Columns | None = None,
    rewards: Any = None,
    terminal: Iterable[Hashable] | Callable[[Any], bool] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    **settings: Unpack[Settings],
) -> MDP:
    """A model from rows of `state, action, next_state, probability, reward[, terminated]`.

    `source` is a data frame or the path of a CSV, TSV, xlsx, Parquet or JSON file. It may instead
    have a column for each next state, or a sheet for each action, or be a dictionary of outcomes,
    `P[state][action]`. `columns` maps our names to its own. `rewards` is a second source, with a
    reward for leaving or entering each state, or per pair or transition.

    `sheet`, `encoding` and `decimal` (the mark, "." or ",") settle what the file leaves open.
    A state with no rows of its own is terminal, but one that looks like a slip for
    another must be listed in `terminal`.

    `measures` and `duration` name further columns. A `rate` column in place of the probability
    makes time continuous, and a `stage` column gives each stage its own rows.

    >>> bm.from_table("examples/machine.csv", discount=0.95).actions("worn")
    ('run', 'repair', 'replace')
    """
    reading, findings = Reading(columns, sheet, encoding, decimal), Findings()
    cells = open_source(source, [TABLE, RATES], reading)
    opened, settings = open_table(cells, reading, rewards, findings, settings)
    table = read_table(opened, rewards, terminal, settings)
    findings.settle()
    if table.stages:
        return _staged(table, {**settings, "horizon": table.stages})
    declared = table.choices.states.take(np.flatnonzero(table.declared))
    rates = "rate" in opened.roles
    model = build_mdp(table.choices, table.raw, settings, terminal=declared, rates=rates)
    return model if settings.get("start") is not None else model.starting(table.start)


def open_table(
    cells: Cells, reading: Reading, rewards: Any, findings: Findings, given: Settings
) -> tuple[Sheet, Settings]:
    """Its columns by role, and the settings that it and `given` come to."""
    columns, settings = reading.columns or {}, settings_for(cells, given)
    if has_rates(cells, columns):
        sheet = open_beside(rewards, cells, RATES, reading, findings, settings)
        settings = for_rates(settings)
        refuse_mixed_senses(sheet)
    else:
        cells = by_next_state(cells, columns)
        sheet = open_beside(rewards, cells, TABLE, reading, findings, settings)
    ask_about_rivals(sheet, sheet)
    return sheet, settings


def has_rates(cells: Cells, columns: Columns) -> bool:
    """Whether a column of rates stands in place of the probabilities."""
    taken = {plain(name) for names in columns.values() for name in listed_names(names)}
    headers = [name for name in cells.headers or [] if plain(name) not in taken]
    found = {role_of(name, kind) for name in headers for kind in (TABLE, RATES)} - columns.keys()
    found |= {*filter(columns.get, columns)}
    return "rate" in found and "probability" not in found


def _staged(table: Outcomes, settings: Settings) -> MDP:
    choices, raw, last = table.choices, table.raw, table.stages - 1
    for slip in slips(choices, raw, table.declared):
        raise ModelError(slip)
    labels, stages = zip(*choices.actions, strict=True)
    actions, stage = Labels(dict.fromkeys(labels)), np.array(stages)[choices.pair_action]
    action = actions.positions(labels)[choices.pair_action]
    check_stage_size(table.stages, len(choices.states))
    known = np.zeros((table.stages, len(choices.states)), np.bool_)
    known[stage, choices.pair_state] = True
    # With no rows, a state is terminal unless only the last stage leads to it and goes on there.
    early = raw.terminated | np.repeat(stage < last, np.diff(raw.first))
    ends = table.declared | (np.bincount(raw.next_state, early, len(choices.states)) > 0)
    rows = StagedRows(choices.states, actions, stage, choices.pair_state, action, raw)
    model = build_staged(rows, known | (table.terminal & ends), settings)
    return model if settings.get("start") is not None else model.starting(table.start)
