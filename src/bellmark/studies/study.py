"""The result of `compare`."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Line, Lines
from bellmark.base.errors import ModelError, counted
from bellmark.base.interval import Interval
from bellmark.learning.learn import learn
from bellmark.learning.learner import UNLIMITED, Job, Learner, Problem
from bellmark.learning.run import Run
from bellmark.learning.running.curve import earned_measure, rate
from bellmark.model.mdp import MDP
from bellmark.model.result import Chart, Description, Result, ResultTable, labelled
from bellmark.states.frames import frame
from bellmark.states.labels import Labels
from bellmark.studies import statistics

if TYPE_CHECKING:
    import polars as pl

_COUNTS = ("steps", "episodes")
_SUMS = ("reward", "finished_reward")
_LOSSES = ("gap", "regret", "error")
_MOST_IN_ORDER = 25  # learners
_RANGES = {"success_rate": (0, 1), "gap": (0, np.inf), "error": (0, np.inf)}


class Failure(NamedTuple):
    learner: str
    seed: int
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """What `compare` gives: every learner, run with every seed.

    `summary()` ranks them, `beats(a, b)` tests a pair, and `curves()` has the learning curves.
    `measures` lists what was recorded at each point.
    """

    problem: Problem
    learners: dict[str, Learner]
    seeds: tuple[int, ...]
    job: Job
    """The budget, and any policy that was followed."""
    recorded: dict[str, np.ndarray]
    """Arrays by learner, seed and point. A run's end is the last point; NaN is no reading."""
    failures: tuple[Failure, ...] = ()
    measure: str = "value"
    """What a run is judged by, unless another measure is named."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.learners)

    @property
    def axis(self) -> str:
        """What the points are evenly spaced in: `"steps"` or `"episodes"`."""
        return "episodes" if self.job.episodes < UNLIMITED else "steps"

    @property
    def measures(self) -> tuple[str, ...]:
        graded = (name for name in self.recorded if name not in _COUNTS + _SUMS)
        return (*_COUNTS, "returns", "reward_per_step", "episode_length", *graded)

    @cached_property
    def finished(self) -> np.ndarray:
        """By learner and seed, whether the run came to its end."""
        return ~np.isnan(self.recorded["steps"][..., -1])

    def array(self, measure: str | None = None) -> np.ndarray:
        """A measure by learner, seed and point. Rates cover the stretch since the last point."""
        measure = measure or self.measure
        if measure not in self.measures:
            raise ModelError(
                f"This study has no measure {measure!r}. It has {', '.join(self.measures)}."
            )
        ratios = {
            "returns": ("finished_reward", "episodes"),
            "reward_per_step": ("reward", "steps"),
            "episode_length": ("steps", "episodes"),
        }
        if measure in ratios:
            return rate(*(self.recorded[name] for name in ratios[measure]))
        return self.recorded[measure]

    def final(self, measure: str | None = None) -> np.ndarray:
        """A measure at the end of each run, by learner and seed."""
        return self.array(measure)[..., -1]

    def summary(self, measure: str | None = None) -> "pl.DataFrame":
        """A row for each learner, over the runs that finished.

        `mean` and `iqm` (the interquartile mean) are of `measure`, with 95% bootstrap intervals.
        `beats_best` is the probability of beating the learner with the best `iqm`.
        """
        finals, merits = self.final(measure), self._merits(measure)
        samples = [row[~np.isnan(row)] for row in finals]
        failed = [failure.learner for failure in self.failures]
        columns: dict[str, Any] = {"learner": labelled(self.names), **self._settings()}
        columns |= {
            "runs": self.finished.sum(axis=1),
            "failed": list(map(failed.count, self.names)),
        }
        for name, statistic in ("mean", statistics.mean), ("iqm", statistics.interquartile_mean):
            found = np.array([dataclasses.astuple(statistic(each)) for each in samples])
            found[:, 1:] = found[:, 1:].clip(
                *_RANGES.get(measure or self.measure, (-np.inf, np.inf))
            )
            columns |= dict(zip((name, f"{name}_low", f"{name}_high"), found.T, strict=True))
        for name in (*_LOSSES, "score", "success_rate"):
            if name in self.recorded:
                columns[name] = statistics.band(self.final(name))[1]
        ranked = self._sign(measure) * columns["iqm"]
        best = merits[int(np.where(np.isnan(ranked), -np.inf, ranked).argmax())]
        columns["beats_best"] = [
            statistics.chance_of_more(each, best) if len(each) and len(best) else np.nan
            for each in merits
        ]
        return frame(**columns).fill_nan(None)

    def beats(self, first: str, second: str, measure: str | None = None) -> Interval:
        """The probability that a run of `first` ends better than one of `second`.

        A tie counts half, and a run that failed is worse than any that finished.
        """
        merits = self._merits(measure)
        samples = [merits[self._position(name)] for name in (first, second)]
        if not all(map(len, samples)):
            raise ModelError(f"{first!r} and {second!r} do not both have runs with that measure.")
        return statistics.chance_interval(*samples)

    def curves(self, measure: str | None = None) -> "pl.DataFrame":
        """A row for each learner and point: the mean over seeds, and its 95% interval."""
        count, centre, low, high = statistics.band(self.array(measure))
        curves = frame(
            learner=labelled(name for name in self.names for _ in count.T),
            **{name: statistics.band(self.recorded[name])[1].ravel() for name in _COUNTS},
            runs=count.ravel(),
            mean=centre.ravel(),
            low=low.ravel(),
            high=high.ravel(),
        )
        return curves.filter(count.ravel() > 0).fill_nan(None)

    def tabulate(self) -> ResultTable:
        """A row for each learner, seed and point."""
        at = learner, seed, _ = np.nonzero(~np.isnan(self.recorded["steps"]))
        measures = {name: self.array(name)[at] for name in self.measures}
        measures |= {name: measures[name].astype(np.int64) for name in _COUNTS}
        settings = {name: column.gather(learner) for name, column in self._settings().items()}
        return ResultTable(
            learner=(Labels(self.names), learner),
            **settings,
            seed=(Labels(self.seeds), seed),
            **measures,
        )

    def run(self, learner: str, seed: int) -> Run:
        """One run in full, with its policy. A study keeps only numbers, so it is learned again."""
        job, chosen = self.job, self.learners[self.names[self._position(learner)]]
        budget: Any = {n: getattr(job, n) for n in _COUNTS if getattr(job, n) < UNLIMITED}
        points = self.recorded["steps"].shape[-1]
        return learn(self.problem, chosen, seed=seed, policy=job.policy, points=points, **budget)

    def _position(self, name: str) -> int:
        return Labels(self.names).position(name, "learner")

    def _sign(self, measure: str | None) -> float:
        """1 where more is better, else -1."""
        measure = measure or self.measure
        if measure in (*_LOSSES, "episode_length", "steps"):
            return -1.0
        return 1.0 if measure in ("success_rate", "episodes") else self.problem.objective.sign

    def _merits(self, measure: str | None) -> list[np.ndarray]:
        merits = self._sign(measure) * self.final(measure)
        rows, columns = Labels(self.names), Labels(self.seeds)
        for failure in self.failures:
            merits[rows.position(failure.learner), columns.position(failure.seed)] = -np.inf
        return [row[~np.isnan(row)] for row in merits]

    def _settings(self) -> dict[str, "pl.Series"]:
        """A column for each setting whose value differs between learners that have it."""
        import polars as pl

        learners = [vars(each) for each in self.learners.values()]
        taken = {"learner", "seed", "runs", "failed", "mean", "iqm", "policy", *self.measures}
        columns = {}
        for name in dict.fromkeys(name for each in learners for name in each):
            if name in taken or len({repr(each[name]) for each in learners if name in each}) < 2:
                continue
            values = [each.get(name) for each in learners]
            if not all(isinstance(each, int | float | None) for each in values):
                values = [None if each is None else str(each) for each in values]
            columns[name] = pl.Series(values, strict=False)
        return columns

    def fields(self) -> dict[str, Any]:
        tables = {"summary": self.summary(), "curves": self.curves()}
        fields = {name: ResultTable(each.to_dict()) for name, each in tables.items()}
        failures = [failure._asdict() for failure in self.failures]
        return self._named("measure seeds") | fields | {"failures": failures}

    def describe(self) -> Description:
        said, table = Description("Study", self.problem.facts()), self.summary()
        budget = counted(getattr(self.job, self.axis), self.axis.removesuffix("s"))
        runs = f"{counted(len(self.names), 'learner')} × {counted(len(self.seeds), 'seed')}"
        missing = int((~self.finished).sum())
        said.facts["Runs"] = f"{runs}, {budget} each" + f"; {missing:,} did not finish" * (
            missing > 0
        )
        said.facts["Measure"] = f"{self._name(None)}, at the end of a run"
        if table.height > _MOST_IN_ORDER:
            table = table.sort("beats_best", descending=True, nulls_last=True, maintain_order=True)
            said.notes.append("The best learners are listed first.")
        rows = table.to_dicts()
        if isinstance(self.problem, MDP):
            for row in rows:
                row["gap"] = row["gap"] and words.tidied(row["gap"], self.problem.pair_reward)
        shown = said.tables[""] = ResultTable(learner=table["learner"])
        for name in ("mean", "iqm"):
            shown[f"{name} (95%)"] = [_with_interval(row, name) for row in rows]
        for name in ("gap", "regret", "score", "success_rate", "beats_best"):
            if name in table.columns and name != self.measure:
                shown[name] = [words.rounded(row[name]) for row in rows]
        shown["failed"] = [row["failed"] or None for row in rows]
        said.notes.append(
            "iqm is the interquartile mean. beats best is the probability that a run ends better "
            "than one of the learner with the best iqm."
        )
        said.notes += ["{}, seed {}, failed: {}".format(*each) for each in self.failures[:3]]
        return said

    def charts(self) -> list[Chart]:
        varied = self._numeric_settings()
        if varied and varied[widest := max(varied, key=varied.__getitem__)] > 2:
            return [self.by_setting(widest), self.over_time()]
        exact = [self.measure] * isinstance(self.problem, MDP)
        earned = earned_measure(self.array("returns"))
        return [self.over_time(measure) for measure in dict.fromkeys([*exact, earned])]

    def over_time(self, measure: str | None = None, along: str | None = None) -> Lines:
        if measure is None and not isinstance(self.problem, MDP):
            measure = earned_measure(self.array("returns"))
        return self._lines(self.curves(measure), along or self.axis, measure)

    def by_setting(self, setting: str, measure: str | None = None) -> Lines:
        """The final measure against one setting, with a line for each choice of the others."""
        import polars as pl

        if setting not in (known := self._numeric_settings()):
            raise ModelError(
                f"The study does not vary a number called {setting!r}. It varies "
                f"{', '.join(known) or 'none'}."
            )
        others = pl.Series(
            " ".join(part for part in name.split(" ") if not part.startswith(f"{setting}="))
            for name in map(words.encodable, self.names)
        )
        table = self.summary(measure).with_columns(learner=others, low="mean_low", high="mean_high")
        return self._lines(table.drop_nulls(setting), setting, measure, ", at the end")

    def _lines(self, table: "pl.DataFrame", along: str, measure: Any, when: str = "") -> Lines:
        lines = [
            Line(learner, *part.sort(along)[along, "mean", "low", "high"].to_numpy().T)
            for (learner,), part in table.group_by("learner", maintain_order=True)
        ]
        title = f"Mean of {counted(len(self.seeds), 'seed')}, with 95% bands"
        return Lines(title, along, self._name(measure) + when, lines, measure or self.measure)

    def _name(self, measure: str | None) -> str:
        return words.measure_name(measure or self.measure, self.problem.objective)

    def _numeric_settings(self) -> dict[str, int]:
        """How many values each takes."""
        settings = self._settings().items()
        return {name: c.drop_nulls().n_unique() for name, c in settings if c.dtype.is_numeric()}

    def __repr__(self) -> str:
        parts = [f"{len(self.learners):,} learners × {len(self.seeds):,} seeds"]
        parts.append(f"{getattr(self.job, self.axis):,} {self.axis} each")
        if self.failures:
            parts.append(f"{len(self.failures):,} failed")
        if waiting := int((~self.finished).sum()) - len(self.failures):
            parts.append(f"{waiting:,} not run")
        return words.printable(f"Study({', '.join(parts)})")


def _with_interval(row: dict[str, Any], name: str) -> str | None:
    parts = [row[name + suffix] for suffix in ("", "_low", "_high")]
    if None in parts or parts[1] == parts[2] or row["runs"] < 2:
        return None if parts[0] is None else words.number(parts[0], 4)
    return "{} ({} to {})".format(*(words.number(part, 4) for part in parts))
