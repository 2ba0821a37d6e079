"""A model's rows, block by block: kept in short form while memory allows, and else made again."""

import contextlib
import os
import threading
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.progress import progress
from bellmark.base.threads import in_pieces
from bellmark.model.choices import Choices
from bellmark.sources.dynamics.blocks import Facts, Pairs, compressed
from bellmark.sources.dynamics.patterns import Block, Patterns, expectations, merged, no_patterns
from bellmark.sources.dynamics.stepper import Stepper

Result = TypeVar("Result")

CHANGED = (
    "The model's code no longer gives what it gave when the model was made, so something that it "
    "reads has changed. Make the model again, or give each model its own copy of that."
)
_BLOCK_OUTCOMES, _BLOCK_PAIRS = 4_000_000, 100_000
_PAIR_BYTES, _ENTRY_BYTES = 16, 12
_MOST_PATTERN_BYTES = 2**29  # more than this means that there is little to share


def memory_size() -> int:
    """The bytes that this process could have."""
    size = 2**34
    with contextlib.suppress(AttributeError, ValueError, OSError):
        size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size


def block_edges(choices: Choices, outcomes: int) -> np.ndarray:
    """The first state of each block, and the end of the last."""
    pairs = np.arange(0, choices.pair_count, min(1 + _BLOCK_OUTCOMES // outcomes, _BLOCK_PAIRS))
    return np.unique([0, *np.searchsorted(choices.first_pair, pairs), len(choices.states)])


class BlockRows:
    """Block `b` has the pairs of the states from `edges[b]` to `edges[b + 1]`."""

    def __init__(
        self,
        stepper: Stepper,
        choices: Choices,
        codes: np.ndarray | None,
        edges: np.ndarray,
        checksums: np.ndarray | None = None,
    ) -> None:
        self.stepper, self.choices, self.codes = stepper, choices, codes
        self.edges, self.checksums = edges, checksums
        self.number = numbering(codes, stepper.box.size)
        self.kept: list[Block | None] = [None] * (len(edges) - 1)
        self.patterns, self._lock = no_patterns(0, 0), threading.Lock()
        self._spare = memory_size() // 2

    def __len__(self) -> int:
        return len(self.kept)

    def states(self, block: int) -> slice:
        return slice(self.edges[block], self.edges[block + 1])

    def first_pair(self, block: int) -> np.ndarray:
        return self.choices.first_pair[self.edges[block] : self.edges[block + 1] + 1]

    def pairs(self, numbers: np.ndarray) -> Pairs:
        states = np.searchsorted(self.choices.first_pair, numbers, "right") - 1
        return self._pairs(states, self.choices.pair_action[numbers])

    def _pairs(self, states: np.ndarray, actions: np.ndarray) -> Pairs:
        codes = states if self.codes is None else self.codes[states]
        return Pairs(codes.astype(np.int32, copy=False), actions, self.number)

    def owners(self, block: int) -> np.ndarray:
        states = np.arange(self.edges[block], self.edges[block + 1], dtype=np.int32)
        return states.repeat(np.diff(self.first_pair(block)))

    def make(self, block: int) -> tuple[Block, Patterns, Facts]:
        """Run the user's code over the block, and keep the result if there is room."""
        first = self.first_pair(block)
        actions = self.choices.pair_action[first[0] : first[-1]].copy()
        made, patterns, facts = compressed(self.stepper, self._pairs(self.owners(block), actions))
        if self.checksums is not None and facts.checksum != self.checksums[block]:
            raise ModelError(CHANGED)
        with self._lock:
            if self._spare > 0 and self.patterns.entries * _ENTRY_BYTES < _MOST_PATTERN_BYTES:
                self._spare -= _PAIR_BYTES * len(made.reward)
                self.patterns, numbers = merged(self.patterns, patterns)
                sound = self.available(block, made)
                kept = made if sound.all() else made.take(sound)
                self.kept[block] = kept._replace(pattern=numbers[kept.pattern])
        return made, patterns, facts

    def available(self, block: int, made: Block) -> np.ndarray:
        """Which pairs a model keeps. Where all of a state's are forbidden, one stays to say so."""
        if (sound := np.isfinite(made.reward)).all():
            return sound
        owners = self.owners(block)
        stuck = np.flatnonzero(
            (made.reward == self.stepper.worst) & ~np.isin(owners, owners[sound])
        )
        sound[stuck[np.unique(owners[stuck], return_index=True)[1]]] = True
        return sound

    def leading_to(self, marked: np.ndarray) -> np.ndarray:
        """Which pairs may lead to one of the `marked` states."""
        values = marked.astype(float)

        def find(block: int) -> np.ndarray:
            return expectations(*self.get(block), values) > 0

        return np.concatenate(self.each(find, self.choices.pair_count, "Looking for dead ends"))

    def safe_pairs(self, stuck: np.ndarray) -> np.ndarray:
        """Those that cannot lead to a state that is `stuck`, or in which no such pair is left."""
        choices, doomed, count = self.choices, np.zeros(len(self.choices.states), np.bool_), 0
        doomed[stuck] = True
        while count < (count := int(doomed.sum())):
            safe = ~self.leading_to(doomed)
            safe[choices.first_pair[stuck]] = False
            doomed = (choices.counts > 0) & ~choices.reduce(np.logical_or, safe)
        return safe

    def get(self, block: int) -> tuple[Block, Patterns]:
        kept = self.kept[block]
        return self.make(block)[:2] if kept is None else (kept, self.patterns)

    def get_only(self, block: int, pairs: np.ndarray) -> tuple[Block, Patterns]:
        """Just these `pairs` of the block, by their numbers in the model."""
        if (kept := self.kept[block]) is not None:
            return kept.take(pairs - self.choices.first_pair[self.edges[block]]), self.patterns
        made, patterns, _ = compressed(self.stepper, self.pairs(pairs))
        return made, merged(no_patterns(int(patterns.used[0]), patterns.entries), patterns)[0]

    def confirm(self, pairs: np.ndarray) -> None:
        """Refuse code that no longer gives, for these ascending `pairs`, what it first gave."""
        starts = self.choices.first_pair[self.edges]
        for block, own in enumerate(np.split(pairs, np.searchsorted(pairs, starts[1:-1]))):
            if len(own):
                (made, patterns), again = self.get(block), compressed(self.stepper, self.pairs(own))
                before, after = _marks(made.take(own - starts[block]), patterns), _marks(*again[:2])
                if not all(map(np.array_equal, before, after)):
                    raise ModelError(CHANGED)

    def each(
        self,
        work: Callable[[int], Result],
        cost: int,
        doing: str,
        blocks: range | None = None,
        runs_code: bool = True,
    ) -> list[Result]:
        """`work` on each block, on all cores. The first error, or Ctrl-C, stops them all."""
        blocks = range(len(self)) if blocks is None else blocks
        results, done, failed = dict[int, Result](), count(1), list[Any]()
        caller = threading.current_thread()

        def work_through(begin: int, end: int) -> None:
            for block in blocks[begin:end]:
                if failed:
                    return
                try:
                    results[block] = work(block)
                except Exception as error:
                    failed.append((block, error))
                if (finished := next(done)) and threading.current_thread() is caller:
                    report(finished)

        # Python code gains nothing from threads, and may not be safe in them.
        in_python = runs_code and self.stepper.native is None and None in self.kept
        with progress(doing, len(blocks)) as report:
            try:
                in_pieces(work_through, len(blocks), 0 if in_python else cost, per_core=16)
            except BaseException as error:
                failed.append((-1, error))
        if failed:
            raise min(failed, key=lambda each: each[0])[1]
        return [results[block] for block in blocks]


def _marks(block: Block, patterns: Patterns) -> tuple[np.ndarray, ...]:
    return block.reward, block.base, patterns.hashes[block.pattern]


def numbering(codes: np.ndarray | None, size: int) -> np.ndarray:
    """The position of the state that has each code; nothing if the model has the whole box."""
    number = np.zeros(0 if codes is None else size, np.int32)
    if codes is not None:
        number[codes] = np.arange(len(codes))
    return number
