"""Problems of up to 1,000 states on which untuned learners are scored."""

import dataclasses
from collections.abc import Callable

import numpy as np

import bellmark as bm
from bellmark import problems
from bellmark.model.policies.table import uniform_policy


def rescaled(mdp: bm.MDP, scale: float = 1.0, shift: float = 0.0) -> bm.MDP:
    table = mdp.transitions._replace(reward=mdp.transitions.reward * scale + shift)
    return dataclasses.replace(mdp, transitions=table)


def scorer(mdp: bm.MDP) -> Callable[[float], float]:
    """From a policy's gap to its score: 0 for acting at random, and 1 for the optimum."""
    room = bm.evaluate(mdp, uniform_policy(mdp.choices)).gap
    return lambda gap: 1 - gap / room


def combination_lock(length: int = 40) -> bm.MDP:
    """One action in four opens each tumbler; the others start over, for a small reward."""
    keys = np.random.default_rng(0).integers(4, size=length)

    def outcomes(place, action):
        if action != keys[place]:
            yield 1.0, 0, 0.001
        else:
            yield 1.0, (place + 1) % length, float(place == length - 1)

    return bm.from_function(outcomes, start=0, actions=range(4), discount=0.99)


def walled_grid(side: int = 30) -> bm.MDP:
    cells = np.random.default_rng(1).choice([".", "#", "-1"], (side, side), p=[0.85, 0.12, 0.03])
    cells[-1, :2], cells[0, -2:] = ["S", "."], [".", "5"]
    return bm.from_grid("\n".join(map(" ".join, cells)), step_reward=-0.01, discount=0.99)


def gym(name: str, discount: float = 0.99, **options) -> bm.MDP:
    return bm.from_gymnasium(name, options=options, discount=discount)


def scored_problems() -> dict[str, bm.MDP]:
    return {
        "8x8 lake": gym("FrozenLake8x8-v1"),
        "4x4 lake, γ = 1": gym("FrozenLake-v1", 1),
        "rainy taxi": gym("Taxi-v4", is_rainy=True),
        "slippery cliff": gym("CliffWalking-v1", is_slippery=True),
        "4x3 grid, γ = 1": problems.grid_4x3(),
        "bridge": problems.bridge(),
        "30x30 grid": walled_grid(),
        "maze, 423 cells": problems.dyna_maze(3),
        "gambler, goal 20": problems.gambler(20),
        "river swim, 50": problems.river_swim(50, discount=0.99, start=0),
        "river swim, 100": problems.river_swim(100, discount=0.995, start=0),
        "combination lock": combination_lock(),
        "inventory, 20": problems.inventory(20, 5, discount=0.99),
        "inventory, 100": problems.inventory(100, 20),
        "forest, 1000": problems.forest(1000, discount=0.99),
        "machine replacement": problems.machine_replacement(50),
        "access control": problems.access_control(discount=0.99),
        "garnet, 1000": problems.garnet(1000, 5, 5, discount=0.99),
    }


def harder_problems() -> dict[str, bm.MDP]:
    """At or past the edge of what is mastered: tiny action gaps in much noise, or great depth."""
    return {
        "gambler, goal 100": problems.gambler(),
        "car rental": problems.car_rental(),
        "tandem queue, 10": problems.tandem_queue(),
        "tandem queue, 20": problems.tandem_queue(20),
        "inventory, 50, γ = 0.999": problems.inventory(50, 8, discount=0.999),
        "river swim, 100, γ = 0.99": problems.river_swim(100, discount=0.99, start=0),
        "river swim, 200": problems.river_swim(200, discount=0.998, start=0),
    }
