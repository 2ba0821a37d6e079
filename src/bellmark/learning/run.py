"""The result of learning."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.charts import Line, Lines
from bellmark.base.errors import ModelError, counted
from bellmark.environments.simulate import simulate
from bellmark.learning.estimates import Estimates, TableEstimates
from bellmark.learning.explain import Trace
from bellmark.learning.learner import Job, Learner, Problem
from bellmark.learning.running.curve import Curve, earned_measure
from bellmark.learning.running.grading import GRADES, Grader
from bellmark.learning.running.verdict import Judged
from bellmark.model.choices import Choices
from bellmark.model.log import Log
from bellmark.model.policies.policy import Policy, stage_row
from bellmark.model.result import Chart, Description, ResultTable, View, labelled
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.states.labels import Labels

_MET = 2000  # steps that show which states a policy meets


@dataclass(frozen=True, eq=False, repr=False)
class Run(Judged):
    """What a learner found. Pass it to `learn` in place of the learner to go on from here.

    `policy` and `action(state)` say what to do. `earned` is what the policy is worth, `gap_bound`
    how far that may fall short of the best, and `verdict` says both in a sentence. `value(state)`
    and `q(state, action)` are the learner's own estimates.
    """

    problem: Problem
    learner: Learner
    job: Job
    estimates: Estimates
    curve: Curve
    trace: Trace
    snapshot: dict[str, Any] | None
    """The learner's whole state, for continuing. None if it could not be saved."""
    choice: str = ""
    """Why `learn` chose the learner, if it did."""
    stopped: str = ""
    """When it stopped, if no budget of steps or episodes said."""
    findings: dict[str, Any] = field(default_factory=dict)
    """What judging has found so far."""

    @property
    def seed(self) -> int:
        return self.job.seed

    @property
    def steps(self) -> int:
        return self.curve.totals[-1].steps

    @property
    def episodes(self) -> int:
        return self.curve.totals[-1].episodes

    @property
    def policy(self) -> Policy:
        """The greedy policy or, for a passive learner, the policy that was followed."""
        return self.estimates.policy

    @property
    def weights(self) -> Mapping[Any, Any] | None:
        return self.estimates.weights

    @property
    def parameters(self) -> Any:
        """A network's: as your own takes them, or each built-in layer's `kernel` and `bias`."""
        return getattr(self.estimates, "parameters", None)

    @property
    def gain(self) -> float | None:
        """The learned reward per step, under the average objective."""
        return getattr(self.estimates, "gain", None)

    @cached_property
    def _grader(self) -> Grader | None:
        return Grader.of(self.problem)

    @property
    def _replayed(self) -> bool:
        return isinstance(self.problem, Log)

    def action(self, state: Any, stage: int = 0, mask: Any = None) -> Any:
        """The policy's action in `state`: the best of those that `mask` has a 1 for, if given."""
        return self.policy.action(state, stage, **{} if mask is None else {"mask": mask})

    def value(self, state: Any, stage: int = 0, mask: Any = None) -> float:
        """NaN for a state of a table that was never acted in, unless it had an `initial` value.

        With a `mask`, it is the value of the best action that is allowed.
        """
        if mask is not None and (action := self.action(state, stage, mask)) is not None:
            return self.q(state, action, stage)
        value = self.estimates.value(state, stage)
        if self._worst is not None and (worst := self._worst[self.states.position(state)]):
            return float(worst)
        return value if self.estimates.was_learned(state, stage) else np.nan

    @cached_property
    def _worst(self) -> np.ndarray | None:
        """What to add to each state's value, if a model has some that are infeasible."""
        mdp = self._grader.mdp if self._grader else None
        return (
            np.where(mdp.infeasible, -mdp.objective.sign * np.inf, 0)
            if mdp and mdp.unpruned
            else None
        )

    def q(self, state: Any, action: Any, stage: int = 0) -> float:
        value = self.estimates.q(state, action, stage)
        return value if self.estimates.was_learned(state, stage) else np.nan

    def q_array(self, stage: int = 0) -> np.ndarray:
        """`q` as `states` × `all_actions`. It is -inf (+inf as a cost) where unavailable."""
        choices, own = self._choices, self.estimates
        if isinstance(own, TableEstimates) and not own.per_state:
            row = stage_row(stage, len(own.table))
            unknown = own.unvisited[row, choices.pair_state] & own.from_scratch
            q = np.where(unknown, np.nan, own.table[row])
        else:
            states, actions = choices.states, choices.actions
            pairs = zip(
                states.take(choices.pair_state), actions.take(choices.pair_action), strict=True
            )
            q = np.array([self.q(state, action, stage) for state, action in pairs])
        return choices.by_action(q, -self.problem.objective.sign * np.inf)

    @property
    def all_actions(self) -> Labels:
        return self._choices.actions

    @property
    def states(self) -> Labels:
        """The problem's states or, for a simulator, those that it showed."""
        return self._choices.states

    @property
    def _choices(self) -> Choices:
        if isinstance(self.estimates, TableEstimates):
            return self.estimates.choices
        if self._grader:
            return self._grader.mdp.choices
        raise ModelError("This run does not list its states. Ask for one with value(state).")

    @property
    def values(self) -> np.ndarray:
        """The value of each of `states`. Those of `unvisited` ones are where learning began."""
        values = self.estimates.values_at(self.states)
        return values if self._worst is None else values + self._worst

    @cached_property
    def unvisited(self) -> Labels:
        """The known states that have actions, but were never acted in."""
        estimates = self.estimates
        if not isinstance(estimates, TableEstimates):
            return Labels(())
        return self.states.subset(np.flatnonzero(estimates.unvisited.all(axis=0)))

    @cached_property
    def gap(self) -> float | None:
        """How far `policy` is from the optimum, at the start. None with no model to solve."""
        if not (grader := self._grader) or grader.best is None:
            return None
        return float(grader.grade([self.estimates])[GRADES.index("gap"), 0])

    def tabulate(self) -> ResultTable:
        table = self.estimates.tabulate()
        if self._worst is not None and "value" in table:
            table["value"] = table["value"] + self._worst[table["state"][1]]
        return table

    def view(self, stage: int = 0) -> View:
        if (view := self._view_of(self.estimates, "Learned", stage)) is None:
            raise ModelError("This run does not list its states. Draw it with curves.")
        return view

    def _view_of(self, estimates: Estimates, title: str, stage: int = 0) -> View | None:
        choices = self._grader.mdp.choices if self._grader else None
        view = estimates.view(title, self.problem, choices, stage)
        if view and self._worst is not None:
            view = replace(view, values=np.where(self._worst, self._worst, view.values))
        return view

    def _views(self) -> list[View]:
        """On a model, what it should have found; and then what it did, if it lists its states."""
        learned, exact = self._view_of(self.estimates, "Learned"), None
        if grader := self._grader:
            passive = self.estimates.per_state
            exact = evaluate_exactly(grader.mdp, self.policy) if passive else grader.best
        return [view for view in (exact and exact.view(), learned) if view]

    def view_at(self, choose: Callable[[Labels], Labels], stage: int = 0) -> View:
        if isinstance(self.estimates, TableEstimates) or self._grader:
            return self.view(stage)
        problem: Any = self.problem
        met = problem if self._replayed else simulate(problem, self.policy, steps=_MET)
        states = choose(met.states)
        values = np.array([self.value(state, stage) for state in states])
        actions, taken = labelled(self.policy.actions(states, stage))
        choices = Choices.of(states, actions, np.flatnonzero(taken >= 0), taken[taken >= 0])
        pairs = np.where(taken >= 0, choices.first_pair[:-1], -1)
        return View("Learned", problem, choices, values, pairs)

    def history(self) -> list[Callable[[], Any]]:
        return [
            partial(self._view_of, kept, f"Learned from {counted(totals.steps, 'step')}")
            for totals, kept in zip(self.curve.totals, self.curve.estimates, strict=True)
            if kept is not None
        ]

    def fields(self) -> dict[str, Any]:
        fields = {"learner": words.described(self.learner), "objective": self.problem.objective}
        fields |= self._named("seed steps episodes gain weights unvisited gap")
        fields |= {"choice": self.choice} | self.judged_fields()
        fields["curve"] = self.curve._named("steps episodes returns reward_per_step gap")
        if view := self._view_of(self.estimates, ""):
            fields["states"] = view.tabulate()
        trace = [asdict(update) | {"text": str(update)} for update in self.trace]
        return fields | ({"trace": trace} if trace else {})

    def describe(self) -> Description:
        problem, views, judged = self.problem, self._views(), self.judged()
        working = list(map(str, self.trace))
        said = Description("Run", problem.facts(), views=views, working=working, notes=judged.notes)
        spent = words.sizes(step=self.steps, episode=self.episodes)
        why = f", chosen since {self.choice}" * bool(self.choice)
        said.facts["Learner"] = words.described(self.learner) + why
        said.facts["Experience"] = f"{spent}, seed {self.seed}"
        if grader := self._grader:
            said.facts |= self._grades(grader)
            if problem.discount == 1 and not (
                problem.objective.horizon or problem.objective.average
            ):
                said.notes += evaluate_exactly(grader.mdp, self.policy).describe().notes
        said.facts |= judged.facts
        if not (grader or self._replayed or self.learner.solves):
            said.facts["While learning"] = self.curve.lately()
        if self.gain is not None:
            said.facts["Learned gain"] = words.number(self.gain)
        if views and self._shows_all_stages:
            said.tables[""] = self._visited(views[0].measure)
        elif views:
            said.notes += words.stage_notes(problem.objective)
            table = said.tables[""] = views[-1].tabulate(to_read=True)
            for exact in views[:-1]:
                _, *truth = exact.tabulate(to_read=True).items()
                prefix = "exact" if exact.pairs is None else "best"
                table |= {f"{prefix} {name}": column for name, column in truth}
        if self.weights:
            weights = sorted(self.weights.items(), key=lambda each: -np.abs(each[1]).max())
            names, values = map(list, zip(*weights, strict=True))
            said.tables["Weights"] = ResultTable(feature=names, weight=values)
        if self.unvisited:
            said.notes.append(f"Never visited: {words.some(self.unvisited)}.")
        return said

    def _grades(self, grader: Grader) -> dict[str, str]:
        mdp = grader.mdp
        name = words.worth_name(mdp.objective)
        value, gap, _, error = grader.grade([self.estimates])[:, 0]
        got, best = words.worth(value, mdp.pair_reward), grader.best
        if self.estimates.per_state:
            error = f"{words.number(error, 4)}, root mean square"
            return {name: f"{got}, exact", "Error of the values": error}
        if best is None:
            return {name: f"{got} for the learned policy; the best is not finite"}
        most = words.worth(best.start_value, best.values)
        return {
            name: f"{got} for the learned policy, {most} for the best",
            # A gap within the optimum's own error is rounding.
            "Exact gap": words.number(gap if gap > best.error_bound else 0.0, 4),
        }

    def charts(self) -> list[Chart]:
        if (views := self._views()) and self._replayed:
            return [*views]
        staged = views and self._shows_all_stages
        if staged and self.states.space.parts and "stage" not in self.states.names:
            views = [self.across_stages()]
        exact = [self.over_time()] if self._grader else []
        return [*views, *exact, self.over_time(self._earned_measure)]

    @property
    def _shows_all_stages(self) -> bool:
        """A simulator's first stage may have just one state."""
        return bool(self.problem.objective.horizon) and not (self._grader or self._replayed)

    def _visited(self, measure: str) -> ResultTable:
        """The rows that were acted in, with the values under the name of their `measure`."""
        table = self.estimates.tabulate()
        seen, table[measure] = table.pop("visits") > 0, table.pop("value")
        return ResultTable(
            (name, (column[0], column[1][seen]) if isinstance(column, tuple) else column[seen])
            for name, column in table.items()
        )

    @property
    def _earned_measure(self) -> str:
        """`ModelBased` cuts episodes at many lengths, so their totals say nothing."""
        return "reward_per_step" if self.learner.solves else earned_measure(self.curve.returns)

    def over_time(self, measure: str | None = None, along: str | None = None) -> Lines:
        if measure is None and self._grader:
            measure = "error" if self.estimates.per_state else "gap"
        measure = measure or self._earned_measure
        if not isinstance(heights := getattr(self.curve, measure, None), np.ndarray):
            known = ", ".join(list(self.curve.tabulate())[2:])
            raise ModelError(f"This run has no measure {measure!r}. It has {known}.")
        along = along or ("episodes" if self.job.episodes < self.job.steps else "steps")
        line = Line("", getattr(self.curve, along), heights)
        name = words.measure_name(measure, self.problem.objective)
        return Lines(words.described(self.learner), along, name, [line], measure)

    def __repr__(self) -> str:
        missed = (
            f", {counted(len(self.unvisited), 'state')} never visited" if self.unvisited else ""
        )
        return f"Run({self.learner!r}, {self.steps:,} steps, {self.episodes:,} episodes{missed})"
