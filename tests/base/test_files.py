import signal

from studies_support import python

from bellmark.base.files import atomic_write

KILLED = """
import os, signal, sys
from bellmark.base.files import atomic_write

with atomic_write(sys.argv[1]), atomic_write(sys.argv[2]):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_write_removes_what_killed_writes_of_its_path_left_and_nothing_else(tmp_path):
    with python("-c", KILLED, tmp_path / "ours", tmp_path / "other") as process:
        assert process.wait() == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2
    with atomic_write(tmp_path / "ours") as slow:
        with atomic_write(tmp_path / "ours") as quick:
            quick.write(b"first")
        slow.write(b"last")
    assert (tmp_path / "ours").read_bytes() == b"last"
    assert sorted(each.suffix for each in tmp_path.iterdir()) == ["", ".part"]
