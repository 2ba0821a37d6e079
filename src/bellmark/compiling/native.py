"""One function of plain Python, compiled, and compared with itself as Python runs it."""

import ctypes
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from bellmark.compiling.linking import link
from bellmark.compiling.obstacles import Unsupported
from bellmark.compiling.packing import Packing
from bellmark.compiling.python.draws import Draws
from bellmark.compiling.tracer import Tracer
from bellmark.compiling.tracing.bytecode import VERSIONS
from bellmark.compiling.tracing.code import Code
from bellmark.compiling.tracing.values import EXACT, Buffer, Node, Number, Ref

Routine = Callable[[np.ndarray, int, np.ndarray, Any], int]
"""`routine(state, action, out, rng)` calls a user's code, and says how much of `out` it wrote."""

MOST_DECLINED = 0.2
"""Code that leaves a greater share of its calls to Python is not worth having."""

_SIGNATURE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)
_MOST_TRACES = 5
_LEAST_CASES = 8


class Native:
    """`routine` as machine code at `address`, for `call_native`.

    `packings` are widened until they cover what it writes, and `room()` is then the size that
    `out` must have. The code keeps a copy of the outside data that it reads.
    """

    def __init__(self, routine: Routine, room: Callable[[], int], *packings: Packing) -> None:
        code = try_tracing(routine, room, *packings)
        self.routine, self.room = routine, room()
        self.address, self._kept = link(code)
        self._call = _SIGNATURE(self.address)

    def __call__(self, state: np.ndarray, action: int, out: np.ndarray, rng: Any = None) -> int:
        bits = 0 if rng is None else rng.bit_generator.ctypes.bit_generator.value
        return self._call(state.ctypes.data, action, out.ctypes.data, bits)

    def check(
        self, cases: Iterable[tuple[np.ndarray, int]], draws: bool = False, most: float = math.inf
    ) -> float:
        """Refuse the code unless it matches Python to the bit, and give the share that it declined.

        Once there have been a few cases, and `most` numbers compared, the rest are skipped.
        """
        ours, theirs = np.empty((2, self.room))
        first, second = (np.random.default_rng(0) if draws else None for _ in range(2))
        declined = []
        for state, action in cases:
            declined.append((count := self(state, action, ours, first)) < 0)
            if (most := most - count) < 0 and len(declined) > _LEAST_CASES:
                break
            if count < 0:
                continue
            try:
                agrees = self.routine(state, action, theirs, second) == count
            except Exception:
                agrees = False
            if first is not None and second is not None:
                agrees &= first.bit_generator.state == second.bit_generator.state
            if not agrees or not np.array_equal(ours[:count], theirs[:count], equal_nan=True):
                raise Unsupported("gives other answers compiled than in Python")
        return sum(declined) / max(len(declined), 1)


def try_tracing(routine: Routine, room: Callable[[], int] | int, *packings: Packing) -> Code:
    """Raises if `routine` cannot be compiled, and runs none of it."""
    if sys.implementation.name != "cpython" or sys.version_info[:2] not in VERSIONS:
        raise Unsupported(f"runs on Python {sys.version.split()[0]}, whose bytecode is not known")
    for _ in range(_MOST_TRACES):
        code = _traced(routine, room if isinstance(room, int) else room())
        if not sum(packing.widen() for packing in packings):
            return code
    raise Unsupported("makes states of ever new kinds")


def _traced(routine: Routine, room: int) -> Code:
    def vector(register: str, length: int) -> Buffer:
        return Buffer(list, Number(float), Number(int, register, 0, EXACT), length, length)

    action = Number(int, "%action", -EXACT, EXACT)
    arguments = vector("%state", EXACT), action, Ref(0), Node(Draws, ())
    Tracer(code := Code()).trace(routine, arguments, [vector("%out", room)])
    return code
