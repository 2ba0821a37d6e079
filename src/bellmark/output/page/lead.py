"""What a manager reads first: what to do, what it comes to, and what it gains over a baseline."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import BellmarkError, ModelError, check_count
from bellmark.base.interval import Interval
from bellmark.base.messages import Remedy
from bellmark.model.log import Log
from bellmark.model.objective import Objective
from bellmark.model.policies.policy import Policy
from bellmark.model.result import ResultTable
from bellmark.model.terms.measures import measure_facts
from bellmark.planning.limits.solution import LimitedSolution
from bellmark.planning.solution import Solution
from bellmark.rules.rule import Rule
from bellmark.rules.shorten import MAX_LEAVES, rule
from bellmark.studies.evaluate import evaluate

LEAVES = 4
"""As many cases as fit on a slide."""
_MOST_SHORTENED = 200_000  # states times stages, for which a rule takes seconds


@dataclass
class Lead:
    rule: Rule | None = None
    headline: str = ""
    """The gain over the baseline, in a sentence."""
    outcomes: ResultTable = field(default_factory=ResultTable)
    notes: list[str] = field(default_factory=list)


def problem_of(result: Any) -> Any:
    found = (getattr(result, name, None) for name in ("mdp", "problem", "log"))
    return next((each for each in found if each is not None), None)


def lead_of(result: Any, against: Any, problem: Any = None, leaves: int = LEAVES) -> Lead | None:
    """None where there is no more to say than the result's own summary does."""
    leaves = check_count("leaves", leaves, 0, MAX_LEAVES)
    problem = problem_of(result) if problem is None else problem
    short = result if isinstance(result, Rule) else _shortened(result, leaves)
    if against is not None:
        _check_comparable(result, problem)
    elif short is None and not (isinstance(result, Solution) and result.measures):
        return None
    shown: dict[str, Any] = {} if short is None else {"This rule": short}
    if short is None or (short is not result and short.gap):
        shown["The best policy" if isinstance(result, Solution) else "This policy"] = result
    objective, limits = (
        (result if problem is None else problem).objective,
        getattr(result, "limits", ()),
    )
    lead = Lead(short, notes=_notes(result, short, objective))
    if against is not None:
        shown = {name: evaluate(problem, each, against=against) for name, each in shown.items()}
        first = next(iter(shown.values()))
        lead.headline = _headline(next(iter(shown)), first.improvement, first.baseline, objective)
        shown["The baseline"] = baseline = evaluate(problem, against)
        if broken := [x.measure for x in limits if not x.is_kept(baseline.measures.get(x.measure))]:
            lead.headline += f" The baseline breaks the limit on {words.some(broken, 3)}."
        if isinstance(problem, Log) and short is not None and problem is short.problem:
            lead.notes.append("The rule was chosen on this same log, which flatters its gain.")
    lead.outcomes = _outcomes(shown, objective, limits)
    return lead


def _shortened(result: Any, leaves: int) -> Rule | None:
    """A map is its own picture. Where no rule is found, the table has to serve."""
    if not (leaves and isinstance(result, Solution)):
        return None
    rows = len((mdp := result.mdp).states) * (mdp.objective.horizon or 1)
    if mdp.stored and not mdp.grid and rows <= _MOST_SHORTENED:
        with contextlib.suppress(BellmarkError):
            return rule(mdp, result, leaves)
    return None


def _check_comparable(result: Any, problem: Any) -> None:
    if not isinstance(getattr(result, "policy", result), Policy):
        raise ModelError(
            f"A {type(result).__name__} has no policy to set against another.",
            Remedy("Leave out {against}.", against=...),
        )
    if problem is None:
        remedy = Remedy("Give it as {problem}.", problem=...)
        raise ModelError(
            "This policy does not hold the problem on which to compare it with another.",
            remedy.as_command("Find it again, with the same flags."),
        )


def _headline(subject: str, gain: Interval, baseline: Interval, objective: Objective) -> str:
    if np.isnan(gain.estimate):
        return f"{subject} cannot be compared with the baseline here."
    if gain.low == gain.high and abs(gain.estimate) <= 1e-9 * abs(baseline.estimate) < np.inf:
        return f"{subject} does just as well as the baseline."
    verb, is_more = (
        ("costs", gain.estimate < 0) if objective.minimize else ("earns", gain.estimate > 0)
    )
    size = abs(gain.estimate)
    share = f" ({size / baseline.estimate:.1%})" if 0 < baseline.estimate < np.inf else ""
    said = (
        f"{subject} {verb} {words.number(size, 4)}{share} {'more' if is_more else 'less'}"
        f"{_per(objective)} than the baseline."
    )
    unsure = gain.low < gain.high and 0 in gain
    return said + " The difference may be only chance." * unsure


def _per(objective: Objective) -> str:
    return f" per {objective.time_unit}" if objective.average else ""


def _notes(result: Any, short: Rule | None, objective: Objective) -> list[str]:
    notes = [*result.caveats] if isinstance(result, LimitedSolution) else []
    within = " that keeps the limits" * bool(getattr(result, "limits", ()))
    if short is not None and short.gap == 0 and short.against == "the optimum":
        notes.append(f"No policy{within} does better than this rule.")
    elif short is not None and short is not result:
        notes.append(f"The pictures and the table below show the best policy{within}.")
    elif short is not None and getattr(short.gap, "estimate", short.gap) > 0:
        cost = _number(short.gap, 4) + _per(objective)
        lots = ", and never drawing lots," * bool(short.limits)
        notes.append(f"Being this short{lots} costs {cost}, beside {short.against}.")
    for limit, price in zip(
        getattr(result, "limits", ()), getattr(result, "limit_prices", ()), strict=False
    ):
        if price:
            notes.append(
                f"At the margin, loosening the limit on {words.label(limit.measure)} is worth "
                f"{words.number(price, 4)}{_per(objective)} for each unit."
            )
    return notes


def _outcomes(shown: dict[str, Any], objective: Objective, limits: Any) -> ResultTable:
    """A column for each policy, and a row for the value, the gain and each measure."""
    names = [name for name in objective.measures if measure_facts({name: 0}, objective)]
    compared = "The baseline" in shown
    titles = [words.worth_name(objective)]
    titles += ["Saving" if objective.minimize else "Improvement"] * compared
    table = ResultTable({"": [*titles, *measure_facts(dict.fromkeys(names, 0), objective)]})
    for title, each in shown.items():
        cells = [_number(getattr(each, "interval", each.start_value))]
        if compared:
            cells.append(_number(each.improvement if each.baseline else None))
        for name in names:
            amount = each.measures.get(name)
            broken = any(x.measure == name and not x.is_kept(amount) for x in limits)
            cells.append(_number(amount) + ", outside the limit" * broken)
        table[title] = cells
    if limits:
        ranges = [" and ".join(x.range for x in limits if x.measure == name) for name in names]
        table["Limit"] = [""] * len(titles) + ranges
    return table


def _number(amount: Any, digits: int = 6) -> str:
    if isinstance(amount, Interval):
        return words.number(amount.estimate, digits) if amount.low == amount.high else str(amount)
    return "" if amount is None else words.number(amount, digits)
