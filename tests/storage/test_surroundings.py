"""What a user's function reads is seen, wherever it is kept, and nothing else is."""

import sys
import types

import pytest

from bellmark.storage.identity import Identity

COMMON = """
import collections, dataclasses, enum, functools, os, types, uuid
import numba, numpy as np, pandas as pd, polars as pl
from scipy.stats import poisson
"""
WAYS = {
    "dict": "cost = {'fix': {'late': X}}\ndef step(): return cost['fix']['late']",
    "long list": "cost = [0] * 500 + [X]\ndef step(): return cost[-1]",
    "array": "cost = np.full(9, X)\ndef step(): return cost[3]",
    "text": "mode = 'mode X'\ndef step(): return mode",
    "helper": "def cost(): return X\ndef step(): return cost()",
    "inner function": "def step(): return (lambda: X)()",
    "default": "def step(*, cost=[X]): return cost",
    "partial": "step = functools.partial(lambda cost: cost, cost={'fix': X})",
    "cached": "C = X\n@functools.cache\ndef cost(): return C\ndef step(): return cost()",
    "compiled": "C = X\ncost = numba.njit(lambda: C)\ndef step(): return cost",
    "namespace": "config = types.SimpleNamespace(cost=X)\ndef step(): return config.cost",
    "class": "class Config: cost = X\ndef step(): return Config.cost",
    "enum": "mode = enum.Enum('Mode', 'a b')(X)\ndef step(): return mode",
    "pandas": "table = pd.DataFrame({'name': ['a'], 'cost': [X]})\ndef step(): return table",
    "polars": "table = pl.DataFrame({'cost': [X]})\ndef step(): return table",
    "distribution": "demand = poisson(X)\ndef step(): return demand.mean()",
    "module": "import sys; me = sys.modules[__name__]; C = X\ndef step(): return me.C",
    "computed name": "class C: fee = X\ndef step(): return getattr(C, 'FEE'.lower())",
    "globals": "cost = X\ndef step(): return globals()['cost']",
    "default value": "cost = collections.defaultdict(lambda: X)\ndef step(): return len(cost)",
    "file": "open('costs', 'w').write('X')\ndef step(): return open('costs').read()",
    "variable": "os.environ['COST'] = 'X'\ndef step(): return os.getenv('COST')",
    "beside a counter": "kept = {'calls': 0, 'cost': X}\ndef step(): kept['calls'] += 1",
    "slots": """
@dataclasses.dataclass(slots=True)
class Config:
    cost: int
config = Config(X)
def step(): return config.cost
""",
    "attribute": """
class Base:
    def step(self): return self.cost
class Shop(Base):
    def __init__(self): self.price, self.calls, self.born = X, 0, uuid.uuid4()
    @property
    def cost(self): return self.price
    def step(self):
        self.calls += 1
        return super().step()
step = Shop().step
""",
}


@pytest.fixture
def identity(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COST", "")

    def of(source, number):
        monkeypatch.setitem(sys.modules, "shop", module := types.ModuleType("shop"))
        exec(COMMON + source.replace("X", str(number)), vars(module))
        return Identity({"problem": module.step}, lambda: (module.step(), "")[1])

    return of


@pytest.mark.parametrize("way", WAYS)
def test_a_change_is_seen_and_only_a_change(way, identity):
    record = identity(WAYS[way], 1).record()
    assert identity(WAYS[way], 1).differences(record) == []
    assert identity(WAYS[way], 2).differences(record)


def test_what_the_work_changes_later_is_left_out(identity):
    first = identity("memo = {}\ndef step(): return memo", 1)
    first.code[0]()["late"] = 1
    assert Identity({"problem": first.code[0]}).differences(first.record()) == []
