"""Write machine.csv and repairs.csv. Both are made up: no real machine is behind them."""

from pathlib import Path

import polars as pl

import bellmark as bm

# For each state and action: the week's profit, and where the machine may be a week later.
MACHINE = {
    ("new", "run"): (100, {"new": 0.7, "used": 0.3}),
    ("used", "run"): (90, {"used": 0.7, "worn": 0.25, "broken": 0.05}),
    ("used", "repair"): (-20, {"new": 0.5, "used": 0.5}),
    ("worn", "run"): (60, {"worn": 0.6, "broken": 0.4}),
    ("worn", "repair"): (-30, {"new": 0.2, "used": 0.7, "worn": 0.1}),
    ("worn", "replace"): (-300, {"new": 1.0}),
    ("broken", "repair"): (-250, {"worn": 0.7, "broken": 0.3}),
    ("broken", "replace"): (-400, {"new": 1.0}),
}
PRACTICE = {
    "new": "run",
    "used": {"run": 0.9, "repair": 0.1},
    "worn": {"run": 0.7, "repair": 0.25, "replace": 0.05},
    "broken": {"repair": 0.5, "replace": 0.5},
}

if __name__ == "__main__":
    folder = Path(__file__).parent
    rows = [
        (state, action, next_state, probability, profit)
        for (state, action), (profit, moves) in MACHINE.items()
        for next_state, probability in moves.items()
    ]
    names = ["state", "action", "next_state", "probability", "reward"]
    table = pl.DataFrame(rows, schema=names, orient="row")
    bm.export(table, folder / "machine.csv")
    machine = bm.from_table(table, discount=0.95, start="new", max_steps=26)
    log = bm.simulate(machine, PRACTICE, episodes=60, seed=0).to_frame()
    bm.export(log.drop("terminated", "truncated"), folder / "repairs.csv")
