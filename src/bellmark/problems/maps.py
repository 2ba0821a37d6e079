"""Two small maps from the classroom."""

from typing import Unpack

from bellmark.model.mdp import MDP
from bellmark.model.objective import Settings, with_defaults
from bellmark.sources.grid import from_grid


def grid_4x3(noise: float = 0.2, step_reward: float = -0.04, **settings: Unpack[Settings]) -> MDP:
    """Russell and Norvig's grid, with a good exit and a bad one. Discount 1.

    A move pays `step_reward`, and slips to each side with probability `noise / 2`.

    >>> round(bm.solve(bm.problems.grid_4x3()).value((1, 1)), 3)
    0.705
    """
    layout = """
        .  .  .  +1
        .  #  .  -1
        S  .  .  .
    """
    return from_grid(layout, noise, step_reward, **settings)


def bridge(noise: float = 0.0, step_reward: float = 0.0, **settings: Unpack[Settings]) -> MDP:
    """A small prize close by, and a large one across a narrow bridge. Discount 0.9.

    A move pays `step_reward`, and slips to each side with probability `noise / 2`.

    >>> [bm.solve(bm.problems.bridge(noise)).action((2, 2)) for noise in (0, 0.2)]
    ['east', 'west']
    """
    layout = """
        #  -10 -10 -10 -10 -10  #
        1   S   .   .   .   .  10
        #  -10 -10 -10 -10 -10  #
    """
    return from_grid(layout, noise, step_reward, **with_defaults(settings, {"discount": 0.9}))
