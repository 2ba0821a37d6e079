"""Runs the learning loop as plain Python. Each mix of records takes seconds to compile, so a test
of a few hundred steps is much quicker this way.
"""

import ctypes

import numpy as np

from bellmark.environments import policies, python, wrappers
from bellmark.learning.linear import environment, feature_set, native
from bellmark.learning.running import session


def interpret(monkeypatch):
    monkeypatch.setattr(session, "specialised", lambda kernel, *_: uncompiled(kernel))
    monkeypatch.setattr(feature_set, "_score", uncompiled(feature_set._score))
    monkeypatch.setattr(native, "call_native", _call_native)
    for module in (environment, native, policies, python, wrappers):
        monkeypatch.setattr(module, "call_python", call_python)


def uncompiled(kernel):
    def call(*arguments):
        with np.errstate(all="ignore"):
            return kernel.py_func(*map(_with_attributes, arguments))

    return call


def _with_attributes(part):
    """Kernels read the fields of a structured array as attributes."""
    if isinstance(part, np.ndarray) and part.dtype.names:
        return part.view((np.record, part.dtype))
    return part._make(map(_with_attributes, part)) if hasattr(part, "_make") else part


def call_python(address):
    ctypes.cast(address, ctypes.py_object).value()


def _call_native(address, vector, action, results, rng):
    kind = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
    return kind(address)(vector.ctypes.data, action, results.ctypes.data, rng)
