"""What a log says of each choice: the actions on offer, and the chance of the one taken."""

import re
from typing import Any

import numpy as np

from bellmark.base.errors import brief
from bellmark.base.messages import Remedy
from bellmark.sources.reader.sheet import Sheet
from bellmark.sources.reader.spelling import respelled
from bellmark.sources.reader.values import distinct, numbers
from bellmark.states.labels import Labels, hashable

_SURE, _DOUBT = 6.0, 3.0  # in standard errors
_FEWEST_OWNERS = 20


def read_offers(sheet: Sheet, actions: Labels | None = None) -> tuple[list[list[Any]], np.ndarray]:
    """The different lists of actions on offer, and each row's position among them (-1 if blank).

    The actions are spelled as in `actions`, where that is clear.
    """
    at = sheet.roles["available"][0]
    codes, cells = distinct(sheet.column(at))
    offers = [_listed(cell, actions) for cell in cells.to_list()]
    names = Labels(dict.fromkeys(each for offer in offers for each in offer))
    known = names if actions is None else actions
    positions, spelled = respelled(np.arange(len(names)), names, known)
    written = dict(zip(names, spelled.take(positions), strict=True))
    return [[written[each] for each in offer] for offer in offers], codes


def _listed(cell: Any, actions: Labels | None) -> list[Any]:
    if isinstance(cell, list):
        return list(map(hashable, cell))
    if isinstance(cell, float) and cell.is_integer():
        return [int(cell)]
    text = str(cell).strip()
    if "|" not in text and (inner := re.fullmatch(r"\[(.*)\]", text)):  # as a list is printed
        names = ["".join(each) for each in re.findall(r"'(.*?)'|\"(.*?)\"|([^,\s]+)", inner[1])]
    else:
        names = [name.strip() for name in text.strip('"').split("|")]
    numbered = actions is None or all(isinstance(each, int) for each in actions)
    return [int(n) if numbered and re.fullmatch(r"0|-?[1-9]\d*", n) else n for n in names if n]


def read_available(
    sheet: Sheet, actions: Labels, action: np.ndarray, rows: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """`actions` with any that were never taken, and whether each was on offer in each of `rows`."""
    offers, codes = read_offers(sheet, actions)
    actions = Labels(dict.fromkeys([*actions, *(each for offer in offers for each in offer)]))
    table = np.zeros((len(offers) + 1, len(actions)), np.bool_)
    for at, offer in enumerate(offers):
        table[at, list(map(actions.position, offer))] = True
    available, header = table[codes[rows]], sheet.header("available")
    sheet.fault(
        rows[~table[codes[rows], action]],
        f"the action taken is not among those listed in {header!r}.",
        Remedy("List them as in a|b, or give {columns}.", columns={"available": None}),
    )
    return actions, available


def read_propensity(
    sheet: Sheet, actions: Labels, action: np.ndarray, rows: np.ndarray, owner: np.ndarray | None
) -> np.ndarray:
    """The chance of the action taken in each of `rows`."""
    chance, reported = (each[rows] for each in numbers(sheet, sheet.roles["propensity"][0]))
    header, sound = sheet.header("propensity"), (chance > 0) & (chance <= 1)
    aside = Remedy("Mend it, or give {columns}.", columns={"propensity": None})
    sheet.fault(
        rows[~sound & ~reported],
        f"the {header} must be the chance of the action taken: above 0, and at most 1.",
        aside,
    )
    if len(actions) == 2 and sound.all() and (chance < 1).all():
        owner = np.arange(len(rows)) if owner is None else owner.clip(0)
        for at in range(2) if owner.max() >= _FEWEST_OWNERS else ():
            own, other = (_misfit((action == at) / each, owner) for each in (chance, 1 - chance))
            if own > _SURE and other < _DOUBT:
                sheet.refuse(
                    f"{header!r} seems to be the chance of {brief(actions[1 - at])} on every row. "
                    f"Where {brief(actions[at])} was taken, it must be 1 minus that.",
                    aside,
                )
    return chance


def _misfit(weights: np.ndarray, owner: np.ndarray) -> float:
    """Rows weighted by their true chances count as many as there are. How far off are these?"""
    excess = np.bincount(owner, weights - 1)
    return abs(excess.sum()) / max(np.sqrt(excess @ excess), 1)
