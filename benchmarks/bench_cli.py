"""The command line as whole processes, and the drawing and writing of large results."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import bellmark as bm
from bellmark.output.files.as_json import dumps
from benchmarks.harness import seconds, show_table, show_versions, verdict

BIG = "garnet:50000,4,5"
_BUILD_BIG = "m = bm.problems.garnet(50000, 4, 5)"
_LOG = "bm.from_log('{}', discount=0.95)"

# Each command, and its floor: a script that makes the same calls and shows nothing.
VERBS = [
    ("solve grid-4x3", "bm.solve(bm.problems.grid_4x3())"),
    ("solve large.csv --discount 0.95", "bm.solve(bm.from_table('large.csv', discount=0.95))"),
    ("solve map.txt --discount 0.9", "bm.solve(bm.from_grid('map.txt', discount=0.9))"),
    (
        "learn grid-4x3 --learner q-learning --steps 1e6",
        "bm.learn(bm.problems.grid_4x3(), bm.QLearning(), steps=10**6).gap",
    ),
    (
        f"learn {BIG} --learner q-learning --steps 1e7",
        f"{_BUILD_BIG}; bm.learn(m, bm.QLearning(), steps=10**7).gap",
    ),
    (
        "evaluate forest --policy always:cut",
        "bm.evaluate(bm.problems.forest(), lambda s: 'cut').gap",
    ),
    (f"evaluate {BIG} --policy best", f"{_BUILD_BIG}; bm.evaluate(m, bm.solve(m)).gap"),
    (
        "compare forest --learner sarsa --steps 1e4",
        "bm.compare(bm.problems.forest(), bm.Sarsa(), steps=10**4).summary()",
    ),
    (
        "compare garnet --learner sarsa --steps 1e5 --seeds 256",
        "bm.compare(bm.problems.garnet(), bm.Sarsa(), steps=10**5, seeds=256).summary()",
    ),
    ("simulate forest --steps 1e3", "bm.simulate(bm.problems.forest(), steps=10**3)"),
    ("simulate garnet --steps 1e7", "bm.simulate(bm.problems.garnet(), steps=10**7)"),
    *(
        row
        for log in ("few.csv", "many.csv")
        for row in [
            (f"check {log}", f"bm.check('{log}')"),
            (f"estimate {log} --discount 0.95", f"bm.estimate({_LOG.format(log)})"),
            (f"recommend {log} --discount 0.95", f"bm.recommend({_LOG.format(log)})"),
        ]
    ),
    ("lookahead grid-4x3 --depth 5", "bm.lookahead(bm.problems.grid_4x3(), (1, 1), 5)"),
    (f"lookahead {BIG} --state 0 --depth 100", f"{_BUILD_BIG}; bm.lookahead(m, 0, 100)"),
    (
        "sensitivity grid-4x3 step-reward -3 -0.001",
        "bm.sensitivity(lambda x: bm.problems.grid_4x3(step_reward=x), -3, -0.001)",
    ),
    (
        "sensitivity forest:10000 fire 0.1 0.3",
        "bm.sensitivity(lambda x: bm.problems.forest(10000, x), 0.1, 0.3)",
    ),
    ("play grid-4x3", "m = bm.problems.grid_4x3(); bm.simulate(m, bm.solve(m), episodes=1)"),
    (
        "play dyna-maze:10 --gif walk.gif",
        "m = bm.problems.dyna_maze(10); bm.simulate(m, bm.solve(m), episodes=1)",
    ),
]


def process(folder: Path, *arguments: str, repeats: int = 1) -> float:
    command = [sys.executable, *arguments]
    return seconds(
        lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), repeats
    )


def start_up(folder: Path) -> Iterator[list[object]]:
    bare = process(folder, "-c", "import numba", repeats=5)
    yield ['python -c "import numba"', bare, "", ""]
    for line in ("--help", "learn --help"):
        took = process(folder, "-m", "bellmark", *line.split(), repeats=5)
        yield [f"bellmark {line}", took, "under 0.3 s", verdict(took < 0.3)]
    took = process(folder, "-m", "bellmark", "solve", "grid-4x3", repeats=5)
    target = f"at most 5 × the import: {took / bare:.1f} ×"
    yield ["bellmark solve grid-4x3", took, target, verdict(took <= 5 * bare)]


def first_runs(folder: Path) -> Iterator[list[object]]:
    def run(line: str, cache: str) -> tuple[float, bool]:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "bellmark", *line.split()],
            env=os.environ | {"BELLMARK_CACHE": cache},
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - began, b"compiling" in done.stderr

    for line in "solve grid-4x3", "learn grid-4x3 --learner q-learning --steps 1e6":
        cache = tempfile.mkdtemp(dir=folder)
        (first, explained), (second, compiled) = run(line, cache), run(line, cache)
        yield [f"bellmark {line}", first, second, verdict(first < 15 and explained > compiled)]


def verbs(folder: Path) -> Iterator[list[object]]:
    for line, script in VERBS:
        took = process(folder, "-m", "bellmark", *line.split())
        floor = process(folder, "-c", f"import bellmark as bm; {script}")
        yield [f"bellmark {line}", took, floor, took / floor]


def outputs(folder: Path) -> Iterator[list[object]]:
    large = bm.from_grid(folder / "map.txt", discount=0.9)
    for name, model in ("4×3 map", bm.problems.grid_4x3()), ("1000×1000 map", large):
        for what, work, floor_name, floor in _outputs_of(bm.solve(model), folder):
            took, least = seconds(work, 1), seconds(floor, 1)
            yield [name, what, took, floor_name, least, took / least]


def _outputs_of(
    best: bm.Solution, folder: Path
) -> list[tuple[str, Callable[[], object], str, Callable[[], object]]]:
    def bare_picture() -> None:
        figure = Figure((7.5, 4.4))
        figure.add_subplot().imshow(best.values[best.mdp.grid.cells])
        figure.savefig(folder / "floor.png", dpi=140)

    table = best.to_frame()
    rows = table.to_dicts()
    return [
        ("terminal", lambda: str(bm.summarize(best)), "imshow to PNG", bare_picture),
        ("plot", lambda: bm.plot.save(best, folder / "a.png"), "imshow to PNG", bare_picture),
        ("report", lambda: bm.report(best, folder / "a.html"), "imshow to PNG", bare_picture),
        ("JSON", lambda: dumps(best.fields()), "json.dumps", lambda: json.dumps(rows)),
        (
            "export CSV",
            lambda: bm.export(best, folder / "a.csv"),
            "Polars write_csv",
            lambda: table.write_csv(folder / "floor.csv"),
        ),
        (
            "export Parquet",
            lambda: bm.export(best, folder / "a.parquet"),
            "Polars write_parquet",
            lambda: table.write_parquet(folder / "floor.parquet"),
        ),
    ]


def write_inputs(folder: Path) -> None:
    cells = np.where(np.random.default_rng(0).random((1000, 1000)) < 0.15, "#", ".")
    cells[::50, ::50] = "1"
    (folder / "map.txt").write_text("\n".join(map(" ".join, cells)))
    bm.export(bm.problems.garnet(50_000, 4, 5), folder / "large.csv")
    for name, steps in ("few.csv", 1000), ("many.csv", 1_000_000):
        bm.export(bm.simulate(bm.problems.garnet(max_steps=50), steps=steps), folder / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        show_table("Start-up", ["command", "seconds", "target", ""], start_up(scratch))
        show_table(
            "With an empty cache (target: under 15 s and says why, then compiles nothing)",
            ["command", "first, s", "second, s", "target"],
            first_runs(scratch),
        )
        write_inputs(scratch)
        show_table(
            "Every verb as a whole process, beside a script that makes its calls and shows nothing",
            ["command", "seconds", "script", "ratio"],
            verbs(scratch),
        )
        header = ["solution", "output", "seconds", "floor", "its seconds", "ratio"]
        show_table("Showing and writing a solution", header, outputs(scratch))
    show_versions("cyclopts", "rich", "matplotlib", "polars", "numba")
