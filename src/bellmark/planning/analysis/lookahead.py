"""Plan from one state, to a fixed depth."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError, check_count
from bellmark.base.progress import progress
from bellmark.model.actions import Actions, actions_in
from bellmark.model.build import build_mdp
from bellmark.model.mdp import MDP
from bellmark.model.objective import Objective, Settings
from bellmark.model.per_state import per_state
from bellmark.model.result import Description, Result, ResultTable, labelled
from bellmark.model.terms.staging import goes_by_stage
from bellmark.planning.analysis.tree import MAX_DECISIONS, ExpectimaxTree, expectimax_tree
from bellmark.planning.implicit.operator import BlockOperator
from bellmark.planning.optimum import require_model
from bellmark.planning.table_operator import stage_operators
from bellmark.sources.code.listing import MAX_STATES, Listing, Outcomes
from bellmark.sources.code.search import ask_again
from bellmark.sources.function import check_functions, from_function

MAX_DEPTH = 10_000


@dataclass(frozen=True, repr=False)
class Lookahead(Result):
    """What `lookahead` gives: the best first `action`, its `value`, and all the `action_values`."""

    action: Any
    """The best first action, or None in a terminal state."""
    value: float
    action_values: dict[Any, float]
    depth: int
    trace: ExpectimaxTree = field(default_factory=ExpectimaxTree)

    def tabulate(self) -> ResultTable:
        """A row for each first action: `action, value`."""
        values = np.fromiter(self.action_values.values(), float)
        return ResultTable(action=labelled(self.action_values), value=values)

    def fields(self) -> dict[str, Any]:
        fields = self._named("action value depth") | {"action_values": self.tabulate()}
        return fields | ({"trace": list(self.trace)} if self.trace else {})

    def describe(self) -> Description:
        why = "none is feasible" if np.isinf(self.value) else "none: the state is terminal"
        best = why if self.action is None else words.label(self.action)
        facts = {"Best action": best, "Value": words.number(self.value, 7)}
        facts["Depth"], tree = f"{self.depth:,}", list(map(str, self.trace))
        return Description("Lookahead", facts, {"": self.tabulate()}, working=tree)

    def __repr__(self) -> str:
        return f"Lookahead(action {self.action!r}, value {self.value:.7g}, depth {self.depth:,})"


def lookahead(
    problem: MDP | Outcomes,
    state: Any,
    depth: int,
    *,
    leaf: Any = None,
    actions: Actions | None = None,
    max_states: int = MAX_STATES,
    explain: bool = False,
    **settings: Unpack[Settings],
) -> Lookahead:
    """Expectimax: the best action in `state`, looking `depth` decisions ahead.

    `problem` is a model, or an `outcomes` function with `actions`, as for `from_function`. Then
    only the states within `depth` steps are listed, each once, and the discount defaults to 1.
    `leaf`, a function or mapping, says what a state is worth where the search stops. At most
    `max_states` are listed. A problem that depends on the stage is searched from stage 0.
    `explain` keeps the top of the tree in `trace`.

    >>> bm.lookahead(bm.problems.grid_4x3(), (3, 3), depth=2).action
    'east'
    """
    depth = check_count("depth", depth, 1, MAX_DEPTH)
    if callable(problem):
        check_functions(problem, actions)
        if settings.get("horizon") is None and not settings.get("average"):
            settings["horizon"] = depth
        if goes_by_stage(horizon := settings.get("horizon"), (problem, 2), (actions, 1)):
            cut: Any = {"horizon": depth, "final_values": None} if depth < (horizon or 0) else {}
            given: Any = {**settings, **cut, "start": state}
            mdp = from_function(problem, actions=actions or (), max_states=max_states, **given)
        elif actions_in(actions or (), state):
            mdp = _surroundings(problem, actions or (), state, depth, max_states, settings)
        else:
            return Lookahead(None, 0.0, {}, depth)
        if isinstance(leaf, Mapping):
            leaf = {each: value for each, value in leaf.items() if each in mdp.states}
    else:
        require_model(problem, "lookahead")
        if actions is not None:
            raise ModelError("A model has its own actions. Give actions only with a function.")
        mdp = problem.replace(**settings)
    return _search(mdp, state, min(depth, mdp.objective.horizon or depth), leaf, explain)


def _surroundings(
    outcomes: Outcomes, actions: Actions, state: Any, depth: int, most: int, settings: Settings
) -> MDP:
    """The model within `depth` steps of `state`. Those at its edge just stay where they are."""
    at_edge = False

    def inside(state: Any, action: Any) -> Iterable[tuple[Any, ...]]:
        return [(1.0, state, 0.0)] if at_edge else outcomes(state, action)

    def offered(state: Any) -> tuple[Any, ...]:
        return actions_in(actions, state)[: 1 if at_edge else None]

    listing = Listing(inside, offered, Objective.of(settings), check_count("max_states", most))
    listing.add([state])
    with progress("States listed") as report:
        for _ in range(depth):
            listing.explore(report, until=len(listing.states))
        ask_again(listing, 0.0)
        at_edge = True
        listing.explore(report)
    return build_mdp(*listing.table(), settings, derived=True)


def _search(mdp: MDP, state: Any, depth: int, leaf: Any, explain: bool) -> Lookahead:
    choices, sign = mdp.choices, mdp.objective.sign
    own = np.array(choices.pairs_of(state, 0), np.int64)
    final = mdp.final_values if leaf is None and depth == mdp.objective.horizon else leaf
    values, spare = np.zeros((2, len(mdp.states) + 1))
    if final is not None and mdp.discount:
        values[:-1] = sign * per_state(mdp.states, final, "leaf", -sign * np.inf)
        values[:-1][mdp.terminal] = 0.0
    unstored = None if mdp.stored else BlockOperator(mdp)  # type: ignore[arg-type]
    operators = stage_operators(mdp, values) if unstored is None else lambda stage: unstored
    pairs = np.empty(len(values), np.int32)
    ahead = deque[np.ndarray](maxlen=MAX_DECISIONS - 1)
    with progress("Looking ahead", depth) as report:
        for done in range(1, depth):
            if explain:
                ahead.appendleft(sign * values)
            operators(depth - done).backup(values, spare, pairs)
            values, spare = spare, values
            report(done)
    first = mdp.at(0)
    scores = sign * np.array([first.backup(first.row(pair), sign * values) for pair in own])
    worth = dict(zip(map(choices.action_of, own), (sign * scores + 0.0).tolist(), strict=True))
    if not worth:
        stuck = mdp.infeasible[mdp.states.position(state)]
        return Lookahead(None, -sign * np.inf if stuck else 0.0, worth, depth)
    best = choices.action_of(own[scores.argmax()])
    tree = expectimax_tree(mdp, state, worth[best], [sign * values, *ahead]) if explain else ()
    return Lookahead(best, worth[best], worth, depth, ExpectimaxTree(tree))
