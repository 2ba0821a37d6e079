import contextlib
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from studies_support import TEXTBOOK, assert_same_study, corridor, python, wait_until

import bellmark as bm
from bellmark.storage.archive import read_archive
from bellmark.studies import dispatch, local, trials

GRID = bm.problems.grid_4x3()
CALL = {
    "problem": GRID,
    "learners": bm.variants(TEXTBOOK, alpha=[0.1, 0.3]),
    "steps": 400_000,
    "seeds": 16,
    "points": 10,
}


@pytest.fixture(scope="module")
def on_one_thread():
    with ThreadPoolExecutor(1) as executor:
        return bm.compare(**CALL, executor=executor)


def test_many_threads_give_the_same_bits(on_one_thread):
    assert_same_study(bm.compare(**CALL), on_one_thread)
    with ThreadPoolExecutor(5) as executor:
        assert_same_study(bm.compare(**CALL, executor=executor), on_one_thread)


def test_a_process_is_sent_the_model_once(on_one_thread):
    sent = []

    class Counting(ProcessPoolExecutor):
        def submit(self, function, key, packed, batch):
            sent.append(packed is not None)
            return super().submit(function, key, packed, batch)

    with Counting(1, multiprocessing.get_context("spawn")) as executor:
        assert_same_study(bm.compare(**CALL, executor=executor), on_one_thread)
    assert sum(sent) == 1 < len(sent)


def test_a_cluster_gives_the_same_bits_though_a_worker_is_killed(
    on_one_thread, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dispatch, "_BATCH_SECONDS", 0)
    card, quiet = tmp_path / "scheduler.json", {"stderr": subprocess.DEVNULL}
    # Even with no dashboard, each of them serves HTTP, by default to everyone.
    private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    common = *private, "--scheduler-file", card
    worker = "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path
    with contextlib.ExitStack() as processes:
        processes.enter_context(python("-m", "dask", "scheduler", *common, "--port", "0", **quiet))
        workers = [
            processes.enter_context(python("-m", "dask", "worker", *common, *worker, **quiet))
            for _ in range(2)
        ]
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        step = dispatch.Dispatcher.step

        def step_then_kill(self):
            self.workers.client.wait_for_workers(2 if self.ledger.ended == 0 else 1, timeout=60)
            step(self)
            if self.ledger.ended >= 10 and workers[0].poll() is None:
                assert self.running
                workers[0].kill()

        monkeypatch.setattr(dispatch.Dispatcher, "step", step_then_kill)
        study = bm.compare(**CALL, executor=json.loads(card.read_text())["address"])
        assert workers[0].wait(5) == -signal.SIGKILL
    assert_same_study(study, on_one_thread)


def test_processes_join_in_on_a_python_simulator(monkeypatch):
    call = {"problem": corridor(), "learners": TEXTBOOK, "steps": 2000, "seeds": 8}
    alone, remote, expect = bm.compare(**call), set(), local.Local.expect

    def expect_much(self, seconds):
        expect(self, 1e9)
        if self._greeting is not None:
            self._greeting.result()
        remote.update(self._remote)

    monkeypatch.setattr(local, "cores", lambda: 2)
    monkeypatch.setattr(local.Local, "expect", expect_much)
    assert_same_study(bm.compare(**call), alone)
    assert any(future.result() for future in remote)


LATE_PRICE = """
PRICE = 1.0
def step(age, action, rng):
    return age + 1, PRICE * (age == 700), age == 700
"""


def test_a_process_that_sees_other_settings_makes_no_run(tmp_path, monkeypatch):
    (tmp_path / "late_price.py").write_text(LATE_PRICE)
    monkeypatch.syspath_prepend(tmp_path)
    model = importlib.import_module("late_price")
    problem = bm.from_simulator(lambda rng: 0, model.step, [0], discount=1)
    call = {"problem": problem, "learners": TEXTBOOK, "steps": 600, "seeds": 2, "rollouts": 1}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert bm.compare(**call, executor=executor).final().mean() == 1
        setting = executor.submit(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE").result()
        assert (setting, os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE")) == ("false", None)
        model.PRICE = 5.0
        with pytest.raises(bm.BellmarkError, match="differs in: your PRICE"):
            bm.compare(**call, executor=executor)


def test_a_daemon_process_starts_no_helpers(monkeypatch):
    expect = local.Local.expect
    monkeypatch.setattr(local, "cores", lambda: 2)
    monkeypatch.setattr(local.Local, "expect", lambda self, seconds: expect(self, 1e9))
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert bm.compare(corridor(), TEXTBOOK, steps=200, seeds=4).finished.all()


def test_a_pool_that_would_fork_jax_is_not_used(caplog):
    pytest.importorskip("jax")
    call = {"problem": corridor(), "learners": TEXTBOOK, "steps": 200, "seeds": 2}
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        executor.submit = None
        assert_same_study(bm.compare(**call, executor=executor), bm.compare(**call))
    assert "spawn" in caplog.text


def test_a_simulator_never_runs_on_two_threads_at_once():
    lock = threading.Lock()

    def on_step():
        assert lock.acquire(blocking=False)
        time.sleep(0)
        lock.release()

    assert not bm.compare(corridor(on_step=on_step), TEXTBOOK, steps=200, seeds=4).failures


def test_control_c_keeps_even_the_runs_that_were_under_way(on_one_thread, tmp_path, monkeypatch):
    step = dispatch.Dispatcher.step

    def step_then_interrupt(self):
        step(self)
        if self.ledger.ended and self.ledger.paused:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(trials, "_pause_time", lambda began: time.monotonic() + 0.001)
    monkeypatch.setattr(dispatch.Dispatcher, "step", step_then_interrupt)
    with pytest.raises(bm.Interrupted) as stop:
        bm.compare(**CALL, checkpoint=tmp_path / "study")
    assert 0 < stop.value.partial.summary()["runs"].sum() < 32
    assert "not run" in repr(stop.value.partial)
    assert "snapshot" in str(read_archive(tmp_path / "study")[0])
    monkeypatch.undo()
    assert_same_study(bm.compare(**CALL, checkpoint=tmp_path / "study"), on_one_thread)
    with pytest.raises(bm.ModelError, match="differs in: seeds"):
        bm.compare(**CALL | {"seeds": 3}, checkpoint=tmp_path / "study")


KILLED_MIDWAY = """
import os, signal, sys
import bellmark as bm
from bellmark.storage import checkpoint
from bellmark.studies import dispatch
from studies_support import TEXTBOOK

def write(self, state, *more, write=checkpoint.Checkpoint.write, **named):
    write(self, state, *more, **named)
    if state["ended"] > 3:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.Checkpoint.due, checkpoint.Checkpoint.write = True, write
dispatch._BATCH_SECONDS = 0
learners = bm.variants(TEXTBOOK, alpha=[0.1, 0.3])
call = {"steps": 400_000, "seeds": 16, "points": 10, "checkpoint": sys.argv[1]}
bm.compare(bm.problems.grid_4x3(), learners, **call)
"""


def test_a_study_resumes_exactly_after_kill_9(on_one_thread, tmp_path, monkeypatch):
    with python("-c", KILLED_MIDWAY, tmp_path / "study") as process:
        assert process.wait() == -signal.SIGKILL
    made, run = [], trials.Plan._run
    monkeypatch.setattr(trials.Plan, "_run", lambda *given: made.append(1) or run(*given))
    assert_same_study(bm.compare(**CALL, checkpoint=tmp_path / "study"), on_one_thread)
    assert 0 < len(made) <= 28
