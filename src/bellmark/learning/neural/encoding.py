"""States as rows of numbers, which is what a network reads.

A row holds `reals` numbers, then `codes`: the positions of the ones among `levels` one-hot inputs.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.model.choices import Choices, offsets
from bellmark.model.labels import Labels, hashable
from bellmark.model.policy import Actions, actions_in

MAX_LEVELS = 512
"""The most one-hot inputs for one code. A part of a state with more values gets several codes."""
_LARGEST = 1e30


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding(ABC):
    actions: Labels
    """The action of each of the network's outputs."""
    reals: int
    codes: int = 0
    levels: int = 0

    @abstractmethod
    def row(self, state: Any) -> np.ndarray: ...

    @abstractmethod
    def offered(self, state: Any) -> tuple[Any, ...]:
        """The actions available in `state`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedEncoding(Encoding):
    """The states of a model. Each part of a label is one-hot, since it may be a mere name, and is
    a number too where it can be, so that neighbours share what they learn.
    """

    choices: Choices
    rows: np.ndarray

    def __post_init__(self) -> None:
        codes, size = (
            self.rows[:, self.reals :],
            (len(self.choices.states), self.reals + self.codes),
        )
        if self.rows.shape != size or not 0 <= codes.min() <= codes.max() < self.levels:
            raise ModelError("The rows of this encoding do not fit its states.")

    @classmethod
    def of(cls, choices: Choices) -> Self:
        reals, codes, levels = [], [], 0
        for ranks, numbers in _ranked_parts(choices.states):
            if numbers is not None:
                reals.append(numbers)
            while True:
                ranks, digits = np.divmod(ranks, MAX_LEVELS)
                codes.append(levels + digits)
                levels += int(digits.max()) + 1
                if not ranks.any():
                    break
        rows = np.stack([*reals, *codes], axis=1, dtype=np.float32, casting="unsafe")
        sizes = {"reals": len(reals), "codes": len(codes), "levels": levels}
        return cls(actions=choices.actions, choices=choices, rows=rows, **sizes)

    def row(self, state: Any) -> np.ndarray:
        return self.rows[self.choices.states.position(state)]

    def offered(self, state: Any) -> tuple[Any, ...]:
        return self.choices.available(state)


def _ranked_parts(states: Labels) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """For each part of the labels: a rank for each state, and the values if they are numbers."""
    if isinstance(states.items, range | np.ndarray):
        for column in np.asarray(states.items).reshape(len(states), -1).T:
            yield np.unique(column, return_inverse=True)[1], column
        return
    labels = [tuple(_leaves(state)) for state in states]
    for part in range(max(1, *map(len, labels))):
        values = [label[part] if part < len(label) else None for label in labels]
        numeric = [isinstance(value, Real) and abs(float(value)) < _LARGEST for value in values]
        distinct: list[Any] = list(dict.fromkeys(values))
        rank = {
            value: at for at, value in enumerate(sorted(distinct) if all(numeric) else distinct)
        }
        numbers = [value if known else 0 for value, known in zip(values, numeric, strict=True)]
        ranks = np.array([rank[value] for value in values])
        yield ranks, np.array(numbers, np.float64) if any(numeric) else None


def _leaves(label: Any) -> Iterator[Any]:
    if isinstance(label, tuple):
        for part in label:
            yield from _leaves(part)
    else:
        yield label


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericEncoding(Encoding):
    """The states of a simulator: numbers, in tuples, arrays or dictionaries of one fixed shape."""

    available: Actions
    words: tuple[Any, ...] = ()
    """What every state holds besides numbers, such as a dictionary's keys."""
    ranges: np.ndarray | None = None
    """The first value and the count of values of each number, if all are known to be whole."""
    vector: Callable[[Any], np.ndarray] | None = None
    """How to get the numbers, where a label is not made of them."""

    @classmethod
    def like(cls, state: Any, ranges: np.ndarray | None, **more: Any) -> Self:
        numbers, words = _split(state)
        if not len(numbers):
            raise ModelError(
                f"A network reads numbers, and the state {state!r} has none. Number the states, "
                "or learn with a table, as QLearning does."
            )
        if ranges is not None and ranges[1].max() <= MAX_LEVELS:
            more.update(ranges=ranges, codes=len(numbers), levels=int(ranges[1].sum()))
        return cls(reals=len(numbers), words=words, **more)

    def row(self, state: Any) -> np.ndarray:
        numbers, words = (self.vector(state), ()) if self.vector else _split(state)
        finite = np.vdot(numbers, numbers) < _LARGEST**2
        if len(numbers) != self.reals or words != self.words or not finite:
            raise ModelError(
                f"The network cannot read the state {state!r}. Every state must be made of "
                f"{self.reals} finite numbers, laid out alike."
            )
        if self.ranges is None:
            return numbers
        ranks, counts = numbers - self.ranges[0], self.ranges[1]
        if ((ranks < 0) | (ranks >= counts) | (ranks % 1 != 0)).any():
            raise ModelError(f"The state {state!r} is outside the observation space.")
        return np.concatenate([numbers, offsets(counts)[:-1] + ranks])

    def offered(self, state: Any) -> tuple[Any, ...]:
        return actions_in(self.available, state)


def _split(state: Any) -> tuple[np.ndarray, tuple[Any, ...]]:
    """The numbers in `state`, and everything else."""
    try:
        if (array := np.asarray(state)).dtype.kind in "iuf":
            return array.ravel().astype(np.float64, copy=False), ()
    except ValueError:  # ragged
        pass
    leaves = list(_leaves(hashable(state)))
    numbers = np.array([leaf for leaf in leaves if isinstance(leaf, Real)], np.float64)
    return numbers, tuple(leaf for leaf in leaves if not isinstance(leaf, Real))
