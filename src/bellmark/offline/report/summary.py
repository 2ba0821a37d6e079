"""Advice as a person reads it, in the log's own column names."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import number_keys
from bellmark.base.charts import Comparison, Line, Lines
from bellmark.base.interval import Interval
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Chart, Description, ResultTable
from bellmark.offline.model import KEEP
from bellmark.offline.report.cases import part_names, percent
from bellmark.offline.report.segments import Segment, find_segments
from bellmark.states.parts import Part

_MOST_ROWS, _BANDS = 20_000, 12
_AS_NOW = "(as now)"
_MODELS = {"table": "a table", "smooth": "smooth curves", "trees": "trees and smooth curves"}


class Briefing:
    """Of an `Advice`. That for a table goes state by state, and any other by groups of cases."""

    def __init__(self, advice: Any) -> None:
        self.advice, self.log, self.cases = advice, advice.log, advice.cases
        self.actions, self.changes = self.log.choices.actions, bool(len(self.cases.changed_states))
        self.by_state = isinstance(advice.policy, TablePolicy) and bool(self.log.state_space.parts)

    def describe(self) -> Description:
        advice, costs = self.advice, self.log.objective.minimize
        noun = "Cost" if costs else "Value"
        facts = {"Verdict": advice.verdict, f"{noun} of current practice": str(advice.logged_value)}
        notes = ["The log does not show that any change would be better."]
        if self.changes:
            facts[f"{noun} if followed"] = str(advice.value)
            facts["Saving" if costs else "Improvement"] = str(advice.improvement)
            notes = [
                "The advantage is what one use of the advised action gains over current practice, "
                "and the evidence is that in standard errors."
            ]
            if advice.improvement.low <= 0:
                notes.append("The interval includes 0: a gain is expected, but it is not shown.")
        for name, now in advice.logged_measures.items():
            facts[f"Measure {words.label(name)} now"] = str(now)
            if self.changes:
                facts[f"Measure {words.label(name)} if followed"] = str(advice.measures[name])
        if advice.overlap is not None:
            facts["Overlap"] = f"{percent(advice.overlap)} of cases have a tried alternative"
        facts["Model"] = _MODELS[advice.model]
        if advice.model != "table":
            facts["Columns that matter"] = words.some(advice.columns_used, 12) or "none"
        if others := [name for name in self._needed if name not in advice.columns_used]:
            facts["Others that it needs"] = words.some(others, 12)
        known = "state" if self.log.propensity is None else "state, or the propensity,"
        notes.append(f"This assumes that the logged {known} holds all that drove the decisions.")
        table = self._states_to_read() if self.by_state else self._segments_to_read()
        return Description("Advice", self.log.facts() | facts, {"": table}, notes)

    @property
    def _needed(self) -> list[str]:
        """The columns that a new case must have. Some only tell what the practice is."""
        names = part_names(self.log.state_space)
        return [names[at] for at in getattr(self.advice.policy, "needed", ())]

    def charts(self) -> list[Chart]:
        advice, costs = self.advice, self.log.objective.minimize
        charts: list[Chart] = [self._evidence()]
        if sizes := advice.importance:
            names = [words.label(name, 30) for name in sizes]
            measure = "how far it moves the values (a standard deviation)"
            charts.append(Comparison("Columns that matter", measure, names, list(sizes.values())))
        worth = {"current practice": advice.logged_value}
        worth |= {"if followed": advice.value} if self.changes else {}
        charts.append(_intervals("From the start", "cost" if costs else "value", worth))
        if self.changes:
            gain = {"if followed": advice.improvement}
            measure = "saving" if costs else "improvement"
            charts.append(_intervals("Over current practice", measure, gain, baseline=0.0))
        return charts + ([] if self.by_state else self._along_a_column())

    def _evidence(self) -> Comparison:
        """What each change gains or, if there is none, how many rows there were to go by."""
        table = self._states if self.by_state else self._segments
        if self.changes:
            table = table.take(np.flatnonzero(table["advised_action"][1] != KEEP))
        if self.by_state:
            names = [words.label(state, 24) for state in self.log.states.take(table["state"][1])]
            for at, stage in enumerate(table.get("stage", ())):
                names[at] += f", stage {stage}"
        else:
            names = [where.replace(", ", ",\n") for where in table["where"]]
        if not self.changes or not names:
            title = "The cases" if self.changes else "No change is advised"
            return Comparison(title, "visits in the log", names, table["visits"])
        for at, action in enumerate(self.actions.take(table["advised_action"][1])):
            names[at] += f": {words.label(action, 20)}"
            names[at] += f" ({words.sizes(visit=table['visits'][at])})" * self.by_state
        gains, errors = table["advantage"], 1.96 * table["advantage"] / table["evidence"]
        ends = list(zip(gains - errors, gains + errors, strict=True))
        measure = "gain of one use over current practice, with 95% bars"
        return Comparison("Advised changes", measure, names, gains, ends, baseline=0.0)

    @cached_property
    def _states(self) -> ResultTable:
        """The changes, best supported first, and then the rest by their visits."""
        table = self.advice.tabulate()
        return table.take(np.lexsort((-table["visits"], -table["evidence"])))

    def _states_to_read(self) -> ResultTable:
        table = ResultTable(self._states)
        del table["advice"]
        table["advised_action"] = (self._named(at) for at in table["advised_action"][1])
        table["usual_action"] = map(self._named, table["usual_action"][1], table.pop("usual_share"))
        table |= {name: map(words.rounded, table[name]) for name in ("advantage", "evidence")}
        return table

    @cached_property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Some of the log's rows, and the position of each among the cases."""
        log, cases = self.log, self.cases
        rows = np.random.default_rng(0).permutation(len(log))[:_MOST_ROWS]
        own, listed = [log.state[rows]], [cases.state]
        if cases.stage is not None:
            own.append(log.step_numbers[rows] % self.advice.policy.stages)
            listed.append(cases.stage)
        if cases.offered is not None:
            own += list(log.available[rows].T)
            listed += list(cases.offered.T)
        keys = np.zeros(len(rows) + len(cases.state), np.int64)
        for column in map(np.append, own, listed):
            keys = number_keys(keys * (int(column.max()) + 1) + column)[1].astype(np.int64)
        position = np.zeros(keys.max() + 1, np.int64)
        position[keys[len(rows) :]] = np.arange(len(cases.state))
        return rows, position[keys[: len(rows)]]

    @cached_property
    def _columns(self) -> list[tuple[Part, np.ndarray]]:
        """Those that the advice may depend on, in `_rows`, from the most important."""
        space, cases, at = self.log.state_space, self.cases, self._rows[1]
        names, matrix = part_names(space), self.log.states.matrix[cases.state[at]]
        columns = [
            (dataclasses.replace(space.parts[n], name=names[n]), matrix[:, n].astype(float))
            for n in getattr(self.advice.policy, "needed", ())
        ]
        if cases.stage is not None:
            columns.append((Part("stage", "integer"), 1.0 * cases.stage[at]))
        for action, flags in zip(
            self.actions, () if cases.offered is None else cases.offered.T, strict=False
        ):
            columns.append(
                (Part.category(str(action), ("not on offer", "on offer")), 1.0 * flags[at])
            )
        return columns

    @cached_property
    def _segments(self) -> ResultTable:
        found = find_segments(self._columns, self.cases.action[self._rows[1]])
        rows = sorted(map(self._summed_up, found), key=lambda row: -row["share"])
        table = ResultTable({name: np.array([row[name] for row in rows]) for name in rows[0]})
        table["advised_action"] = self.actions, table["advised_action"]
        return table

    def _summed_up(self, segment: Segment) -> dict[str, Any]:
        rows, at = (each[segment.rows] for each in self._rows)
        advised, done = np.bincount(self.cases.action[at] + 1), np.bincount(self.log.action[rows])
        own = at[self.cases.action[at] == advised.argmax() - 1]
        advantage = evidence = np.nan
        if advised.argmax():
            advantage = self.cases.advantage[own].mean()
            evidence = advantage / np.mean(self.cases.advantage[own] / self.cases.evidence[own])
        return {
            "where": segment.where,
            "share": len(rows) / len(self._rows[0]),
            "visits": round(len(rows) / len(self._rows[0]) * len(self.log)),
            "advised_action": advised.argmax() - 1,
            "advised_share": advised.max() / len(rows),
            "usual_action": done.argmax(),
            "usual_share": done.max() / len(rows),
            "advantage": advantage,
            "evidence": evidence,
        }

    def _segments_to_read(self) -> ResultTable:
        table = self._segments
        return ResultTable(
            where=table["where"].tolist(),
            cases=map(percent, table["share"]),
            advised_action=map(self._named, table["advised_action"][1], table["advised_share"]),
            usual_action=map(self._named, table["usual_action"], table["usual_share"]),
            **{name: map(words.rounded, table[name]) for name in ("advantage", "evidence")},
        )

    def _named(self, action: int, share: float | None = None) -> Any:
        if action == KEEP:
            mostly = f"as now ({percent(share)})" if share and share < 1 else _AS_NOW
            return "" if share == 0 else mostly
        name = self.actions[action]
        return name if share is None else f"{words.label(name, 40)} ({percent(share)})"

    def _along_a_column(self) -> list[Chart]:
        """How often each action is and would be taken, along the number that matters most."""
        rows, at = self._rows
        done = self.log.action[rows]
        advised = np.where(self.cases.action[at] == KEEP, done, self.cases.action[at])
        shown = np.sort(np.argsort(-np.bincount(np.append(done, advised)))[:6])
        found = []
        for part, values in self._columns:
            known = np.isfinite(values)
            if part.kind == "category" or len(np.unique(values[known])) < 3:
                continue
            edges = np.quantile(values[known], np.linspace(0, 1, _BANDS + 1)[1:-1])
            band = np.searchsorted(edges, values[known])
            # Ties can leave a band with few rows, whose shares would be noise.
            full = np.flatnonzero(np.bincount(band) >= len(band) / _BANDS / 2)
            band = np.searchsorted(full[1:], band, side="right")
            x, *means = (
                np.bincount(band, each[known]) / np.bincount(band)
                for each in (values, *(taken == a for taken in (done, advised) for a in shown))
            )
            shares = np.reshape(means, (2, len(shown), -1))
            found.append((shares[1].var(axis=1).sum(), part.name, x, shares))
        if not found:
            return []
        _, name, x, shares = max(found, key=lambda each: each[0])
        labels = [words.label(action, 30) for action in self.actions.take(shown)]
        return [
            Lines(
                title,
                words.label(name, 30),
                "share of cases",
                list(map(Line, labels, [x] * len(ys), ys)),
                y_range=(0, 1),
            )
            for title, ys in zip(
                ("Current practice", "If followed")[: 1 + self.changes], shares, strict=False
            )
        ]


def _intervals(
    title: str, measure: str, named: dict[str, Interval], baseline: float | None = None
) -> Comparison:
    values, ends = [e.estimate for e in named.values()], [(e.low, e.high) for e in named.values()]
    return Comparison(f"{title}, with 95% bars", measure, list(named), values, ends, baseline)
