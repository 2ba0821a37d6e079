"""The most reward per step, in models that may be periodic or split into several chains."""

import numpy as np

from bellmark.base.errors import counted
from bellmark.base.progress import progress
from bellmark.model.digest import UNIT
from bellmark.planning.answer import Answer
from bellmark.planning.graph import end_components
from bellmark.planning.linalg.long_run import gain_and_bias
from bellmark.planning.objectives.collapse import Collapsed
from bellmark.planning.solvers.policy_iteration import policy_iteration
from bellmark.planning.table import Table, chosen

_MAX_ROUNDS = 1000
_NOISE = 1e-13


def best_gain(table: Table, pairs: np.ndarray, aim: float) -> Answer:
    """Multichain policy iteration from `pairs`: raise the gain if possible, or else the bias."""
    pairs = pairs.astype(np.int64)
    unpaid, seen = table.paying(np.zeros(len(table.reward))), set()
    with progress("Improving the policy") as report:
        for rounds in range(1, _MAX_ROUNDS + 1):
            seen.add(hash(pairs.tobytes()))
            gain, bias = gain_and_bias(table.rows.take(pairs), chosen(table.reward, pairs))
            rise, doubt = unpaid.advantages(gain)
            doubt *= _NOISE / UNIT
            better = _improve(table, pairs, rise, doubt)
            if (better == pairs).all():
                advantage, error = table.advantages(bias)
                keeps_gain = rise + 2 * doubt >= chosen(rise - 2 * doubt, pairs)[table.owner]
                better = _improve(
                    table, pairs, np.where(keeps_gain, advantage, -np.inf), 16 * error
                )
            settled = hash(better.tobytes()) in seen
            if settled or rounds == _MAX_ROUNDS:
                break
            pairs = better
            report(rounds)
    work = f"multichain policy iteration, {counted(rounds, 'round')}"
    return Answer(bias, pairs, _gain_bound(table, pairs, gain, bias, aim), work, settled, gain)


def _improve(table: Table, pairs: np.ndarray, score: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Switch only to a pair that is surely better, so that ties do not cycle."""
    best = table.best(sure := score - 2 * error)
    return np.where(sure[best] > score[pairs] + 2 * error[pairs], best, pairs)


def _gain_bound(
    table: Table, pairs: np.ndarray, gain: np.ndarray, bias: np.ndarray, aim: float
) -> float:
    """Along any path the bias cancels, so the mean reward is the mean advantage."""
    advantage, error = table.advantages(bias)
    live, sink = pairs >= 0, [0.0] * table.ends
    most, least = advantage + error, (advantage - error)[pairs[live]]
    high, low = max([most.max(), *sink]), min([least.min(), *sink])
    bound = max(high - gain[live].min(), gain[live].max() - low)
    if bound > aim:
        above = _ceiling(table, most, aim) - gain
        below = gain + _ceiling(table.keeping(pairs[live], live), -least, aim)
        bound = min(bound, max(above.max(), below.max()))
    return bound + 4 * UNIT * np.abs(gain).max()


def _ceiling(table: Table, most: np.ndarray, aim: float) -> np.ndarray:
    """The highest possible long-run mean from each state, if no pair pays more than `most`.

    Every path settles in an end component, so this is the best choice of where to settle.
    """
    components = end_components(table, np.ones(len(most), np.bool_))
    tops = np.full(components.number.max() + 1, -np.inf)
    np.maximum.at(tops, components.number[table.owner[components.inside]], most[components.inside])
    collapsed = Collapsed(table.paying(np.zeros(len(most))), components, tops)
    answer = policy_iteration(collapsed.table, aim / 4)
    return answer.values[collapsed.merged] + answer.bound
