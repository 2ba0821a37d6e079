"""Summaries of models, and of what the planner says about them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bellmark.base.errors import counted
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy
from bellmark.output import words
from bellmark.output.summary import Listing, Summary
from bellmark.output.view import View, exact_view, layout_view, sweep_views

_SWEEP_COLUMNS = 6


def problem_facts(problem: Any) -> dict[str, str]:
    if isinstance(problem, MDP):
        sizes = {
            "state": len(problem.states),
            "action": len(problem.choices.actions),
            "transition": len(problem.transitions.reward),
        }
        facts = {"Model": _sizes(sizes)}
    elif hasattr(problem, "episodes"):
        sizes = {"step": len(problem), "episode": problem.episodes, "state": len(problem.states)}
        facts = {"Log": _sizes(sizes)}
    else:
        facts = {"Simulator": problem.name}
    return facts | {"Objective": str(problem.objective)}


def _sizes(sizes: dict[str, int]) -> str:
    return ", ".join(counted(count, noun) for noun, count in sizes.items())


def worth_name(problem: Any) -> str:
    """What the objective's number from the start is called."""
    if problem.objective.average:
        return "Cost per step" if problem.objective.minimize else "Gain per step"
    return "Cost from the start" if problem.objective.minimize else "Start value"


def start_value(value: float, values: np.ndarray) -> str:
    return words.number(words.tidied(np.float64(value), values), 7)


def state_columns(view: View, rows: int) -> dict[str, Iterable[Any]]:
    """The first states, with their actions and values."""
    objective, shown = view.problem.objective, range(min(rows, len(view.values)))
    name = "bias" if objective.average else "cost" if objective.minimize else "value"
    return {
        "state": view.choices.states[:rows],
        "action": map(view.action, shown),
        name: words.tidied(view.values, view.values)[:rows].tolist(),
    }


def stage_notes(problem: Any) -> list[str]:
    horizon = problem.objective.horizon or 1
    return [f"This is the first of {horizon:,} stages. The exported table has all."] * (horizon > 1)


def model(mdp: MDP, rows: int) -> Summary:
    summary, states = Summary("Model", problem_facts(mdp)), mdp.states
    summary.facts["Actions"] = words.some(mdp.choices.actions)
    if len(terminal := np.flatnonzero(mdp.choices.counts == 0)):
        summary.facts["Terminal states"] = words.some(states.take(terminal))
    if mdp.grid is not None:
        summary.maps.append(layout_view(mdp))
        return summary
    outcomes = (
        (state, action, outcome.next_state, outcome.probability, *outcome[2:])
        for state in states
        for action in mdp.actions(state)
        for outcome in mdp.outcomes(state, action)
    )
    header = ["state", "action", "next state", "probability", "reward", "terminated"]
    first = [row for _, row in zip(range(rows), outcomes, strict=False)]
    summary.tables.append(Listing("", header, first, len(mdp.transitions.reward)))
    return summary


def simulator(problem: Any, rows: int) -> Summary:
    return Summary("Simulator", problem_facts(problem))


def log(steps: Any, rows: int) -> Summary:
    summary = Summary("Log", problem_facts(steps))
    ended = int(steps.terminated.sum())
    summary.facts["Episodes"] = f"{ended:,} ended, {steps.episodes - ended:,} cut off"
    paid = "Cost" if steps.objective.minimize else "Reward"
    per_step, per_episode = steps.reward.mean(), steps.reward.sum() / steps.episodes
    summary.facts[paid] = f"{per_step:.4g} a step, {per_episode:.4g} an episode"
    summary.tables.append(Listing.of_frame("", steps.to_frame(), rows))
    return summary


def solution(best: Any, rows: int) -> Summary:
    facts = {
        worth_name(best.mdp): start_value(best.start_value, best.values),
        "Error bound": f"{best.error_bound:.1e}, proved",
        "Method": best.method,
    }
    summary = Summary("Solution", problem_facts(best.mdp) | facts)

    def ties(state: Any) -> str:
        return words.some([a for a in best.best_actions(state) if a != best.action(state)], 3)

    view = exact_view("Planned", best, best.policy)
    return _with_values(summary, best, view, rows, {"as good": map(ties, best.mdp.states)})


def evaluation(
    judged: Any, rows: int, policy: Policy | None = None, problem: Any = None
) -> Summary:
    """An evaluation keeps neither its policy nor a simulator, so they are shown only if given."""
    if not judged.exact:
        facts = {} if problem is None else problem_facts(problem)
        return Summary("Evaluation", facts | estimate_facts(judged), notes=evaluation_notes(judged))
    facts = {worth_name(judged.mdp): f"{start_value(judged.start_value, judged.values)}, exact"}
    if judged.gap is not None:
        facts["Gap to the optimum"] = words.number(judged.gap, 4)
    summary = Summary("Evaluation", problem_facts(judged.mdp) | facts)
    summary.notes += evaluation_notes(judged)
    return _with_values(
        summary,
        judged,
        exact_view("Exact", judged, policy if _is_plain(policy, judged.mdp) else None),
        rows,
        {},
    )


def _is_plain(policy: Policy | None, mdp: MDP) -> bool:
    """Whether one action for each state tells the whole policy."""
    return policy is not None and bool(np.isin(policy.weights_on(mdp.choices), (0, 1)).all())


def estimate_facts(judged: Any) -> dict[str, str]:
    facts = {"Policy's value": str(judged.interval)}
    if getattr(judged, "score", judged.interval) != judged.interval:
        facts["Score of an episode"] = f"{judged.score}, not discounted"
    if judged.episodes is not None:
        facts["Judged on"] = counted(judged.episodes, "episode")
    if judged.success_rate is not None:
        facts["Success rate"] = f"{judged.success_rate:.1%}"
    return facts


def evaluation_notes(judged: Any) -> list[str]:
    notes = []
    if judged.capped:
        notes.append(f"The {judged.step_cap:,}-step cap cut {counted(judged.capped, 'episode')}.")
    if judged.never_ends:
        notes.append(f"The policy may never end from {words.some(judged.never_ends)}.")
    return notes


def lookahead(found: Any, rows: int) -> Summary:
    best = "none: the state is terminal" if found.action is None else words.label(found.action)
    facts = {
        "Best action": best,
        "Value": words.number(found.value, 7),
        "Depth": f"{found.depth:,}",
    }
    worth = list(found.action_values.items())
    table = Listing("", ["action", "value"], worth[:rows], len(worth))
    return Summary("Lookahead", facts, tables=[table] * bool(worth))


def sensitivity(found: Any, rows: int) -> Summary:
    places = [words.number(x, 5) for x in found.breakpoints]
    facts = {
        "Range": f"{words.number(found.low)} to {words.number(found.high)}",
        "The policy changes": f"at {words.some(places, 12)}" if places else "nowhere",
    }
    table = Listing.of_frame("", found.to_frame(), rows)
    return Summary("Sensitivity", facts, tables=[table] * bool(places))


def chain(found: Any, rows: int) -> Summary:
    steps = found.start_steps
    facts = {"Steps to the end": words.number(steps) if np.isfinite(steps) else "it may never end"}
    table = found.to_frame()
    if "std" in table.columns and np.isfinite(spread := found.start_std):
        facts["Spread of the return"] = f"standard deviation {words.number(spread)}, exact"
        levels = (f"{words.number(x, 4)} ({level:.0%})" for level, x in found.quantiles().items())
        facts["Quantiles"] = f"{', '.join(levels)}, simulated"
    tables = [Listing.of_frame("", table, rows)]
    return Summary("Markov chain", problem_facts(found.mdp) | facts, tables=tables)


def _with_values(
    summary: Summary, result: Any, view: View, rows: int, more: dict[str, Iterable[Any]]
) -> Summary:
    mdp, gains = result.mdp, result.gains
    if mdp.grid is not None:
        summary.maps.append(view)
    else:
        if gains is not None and np.ptp(gains) > 1e-6 * max(1.0, np.abs(gains).max()):
            more = {"gain": gains[:rows].tolist(), **more}
        columns = state_columns(view, rows) | more
        summary.tables.append(Listing.of_columns("", columns, len(mdp.states)))
    summary.notes += stage_notes(mdp)
    sweeps = result.trace[:rows]
    if sweeps and mdp.grid is not None:
        summary.working = sweep_views(mdp, sweeps)
        if len(result.trace) > rows:
            summary.notes.append(f"The first {rows} of {len(result.trace)} sweeps are shown.")
    elif sweeps:
        names = [f"V({words.label(state, 20)})" for state in mdp.states[:_SWEEP_COLUMNS]]
        lines = [(s.number, *s.values[:_SWEEP_COLUMNS].tolist(), s.change) for s in sweeps]
        header = ["sweep", *names, "change"]
        summary.working = Listing("Sweeps from V = 0", header, lines, len(result.trace))
    return summary
