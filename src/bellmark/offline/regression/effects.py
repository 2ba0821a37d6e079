"""Fitted regressions, and the action that they favour."""

from dataclasses import dataclass, replace

import numpy as np

from bellmark.offline.logged.steps import ratio
from bellmark.offline.model import EVIDENCE, KEEP, Changes
from bellmark.offline.regression.cases import CodedStates
from bellmark.offline.regression.practice import Practice
from bellmark.offline.terms.columns import CONSTANT, ModelTerm, features
from bellmark.offline.terms.search import Design

PEERS = 10
"""How many values stand for a bin. An action must have been tried at all but one."""


@dataclass(frozen=True, eq=False)
class Regression:
    design: Design
    coefficients: np.ndarray
    """A row for each stage, or one for all."""
    covariance: np.ndarray
    """Of the coefficients, for each unit of a stage's `noise`."""
    noise: np.ndarray

    def predict(self, cases: CodedStates) -> np.ndarray:
        """For each case and action."""
        coefficients = self.coefficients[self._stage(cases)]
        return self.design.predict(features(self.design.terms, cases.codes), coefficients)

    def variance(self, cases: CodedStates, shift: np.ndarray, summed: bool = False) -> np.ndarray:
        """That of the gain from shifting each case's probabilities by this much, or of the sum."""
        design, own = self.design, np.flatnonzero(self.design.contrast)
        regressors = features(design.terms, cases.codes)[design.feature[own]]
        regressors *= design.contrasts[:, design.contrast[own]].T @ shift.T
        regressors *= np.sqrt(self.noise[self._stage(cases)])
        if summed:
            regressors = regressors.sum(axis=1, keepdims=True)
        spread = self.covariance[own[:, None], own] @ regressors
        return np.einsum("mn,mn->n", regressors, spread)

    def _stage(self, cases: CodedStates) -> np.ndarray | int:
        return cases.stage if len(self.noise) > 1 else 0


@dataclass(frozen=True, eq=False)
class Adviser:
    """All that it takes to advise on a new case."""

    practice: Practice
    reward: Regression
    future: Regression | None
    """Of the discounted value of the next state."""
    peers: dict[int, np.ndarray]
    """For each binned column and code, the codes that stand for its bin."""
    inside: ModelTerm = CONSTANT
    """Flags the cases that are not at the very edge of the log."""

    def tried(self, cases: CodedStates) -> np.ndarray:
        """The practice's probabilities among the actions that can be compared, if any can."""
        tried = self.practice.common(cases)
        return tried * (tried < 1) * self.inside.features(cases.codes).T

    def decide(self, cases: CodedStates) -> Changes:
        blocks = []
        for each in cases.blocks():
            best, advantage, error = self._best_in_bin(each) if self.peers else self._best(each)
            changed = (best != KEEP) & (advantage > EVIDENCE * error)
            blocks.append(
                (np.where(changed, best, KEEP), advantage, ratio(advantage, error) * changed)
            )
        return Changes(*(np.concatenate(each)[None] for each in zip(*blocks, strict=True)))

    def advantages(self, cases: CodedStates) -> np.ndarray:
        """Each action's over the practice, and their standard errors; NaN if it cannot be told."""
        blocks = []
        for each in cases.blocks():
            q, tried = self.action_values(each), self.tried(each)
            both = [self._advantage(each, q, action - tried) for action in np.eye(q.shape[1])]
            blocks.append(np.where(tried > 0, np.stack(both, axis=2), np.nan))
        return np.concatenate(blocks, axis=1)

    def total_evidence(self, cases: CodedStates) -> float:
        """What all the changes gain together, in standard errors."""
        action, tried = self.decide(cases).action[0], self.tried(cases)
        shift = (np.eye(tried.shape[1])[action] - tried) * (action != KEEP)[:, None]
        variance = sum(part.variance(cases, shift, True)[0] for part in self._parts)
        return float(np.sum(shift * self.action_values(cases)) / np.sqrt(abs(variance) + 1e-300))

    def action_values(self, cases: CodedStates) -> np.ndarray:
        return np.vstack([sum(p.predict(each) for p in self._parts) for each in cases.blocks()])

    @property
    def _parts(self) -> list[Regression]:
        return [self.reward, self.future] if self.future else [self.reward]

    def _best(self, cases: CodedStates) -> tuple[np.ndarray, ...]:
        """Each case's best action, its advantage, and the standard error of that."""
        q, tried = self.action_values(cases), self.tried(cases)
        best = best_actions(q, tried)
        return best, *self._advantage(cases, q, np.eye(q.shape[1])[best] - tried)

    def _best_in_bin(self, cases: CodedStates) -> tuple[np.ndarray, ...]:
        """Errors within a bin go together, so they are averaged as if they were one."""
        codes, found = cases.codes.copy(), []
        for peer in range(PEERS):
            for at, table in self.peers.items():
                codes[at] = table[cases.codes[at], peer]
            found.append(self.advantages(replace(cases, codes=codes)))
        compared = np.isfinite(found).sum(axis=0)[0]
        advantage, error = np.nansum(found, axis=0) / np.maximum(compared, 1)
        best = best_actions(advantage, compared >= PEERS - 1)
        return best, advantage[np.arange(len(best)), best], error[np.arange(len(best)), best]

    def _advantage(
        self, cases: CodedStates, q: np.ndarray, shift: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gain from shifting each case's probabilities by this much, and its standard error."""
        variance = sum(part.variance(cases, shift) for part in self._parts)
        # Differences at the level of rounding must not pass for evidence.
        error = np.sqrt(np.abs(variance)) + 1e-7 * np.abs(q).max(axis=1)
        return np.einsum("na,na->n", shift, q), error


def best_actions(q: np.ndarray, tried: np.ndarray) -> np.ndarray:
    """The best of those `tried`, or `KEEP` where there are none."""
    return np.where(tried.any(axis=1), np.where(tried > 0, q, -np.inf).argmax(axis=1), KEEP)
