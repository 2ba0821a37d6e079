"""Advice from logs, judged exactly: harm, gain beside SPIBB, and the coverage of the intervals."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl

import bellmark as bm
from benchmarks.harness import show_table, verdict
from benchmarks.offline_cases import GOOD, Case, cases, on_every_core, pointless, spibb

NOISES = (0, 3, 10)
THRESHOLDS = (5, 10, 20, 50, 100, 200, 500)
INTERVALS = ("logged", "advised", "improvement")
POINTLESS = ("rewards are noise", "actions are relabelled at random")
HINDSIGHT = "the best of these for each log, in hindsight"
HARM, SAFE, SEED = -0.25, 0.05, 200


def judge(case: Case, noise: float) -> dict[str, object]:
    advice = bm.recommend(case.log)
    weights = case.weights(advice)
    value, room = case.value(weights), case.best_value - case.logged_value
    return {
        "noise": noise,
        "size": case.size,
        "behaviour": "good" if case.kind in GOOD else "poor",
        "recommend": case.gain(weights),
        "plug-in": case.gain(case.spread(spibb(case.log, 0))),
        **{
            f"SPIBB {count}": case.gain(case.spread(spibb(case.log, count))) for count in THRESHOLDS
        },
        "logged": case.logged_value in advice.logged_value,
        "advised": value in advice.value,
        "improvement": case.model.objective.sign * (value - case.logged_value)
        in advice.improvement,
        "width": (advice.value.high - advice.value.low) / abs(room),
    }


def harm(results: pl.DataFrame, method: str) -> float:
    return float(np.mean(results[method].to_numpy() < HARM))


def beside_spibb(name: str, results: pl.DataFrame) -> list[object]:
    """Our figures, and those of the threshold with most gain among those that are safe."""
    ours, methods = results["recommend"].mean(), [f"SPIBB {count}" for count in THRESHOLDS]
    row: list[object] = [name, len(results), f"{harm(results, 'recommend'):.1%}", ours]
    ratios = []
    for limit in (harm(results, "recommend"), SAFE):
        limit = max(limit, min(harm(results, method) for method in methods))
        safe = [method for method in methods if harm(results, method) <= limit]
        best = max(safe, key=lambda method: results[method].mean())
        ratios.append(ours / results[best].mean())
        row += [f"{best}: {results[best].mean():.2f}, {harm(results, best):.1%}", ratios[-1]]
    least = {"all": 0.67, "behaviour poor": results[best].mean()}.get(name, 0)
    return [*row, verdict(harm(results, "recommend") <= SAFE and ours >= least)]


def groups(results: pl.DataFrame) -> Iterator[list[object]]:
    yield beside_spibb("all", results)
    for column in ("noise", "behaviour"):
        for (value,), part in results.group_by(column, maintain_order=True):
            yield beside_spibb(f"{column} {value}", part)
    yield beside_spibb("up to 1,000 episodes", results.filter(pl.col("size") <= 1000))


def by_size(results: pl.DataFrame) -> Iterator[list[object]]:
    wider = np.inf
    for (size,), part in results.sort("size").group_by("size", maintain_order=True):
        covered, width = [part[name].mean() for name in INTERVALS], part["width"].median()
        shares = [f"{share:.1%}" for share in (harm(part, "recommend"), *covered)]
        met = min(covered) >= 0.9 and width < wider
        yield [f"{size:,}", part["recommend"].mean(), *shares, width, verdict(met)]
        wider = width


def false_alarms(kind: str) -> list[object]:
    rng = np.random.default_rng(SEED)
    logs = (pointless(case.log, kind, rng) for case in cases(SEED, 3, (30, 300, 3_000)))
    changed = [bool(bm.recommend(log).changed) for log in logs]
    return [kind, len(changed), f"{np.mean(changed):.1%}"]


def judge_all(noise: int) -> pl.DataFrame:
    logging.getLogger("bellmark").setLevel(logging.ERROR)
    return pl.DataFrame([judge(case, noise) for case in cases(SEED + noise, noise)])


if __name__ == "__main__":
    logging.getLogger("bellmark").setLevel(logging.ERROR)
    results = pl.concat(on_every_core(judge_all, NOISES))
    methods = ["recommend", "plug-in", *(f"SPIBB {count}" for count in THRESHOLDS)]
    results = results.with_columns(pl.max_horizontal(*methods, 0).alias(HINDSIGHT))
    show_table(
        f"Gain and harm over {len(results):,} logs",
        ["method", "mean gain", "harm"],
        (
            [method, results[method].mean(), f"{harm(results, method):.1%}"]
            for method in (*methods, HINDSIGHT)
        ),
    )
    show_table(
        "Beside SPIBB (target: harm at most 5%; a gain of 0.67, and SPIBB's under poor behaviour)",
        [
            *("logs", "count", "harm", "gain", "as safe as ours", "ratio"),
            "harm under 5%",
            "ratio",
            "target",
        ],
        groups(results),
    )
    show_table(
        "95% intervals (target: cover at least 90%, and narrow)",
        ["episodes", "gain", "harm", *INTERVALS, "median width / room", "target"],
        by_size(results),
    )
    show_table(
        "Logs in which every action is equally good",
        ["because", "logs", "any change advised"],
        map(false_alarms, POINTLESS),
    )
