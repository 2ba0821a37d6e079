"""Small problems for the tests of studies, checkpoints and saving."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import bellmark as bm

TEXTBOOK = bm.QLearning(alpha=0.1, epsilon=0.2)


def corridor(prize=1.0, on_step=None, **settings):
    """A user's simulator: a slippery walk from 0 to 5."""

    def step(place, action, rng):
        if on_step is not None:
            on_step()
        place = max(0, place + (action if rng.random() < 0.8 else -action))
        return place, prize * (place == 5), place == 5

    settings = {"discount": 0.9, "max_steps": 50, **settings}
    return bm.from_simulator(lambda rng: 0, step, [-1, 1], won=lambda place: place == 5, **settings)


def assert_same_study(first, second):
    assert first.failures == second.failures
    assert first.recorded.keys() == second.recorded.keys()
    for name, readings in first.recorded.items():
        np.testing.assert_array_equal(readings, second.recorded[name], name)


def assert_same_run(first, second):
    assert first.curve.totals == second.curve.totals
    assert first.to_frame().equals(second.to_frame())
    assert first.curve.to_frame().equals(second.curve.to_frame())
    assert first.trace == second.trace


@contextlib.contextmanager
def python(*arguments, **options):
    """A Python process that can import this module, and is ended with the block."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen([sys.executable, *arguments], env=environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
