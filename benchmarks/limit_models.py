"""Models of 100,000 states with three measures each, and limits on them that bind."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats

import bellmark as bm


class Limited(NamedTuple):
    """Each state has the same actions, and pair `s * actions + a` has a row of `moves`."""

    moves: sparse.csr_array
    cost: np.ndarray
    measures: dict[str, np.ndarray]
    settings: dict

    @classmethod
    def of(cls, after, chance, cost, measures, **settings) -> "Limited":
        """From arrays that broadcast to states × actions × outcomes."""
        after, chance, cost, *amounts = np.broadcast_arrays(after, chance, cost, *measures.values())
        size, actions, outcomes = after.shape
        first = np.arange(size * actions + 1) * outcomes
        moves = sparse.csr_array(
            (chance.ravel(), after.ravel(), first), (size * actions, size), copy=True
        )
        moves.sum_duplicates()
        moves.eliminate_zeros()
        cost, *means = ((chance * each).sum(axis=2).ravel() for each in (cost, *amounts))
        return cls(moves, cost, dict(zip(measures, means, strict=True)), settings)

    @property
    def state(self) -> np.ndarray:
        pairs, size = self.moves.shape
        return np.arange(pairs) // (pairs // size)

    def model(self) -> bm.MDP:
        """It starts in any state."""
        return bm.from_arrays(
            self.moves, self.cost, measures=self.measures, minimize=True, **self.settings
        )

    def limits(self, count: int) -> dict[str, float]:
        """What the best policy comes to when each of the first measures has a price."""
        names = list(self.measures)[:count]
        scale = np.abs(self.cost).mean() / 2
        charges = sum(self.measures[name] * scale / self.measures[name].mean() for name in names)
        policy = bm.solve(self._replace(cost=self.cost + charges).model()).policy
        measures = bm.evaluate(self.model(), policy).measures
        return {name: float(f"{measures[name] * 1.01:.4g}") for name in names}


def garnet(size: int = 100_000, **settings) -> Limited:
    """Random moves and amounts, so that every state has its own price at which it switches."""
    rng = np.random.default_rng(0)
    after, chance = rng.integers(size, size=(size, 4, 5)), rng.dirichlet(np.ones(5), (size, 4))
    cost, *amounts = rng.random((4, size, 4, 1))
    measures = dict(zip("abc", amounts, strict=True))
    return Limited.of(after, chance, cost, measures, **(settings or {"discount": 0.95}))


def two_machines(size: int = 100_000) -> Limited:
    """Running costs rise with wear. The limits are on renewals of each, and on stoppages."""
    levels = int(np.ceil(size**0.5))
    state, renew, wear = np.ogrid[: levels**2, :4, :9]
    first, second = np.where(renew & 1, 0, state % levels), np.where(renew & 2, 0, state // levels)
    after = np.minimum(first + wear % 3 * 2, levels - 1)
    after = after + levels * np.minimum(second + wear // 3, levels - 1)
    cost = 0.05 * first + 0.08 * second + np.array([0, 60, 70, 110])[renew]
    chance = np.outer([0.5, 0.3, 0.2], [0.5, 0.3, 0.2]).ravel()
    measures = {"first": renew & 1, "second": renew >> 1, "stops": renew > 0}
    return Limited.of(after, chance, cost, measures, discount=0.99)


def perishable(size: int = 100_000) -> Limited:
    """Stock of four ages, oldest sold first, with limits on lost sales, waste and deliveries."""
    batch = int(np.ceil(size**0.25))
    state, order, demand = np.ogrid[: batch**4, :batch:3, :14]
    chance, unmet, left = stats.poisson(6).pmf(demand), demand, []
    for age in range(4):
        held = state // batch**age % batch
        left, unmet = [*left, np.maximum(held - unmet, 0)], np.maximum(unmet - held, 0)
    after = left[1] + batch * left[2] + batch**2 * left[3] + batch**3 * order
    cost = order + 2 * unmet + 0.3 * sum(left)
    measures = {"lost": unmet, "waste": left[0], "deliveries": order > 0}
    return Limited.of(after, chance / chance.sum(), cost, measures, discount=0.98)


MODELS = {
    "garnet": garnet,
    "garnet, average": lambda size=100_000: garnet(size, average=True),
    "two machines": two_machines,
    "perishable stock": perishable,
}
