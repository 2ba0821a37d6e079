"""Small problems from the textbooks and papers, and random ones."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from bellmark.base.errors import check_count, check_number
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.model.transitions import Transitions
from bellmark.sources.code.listing import MAX_TRANSITIONS
from bellmark.sources.function import from_function
from bellmark.states.labels import Labels


def gambler(goal: int = 100, heads: float = 0.4, **settings: Unpack[Settings]) -> MDP:
    """Stake on coin flips until ruin or `goal`, which pays 1. Discount 1.

    A stake is won with probability `heads`.

    >>> round(bm.solve(bm.problems.gambler()).value(50), 3)
    0.4
    """
    goal, heads = check_count("goal", goal, 2, 10_000), check_number("heads", heads, 0, 1)

    def outcomes(capital: int, stake: int) -> Iterator[tuple[Any, ...]]:
        yield heads, capital + stake, capital + stake == goal
        yield 1 - heads, capital - stake, 0

    return from_function(
        outcomes,
        states=range(goal + 1),
        actions=lambda capital: range(1, min(capital, goal - capital) + 1),
        **with_defaults(settings, {"discount": 1}),
    )


def random_walk(length: int = 19, **settings: Unpack[Settings]) -> MDP:
    """A walk over `length` places, whose left end pays -1 and right end +1. Discount 1.

    There is one action, so it serves to compare methods of prediction.

    >>> round(bm.solve(bm.problems.random_walk(5)).value(4), 3)
    0.333
    """
    end = check_count("length", length) + 1

    def outcomes(place: int, action: str) -> Iterator[tuple[Any, ...]]:
        yield 0.5, place - 1, -(place == 1)
        yield 0.5, place + 1, place + 1 == end

    return from_function(
        outcomes,
        states=range(end + 1),
        actions=lambda place: ["step"] if 0 < place < end else [],
        **with_defaults(settings, {"discount": 1, "start": end // 2}),
    )


def river_swim(length: int = 6, **settings: Unpack[Settings]) -> MDP:
    """A small sure reward downstream, and a large one against the current. Discount 0.9.

    The river has `length` places. The longer it is, the harder the large reward is to find.

    >>> bm.solve(bm.problems.river_swim()).action(0)
    'right'
    """
    source = check_count("length", length, 2) - 1

    def outcomes(place: int, action: str) -> Iterator[tuple[Any, ...]]:
        if action == "left":
            yield 1.0, max(place - 1, 0), 5 * (place == 0)
        elif place == source:
            yield 0.3, place, 10_000
            yield 0.7, place - 1, 0
        else:
            yield 0.3, place + 1, 0
            yield 0.6, place, 0
            yield 0.1, max(place - 1, 0), 0

    settings = with_defaults(settings, {"discount": 0.9, "start": 0})
    return from_function(outcomes, states=range(source + 1), actions=["left", "right"], **settings)


def maximization_bias(arms: int = 10, **settings: Unpack[Settings]) -> MDP:
    """Going left leads to noisy bets that lose 0.1 on average, yet one always looks good.

    There are `arms` bets. Their noise has nine values, with the moments of a standard normal.
    Discount 1.

    >>> bm.solve(bm.problems.maximization_bias()).action("A")
    'right'
    """
    bets = [f"bet {number}" for number in range(1, check_count("arms", arms, 1, 100_000) + 1)]
    noises, weights = np.polynomial.hermite_e.hermegauss(9)

    def outcomes(state: str, action: str) -> Iterator[tuple[Any, ...]]:
        if state == "A":
            yield 1.0, "B" if action == "left" else "end", 0
        else:
            for noise, chance in zip(noises, weights / weights.sum(), strict=True):
                yield chance, "end", noise - 0.1

    return from_function(
        outcomes,
        states=["A", "B", "end"],
        actions={"A": ["left", "right"], "B": bets, "end": []}.__getitem__,
        **with_defaults(settings, {"discount": 1, "start": "A"}),
    )


def garnet(
    states: int = 100,
    actions: int = 4,
    successors: int = 5,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> MDP:
    """A random model with so many `states` and `actions`, drawn from `seed`. Discount 0.95.

    Each pair has `successors` random next states, and a reward from 0 to 1.

    >>> bm.problems.garnet(states=1000, actions=3).actions(0)
    (0, 1, 2)
    """
    states, actions = check_count("states", states), check_count("actions", actions)
    pairs, successors = states * actions, check_count("successors", successors)
    total = check_count("states x actions x successors", pairs * successors, 1, MAX_TRANSITIONS)
    rng = np.random.default_rng(check_count("seed", seed, 0))
    chances = rng.standard_exponential((pairs, successors))
    chances /= chances.sum(axis=1, keepdims=True)
    choices = Choices(
        Labels(range(states)),
        Labels(range(actions)),
        np.arange(states + 1) * actions,
        np.tile(np.arange(actions, dtype=np.int32), states),
    )
    raw = Transitions(
        np.arange(pairs + 1) * successors,
        rng.integers(states, size=total, dtype=np.int32),
        chances.ravel(),
        np.repeat(rng.random(pairs), successors),
        np.zeros(total, np.bool_),
    )
    return build_mdp(choices, raw, with_defaults(settings, {"discount": 0.95}))
