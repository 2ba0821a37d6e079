"""Taking the available action that scores highest."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.standalone.runtime.states import Reader, stage_of


class Offers(NamedTuple):
    """What each state offers: `sets[which[number]]` if it is in `listing`, or else `otherwise`."""

    otherwise: Any
    listing: Any = None
    which: Any = None
    sets: tuple[tuple[Any, ...], ...] = ()

    def of(self, state: Any) -> tuple[Any, ...]:
        if self.listing is not None and (number := self.listing.find(state)) >= 0:
            return self.sets[self.which[number]]
        if self.otherwise is None:
            raise ValueError(
                f"Which actions state {state!r:.200} has is known only to the simulator. "
                "Pass them as the argument called available."
            )
        return self.otherwise


class Greedy(NamedTuple):
    scorer: Any
    """Its `scores(row, stage)` has a number for each of `actions`."""
    reader: Reader
    actions: tuple[Any, ...]
    offers: Offers
    stages: int

    def shares(self, state: Any, stage: int, available: Any) -> dict[Any, float]:
        if not len(offered := self.offers.of(state) if available is None else available):
            return {}
        scores = self.scorer.scores(self.reader.row(state), stage_of(stage, self.stages))
        by_action = dict(zip(self.actions, scores.tolist(), strict=False))
        return {max(offered, key=lambda action: by_action.get(action, -np.inf)): 1.0}


def finite_numbers(row: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """The parts of a state that are `numeric`. Any other must be the same in all states."""
    if not np.isfinite(row).all() or row[~numeric].any():
        raise ValueError(f"A state must be {numeric.sum()} finite numbers.")
    return row[numeric]
