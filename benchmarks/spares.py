"""Spare parts at a depot and a base, written as a modeller would. `bench_jobs` runs it."""

from scipy.stats import poisson

import bellmark as bm

MOVES = [(buy, ship) for buy in (0, 4, 8) for ship in range(5)]


def week(room, state, move, failures):
    depot, base, due = state
    buy, ship = move
    ship = min(ship, depot, room - base)
    down = max(failures - base, 0)
    cost = 12 * (buy > 0) + 3 * (ship > 0) + 0.2 * depot + 0.5 * base + 4 * down
    return (min(depot - ship + due, room), max(base - failures, 0) + ship, buy), (cost, down)


def model(room: int = 8, discount: float = 0.98) -> bm.MDP:
    parts = {"depot": range(room + 1), "base": range(room + 1), "due": [0, 4, 8]}
    return bm.from_dynamics(
        lambda state, move, failures: week(room, state, move, failures),
        states=parts,
        actions=MOVES,
        noise=poisson(1.5),
        measures=["down"],
        discount=discount,
        minimize=True,
    ).replace(start=(4, 4, 0))


def simulator(room: int = 8) -> bm.Simulator:
    def step(state, move, rng):
        state, (cost, _) = week(room, state, move, rng.poisson(1.5))
        return state, cost, False

    names = ["depot", "base", "due"]
    return bm.from_simulator(
        lambda rng: (4, 4, 0), step, MOVES, discount=0.98, minimize=True, state_names=names
    )


def present(state):
    depot, base, due = state
    return (8 if depot + due < 4 else 0, 4 if base < 4 else 0)
