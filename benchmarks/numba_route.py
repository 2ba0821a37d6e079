"""The peer for compiling: Numba on a copy of the function whose surroundings suit it.

Lists become arrays or tuples, dicts become pairs of tuples, and helpers are jitted.
"""

import inspect
import operator
from types import CellType, FunctionType
from typing import NamedTuple

import numba
import numpy as np
from numba import types
from numba.extending import overload


def jitted(function, seen=None):
    seen = {} if seen is None else seen
    function = inspect.unwrap(function)
    if function not in seen:
        names = dict(function.__globals__)
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, names, None, function.__defaults__, cells)
        seen[function] = numba.njit(copy, boundscheck=True)
        for name in _names_in(function.__code__) & names.keys():
            names[name] = _suited(names[name], seen)
        for cell, own in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = _suited(own.cell_contents, seen)
    return seen[function]


def _names_in(code):
    inner = (_names_in(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*inner)


def _suited(value, seen):
    if isinstance(inspect.unwrap(value) if callable(value) else value, FunctionType):
        return jitted(value, seen)
    if isinstance(value, set | frozenset):
        return tuple(value)
    if isinstance(value, list):
        try:
            array = np.array(value)
        except ValueError:
            return tuple(value)
        return array if array.dtype.kind in "biuf" else tuple(value)
    if isinstance(value, dict):
        return _Table(tuple(value), tuple(value.values()))
    return value


class _Table(NamedTuple):
    """Numba cannot hold a dict as a constant."""

    labels: tuple
    entries: tuple


@overload(operator.getitem)
def _look_up(table, key):
    if getattr(table, "instance_class", None) is _Table and not isinstance(key, types.Integer):
        return lambda table, key: table.entries[table.labels.index(key)]
    return None
