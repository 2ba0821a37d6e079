"""Whole jobs on users' code, wide logs and other forms of a model, by command and by script.

Each stands beside a floor: a script that does only what the job cannot do without.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

from benchmarks.bench_cli import process
from benchmarks.harness import show_table, show_versions
from benchmarks.offline_families import Care

Job = tuple[str, str, str, str]
"""The command, the same as a script, what the floor is, and its script."""


def on_a_model(room: int) -> list[Job]:
    given, m = f"spares.py:model:{room}", f"import spares; m = spares.model({room})"
    calls = {
        f"solve {given} --at-most down=2": "bm.solve(m, at_most={'down': 2})",
        f"tradeoff {given} down --to 1": "bm.tradeoff(m, 'down', to=1)",
        f"rule {given} --out rule.py": "bm.export(bm.rule(m), 'rule.py')",
        f"solve {given} --out policy.py": "bm.export(bm.solve(m).policy, 'policy.py')",
        f"solve {given} --against spares.py:present --report a.html": (
            "bm.report(bm.solve(m), 'a.html', against=spares.present)"
        ),
    }
    floor = "a plain solve", f"{m}; bm.solve(m)"
    return [(line, f"{m}; {call}", *floor) for line, call in calls.items()]


def on_a_simulator(room: int) -> list[Job]:
    given, s = f"spares.py:simulator:{room}", f"import spares; s = spares.simulator({room})"
    calls = {
        f"learn {given} --steps 3e6": "bm.learn(s, steps=3 * 10**6).verdict",
        f"evaluate {given} --policy spares.py:present --against random": (
            "bm.evaluate(s, spares.present, against='random')"
        ),
    }
    floor = "3 million steps of Q-learning", f"{s}; bm.learn(s, bm.QLearning(), steps=3 * 10**6)"
    return [(line, f"{s}; {call}", *floor) for line, call in calls.items()]


def on_a_log(folder: Path, rows: int) -> list[Job]:
    family, name = Care(noise=17), f"care{rows}.csv"
    family.rows(rows, 7).write_csv(folder / name, float_precision=6)
    log = f"bm.from_log('{name}', columns={{'state': {list(family.columns)}}}, discount=0.9)"
    given = f"{name} --column state={','.join(family.columns)} --discount 0.9"
    read = f"import polars as pl; t = pl.read_csv('{name}')"
    fit = (
        f"{read}; from sklearn.ensemble import HistGradientBoostingRegressor as Trees;"
        "Trees().fit(t.select(pl.selectors.numeric()).drop('reward'), t['reward'])"
    )
    return [
        (
            f"recommend {given} --save advice.bm",
            f"bm.save(bm.recommend({log}), 'advice.bm')",
            *("one boosted regression", fit),
        ),
        (
            f"apply advice.bm {name} --out today.csv",
            f"bm.apply(bm.load('advice.bm'), '{name}').write_csv('today.csv')",
            *("Polars reads and writes", f"{read}; t.write_csv('today.csv')"),
        ),
        (f"rule {given}", f"bm.rule({log})", "the advice", f"bm.recommend({log})"),
    ]


def in_other_forms(folder: Path, size: int) -> list[Job]:
    rng, actions = np.random.default_rng(size), ["wait", "act"]
    states = [f"s{at}" for at in range(size)]
    chances, pay = rng.dirichlet(np.ones(size), (2, size)), rng.random((2, size)).round(2)
    keys = {"state": states * 2, "action": np.repeat(actions, size), "reward": pay.ravel()}
    wide = pl.DataFrame(keys).hstack(pl.DataFrame(np.vstack(chances), states, orient="row"))
    wide.write_csv(folder / f"wide{size}.csv")
    rows = wide.unpivot(index=list(keys), variable_name="next_state", value_name="probability")
    rows.write_csv(folder / f"rows{size}.csv")
    nested: dict = {}
    for state, action, reward, next_state, chance in rows.iter_rows():
        nested.setdefault(state, {}).setdefault(action, []).append((chance, next_state, reward))
    (folder / f"nested{size}.json").write_text(json.dumps(nested))
    with xlsxwriter.Workbook(folder / f"sheets{size}.xlsx") as book:
        for action in actions:
            wide.filter(action=action).drop("action", "reward").write_excel(book, action)
        wide.select(list(keys)).write_excel(book, "rewards")

    def solved(name: str) -> str:
        return f"bm.solve(bm.from_table('{name}', discount=0.9))"

    return [
        (f"solve {name} --discount 0.9", solved(name), "as rows", solved(f"rows{size}.csv"))
        for name in (f"wide{size}.csv", f"sheets{size}.xlsx", f"nested{size}.json")
    ]


def timed(folder: Path, jobs: list[Job]) -> Iterator[list[object]]:
    floors: dict[str, float] = {}
    for line, script, floor_name, floor in jobs:
        command = process(folder, "-m", "bellmark", *line.split())
        python = process(folder, "-c", f"import bellmark as bm; {script}")
        if floor not in floors:
            floors[floor] = process(folder, "-c", f"import bellmark as bm; {floor}")
        yield [line[:70], command, python, floor_name, floors[floor], command / floors[floor]]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        shutil.copy(Path(__file__).with_name("spares.py"), scratch)
        for title, jobs in [
            ("A model as code, of 243 and 98,283 states", on_a_model(8) + on_a_model(180)),
            ("A simulator of 243 and 5,043 states", on_a_simulator(8) + on_a_simulator(40)),
            ("A log of 20 columns", on_a_log(scratch, 2000) + on_a_log(scratch, 200_000)),
            ("A dense model as a file", in_other_forms(scratch, 5) + in_other_forms(scratch, 500)),
        ]:
            header = ["job", "command, s", "script, s", "floor", "its seconds", "ratio"]
            show_table(title, header, timed(scratch, jobs))
    show_versions("polars", "scikit-learn")
