"""Summaries of runs and studies."""

from typing import Any

import numpy as np

from bellmark.base.errors import counted
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.output import words
from bellmark.output.of_models import (
    estimate_facts,
    evaluation_notes,
    problem_facts,
    stage_notes,
    start_value,
    state_columns,
    worth_name,
)
from bellmark.output.summary import Listing, Summary
from bellmark.output.view import View, exact_view, has_states, view_of


def run(result: Any, rows: int, judged: Any = None) -> Summary:
    """`judged` is an evaluation of the final policy, for a run that has no exact one."""
    summary = Summary("Run", problem_facts(result.problem), working=list(map(str, result.trace)))
    summary.facts["Learner"] = words.described(result.learner)
    spent = (counted(result.steps, "step"), counted(result.episodes, "episode"))
    summary.facts["Experience"] = f"{', '.join(spent)}, seed {result.seed}"
    exact = None
    if isinstance(result.problem, MDP):
        exact = exact_answer(result)
        summary.facts |= _grades(result)
        summary.notes += _never_ending(result)
    elif not isinstance(result.problem, Log):
        summary.facts |= _lately(result.curve)
    if judged is not None:
        summary.facts |= estimate_facts(judged)
        summary.notes += evaluation_notes(judged)
    if result.gain is not None:
        summary.facts["Learned gain"] = words.number(result.gain)
    if has_states(result):
        _add_values(summary, view_of(result), exact, rows)
    if result.weights:
        summary.tables.append(
            Listing.of_columns("Weights", _weights(result.weights, rows), len(result.weights))
        )
    if result.unvisited:
        summary.notes.append(f"Never visited: {words.some(result.unvisited)}.")
    return summary


def exact_answer(result: Any) -> View | None:
    """What a run on a model should have found. None where the optimum is not finite."""
    from bellmark.learning.running.grading import Grader
    from bellmark.planning.evaluation import evaluate_exactly

    if result.estimates.per_state:
        return exact_view("Exact", evaluate_exactly(result.problem, result.policy), None)
    best = Grader.of(result.problem).best
    return None if best is None else exact_view("Planned", best, best.policy)


def _grades(result: Any) -> dict[str, str]:
    from bellmark.learning.running.grading import Grader

    grader, name = Grader.of(result.problem), worth_name(result.problem)
    value, gap, _, error = grader.grade([result.estimates])[:, 0]
    got = start_value(value, result.problem.pair_reward)
    if result.estimates.per_state:
        error_text = f"{words.number(error, 4)}, root mean square"
        return {name: f"{got}, exact", "Error of the values": error_text}
    if grader.best is None:
        return {name: f"{got} for the learned policy; the best is not finite"}
    most = start_value(grader.best.start_value, grader.best.values)
    return {
        name: f"{got} for the learned policy, {most} for the best",
        # A gap within the optimum's own error is rounding.
        "Exact gap": words.number(gap if gap > grader.best.error_bound else 0.0, 4),
    }


def _never_ending(result: Any) -> list[str]:
    from bellmark.planning.evaluation import evaluate_exactly

    objective = result.problem.objective
    if objective.discount < 1 or objective.horizon or objective.average:
        return []
    return evaluation_notes(evaluate_exactly(result.problem, result.policy))


def _lately(curve: Any) -> dict[str, str]:
    """What was earned in the last tenth of the run, exploration included."""
    then, now = curve.totals[len(curve) * 9 // 10 - 1], curve.totals[-1]
    if then is now:
        then = type(now)(0, 0, 0.0, 0.0)
    if ended := now.episodes - then.episodes:
        mean = words.number((now.finished_reward - then.finished_reward) / ended, 4)
        return {"While learning": f"{mean} an episode, in the last {ended:,}"}
    steps = max(1, now.steps - then.steps)
    mean = words.number((now.reward - then.reward) / steps, 4)
    return {"While learning": f"{mean} a step, in the last {steps:,}"}


def _add_values(summary: Summary, learned: View, exact: View | None, rows: int) -> None:
    summary.notes += stage_notes(learned.problem)
    if learned.grid is not None:
        summary.maps += [learned] if exact is None else [exact, learned]
        return
    columns = state_columns(learned, rows)
    if exact is not None:
        prefix = "exact" if exact.pairs is None else "best"
        _, *truth = state_columns(exact, rows).items()
        columns |= {f"{prefix} {name}": column for name, column in truth}
    summary.tables.append(Listing.of_columns("", columns, len(learned.values)))


def study(result: Any, rows: int) -> Summary:
    table, name = result.summary(), words.measure_name(result.measure, result.problem.objective)
    summary = Summary("Study", problem_facts(result.problem))
    summary.facts["Runs"] = _extent(result)
    summary.facts["Measure"] = f"{name}, at the end of a run"
    if table.height > rows:
        table = table.sort("beats_best", descending=True, nulls_last=True, maintain_order=True)
        summary.notes.append("The best learners are listed first.")
    shown = table.head(rows).to_dicts()
    for row in shown if "gap" in table.columns else ():
        row["gap"] = row["gap"] and words.tidied(np.float64(row["gap"]), result.problem.pair_reward)
    columns = {"learner": [row["learner"] for row in shown]}
    for statistic in ("mean", "iqm"):
        columns[f"{statistic} (95%)"] = [_with_interval(row, statistic) for row in shown]
    for each in ("gap", "regret", "score", "success_rate", "beats_best"):
        if each in table.columns and each != result.measure:
            columns[each.replace("_", " ")] = [words.rounded(row[each]) for row in shown]
    columns["failed"] = [row["failed"] or None for row in shown]
    summary.tables.append(Listing.of_columns("", columns, table.height))
    summary.notes.append(
        "iqm is the interquartile mean. beats best is the probability that a run ends better "
        "than one of the learner with the best iqm."
    )
    summary.notes += [
        f"{failure.learner}, seed {failure.seed}, failed: {failure.message}"
        for failure in result.failures[:3]
    ]
    return summary


def _extent(result: Any) -> str:
    learners, seeds = (
        counted(len(result.names), "learner"),
        counted(len(result.seeds), "seed"),
    )
    budget = counted(getattr(result.job, result.axis), result.axis.removesuffix("s"))
    missing = int((~result.finished).sum())
    return f"{learners} × {seeds}, {budget} each" + f"; {missing:,} did not finish" * bool(missing)


def _with_interval(row: dict[str, Any], name: str) -> str | None:
    parts = [row[name + suffix] for suffix in ("", "_low", "_high")]
    if None in parts or parts[1] == parts[2] or row["runs"] < 2:
        return None if parts[0] is None else words.number(parts[0], 4)
    return "{} ({} to {})".format(*(words.number(part, 4) for part in parts))


def _weights(weights: Any, rows: int) -> dict[str, Any]:
    names, values = list(weights), list(weights.values())
    order = range(len(names))
    if len(names) > rows:
        order = np.argsort([-np.abs(value).max() for value in values])[:rows].tolist()
    return {"feature": [names[at] for at in order], "weight": [values[at] for at in order]}
