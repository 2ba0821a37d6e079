"""Loading ten million rows, beside `polars.read_csv`, and advising on them."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import bellmark as bm
from benchmarks.harness import seconds, show_table, show_versions, verdict

ROWS = 10_000_000
ACTIONS, SUCCESSORS, EPISODE, PARTS = 4, 5, 20, 50
FILES = {
    "table, numbered states": ("table", ROWS // (ACTIONS * SUCCESSORS), False),
    "table, named states": ("table", ROWS // (ACTIONS * SUCCESSORS), True),
    "log, 1,000 named states": ("log", 1_000, True),
    "log, 200,000 numbered states": ("log", 200_000, False),
    "log, a million rows of 50 columns": ("wide", PARTS, False),
}


def table(states: int, rng: np.random.Generator) -> pl.DataFrame:
    row = np.arange(ROWS)
    return pl.DataFrame(
        {
            "state": row // (ACTIONS * SUCCESSORS),
            "action": row // SUCCESSORS % ACTIONS,
            "next_state": rng.integers(states, size=ROWS),
            "probability": rng.dirichlet(np.ones(SUCCESSORS), ROWS // SUCCESSORS).ravel().round(6),
            "reward": rng.normal(size=ROWS).round(3),
        }
    )


def log(states: int, rng: np.random.Generator) -> pl.DataFrame:
    model = bm.problems.garnet(states, ACTIONS, SUCCESSORS, max_steps=EPISODE)
    steps = bm.simulate(model, steps=ROWS).to_frame().drop("truncated")
    return steps.with_columns(reward=(pl.col("reward") + rng.normal(size=ROWS)).round(3))


def wide(parts: int, rng: np.random.Generator) -> pl.DataFrame:
    """Real, whole and categorical columns in turn, each blank in one row of 20."""
    row = np.arange(ROWS // 10)
    kinds = (
        lambda: pl.Series(rng.normal(size=len(row)).round(4)),
        lambda: pl.Series(rng.integers(80, size=len(row))),
        lambda: pl.Series(["north", "east", "south", "west"])[rng.integers(4, size=len(row))],
    )
    state = {
        f"x{at}": kinds[at % 3]().set(pl.Series(rng.random(len(row)) < 0.05), None)
        for at in range(parts)
    }
    choice = {
        "action": rng.integers(ACTIONS, size=len(row)),
        "reward": rng.normal(size=len(row)).round(3),
    }
    return pl.DataFrame({"episode": row // EPISODE, "step": row % EPISODE, **state, **choice})


def write(path: Path, kind: str, states: int, named: bool) -> None:
    rows = {"table": table, "log": log, "wide": wide}[kind](states, np.random.default_rng(0))
    if named:
        names = ("state", "next_state", "action")
        rows = rows.with_columns(pl.format(f"{name[-5]}{{}}", name).alias(name) for name in names)
    rows.write_csv(path)


def measure(path: str, kind: str) -> dict[str, float]:
    """Run in a process of its own, so that the peak memory is that of loading."""
    read = bm.from_table if kind == "table" else bm.from_log
    if kind == "wide":
        read = partial(read, columns={"state": [f"x{at}" for at in range(PARTS)]})
    figures = {"ours": seconds(lambda: read(path, discount=0.95), repeats=2)}
    figures["memory"] = _peak_bytes() / 1e9
    figures["polars"] = seconds(lambda: pl.read_csv(path), repeats=2)
    if kind == "log":
        loaded, began = read(path, discount=0.95), time.perf_counter()
        bm.recommend(loaded)
        figures["advice"] = time.perf_counter() - began
    return figures


def _peak_bytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would also count the parent's peak.
        return 1024 * float(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def rows() -> Iterator[list[object]]:
    for name, (kind, states, named) in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.csv"
            write(path, kind, states, named)
            command = [sys.executable, "-m", "benchmarks.bench_files", str(path), kind]
            figures = json.loads(subprocess.check_output(command))
        ratio, advice = figures["ours"] / figures["polars"], figures.get("advice", 0.0)
        met = ratio <= 5 and figures["memory"] <= 3 and advice < 30
        timings = [figures["polars"], figures["ours"], ratio, figures["memory"]]
        yield [name, *timings, advice or "", verdict(met)]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        show_table(
            f"{ROWS:,} rows of CSV (targets: within 5 times Polars and 3 GB; advice under 30 s)",
            ["file", "read_csv, s", "Bellmark, s", "ratio", "peak GB", "advice, s", "target"],
            rows(),
        )
        show_versions("polars")
