"""Steps that take time, as steps that do not. Policies keep their values, and pairs their numbers.

Under a discount, a step that takes longer than the shortest has a chance of ending in proportion.
Under the average, time passes in equal ticks, and a long step mostly stays where it is
(Schweitzer's data transformation).
"""

from typing import Any

import numpy as np

from bellmark.model.digest import UNIT
from bellmark.model.mdp import MDP
from bellmark.planning.linalg.rows import Rows


def is_timed(mdp: MDP) -> bool:
    """A total is the same however long it takes."""
    return mdp.objective.duration is not None and (mdp.objective.average or mdp.discount < 1)


def pair_times(mdp: MDP) -> Any:
    """What the average divides by: each pair's mean duration, or 1."""
    if mdp.objective.duration is None or not mdp.objective.average:
        return 1.0
    times = mdp.pair_measures[mdp.objective.duration]
    return np.where(times > 0, times, times.max() or 1.0)  # an ending may take none


def tick(mdp: MDP) -> float:
    """The time that a step of the table takes under the average. Its bias is in these units."""
    return float(np.min(pair_times(mdp)))


def pair_scale(mdp: MDP) -> Any:
    """Turns each pair's expected reward, or measure, into what the table pays."""
    if mdp.rates and not mdp.objective.average:
        return mdp.discounts(mdp.transitions)[0][mdp.transitions.first[:-1]]
    return 1 / pair_times(mdp)


def reweighted(mdp: MDP, weights: np.ndarray, back: bool = False) -> np.ndarray:
    """A policy's chance of each pair as the share of the table's steps that take it, or `back`."""
    if not np.ndim(times := pair_times(mdp)):
        return weights
    weights = weights / times if back else weights * times
    return weights / mdp.choices.reduce(np.add, weights)[..., mdp.choices.pair_state]


def untimed_rows(mdp: MDP, target: np.ndarray) -> tuple[Rows, float]:
    """The table's rows and its one discount. `target` is where each outcome leads."""
    from scipy.sparse import csr_array

    given, sink, pairs = mdp.transitions, len(mdp.states), mdp.choices.pair_count
    if mdp.objective.average:
        times, discount, elsewhere = pair_times(mdp), 1.0, mdp.choices.pair_state
        kept, rest = np.repeat(tick(mdp) / times, np.diff(given.first)), 1 - tick(mdp) / times
    else:
        kept, elsewhere = mdp.discounts(given)[1], np.full(pairs, sink)
        # What the discount takes is found directly, since 1 - kept would lose its digits.
        decay = -np.log(max(mdp.discount, 5e-324)) * mdp.durations(given)
        lost = given.means(decay * kept if mdp.rates else -np.expm1(-decay))
        least = lost[given.means(~given.terminated) > 0].min(initial=0.5)
        discount = min(1 - least + UNIT, 1.0)
        kept, rest = kept / discount, (lost - (1 - discount)) / discount
        # A pair that surely ends may be quicker than any other.
        kept = np.where(np.repeat(rest < 0, np.diff(given.first)), 1.0, kept)
    shape = pairs, sink + 1
    matrix = csr_array((given.probability * kept, target, given.first), shape, copy=True)
    matrix.sum_duplicates()
    matrix += csr_array((np.maximum(rest, 0.0), elsewhere, np.arange(pairs + 1)), shape)
    return Rows.of(matrix.indptr, matrix.indices, matrix.data, True), discount
