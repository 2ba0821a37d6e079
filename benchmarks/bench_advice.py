"""Advice from logs with columns, judged by their simulators: coverage, harm, gain and speed.

`LOGS=200` gives five times as many logs. `PEER_PYTHON` names a Python that has d3rlpy and EconML.
"""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import bellmark as bm
from benchmarks.harness import show_table, show_versions, verdict
from benchmarks.offline_cases import on_every_core
from benchmarks.offline_families import FAMILIES, Care, Columns, Family, Rule, logged
from benchmarks.offline_peers import Act, Arrays, boosted_fitted_q, elsewhere

LOGS, SEED = int(os.environ.get("LOGS", "40")), 1_000
SIZES = {2_000: LOGS, 10_000: LOGS // 2, 50_000: LOGS // 4}
CARE_TARGETS = {2_000: 0.75, 10_000: 0.86, 50_000: 0.94}
BESIDE_PEERS = ("care", "steps over time", "endings", "steps", "interactions")
HARM = 0.02
"""The share of the room between the practice and the best policy whose loss counts as harm."""

TIMED = """
import resource, sys, time
began = time.perf_counter()
import bellmark as bm
bm.recommend(bm.from_log(sys.argv[1], columns={"state": sys.argv[2:]}, discount=0.9))
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def rule_of(family: Family, advice: bm.Advice) -> Rule:
    numbers = np.array([*map(family.actions.index, advice.log.choices.actions), -1])
    return lambda s, stage: numbers[advice.decide(pl.DataFrame(logged(s)), stage)[0]]


def judged(family: Family, rows: int, seed: int) -> dict[str, float]:
    advice, room = bm.recommend(family.log(rows, seed)), np.diff(family.ends).item()
    changes = advice.verdict != "keep current practice"
    true = family.improvement(rule_of(family, advice)) if changes else 0.0
    return {
        "covered": advice.improvement.low - 1e-9 <= true <= advice.improvement.high + 1e-9,
        "harm": true < -HARM * room - 1e-9,
        "changes": changes,
        "shown": advice.improvement.low > 0,
        "gain": true / room if room > 1e-9 else np.nan,
    }


def is_honest(found: pl.DataFrame) -> bool:
    return found["covered"].mean() >= 0.9 and found["harm"].mean() <= 0.05


def coverage(name: str) -> list[pl.DataFrame]:
    """The logs of each size. So few may miss by chance, so a miss brings four times as many."""
    logging.getLogger("bellmark").setLevel(logging.ERROR)
    sizes = []
    for rows, count in SIZES.items():
        found = [judged(FAMILIES[name], rows, SEED + seed) for seed in range(count)]
        if not is_honest(pl.DataFrame(found)):
            found += [judged(FAMILIES[name], rows, SEED + seed) for seed in range(count, 4 * count)]
        sizes.append(pl.DataFrame(found))
    return sizes


def each_family(gains: dict[tuple[str, int], float]) -> Iterator[list[object]]:
    for name, sizes in zip(FAMILIES, on_every_core(coverage, FAMILIES), strict=True):
        for rows, found in zip(SIZES, sizes, strict=True):
            *shares, gain = found.mean().row(0)
            gains[name, rows], met = gain, is_honest(found)
            if name == "care":
                met &= gain >= CARE_TARGETS[rows] and (rows < 10_000 or shares[3] >= 0.8)
            shown = [*(f"{share:.0%}" for share in shares), "" if np.isnan(gain) else gain]
            yield [name, f"{rows:,}", len(found), *shown, verdict(met)]


def bias(name: str) -> list[object]:
    """At a million rows, an interval is narrow enough to show a small one."""
    family = replace(FAMILIES[name], noise=0)
    advice = bm.recommend(family.log(1_000_000, SEED))
    true = family.exact_improvement(rule_of(family, advice))
    return [name, f"{true:.4f}", advice.improvement, verdict(true in advice.improvement)]


def flags(s: Columns) -> np.ndarray:
    columns = []
    for values in map(np.asarray, logged(s).values()):
        if values.dtype.kind == "f":
            columns += [np.nan_to_num(values), np.isnan(values)]
        else:
            columns += [values == level for level in np.unique(values)]
    return np.column_stack(columns).astype(float)


def peer_gain(family: Family, rows: int, seed: int, peer: str) -> float:
    table, discount = family.rows(rows, seed), family.objective.get("discount", 0.0)
    states = flags({name: table[name].to_numpy() for name in family.columns})
    varies, episode = np.ptp(states, axis=0) > 0, table["episode"].to_numpy()
    log = Arrays(
        states[:, varies],
        np.array(list(map(family.actions.index, table["action"]))),
        table["reward"].to_numpy(),
        table["terminated"].to_numpy() | (not discount),
        np.append(np.diff(episode) != 0, True),
        discount,
        15 if discount else 1,
    )

    def gain(act: Act) -> float:
        return (
            family.improvement(lambda s, _: act(flags(s)[:, varies])) / np.diff(family.ends).item()
        )

    if peer == "boosted_fitted_q":
        return gain(boosted_fitted_q(log))
    with elsewhere(peer, log) as act:
        return gain(act)


def peer_gains(job: tuple[str, int]) -> list[float | str]:
    """CQL takes a minute whatever the size, and EconML minutes on the largest."""
    (name, rows), installed = job, "PEER_PYTHON" in os.environ
    family = FAMILIES[name]
    counts = {
        "boosted_fitted_q": max(SIZES[rows] // 5, 1),
        "discrete_cql": installed and family.length > 1 and (name == "care" or rows == 10_000),
        "policy_forest": installed and family.length == 1 and rows <= 10_000,
    }
    return [
        np.mean([peer_gain(family, rows, SEED + seed, peer) for seed in range(count)])
        if count
        else ""
        for peer, count in counts.items()
    ]


def beside_peers(gains: dict[tuple[str, int], float]) -> Iterator[list[object]]:
    jobs = [(name, rows) for name in BESIDE_PEERS for rows in SIZES]
    for job, found in zip(jobs, on_every_core(peer_gains, jobs), strict=True):
        share = (1 - gains[job]) / (1 - found[0])
        yield [job[0], f"{job[1]:,}", gains[job], *found, share, verdict(share <= 0.5)]


def timed(rows: int, columns: int, most_seconds: float) -> list[object]:
    family = Care(noise=columns - 3)
    with tempfile.TemporaryDirectory() as folder:
        family.rows(rows, SEED).write_csv(path := Path(folder) / "care.csv", float_precision=6)
        command = [sys.executable, "-c", TIMED, path, *family.columns]
        seconds, peak = map(float, subprocess.check_output(command).split())
    return [f"{rows:,}", columns, seconds, peak, verdict(seconds <= most_seconds and peak <= 4)]


if __name__ == "__main__":
    show_table(
        "From a CSV file to advice, in a fresh process (targets: 5 s; 3 minutes and 4 GB)",
        ["rows", "columns", "seconds", "peak, GB", "target"],
        (timed(*size) for size in [(10_000, 10, 5), (1_000_000, 50, 180)]),
    )
    show_table(
        "A million rows (target: the interval covers the truth)",
        ["family", "true improvement", "interval", "target"],
        on_every_core(bias, ("care", "steps over time", "confounded", "steps")),
    )
    gains: dict[tuple[str, int], float] = {}
    show_table(
        "The improvement's 95% interval (target: covers at least 90%, with harm in at most 5%)",
        ["family", "rows", "logs", "covers", "harm", "changes", "excludes 0", "gain", "target"],
        each_family(gains),
    )
    show_table(
        "Gain beside peers (target: at most half the shortfall of boosted fitted Q iteration)",
        [
            *("family", "rows", "recommend", "boosted fitted Q", "d3rlpy's CQL"),
            *("EconML's forest", "shortfall / fitted Q's", "target"),
        ],
        beside_peers(gains),
    )
    show_versions("scikit-learn")
