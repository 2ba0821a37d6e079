import json
import shlex
import sys
from dataclasses import dataclass

import pytest

from bellmark.cli.main import main

MACHINE = """state,action,next_state,probability,reward
new,run,new,0.5,10
new,run,worn,0.5,10
worn,run,worn,1,1
worn,fix,new,1,-2
"""

SHOP = '''
from dataclasses import dataclass
import bellmark as bm

def outcomes(count, step):
    yield 1.0, count + step, -abs(count + step - 3)

def loop(pay: float = 1.0):
    return bm.from_function(lambda s, a: [(1, s, pay)], start="here", actions=["sit"], discount=0.5)

ready = loop(4)

def coin():
    return bm.from_simulator(
        lambda rng: "toss", lambda s, a, rng: ("over", a, True), actions=[0, 1], discount=1
    )

def broken():
    return 1 / 0

def always_run(state):
    return "run"

def guess(state):
    return 100

@dataclass(frozen=True, kw_only=True)
class Mine(bm.QLearning):
    eager: bool = False
    """Try harder."""
    sizes: tuple[int, ...] = (1, 2)
'''


def _refuse(token):
    raise AssertionError(f"{token} is not JSON")


@dataclass
class Command:
    """Runs the command line in this process."""

    capsys: pytest.CaptureFixture

    def __call__(self, line, status=0):
        got = main(shlex.split(line))
        out, self.err = self.capsys.readouterr()
        assert got == status, self.err
        return out

    def json(self, line, status=0):
        return json.loads(self(f"{line} --json", status), parse_constant=_refuse)

    def refused(self, line):
        assert self(line, status=2) == ""
        return self.err


@pytest.fixture
def bellmark(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "machine.csv").write_text(MACHINE)
    (tmp_path / "shop.py").write_text(SHOP)
    return Command(capsys)
