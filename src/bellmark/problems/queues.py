"""Classic problems of admission and service."""

from collections.abc import Iterator
from itertools import product
from math import comb
from typing import Any, Unpack

from bellmark.base.errors import check_count, check_number
from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.sources.function import from_function

_PRIORITIES = (1, 2, 4, 8)
_SERVICE_RATES = {"slow": 0.2, "fast": 0.35}
_SECOND_RATE = 0.3


def tandem_queue(
    capacity: int = 10,
    arrival: float = 0.3,
    fee: float = 4.0,
    holding_cost: float = 0.1,
    fast_cost: float = 0.5,
    **settings: Unpack[Settings],
) -> MDP:
    """Two queues in a row: admit or reject, and run the first server slow or fast. Discount 0.99.

    A state is the two lengths, each up to `capacity`. At most one customer moves in a step. One
    comes with probability `arrival`, and pays `fee` if admitted. A step costs `holding_cost` for
    each customer, and `fast_cost` more if the server is fast.

    >>> bm.solve(bm.problems.tandem_queue()).action((0, 0))
    'admit-slow'
    """
    capacity = check_count("capacity", capacity, 1, 1400)
    arrival = check_number("arrival", arrival, 0, 0.35)

    def outcomes(queues: tuple[int, int], action: str) -> Iterator[tuple[Any, ...]]:
        (first, second), (gate, speed) = queues, action.split("-")
        cost = holding_cost * (first + second) + fast_cost * (speed == "fast")
        joins = arrival * (gate == "admit" and first < capacity)
        moves = _SERVICE_RATES[speed] * (first > 0 and second < capacity)
        leaves = _SECOND_RATE * (second > 0)
        yield joins, (first + 1, second), fee - cost
        yield moves, (first - 1, second + 1), -cost
        yield leaves, (first, second - 1), -cost
        yield max(1 - joins - moves - leaves, 0.0), queues, -cost

    return from_function(
        outcomes,
        states=product(range(capacity + 1), repeat=2),
        actions=["admit-slow", "admit-fast", "reject-slow", "reject-fast"],
        **with_defaults(settings, {"discount": 0.99, "state_names": ("first", "second")}),
    )


def access_control(servers: int = 10, freeing: float = 0.06, **settings: Unpack[Settings]) -> MDP:
    """Give a server to the customer in front, or keep it for one who pays more. Average reward.

    A state is how many of the `servers` are free, and that customer's priority, which is what they
    pay. A busy server comes free with probability `freeing` in a step.

    >>> round(bm.solve(bm.problems.access_control()).gain, 3)
    2.748
    """
    servers = check_count("servers", servers, 1, 1000)
    freeing = check_number("freeing", freeing, 0, 1)

    def outcomes(state: tuple[int, int], action: str) -> Iterator[tuple[Any, ...]]:
        free, reward = (state[0] - 1, state[1]) if action == "accept" else (state[0], 0)
        busy = servers - free
        for freed in range(busy + 1):
            chance = comb(busy, freed) * freeing**freed * (1 - freeing) ** (busy - freed)
            for priority in _PRIORITIES:
                yield chance / len(_PRIORITIES), (free + freed, priority), reward

    return from_function(
        outcomes,
        states=product(range(servers + 1), _PRIORITIES),
        actions=lambda state: ["reject", "accept"] if state[0] else ["reject"],
        **with_defaults(settings, {"average": True, "state_names": ("free", "priority")}),
    )
