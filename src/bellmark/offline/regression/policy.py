"""Advice that is worked out from a state's columns."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import brief
from bellmark.model.policies.policy import NoAction, Policy, stage_row
from bellmark.offline.familiarity import Familiarity
from bellmark.offline.model import KEEP
from bellmark.offline.regression.cases import CodedStates, Coding
from bellmark.offline.regression.effects import Adviser
from bellmark.states.labels import Labels
from bellmark.states.space import StateSpace


@dataclass(frozen=True, eq=False, repr=False)
class RegressionPolicy(Policy):
    """The advised action where there is one, and elsewhere the practice as it was estimated."""

    space: StateSpace
    known_actions: Labels
    coding: Coding
    adviser: Adviser
    familiarity: Familiarity
    needed: np.ndarray
    """The parts of the state that the advice or the practice depends on."""
    changes_anything: bool = True
    offers: tuple[Labels, np.ndarray] | None = None
    """The logged states and what each offers, if that is always the same."""
    strict: bool = False
    """Whether it has no action for a case that is unlike the log."""

    @property
    def stages(self) -> int:  # type: ignore[override]
        return self.coding.stages

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.space.names

    def decide(
        self, matrix: np.ndarray, stage: np.ndarray | int, offered: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each encoded state, the action or `KEEP`, and which of its parts are strange."""
        strange = self.familiarity.strange_parts(matrix)
        if not self.changes_anything:
            return np.full(len(matrix), KEEP), strange
        action = self.adviser.decide(self._cases(matrix, stage, offered)).action[0]
        return np.where(strange[:, self.needed].any(axis=1), KEEP, action), strange

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        return self._answer(state, stage, None)

    def actions_at(self, states: Any, stage: int) -> list[Any]:
        shares = self.shares(self.space.encode(states), stage, None)
        return self.known_actions.take(shares.argmax(axis=1))

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        return super().allowed_by(mask, actions or self.known_actions)

    def with_fallback(self, fallback: Any) -> Policy:
        return Policy.with_fallback(dataclasses.replace(self, strict=True), fallback)

    def _masked(
        self, shares: dict[Any, float], state: Any, stage: int, allowed: set[Any]
    ) -> dict[Any, float]:
        offered = np.array([[action in allowed for action in self.known_actions]])
        shares = self._answer(state, stage, offered) if offered.any() else shares
        return super()._masked(shares, state, stage, allowed)

    def _answer(self, state: Any, stage: int, offered: np.ndarray | None) -> dict[Any, float]:
        shares = self.shares(self.space.row(state)[None], stage, offered)[0]
        taken = np.flatnonzero(shares)
        return dict(zip(self.known_actions.take(taken), shares[taken].tolist(), strict=True))

    def shares(self, matrix: np.ndarray, stage: int, offered: np.ndarray | None) -> np.ndarray:
        stage = stage_row(stage, self.stages)
        action, strange = self.decide(matrix, stage, offered)
        for row in np.flatnonzero(strange[:, self.needed].any(axis=1) & self.strict):
            raise NoAction(
                f"The log has nothing like {brief(self.space.decode(matrix[[row]])[0])}."
            )
        shares, kept = np.eye(len(self.known_actions))[action], np.flatnonzero(action == KEEP)
        if len(kept):
            cases = self._cases(matrix[kept], stage, None if offered is None else offered[kept])
            shares[kept] = self.adviser.practice.common(cases)
        return shares

    def _cases(
        self, matrix: np.ndarray, stage: np.ndarray | int, offered: np.ndarray | None
    ) -> CodedStates:
        if offered is None:
            offered = np.ones((len(matrix), len(self.known_actions)), np.bool_)
            if self.offers is not None:
                position = self.offers[0].positions(self.space.decode(matrix))
                offered[position >= 0] = self.offers[1][position[position >= 0]]
        return self.coding.cases(matrix, stage, offered)
