"""The columns of a table or log that hold measures, durations, rates and stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bellmark.base.arrays import number_keys
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.objective import Settings, states_objective
from bellmark.model.terms.measures import DURATION, measure_names
from bellmark.model.terms.stages import check_stage_size
from bellmark.model.terms.staging import AtStage
from bellmark.sources.reader.columns import (
    ACCRUING,
    MEASURE,
    RATES,
    Columns,
    FileKind,
    header_for,
    plain,
)
from bellmark.sources.reader.sheet import Sheet, is_blank
from bellmark.sources.reader.values import are_flags, distinct, flags, numbers
from bellmark.states.labels import Labels


def names_in(kind: FileKind, settings: Settings) -> tuple[str, ...]:
    """The measures that have columns. With rates, the durations follow from those."""
    names = measure_names(settings.get("measures"), settings.get("duration"))
    return tuple(name for name in names if name != DURATION or kind.name != RATES.name)


def with_measures(
    kind: FileKind, columns: Columns, settings: Settings, headers: Sequence[str]
) -> tuple[FileKind, Columns]:
    """`kind` and `columns` with a role for each measure, and for the rate at which it accrues."""
    given, own = dict(columns), dict[str, Any]()
    for name in names_in(kind, settings):
        header = name if name in kind.roles else given.pop(name, name)
        if kind.name == RATES.name and (accruing := header_for(f"{header}_rate", headers)):
            own[ACCRUING + name] = accruing
        if ACCRUING + name not in own or header_for(str(header), headers):
            own[MEASURE + name] = header
    if header := given.pop(DURATION, None):
        raise ModelError(Remedy("Name the column of durations with {duration}.", duration=header))
    return replace(kind, optional=(*kind.optional, *own)), given | own


def read_amounts(sheet: Sheet, roles: Sequence[str]) -> np.ndarray:
    """A column of numbers for each role: NaN where a cell is blank, and 0 if there is no column."""
    amounts = np.zeros((len(sheet), len(roles)))
    for column, role in zip(amounts.T, roles, strict=True):
        if role not in sheet.roles:
            continue
        if are_flags(cells := sheet.column(at := sheet.roles[role][0])):  # as in a column `late`
            column[:] = np.where(is_blank(cells), np.nan, flags(sheet, role))
        else:
            values, reported = numbers(sheet, at)
            column[:] = np.where(reported, 0, values)
    return amounts


def durations_matter(settings: Settings, columns: Columns) -> bool:
    """Whether the time that steps take would change the answer, and the user has not said."""
    fades = settings.get("discount") not in (None, 0, 1) and settings.get("horizon") != 1
    return bool(fades or settings.get("average")) and not (
        settings.get("duration") or DURATION in columns
    )


def ask_about_durations(sheet: Sheet, where: str = "") -> None:
    for header in [name for name in sheet.spare.values() if DURATION in plain(name)][:1]:
        sheet.refuse(
            f"the column {header!r} may be the time that each step takes.",
            Remedy(
                "If so, {}give {duration}, and results are per unit of time. If every step is to "
                "count alike, give {columns}.",
                where,
                duration=header,
                columns={DURATION: None},
            ),
        )


def read_stages(sheet: Sheet, state: np.ndarray, settings: Settings) -> tuple[Any, int]:
    """Each row's stage from 0, with -1 for every stage, and how many there are; or None and 0.

    Where each state belongs to one stage, the column says no more than the state does.
    """
    if "stage" not in sheet.roles:
        return None, 0
    code, horizon = distinct(sheet.column(sheet.roles["stage"][0]))[0], settings.get("horizon")
    one_of_its = np.zeros(state.max(initial=0) + 2, code.dtype)
    one_of_its[state] = code
    if (one_of_its[state] == code).all() and settings.get("final_values") is None:
        return None, 0
    stage, header = numbers(sheet, sheet.roles["stage"][0])[0], sheet.header("stage")
    given = np.unique(stage[~np.isnan(stage)])
    if not len(given):
        return None, 0
    count = len(given)
    if given[0] not in (0, 1) or (np.diff(given) != 1).any():
        problem = f"the {header} must count 0, 1, 2 and so on, or from 1, with none left out."
    elif states_objective(settings) and horizon != count:
        problem = f"the column {header!r} counts {count:,} stages, which need that horizon."
    else:
        return np.where(np.isnan(stage), -1, stage - given[0]).astype(np.int64), count
    ways = "For a model that depends on the stage, give {horizon}. Otherwise give {columns}."
    sheet.refuse(problem, Remedy(ways, horizon=count, columns={"stage": None}))
    return np.where(np.isnan(stage), -1, given.searchsorted(stage)), count


def read_accruing(
    sheet: Sheet, names: Sequence[str], row: np.ndarray, first: np.ndarray
) -> np.ndarray:
    """Each pair's reward and measures for a unit of time. `row` is that of each outcome, or -1."""
    roles = ["reward_rate", *(ACCRUING + name for name in names)]
    given = np.pad(read_amounts(sheet, roles), [(0, 1), (0, 0)])[row]
    stated = np.fmax.reduceat(given, first[:-1]) if len(given) else given
    differs = ~np.isnan(given) & (given != np.repeat(stated, np.diff(first), axis=0))
    for at in np.flatnonzero(differs.any(axis=0) | np.isnan(stated).any(axis=0)):
        sheet.fault(
            np.append(row[differs[:, at]], row[first[:-1][np.isnan(stated[:, at])]]),
            f"the {sheet.header(roles[at])} must be one number for each state and action, since it "
            "accrues whichever event comes next.",
        )
    return np.nan_to_num(stated, posinf=np.inf, neginf=-np.inf)


def by_stage(actions: Labels, rows: dict[str, Any], stages: int) -> tuple[Labels, Any, np.ndarray]:
    """With an action for each stage, and a row for all stages repeated; and each row's origin."""
    stage = rows.pop("stage")
    check_stage_size(stages, every := int(np.sum(stage < 0)))
    origin = np.append(np.flatnonzero(stage >= 0), np.repeat(np.flatnonzero(stage < 0), stages))
    rows = {name: column[origin] for name, column in rows.items()}
    stage = np.append(stage[stage >= 0], np.tile(np.arange(stages), every))
    keys, rows["action"] = number_keys(stage * len(actions) + rows["action"])
    labels = Labels(
        AtStage(actions[key % len(actions)], key // len(actions)) for key in keys.tolist()
    )
    return labels, rows, origin
