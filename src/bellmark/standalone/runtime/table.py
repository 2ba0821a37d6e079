"""Policies that list their states, and one policy standing in for another."""

from typing import Any, NamedTuple

import numpy as np

from bellmark.standalone.runtime.states import Listing, NoAction, stage_of


class Table(NamedTuple):
    """State `s` owns entries `first[s]` to `first[s + 1]`, each of which is for one action."""

    listing: Listing
    actions: tuple[Any, ...]
    first: np.ndarray
    action: np.ndarray
    share: np.ndarray
    """The probability of each entry, with a row for each stage."""
    score: Any = None
    """Likewise, what ranks the actions where the chosen ones are not available."""

    def shares(self, state: Any, stage: int, available: Any) -> dict[Any, float]:
        if (number := self.listing.find(state)) < 0:
            raise NoAction(f"The policy has no action for state {state!r:.200}.")
        entries, stage = slice(*self.first[number : number + 2]), stage_of(stage, len(self.share))
        actions = [self.actions[at] for at in self.action[entries]]
        shares = dict(zip(actions, self.share[stage, entries].tolist(), strict=True))
        allowed = [each for each in actions if available is None or each in available]
        if (kept := {each: float(shares[each]) for each in allowed if shares[each]}) or not actions:
            return kept
        if self.score is None or not allowed:
            raise ValueError(f"In state {state!r:.200}, no action of the policy's is available.")
        scores = dict(zip(actions, self.score[stage, entries], strict=True))
        return {max(allowed, key=scores.__getitem__): 1.0}


class Constant(NamedTuple):
    action: Any

    def shares(self, state: Any, stage: int, available: Any) -> dict[Any, float]:
        if available is not None and self.action not in available:
            raise ValueError(f"In state {state!r:.200}, {self.action!r} is not available.")
        return {self.action: 1.0}


class Fallback(NamedTuple):
    first: Any
    fallback: Any

    def shares(self, state: Any, stage: int, available: Any) -> dict[Any, float]:
        try:
            shares = self.first.shares(state, stage, available)
        except NoAction:
            shares = {}
        return shares or self.fallback.shares(state, stage, available)
