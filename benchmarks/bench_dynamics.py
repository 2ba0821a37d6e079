"""Large models from `from_dynamics`, from the first line of the user's program to the answer.

Each figure is one run in a process of its own, so it counts imports, compiling and building.
`python -m benchmarks.bench_dynamics largest` adds the model of 19 million states.
"""

import importlib.util
import os
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks.harness import show_table, show_versions, verdict

MDPAX_PYTHON = os.environ.get("MDPAX_PYTHON", sys.executable)
MDPAX = """
import jax
jax.config.update("jax_enable_x64", True)  # or its probabilities are too coarse ever to converge
from mdpax.problems.perishable_inventory.de_moor_single_product import DeMoorSingleProductPerishable
from mdpax.solvers.value_iteration import ValueIteration
problem = DeMoorSingleProductPerishable(max_useful_life=4, lead_time=2, issue_policy="fifo")
ValueIteration(problem, gamma=0.99, epsilon=1e-4, verbose=0).solve(max_iterations=5000)
answer = float("nan")  # its values are right only up to a constant
"""
PEERS = "from benchmarks.dynamics_peers import *\n"
PUBLISHED = {(4, 2): 1501.965, (5, 2): 1501.808}


class Timing(NamedTuple):
    answer: float
    seconds: float
    gigabytes: float


def timed(program: str, python: str = sys.executable) -> Timing:
    ending = "\nimport resource\nprint(answer, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    began = time.perf_counter()
    printed = subprocess.run([python, "-c", program + ending], check=True, stdout=subprocess.PIPE)
    answer, kilobytes = map(float, printed.stdout.split()[-2:])
    return Timing(answer, time.perf_counter() - began, kilobytes * 1024 / 1e9)


def perishable(*shape: int) -> Timing:
    solving = f"bm.solve(bm.problems.perishable_stock{shape}, tol=1e-6)"
    found = timed(f"import bellmark as bm\nanswer = {solving}.start_value")
    assert abs(found.answer - PUBLISHED.get(shape, found.answer)) < 6e-4
    return found


def perishable_rows():
    ours = perishable(4, 2)
    if sys.executable != MDPAX_PYTHON or importlib.util.find_spec("mdpax"):
        peer = timed(MDPAX, MDPAX_PYTHON)
        met = verdict(peer.seconds >= 20 * ours.seconds)
        yield "4, 2", *ours[1:], "mdpax", *peer[1:], f"20 times faster: {met}"
    ours, peer = perishable(5, 2), timed(PEERS + "answer = factored_by_hand(5)")
    assert abs(ours.answer - peer.answer) < 2e-6
    met = verdict(ours.seconds <= 2 * peer.seconds and ours.gigabytes < 1.5)
    yield "5, 2", *ours[1:], "hand-factored NumPy", *peer[1:], f"twice the time, 1.5 GB: {met}"
    if "largest" in sys.argv:
        ours = perishable(5, 3)
        met = verdict(ours.seconds < 900 and ours.gigabytes < 8)
        yield "5, 3", *ours[1:], "", "", "", f"15 minutes, 8 GB: {met}"


def family_rows():
    for name in "perishable", "routing", "maintenance", "pricing":
        program = PEERS + f"answer = bm.solve({name}().build(), tol=1e-6).values[0]"
        first, ours = timed(program), timed(program)  # the first may need a solver that is new here
        peer = timed(PEERS + f"answer = value_iteration({name}())")
        assert abs(ours.answer - peer.answer) < 3e-6, (ours, peer)
        ratio = peer.seconds / ours.seconds
        yield name, first.seconds, ours.seconds, peer.seconds, ratio, verdict(ratio >= 3)


if __name__ == "__main__":
    show_versions("numba", "numpy", "scipy")
    # Bellmark's own kernels are compiled once on a machine.
    timed(PEERS + "for f in routing(30), perishable(4): answer = bm.solve(f.build()).values[0]")
    header = "Lifetime, lead time", "Seconds", "GB", "Peer", "Seconds", "GB", "Target"
    show_table("Perishable stock, proved to 1e-6", header, perishable_rows())
    header = "Family", "Bellmark, first run", "Second run", "Numba", "Ratio", "3 times"
    show_table("Seconds, beside parallel value iteration in Numba", header, family_rows())
