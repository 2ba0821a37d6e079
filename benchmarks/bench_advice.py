"""Advice from logs with columns, judged by their simulators: coverage, harm, gain and speed.

It takes about two hours. `LOGS=10` gives each family a tenth as many logs, and `ROWS=10000` leaves
out the larger sizes. `PEER_PYTHON` names a Python that has d3rlpy and EconML.
"""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import bellmark as bm
from benchmarks.harness import show_table, show_versions, verdict
from benchmarks.offline_families import FAMILIES, Care, Columns, Family, Rule, logged
from benchmarks.offline_peers import Act, Arrays, boosted_fitted_q, elsewhere

LOGS, SEED = int(os.environ.get("LOGS", "100")), 1_000
SIZES = {
    rows: max(LOGS // fewer, 1)
    for rows, fewer in [(2_000, 1), (10_000, 2), (50_000, 5)]
    if rows <= int(os.environ.get("ROWS", rows))
}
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


def coverage(gains: dict[tuple[str, int], float]) -> Iterator[list[object]]:
    for name, family in FAMILIES.items():
        for rows, count in SIZES.items():
            found = pl.DataFrame([judged(family, rows, SEED + seed) for seed in range(count)])
            *shares, gain = found.mean().row(0)
            gains[name, rows] = gain
            met = shares[0] >= 0.9 and shares[1] <= 0.05
            if name == "care":
                met &= gain >= CARE_TARGETS[rows] and (rows < 10_000 or shares[3] >= 0.8)
            shown = [f"{share:.0%}" for share in shares]
            yield [name, f"{rows:,}", count, *shown, "" if np.isnan(gain) else gain, verdict(met)]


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


def beside_peers(gains: dict[tuple[str, int], float]) -> Iterator[list[object]]:
    for name in BESIDE_PEERS:
        family = FAMILIES[name]
        peers = {"boosted_fitted_q": 3, "discrete_cql": 1, "policy_forest": family.length == 1}
        for rows in SIZES:
            found = [
                np.mean([peer_gain(family, rows, SEED + seed, peer) for seed in range(count)])
                if count and (peer == "boosted_fitted_q" or "PEER_PYTHON" in os.environ)
                else ""
                for peer, count in peers.items()
            ]
            share = (1 - gains[name, rows]) / (1 - found[0])
            yield [name, f"{rows:,}", gains[name, rows], *found, share, verdict(share <= 0.5)]


def timed(rows: int, columns: int, most_seconds: float) -> list[object]:
    family = Care(noise=columns - 3)
    with tempfile.TemporaryDirectory() as folder:
        family.rows(rows, SEED).write_csv(path := Path(folder) / "care.csv", float_precision=6)
        command = [sys.executable, "-c", TIMED, path, *family.columns]
        seconds, peak = map(float, subprocess.check_output(command).split())
    return [f"{rows:,}", columns, seconds, peak, verdict(seconds <= most_seconds and peak <= 4)]


if __name__ == "__main__":
    logging.getLogger("bellmark").setLevel(logging.ERROR)
    show_table(
        "From a CSV file to advice, in a fresh process (targets: 5 s; 3 minutes and 4 GB)",
        ["rows", "columns", "seconds", "peak, GB", "target"],
        (timed(*size) for size in [(10_000, 10, 5), (1_000_000, 50, 180)]),
    )
    gains: dict[tuple[str, int], float] = {}
    show_table(
        "The improvement's 95% interval (target: covers at least 90%, with harm in at most 5%)",
        ["family", "rows", "logs", "covers", "harm", "changes", "excludes 0", "gain", "target"],
        coverage(gains),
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
