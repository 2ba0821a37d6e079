"""States as rows of numbers, which is what a network reads.

A row holds `reals` numbers, then `codes`: the positions of the ones among `levels` one-hot inputs.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.environments.protocol import Adapter
from bellmark.learning.approximation.numbers import LARGEST, laid_out, numbers_in
from bellmark.learning.neural.images import is_image
from bellmark.model.actions import Actions
from bellmark.model.choices import Choices
from bellmark.states.labels import Labels
from bellmark.states.layout import Layout, Misfit
from bellmark.states.space import StateSpace

MAX_LEVELS = 512
"""The most one-hot inputs for one code. A part of a state with more values gets several codes."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs(ABC):
    actions: Labels
    """The action of each of the network's outputs."""
    available: Actions | Choices
    reals: int
    codes: int = 0
    levels: int = 0
    space: StateSpace | None = None
    image: tuple[int, ...] = ()
    """The shape that the numbers have, if they are an image."""

    @abstractmethod
    def encode(self, states: Any) -> np.ndarray:
        """A row for each of `states`."""


def inputs_for(adapter: Adapter, function: Callable[[Any], Any] | None = None) -> Inputs:
    """`function` is the user's own encoding."""
    if function is None:
        return ListedInputs.of(adapter.choices) if adapter.choices else NumericInputs.of(adapter)
    own = OwnInputs.of(adapter, function)
    if (choices := adapter.choices) is None:
        return own
    rows = np.zeros((len(choices.states), own.reals), np.float32)
    acting = np.flatnonzero(choices.counts)
    rows[acting] = own.encode(choices.states.take(acting))
    sizes: Any = {"reals": own.reals, "image": own.image}
    return ListedInputs(actions=choices.actions, available=choices, rows=rows, **sizes)


@dataclass(frozen=True, eq=False, kw_only=True)
class ListedInputs(Inputs):
    """The states of a model. Each part of a label is one-hot, since it may be a mere name, and is
    a number too where it can be, so that neighbours share what they learn.
    """

    available: Choices
    rows: np.ndarray

    def __post_init__(self) -> None:
        codes, size = self.rows[:, self.reals :], self.reals + self.codes
        sized = self.rows.shape == (len(self.available.states), size)
        if not (sized and ((codes >= 0) & (codes < self.levels)).all()):
            raise ModelError("The rows of these inputs do not fit their states.")

    @classmethod
    def of(cls, choices: Choices) -> Self:
        states, codes, levels = choices.states, [], 0
        numbers = states.matrix[:, states.space.are_numbers].astype(np.float64)
        plain = [states.plain.cumsum() * states.plain] * int(states.plain.any())
        for column in [*states.matrix.T, *plain] or [np.zeros(len(states))]:
            ranks = np.unique(column, return_inverse=True)[1]
            while True:
                ranks, digits = np.divmod(ranks, MAX_LEVELS)
                codes.append(levels + digits)
                levels += int(digits.max()) + 1
                if not ranks.any():
                    break
        rows = np.column_stack([np.where(abs(numbers) < LARGEST, numbers, 0), *codes])
        sizes: Any = {"reals": numbers.shape[1], "codes": len(codes), "levels": levels}
        return cls(actions=choices.actions, available=choices, rows=rows.astype("f4"), **sizes)

    def encode(self, states: Any) -> np.ndarray:
        listed = self.available.states
        positions = np.arange(len(listed)) if states is listed else listed.positions(states)
        for row in np.flatnonzero(positions < 0)[:1].tolist():
            listed.position(listed.space.each(states[row : row + 1])[0])
        return self.rows[positions]


@dataclass(frozen=True, eq=False, kw_only=True)
class NumericInputs(Inputs):
    """The states of a simulator: numbers, in tuples, arrays or dictionaries of one fixed shape."""

    ranges: np.ndarray | None = None
    """The first value and the count of values of each number, if all are known to be whole."""

    @classmethod
    def of(cls, adapter: Adapter) -> Self:
        space, ranges, more = adapter.space(), adapter.problem.levels(), dict[str, Any]()
        if not (reals := int(space.are_numbers.sum())):
            raise ModelError(
                f"A network reads numbers, and the state {brief(adapter.sample(1)[0])} has none.",
                Remedy("Give {inputs} a function that turns a state into numbers.", inputs=...),
            )
        if is_image(shape := _layout(adapter).shape, adapter.problem.bounds()):
            more = {"image": shape}
        elif ranges is not None and ranges[1].max() <= MAX_LEVELS:
            more = {"ranges": np.array(ranges), "codes": reals, "levels": int(ranges[1].sum())}
        actions = Labels(adapter.actions)
        return cls(actions=actions, available=adapter.available, reals=reals, space=space, **more)

    def encode(self, states: Any) -> np.ndarray:
        numbers = numbers_in(states, self.space, self.reals)
        if self.ranges is None:
            return numbers
        ranks, counts = numbers - self.ranges[0], self.ranges[1]
        if (outside := (ranks < 0) | (ranks >= counts) | (ranks % 1 != 0)).any():
            state = brief(numbers[outside.any(axis=1)][0].tolist())
            raise ModelError(f"The state {state} is outside the observation space.")
        return np.hstack([numbers, offsets(counts)[:-1] + ranks])


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnInputs(Inputs):
    """Whatever numbers the user's function `inputs` gives for a state."""

    inputs: Callable[[Any], Any]
    shape: tuple[int, ...]
    layout: Layout
    """How the function gets a state."""

    @classmethod
    def of(cls, adapter: Adapter, function: Callable[[Any], Any]) -> Self:
        layout = _layout(adapter)
        shape = _numbers(function, layout, adapter.sample(1)[0]).shape
        return cls(
            actions=Labels(adapter.actions),
            available=adapter.available,
            reals=int(np.prod(shape)),
            image=shape if is_image(shape, None) else (),
            space=adapter.space(),
            inputs=function,
            shape=shape,
            layout=layout,
        )

    def encode(self, states: Any) -> np.ndarray:
        states = self.space.each(states) if self.space else states
        rows = [_numbers(self.inputs, self.layout, state, self.shape) for state in states]
        return np.reshape(rows, (-1, self.reals))


def _layout(adapter: Adapter) -> Layout:
    return adapter.space().layout if adapter.choices else adapter.problem.own_layout()


def _numbers(
    function: Callable[[Any], Any], layout: Layout, state: Any, shape: Sequence[int] | None = None
) -> np.ndarray:
    with contextlib.suppress(Misfit):  # states need not all be alike
        state = laid_out(state, layout)
    given = function(state)
    try:
        numbers = np.asarray(given)
        usable = numbers.dtype.kind in "biuf" and shape in (None, numbers.shape)
        if usable and np.abs(numbers).max() < LARGEST:
            return numbers
    except ValueError:  # ragged or empty
        pass
    raise ModelError(
        f"inputs({brief(state)}) gave {brief(given)}. It must give finite numbers, in a list or an "
        "array that always has the same shape."
    )
