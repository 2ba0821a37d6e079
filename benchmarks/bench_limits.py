"""Limits, beside HiGHS on the same linear program and Storm's multi-objective query.

All times are processor time, since the peers use one core. Loading a peer's model is not timed.
Each of HiGHS's two methods is stopped at twelve times our time, or after `PATIENCE` if that is
longer; Storm is stopped likewise.
"""

import multiprocessing
import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import stormpy
from scipy import sparse
from scipy.optimize import linprog

import bellmark as bm
from benchmarks.harness import show_table, show_versions, verdict
from benchmarks.limit_models import MODELS, Limited

TARGET, PATIENCE = 10, 20.0
Run = Callable[[], float]


def highs(model: Limited, limits: dict[str, float], method: str) -> Run:
    """The visits to each pair, scaled to be near 1. Under the average, there is one class."""
    pairs, size = model.moves.shape
    own = sparse.csr_array((np.ones(pairs), (model.state, np.arange(pairs))))
    flows, arrivals = own - model.settings.get("discount", 1) * model.moves.T, np.ones(size)
    if model.settings.get("average"):
        flows, arrivals = sparse.vstack([flows[1:], np.ones((1, pairs))]), np.zeros(size)
        arrivals[-1] = size
    rows, bounds = np.array([model.measures[name] for name in limits]), list(limits.values())
    program = model.cost, rows, size * np.array(bounds), flows, arrivals
    return lambda: (linprog(*program, method=method).fun or np.nan) / size


def storm(model: Limited, limits: dict[str, float]) -> Run:
    """At its default precision of 1e-4. A first state draws the start; a last is the discount's."""
    (pairs, size), discount = model.moves.shape, model.settings.get("discount", 1)
    blocks = [
        [discount * model.moves, None, np.full((pairs, 1), 1 - discount)],
        [np.full((1, size), 1 / size), np.zeros((1, 1)), None],
        [None, None, np.ones((1, 1))],
    ]
    entries, models = sparse.block_array(blocks, format="csr").tocoo(), stormpy.models
    first = np.append(np.searchsorted(model.state, np.arange(size + 1)), pairs + 1)
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        *entries.shape, entries.nnz, has_custom_row_grouping=True, row_groups=size + 2
    )
    builder.add_next_values(*(x.tolist() for x in (*entries.coords, entries.data, first)))
    labels = models.StateLabeling(size + 2)
    labels.add_label("init")
    labels.add_label_to_state("init", size)
    rewards = {
        name: models.SparseRewardModel[float](
            optional_state_action_reward_vector=[*x.tolist(), 0, 0]
        )
        for name, x in {
            "cost": model.cost,
            **{name: model.measures[name] for name in limits},
        }.items()
    }
    built = models.SparseMdp[float](
        models.SparseModelComponents[float](builder.build(), labels, rewards)
    )
    over = "[C]" if discount < 1 else "[LRA]"
    kept = ", ".join(f'R{{"{name}"}}<={bound} {over}' for name, bound in limits.items())
    question = stormpy.parse_property(f'multi(R{{"cost"}}min=? {over}, {kept})')
    return lambda: float(stormpy.model_checking(built, question).get_value(size))


def within(seconds: float, prepare: Callable[[], Run]) -> tuple[float, float]:
    """A peer's time and value. The time is infinite if it was stopped, and NaN if it failed."""
    result = multiprocessing.Array("d", [np.nan, np.nan], lock=False)

    def attempt() -> None:
        run, began = prepare(), time.process_time()
        signal.setitimer(signal.ITIMER_PROF, seconds)  # ends the process, whatever code it is in
        result[1] = run()
        result[0] = time.process_time() - began if np.isfinite(result[1]) else np.nan

    (child := multiprocessing.get_context("fork").Process(target=attempt)).start()
    child.join()
    return np.inf if child.exitcode == -signal.SIGPROF else result[0], result[1]


def rows(size: int) -> Iterator[list[object]]:
    for name, make in MODELS.items():
        model = make(size)
        bm.solve((small := make(3000)).model(), at_most=small.limits(1))  # compiles
        for count in 1, 3:
            mdp, limits, began = model.model(), model.limits(count), time.process_time()
            found = bm.solve(mdp, at_most=limits)
            ours = time.process_time() - began
            most = max(1.2 * TARGET * ours, PATIENCE)

            def worded(seconds: float, value: float, most=most, found=found) -> str:
                if not np.isfinite(seconds):
                    return f"stopped at {most:.0f}" if seconds > 0 else "failed"
                return f"{seconds:.3g} (off by {abs(value - found.start_value):.0e})"

            tries = (
                within(most, partial(highs, model, limits, m)) for m in ("highs-ds", "highs-ipm")
            )
            best = min(tries, key=lambda each: np.nan_to_num(each[0], nan=np.inf, posinf=1e300))
            ratio = np.fmin(best[0], most) / ours
            row = [
                name,
                f"{len(mdp.states):,}",
                count,
                ours,
                f"{found.error_bound:.0e}",
                worded(*best),
            ]
            row += ["over " * (best[0] > most) + f"{ratio:.0f}"]
            row += [worded(*within(most, partial(storm, model, limits)))]
            yield row + [verdict(ratio >= TARGET and found.error_bound <= 1e-6)] * (size >= 100_000)


if __name__ == "__main__":
    show_versions("scipy", "stormpy")
    header = ["model", "states", "limits", "seconds", "bound", "HiGHS", "ratio", "Storm"]
    for size in map(int, sys.argv[1:] or (3000, 100_000)):
        target = [f"{TARGET} times HiGHS"] * (size >= 100_000)
        show_table(f"Limits on about {size:,} states", header + target, rows(size))
