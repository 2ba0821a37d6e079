"""From counts alone, a 95% bound on what a policy loses at the start beside the best.

Models are drawn that the counts allow, and the bound is the policy's largest gap in any of them.
That allows for its having been picked for its luck, as a standard error of its own value would not.
"""

import dataclasses
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from bellmark.learning.tabular.counted_model import CountedModel, best_values
from bellmark.learning.tabular.rounds import RoundSession
from bellmark.model.mdp import MDP
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy, uniform_policy
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.linalg.equations import Equations
from bellmark.planning.table import chosen, table_of
from bellmark.planning.timing import pair_scale

SETTLED = 0.01
"""The share of what is at stake that a settled policy may lose."""
_DRAWS = 29  # the truth is as one more draw, which is the largest one time in 30
_MORE_DRAWS, _MOST_WORK = 270, 10_000_000  # the second is in outcomes
_UNSEEN = 0.5  # Jeffreys' prior for the count of an outcome
_FEW_PAIRS = 10


class GapBound(NamedTuple):
    most: float = np.inf
    likely: float = 0.0
    """The gap in the counted model itself."""
    stake: float = 0.0
    worth: float = np.nan
    """What the counted model says that the policy earns, or the negative of what it costs."""

    @property
    def settles(self) -> bool:
        return self.most <= SETTLED * self.stake


def stake(mdp: MDP, policy: Policy) -> float:
    """What `policy` gains over random play, or the size of its own rewards if that is less.

    The second keeps a gap from looking small only because random play is ruinous.
    """
    own, chance = (evaluate_exactly(mdp, x) for x in (policy, uniform_policy(mdp.choices)))
    size = abs(own.start_value)
    if not mdp.staged:  # gains and losses may cancel
        sizes = mdp.transitions._replace(reward=np.abs(mdp.transitions.reward))
        size = max(
            size, evaluate_exactly(dataclasses.replace(mdp, transitions=sizes), policy).start_value
        )
    gain = mdp.objective.sign * (own.start_value - chance.start_value)
    least = np.fmin(max(gain, 0.0), size or np.inf)
    return float(least) if least < np.inf else 0.0


def gap_bound(session: RoundSession, weights: np.ndarray | None = None) -> GapBound:
    """For the policy with these `weights` on the loop's pairs, or else the counted model's best."""
    model = session.counted()
    best, choices, covered = model.solution, model.mdp.choices, session.is_covered(model)
    if covered and (model.offered <= 1).all():
        return GapBound(0.0)
    if best.mdp is not model.mdp:  # it has no finite best
        return GapBound()
    pairs = best.policy.table[0]
    if weights is not None:  # where its action was not tried, the state is too rare to matter
        weights = weights[model.pairs]
        pairs = np.where(choices.reduce(np.add, weights) > 0, choices.best_pairs(weights), pairs)
    own = evaluate_exactly(model.mdp, policy := TablePolicy(choices, pairs))
    likely, at_stake = max(best.start_value - own.start_value, 0.0), stake(model.mdp, policy)
    if not (covered and np.isfinite(likely) and np.ptp(model.mdp.transitions.reward)):
        return GapBound(np.inf, likely, at_stake)
    aim = 0.01 * SETTLED * (at_stake or np.ptp(model.mdp.transitions.reward))
    draws = _drawn_gaps(model, np.append(pairs, -1), own.values, aim, session.space.job.seed)
    bound = GapBound(float(likely + max(0.0, *islice(draws, _DRAWS))), likely, at_stake)
    bound = bound._replace(worth=own.start_value)
    # A run asks again and again whether it has settled, so luck must say so far more seldom.
    for _ in range(min(_MORE_DRAWS, _MOST_WORK // model.table.rows.cost)):
        if bound.settles:
            bound = bound._replace(most=max(bound.most, float(likely + next(draws))))
    return bound


def _drawn_gaps(
    model: CountedModel, pairs: np.ndarray, own_values: np.ndarray | None, aim: float, seed: int
) -> Iterator[float]:
    """How much more the policy `pairs` loses than in the counted model, in one model after another.

    Every pair's worth is off by a draw of its standard error. It may also have an outcome that was
    never seen, which helps the best policy and harms this one.
    """
    mdp, best, table = model.mdp, model.solution, table_of(model.mdp)
    start, values, unit = np.append(mdp.start, 0.0), np.append(best.values, 0.0), 1.0
    # Errors are summed over some twenty episodes' steps, where no discount limits them.
    view = min(max(20 / (model.ending or 1e-9), 1e3), 1e5)
    near = table._replace(discount=table.discount if table.discount < 1 else 1 - 1 / view)
    if mdp.objective.average:
        table, unit = near, 1 / view
        values = best_values(near, 0.1 * aim)
    advantages = np.minimum(table.backup(values) - values[table.owner], 0.0)
    visits = Equations(near.rows.take(pairs), near.discount, transposed=True).solve(start)
    taken = pairs[(pairs >= 0) & (visits >= 1e-4 * visits[pairs >= 0].max())]
    hopes, fears = (
        _Doubts(model, best.values, 1, slice(None)),
        _Doubts(model, own_values, -1, taken),
    )
    rng, scale = np.random.default_rng(seed), pair_scale(mdp)
    while True:
        luck = rng.standard_normal(len(advantages))
        rise, fall = (scale * each.drawn(luck, rng) for each in (hopes, fears))
        most = start @ best_values(near.paying(advantages + rise), aim / unit)
        yield unit * (most - visits @ chosen(fall, pairs))


class _Doubts:
    """How far each pair's worth may be off, with unseen outcomes on one `side`.

    None is beyond the utmost of the pairs `among`, so a huge penalty that is avoided is no threat.
    """

    def __init__(self, model: CountedModel, values: Any, side: int, among: Any) -> None:
        mdp, finite = model.mdp, np.isfinite(values)
        values = np.where(finite, values, values[finite].min())
        targets = model.targets(values, mdp.discount**model.durations, model.solution.gain or 0.0)
        q, self.errors = model.errors(side * targets)
        utmost = model.utmost(targets, side)
        self.surprises, self.room = utmost - q, np.maximum(utmost[among].max() - q, 0.0)
        self.side, self.tries = side, model.tries

    def drawn(self, luck: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An unseen outcome is as far from the mean as some other pair's farthest. Where pairs are
        too few to show what is usual, it may be as far as any.
        """
        count, few = len(luck), min(_FEW_PAIRS / len(luck), 1.0) ** 2
        usual, wild = (rng.gamma(_UNSEEN * share, size=count) for share in (1.0, few))
        unseen = usual * np.minimum(rng.choice(self.surprises, count), self.room) + wild * self.room
        return luck * self.errors + self.side * unseen / (self.tries + usual + wild)
