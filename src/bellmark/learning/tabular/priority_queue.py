"""The pairs that wait to be planned on, highest priority first."""

from typing import NamedTuple

import numpy as np

from bellmark._jit import record, struct
from bellmark.learning.tabular.counts import END, Counts

_ITEM = struct(priority=np.float64, pair=np.int64)


@record
class PriorityQueue(NamedTuple):
    """A binary heap from place 1 on. Place 0 stands for "not waiting"."""

    heap: np.ndarray
    places: np.ndarray
    size: np.ndarray

    def waiting(self) -> int:
        return self.size[0]

    def push(self, pair: int, priority: float) -> None:
        """Add `priority` to what `pair` has already."""
        place = self.places[pair]
        if place == 0:
            self.size[0] += 1
            place = self.size[0]
        else:
            priority += self.heap[place].priority
        while place > 1 and self.heap[place // 2].priority < priority:
            self.put(place, self.heap[place // 2].pair, self.heap[place // 2].priority)
            place //= 2
        self.put(place, pair, priority)

    def pop(self) -> int:
        first, last = self.heap[1].pair, self.heap[self.size[0]]
        self.size[0] -= 1
        place = 1
        while 2 * place <= self.size[0]:
            child = 2 * place
            if child < self.size[0] and self.heap[child + 1].priority > self.heap[child].priority:
                child += 1
            if self.heap[child].priority <= last.priority:
                break
            self.put(place, self.heap[child].pair, self.heap[child].priority)
            place = child
        self.put(place, last.pair, last.priority)
        self.places[first] = 0
        return first

    def put(self, place: int, pair: int, priority: float) -> None:
        self.heap[place].pair, self.heap[place].priority, self.places[pair] = pair, priority, place

    def push_predecessors(self, counts: Counts, state: int, change: float) -> None:
        """The value of `state` has moved by `change`: queue the pairs that lead there."""
        number = counts.arrivals[state] if change != 0.0 else END
        while number != END:
            link = counts.links[number]
            self.push(link.pair, abs(change) * link.count / counts.trials[link.pair].count)
            number = link.cousin


def new_queue(pairs: int) -> PriorityQueue:
    return PriorityQueue(
        np.zeros(pairs + 1, _ITEM), np.zeros(pairs, np.int64), np.zeros(1, np.int64)
    )
