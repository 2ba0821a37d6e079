"""Timing and reporting, shared by the benchmarks."""

import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of `repeats` calls, after one call that pays for any compiling."""
    work()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def show_versions(*packages: str) -> None:
    print("\n" + ", ".join(f"{name} {version(name)}" for name in packages), flush=True)
