"""Policy iteration with exact evaluation, for a discount or for a table whose loops all lose."""

import numpy as np

from bellmark.base.errors import counted
from bellmark.base.progress import progress
from bellmark.planning.bellman import Answer
from bellmark.planning.graph import make_ending, route
from bellmark.planning.linalg.iterative import IterativeSolver
from bellmark.planning.linalg.race import Race
from bellmark.planning.solvers.bounds import prove
from bellmark.planning.table import ModelTable, chosen

_IDLE_ROUNDS = 5
_NOISE = 1e-13


def policy_iteration(
    table: ModelTable, aim: float, pairs: np.ndarray | None = None, keep: int = 0
) -> Answer:
    """Begin with `pairs`, if given, and go on until the policy is proved the best.

    Each round solves for a correction to the values, so rounding in one is repaired by the next.
    The answer has the first `keep` policies, with their values.
    """
    if pairs is None:
        pairs = table.best(table.reward) if table.discount < 1 else route(table, table.counts == 0)
    pairs, seen = make_ending(table, pairs.astype(np.int64)), set[int]()
    values, advantage = np.zeros(table.size), table.reward
    rounds, idle, race, kept = 0, 0, Race(), list[Answer]()
    with progress("Improving the policy") as report:
        while True:
            equations = IterativeSolver(table.rows.take(pairs), table.discount, race)
            correction = equations.solve(chosen(advantage, pairs), 1e-13)
            values = np.where(pairs >= 0, values + correction, 0.0)
            if len(kept) < keep and hash(pairs.tobytes()) not in seen:
                kept.append(Answer(values, pairs, np.inf))
            seen.add(hash(pairs.tobytes()))
            report(rounds := rounds + 1)
            advantage, error = table.advantages(values)
            best = table.best(sure := advantage - 4 * error)
            # Only a switch that is surely better is made, so that ties do not cycle.
            better = np.where(sure[best] > np.maximum(advantage[pairs], 0), best, pairs)
            better = pairs if (better == pairs).all() else make_ending(table, better)
            still = rounds > 1 and np.abs(correction).max() <= _NOISE * np.abs(values).max()
            if still or hash(better.tobytes()) in seen:
                answer, idle = prove(table, values, pairs, aim), idle + 1
                if answer.bound <= aim or idle == _IDLE_ROUNDS:
                    work = f"policy iteration, {counted(rounds, 'round')}"
                    at_limit = idle == _IDLE_ROUNDS
                    return answer._replace(work=work, at_limit=at_limit, rounds=tuple(kept))
            pairs = better
