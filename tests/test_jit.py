"""The kernel cache, seen from new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import bellmark

PROGRAM = "import bellmark as bm; print(bm.from_arrays([[[0.999]]], [1], discount=0.5))"


def run(package_parent, cache):
    environment = {**os.environ, "PYTHONPATH": str(package_parent), "BELLMARK_CACHE": str(cache)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True)
    return (done.stdout + done.stderr).decode()


def test_kernels_are_compiled_once_and_again_when_anything_they_import_changes(tmp_path):
    shutil.copytree(Path(bellmark.__file__).parent, tmp_path / "bellmark")
    assert "compiling" in run(tmp_path, tmp_path / "cache")
    second = run(tmp_path, tmp_path / "cache")
    assert "compiling" not in second
    assert "sum to 0.999" in second
    source = tmp_path / "bellmark/model/mdp.py"
    source.write_text(source.read_text("utf-8").replace("1.0001e-4", "1e-2"), "utf-8")
    assert "MDP(1 state" in run(tmp_path, tmp_path / "cache")


def test_no_writable_folder_is_needed(tmp_path):
    (tmp_path / "file").touch()
    assert "sum to 0.999" in run(Path(bellmark.__file__).parents[1], tmp_path / "file/cache")
