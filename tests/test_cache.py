"""The kernel cache, seen from new processes that import a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bellmark
from bellmark._cache import read_cached, write_cached

KERNEL = """
from typing import NamedTuple
from bellmark._jit import inline, kernel, record
from bellmark.base import (
    trial_rate,
)

@record
class Shelf(NamedTuple):
    stock: object

    def worth(self, place):
        return scaled(self.stock[place])

@inline
def scaled(count):
    return count * trial_rate.RATE

@kernel
def worth(shelf, place):
    return shelf.worth(place)
"""
CALL = """
import numpy as np
from bellmark.trial import Shelf, worth
print("worth", worth(Shelf(np.arange(9)[:4]), 5))
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "bellmark/base").mkdir(parents=True)
    for file in Path(bellmark.__file__).parent.glob("_*.py*"):
        shutil.copy(file, tmp_path / "bellmark")
    (tmp_path / "bellmark/base/__init__.py").touch()
    (tmp_path / "bellmark/base/trial_rate.py").write_text("RATE = 2")
    (tmp_path / "bellmark/trial.py").write_text(KERNEL)

    def run(program=CALL, **variables):
        own = {"PYTHONPATH": ".", "BELLMARK_CACHE": "cache", "NUMBA_BOUNDSCHECK": "0"}
        environment = os.environ | own | variables
        command = [sys.executable, "-c", program]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return (done.stdout + done.stderr).decode()

    return run


def test_a_kernel_is_compiled_once_and_again_if_its_file_is_damaged(run, tmp_path):
    assert "compiling" in run()
    (file,) = (tmp_path / "cache/kernels").iterdir()
    file.write_bytes(file.read_bytes()[:2000] + bytes(2000) + file.read_bytes()[4000:])
    assert "compiling" in run()
    assert run().split() == ["worth", "10"]
    assert "IndexError" in run(NUMBA_BOUNDSCHECK="1")


def test_an_upgrade_under_an_open_process_leaves_no_old_code_behind(run):
    upgrade = "import bellmark.base.trial_rate as old; open(old.__file__, 'w').write('RATE = 30')"
    assert "worth 10" in run(upgrade + CALL)
    assert "worth 150" in run()
    assert "worth 150" in run(upgrade.replace("30", "400") + CALL)
    assert "worth 2000" in run()


def test_kernels_need_no_writable_folder_and_run_with_numba_switched_off(run, tmp_path):
    (tmp_path / "file").touch()
    users = "import numba; own = lambda: 0; assert numba.njit(own) is own"
    output = run(CALL + users, BELLMARK_CACHE="file/cache", NUMBA_DISABLE_JIT="1")
    assert "worth 10" in output
    assert "Error" not in output


def test_a_file_is_read_only_if_it_is_whole_and_in_its_place(tmp_path):
    write_cached(path := tmp_path / "new/code", b"machine code")
    whole = path.read_bytes()
    assert (read_cached(path), *path.parent.iterdir()) == (b"machine code", path)
    assert read_cached(path.rename(tmp_path / "other")) is None
    assert read_cached(path) is None
    for place in range(len(whole)):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :],
        ):
            path.write_bytes(damaged)
            assert read_cached(path) is None
