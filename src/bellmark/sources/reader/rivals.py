"""Columns of a model that have no role, though their headers say that they change the answer."""

import re

import numpy as np

from bellmark.base.messages import Remedy
from bellmark.model.terms.measures import DURATION
from bellmark.sources.reader.columns import RATES, TABLE, plain, role_of
from bellmark.sources.reader.numerals import loose_numbers
from bellmark.sources.reader.sheet import Sheet

_SAMPLE = 200
_GAINS = ("reward", "profit", "payoff", "revenue", "income")
_MONEY = {*_GAINS, "cost", "penalty"}
_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")
# `years` is a length of time, where `year` or `timestamp` is a date.
_LENGTH = re.compile(f"({'|'.join(_UNITS)})s|(sojourn|holding|waiting|^)time(?!st)")


def ask_about_rivals(sheet: Sheet, table: Sheet) -> None:
    """`sheet` is the transition `table`, or the rewards that go with it."""
    given, rates = table.reading.columns or {}, "rate" in table.roles
    amounts = _amounts(sheet)
    netted = _terms_of_reward(sheet, amounts)
    is_net = "reward" in sheet.roles and "profit" in _words(sheet.header("reward"))
    answered = {plain(name) for name in given if not given[name]}
    for at, header in sheet.spare.items():
        words, role = _words(header), role_of(header, RATES) or role_of(header, TABLE)
        # That the reward's column was chosen, or is a profit, leaves open what accrues with time.
        told = (given.get("reward") or is_net) and not (rates or role == "reward_rate")
        if at not in amounts or {plain(header), plain(role or header)} & answered:
            continue
        if words & _MONEY:
            if told or at in netted or not sheet.roles.keys() & {"reward", "reward_rate"}:
                continue
            meaning, way = "part of the reward", _for_money(header, rates and sheet is table)
        elif role == "rate" and sheet is table and not (rates or "probability" in given):
            meaning = "the rate of each event"
            way = Remedy("If so, give {columns}.", columns={"probability": None})
        elif role == "stage":
            meaning = "the stage"
            way = Remedy("Only a table of probabilities, with its own rewards, can have stages.")
        elif rates and DURATION in words:
            meaning, way = "the time to each event", Remedy("If so, work it into the rates.")
        elif table.untimed and sheet is table and _is_length(header):
            meaning = "the time that each step takes"
            way = Remedy("If so, give {duration}.", duration=header)
        else:
            continue
        aside = Remedy("To leave it out, give {columns}.", columns={header: None})
        sheet.refuse(f"the column {header!r} may be {meaning}.", way, aside)


def refuse_mixed_senses(sheet: Sheet) -> None:
    """What an event pays and what accrues are added up, so neither can be the other's opposite."""
    roles = ("reward", "reward_rate")
    if sheet.costs and all(map(sheet.roles.get, roles)):
        headers = {role: sheet.header(role) for role in roles}
        unnamed = headers.keys() - (sheet.reading.columns or {}).keys()
        if any(_words(headers[role]) & {*_GAINS} for role in unnamed):
            sheet.refuse(
                "{!r} and {!r} are added up, but only one holds costs.".format(*headers.values()),
                Remedy("Change the sign and the header of one, so that both are of a kind."),
            )


def _for_money(header: str, may_accrue: bool) -> Remedy:
    if may_accrue:
        ways = "If it accrues with time, give {columns}. Otherwise add it into the reward's column."
        return Remedy(ways, columns={"reward_rate": header})
    ways = "If so, work it into the reward's column. To count it apart, name it in {measures}."
    return Remedy(ways, measures=...)


def _is_length(header: str) -> bool:
    """Whether it names a length of time. The word `duration` is asked about for logs too."""
    return bool(_LENGTH.search(plain(header))) and DURATION not in _words(header)


def _words(header: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", header)}


def _amounts(sheet: Sheet) -> dict[int, np.ndarray]:
    """The top of the reward's column and of each spare one, if they hold any numbers."""
    if not sheet.spare:
        return {}
    top = sheet.cells.body.head(_SAMPLE).collect()
    read = {
        at: loose_numbers(top[str(at)]) for at in (*sheet.spare, *sheet.roles.get("reward", ()))
    }
    return {at: each.fill_null(0).to_numpy() for at, each in read.items() if each.count()}


def _terms_of_reward(sheet: Sheet, amounts: dict[int, np.ndarray]) -> list[int]:
    """The columns whose sum or difference is the reward, as a profit is revenue less cost."""
    reward = amounts.get(sheet.roles.get("reward", [-1])[0])
    terms = [at for at in amounts if at in sheet.spare and _words(sheet.spare[at]) & _MONEY]
    if reward is None or not terms:
        return []
    matrix = np.column_stack([*(amounts[at] for at in terms), reward]).astype(np.float64)
    matrix = matrix[np.isfinite(matrix).all(axis=1)]
    signs = np.linalg.lstsq(matrix[:, :-1], matrix[:, -1])[0].round().clip(-1, 1)
    adds_up = np.allclose(matrix[:, :-1] @ signs, matrix[:, -1])
    return [at for at, sign in zip(terms, signs, strict=True) if adds_up and sign]
