"""The most reward per step, in models that may be periodic or split into several chains."""

import contextlib

import numpy as np

from bellmark.base.errors import ConvergenceError, counted
from bellmark.base.progress import progress
from bellmark.model.digest import UNIT
from bellmark.planning.bellman import Answer
from bellmark.planning.graph import end_components
from bellmark.planning.linalg.iterative import SMALL
from bellmark.planning.linalg.long_run import gain_and_bias
from bellmark.planning.objectives.components import best_settling, by_components
from bellmark.planning.table import ModelTable, chosen

_MAX_ROUNDS = 1000
_NOISE = 1e-13


def best_gain(
    table: ModelTable, pairs: np.ndarray, aim: float, bias: np.ndarray | None = None, keep: int = 0
) -> Answer:
    """Improve on `pairs`. `bias` is a guess at theirs. The answer has the first `keep` rounds."""
    try:
        answer = _policy_iteration(table, pairs.astype(np.int64), aim, bias, keep)
    except ConvergenceError:
        return by_components(table, aim)
    if answer.bound <= aim:
        return answer
    with contextlib.suppress(ConvergenceError):
        return min(
            answer,
            by_components(table, aim),
            key=lambda each: np.nan_to_num(each.bound, nan=np.inf),
        )
    return answer


def _policy_iteration(
    table: ModelTable, pairs: np.ndarray, aim: float, bias: np.ndarray | None, keep: int
) -> Answer:
    """Howard's multichain method: raise the gain if possible, or else the bias."""
    unpaid, seen, kept = table.paying(np.zeros(len(table.reward))), set(), []
    enough = aim / 4 * min(np.ptp(table.reward), 1.0) * (table.size > SMALL)
    with progress("Improving the policy") as report:
        for rounds in range(1, _MAX_ROUNDS + 1):
            seen.add(hash(pairs.tobytes()))
            gain, bias = gain_and_bias(table.rows.take(pairs), chosen(table.reward, pairs), bias)
            kept += [Answer(bias, pairs, np.inf)] * (rounds <= keep)
            advantage, error = table.advantages(bias)
            rise, doubt = unpaid.advantages(gain)
            doubt *= _NOISE / UNIT
            better = _improve(table, pairs, rise, doubt)
            if (better == pairs).all():
                keeps_gain = rise + 2 * doubt >= chosen(rise - 2 * doubt, pairs)[table.owner]
                scores = np.where(keeps_gain, advantage, -np.inf)
                if not (scores - gain[table.owner]).max() < enough:
                    better = _improve(table, pairs, scores, 16 * error)
            settled = hash(better.tobytes()) in seen
            if settled or rounds == _MAX_ROUNDS:
                break
            pairs = better
            report(rounds)
    bound = _one_gain_bound(table, pairs, gain, advantage, error)
    if bound > aim:
        live = pairs >= 0
        above = _ceiling(table, advantage + error, aim) - gain
        below = gain + _ceiling(
            table.keeping(pairs[live], live), (error - advantage)[pairs[live]], aim
        )
        bound = min(bound, max(above.max(), below.max()))
    work = f"multichain policy iteration, {counted(rounds, 'round')}"
    assert bias is not None
    bound += 4 * UNIT * np.abs(gain).max()
    return Answer(bias, pairs, bound, work, settled, gain, tuple(kept))


def _improve(
    table: ModelTable, pairs: np.ndarray, score: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Switch only to a pair that is surely better, so that ties do not cycle."""
    best = table.best(sure := score - 2 * error)
    return np.where(sure[best] > score[pairs] + 2 * error[pairs], best, pairs)


def _one_gain_bound(
    table: ModelTable, pairs: np.ndarray, gain: np.ndarray, advantage: np.ndarray, error: np.ndarray
) -> float:
    """Along any path the bias cancels, so the mean reward is the mean advantage."""
    live, sink = pairs >= 0, [0.0] * table.ends
    high = max([(advantage + error).max(), *sink])
    low = min([(advantage - error)[pairs[live]].min(), *sink])
    return max(high - gain[live].min(), gain[live].max() - low)


def _ceiling(table: ModelTable, most: np.ndarray, aim: float) -> np.ndarray:
    """The highest possible long-run mean from each state, if no pair pays more than `most`.

    Every path settles in an end component, so this is the best choice of where to settle.
    """
    components = end_components(table, np.ones(len(most), np.bool_))
    tops = np.full(components.number.max() + 1, -np.inf)
    np.maximum.at(tops, components.number[table.owner[components.inside]], most[components.inside])
    best = best_settling(table, components, tops, aim)
    return best.values + best.bound
