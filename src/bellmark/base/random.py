"""Random numbers inside kernels."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record
from bellmark.base.errors import check_count

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MIX, _SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@record
class Random(NamedTuple):
    """SplitMix64 (Steele, Lea and Flood, 2014). Its whole state is one counter."""

    counter: np.ndarray

    def bits(self) -> np.uint64:
        mixed = self.counter[0] + _STRIDE
        self.counter[0] = mixed
        mixed = (mixed ^ (mixed >> np.uint64(30))) * _FIRST_MIX
        mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_MIX
        return mixed ^ (mixed >> np.uint64(31))

    def uniform(self) -> float:
        """A number from 0 up to, but not including, 1."""
        return float(np.int64(self.bits() >> np.uint64(11))) * 2.0**-53

    def below(self, count: int) -> int:
        """A whole number from 0 up to, but not including, `count`."""
        return int(self.uniform() * count)

    def normal(self) -> float:
        radius = np.sqrt(-2.0 * np.log(1.0 - self.uniform()))
        return radius * np.cos(2.0 * np.pi * self.uniform())


def seeded(seed: int, stream: int = 0) -> Random:
    """A generator fixed by `seed`. Different streams of one seed are unrelated."""
    sequence = np.random.SeedSequence(check_count("seed", seed, 0, 2**64), spawn_key=(stream,))
    return Random(sequence.generate_state(1, np.uint64))
