import functools
import itertools
import shutil
import signal
import sys
import time

import pytest
from studies_support import TEXTBOOK, assert_same_run, corridor, python

import bellmark as bm
from bellmark.learning.running.training import Training
from bellmark.storage import checkpoint

GRID = bm.problems.grid_4x3()


class Tripwire:
    """Calls `action` during one step of a simulator."""

    def __init__(self, step, action):
        self.steps, self.step, self.action = itertools.count(), step, action

    def __call__(self):
        if next(self.steps) == self.step:
            self.action()


def control_c():
    signal.raise_signal(signal.SIGINT)


def raise_interrupt():
    raise KeyboardInterrupt


def wait_for_ever():
    control_c()
    time.sleep(60)


def test_control_c_inside_a_callback_keeps_the_run_so_far():
    with pytest.raises(bm.Interrupted) as stop:
        bm.learn(corridor(on_step=Tripwire(700, control_c)), TEXTBOOK, steps=10_000)
    so_far = stop.value.partial
    assert 700 < so_far.steps <= 800
    rest = bm.learn(so_far.problem, so_far, steps=10_000 - so_far.steps)
    assert rest.to_frame().equals(bm.learn(corridor(), TEXTBOOK, steps=10_000).to_frame())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("action", [control_c, raise_interrupt, wait_for_ever])
def test_an_interrupted_call_resumes_exactly(action, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "PERIOD_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "_SHARE_OF_TIME", 1e9)
    tripwire, call = Tripwire(2222, action), {"steps": 3000, "explain": 3, "points": 10}
    problem = corridor(on_step=tripwire)
    with pytest.raises(KeyboardInterrupt):
        bm.learn(problem, TEXTBOOK, **call, checkpoint=tmp_path / "run")
    resumed = bm.learn(problem, TEXTBOOK, **call, checkpoint=tmp_path / "run")
    assert next(tripwire.steps) < 4500, "it began again"
    assert_same_run(resumed, bm.learn(corridor(), TEXTBOOK, **call))


KILLED_MIDWAY = """
import os, signal, sys
import bellmark as bm
from bellmark.storage import checkpoint
from studies_support import TEXTBOOK

def write(self, state, *more, write=checkpoint.Checkpoint.write):
    write(self, state, *more)
    if len(state["totals"]) > 3:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.PERIOD_SECONDS, checkpoint.Checkpoint.write = 0, write
bm.learn(bm.problems.grid_4x3(), TEXTBOOK, steps=20_000_000, checkpoint=sys.argv[1])
"""


def test_a_run_resumes_exactly_after_kill_9(tmp_path):
    unbroken = bm.learn(GRID, TEXTBOOK, steps=20_000_000)
    with python("-c", KILLED_MIDWAY, tmp_path / "run") as process:
        assert process.wait() == -signal.SIGKILL
    resumed = bm.learn(GRID, TEXTBOOK, steps=20_000_000, checkpoint=tmp_path / "run")
    assert_same_run(resumed, unbroken)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed"),
        ({"steps": 2000}, "steps"),
        ({"points": 7}, "points"),
        ({"learner": bm.QLearning(alpha=0.2, epsilon=0.2)}, "learner"),
        ({"problem": bm.problems.grid_4x3(noise=0.3)}, "problem"),
        ({"problem": GRID.replace(discount=0.9)}, "problem"),
    ],
)
def test_a_checkpoint_of_other_settings_is_refused_and_kept(change, named, tmp_path):
    call = {"problem": GRID, "learner": TEXTBOOK, "steps": 1000, "checkpoint": tmp_path / "run"}
    bm.learn(**call)
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(bm.ModelError, match=f"differs in: {named}\\."):
        bm.learn(**call | change)
    assert (tmp_path / "run").read_bytes() == before


def test_a_changed_simulator_is_noticed(tmp_path):
    call = {"learner": TEXTBOOK, "steps": 600, "checkpoint": tmp_path / "first"}
    bm.learn(corridor(prize=1.0), **call)
    with pytest.raises(bm.ModelError, match="your prize"):
        bm.learn(corridor(prize=2.0), **call)


def priced_out_of_sight(after):
    def step(age, action, rng):
        return age + 1, sys.price * (age >= after), age == after

    return bm.from_simulator(lambda rng: 0, step, [0], discount=1)


def test_a_change_that_cannot_be_seen_is_never_answered_from_the_file(tmp_path, monkeypatch):
    def learn(after):
        call = {"steps": 701, "checkpoint": tmp_path / str(after)}
        return bm.learn(priced_out_of_sight(after), bm.QLearning(alpha=1), **call)

    def compare():
        call = {"steps": 701, "seeds": 2, "rollouts": 1, "checkpoint": tmp_path / "study"}
        return bm.compare(priced_out_of_sight(700), TEXTBOOK, **call).final().mean()

    monkeypatch.setattr(sys, "price", 1, raising=False)
    assert (learn(0).value(0), learn(700).value(700), compare()) == (1, 1, 1)
    monkeypatch.setattr(sys, "price", 5)
    assert (learn(700).value(700), compare()) == (5, 5)
    with pytest.raises(bm.ModelError, match="first steps"):
        learn(0)


@pytest.mark.parametrize("make", [bm.problems.grid_4x3, lambda: bm.problems.ghost_maze("tiny")])
def test_finished_work_with_no_code_of_the_users_is_not_done_again(make, tmp_path, monkeypatch):
    run = bm.learn(make(), steps=900, checkpoint=tmp_path / "run")
    monkeypatch.setattr(Training, "slices", lambda self: iter(()))
    assert_same_run(bm.learn(make(), steps=900, checkpoint=tmp_path / "run"), run)


@pytest.mark.parametrize("verb", [bm.learn, functools.partial(bm.compare, seeds=2)])
def test_work_outlives_its_checkpoints_folder(verb, tmp_path, caplog):
    folder = tmp_path / "disk"
    with pytest.raises(bm.ModelError, match="Cannot write"):
        verb(corridor(), TEXTBOOK, steps=2000, checkpoint=folder / "work")
    folder.mkdir()
    problem = corridor(on_step=Tripwire(1800, lambda: shutil.rmtree(folder)))
    found = verb(problem, TEXTBOOK, steps=2000, checkpoint=folder / "work")
    assert found.to_frame().equals(verb(corridor(), TEXTBOOK, steps=2000).to_frame())
    assert caplog.text.count("checkpoint is out of date") == 1


def test_another_file_is_never_taken_for_a_checkpoint(tmp_path):
    (tmp_path / "notes").write_text("keep me")
    bm.save(GRID, tmp_path / "model")
    for name in "notes", "model":
        before = (tmp_path / name).read_bytes()
        with pytest.raises(bm.ModelError, match=name):
            bm.learn(GRID, TEXTBOOK, steps=10, checkpoint=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "change", [{"seed": 0}, {"policy": lambda state: GRID.actions(state)[0]}, {"explain": True}]
)
def test_a_continued_run_refuses_settings_that_it_could_not_follow(change):
    run = bm.learn(GRID, TEXTBOOK, steps=100, seed=4)
    with pytest.raises(bm.ModelError, match=f"Leave out {min(change)}="):
        bm.learn(GRID, run, steps=100, **change)
    assert bm.learn(GRID, run, steps=100, seed=4).steps == 200


def test_a_file_of_another_kind_is_kept_and_another_path_is_advised(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(bm.ModelError, match="Choose another path for the checkpoint"):
        bm.learn(GRID, TEXTBOOK, steps=10, checkpoint=path)
    assert path.read_text() == "mine"
