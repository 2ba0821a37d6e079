"""Situations as the inputs of a regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bellmark.offline.logged.situations import Situations
from bellmark.offline.logged.steps import LoggedSteps
from bellmark.offline.terms.columns import MOST_LEVELS, CodedColumn, is_a_name

_MOST_ROWS = 100_000


@dataclass(frozen=True, eq=False)
class Coding:
    """The columns: the parts of the state, then the stage and the offers where those vary."""

    columns: tuple[CodedColumn, ...]
    parts: int
    stages: int
    offers_vary: bool

    @classmethod
    def of(
        cls, steps: LoggedSteps, situations: Situations, cuts: dict[int, list[float]], names: bool
    ) -> "Coding":
        """`cuts` are the edges of some parts' bins. With `names`, numbers may be levels too."""
        parts, rows = situations.labels.space.parts, steps.sample(_MOST_ROWS)
        coding = cls((), len(parts), situations.stages, situations.offers_vary)
        common = np.argsort(-np.bincount(rows.action))[:2, None]
        reward = (rows.reward - rows.reward.mean()) / (rows.reward.std() or 1)
        targets, columns = np.vstack([rows.action == common, reward]), []
        for at, values in enumerate(coding._inputs(*_known(situations, rows.state))):
            is_category = at < len(parts) and parts[at].kind == "category"
            own, action = None if is_category else cuts.get(at, []), rows.action
            may_name = names and at < len(parts)
            named = is_category or (may_name and is_a_name(values, rows.cluster, targets))
            if named and len(np.unique(values)) > MOST_LEVELS:  # grouping them takes every row
                values = situations.labels.matrix[situations.position[steps.state], at]
                action = steps.action
            columns.append(CodedColumn.of(1.0 * values, action, named, own))
        return replace(coding, columns=tuple(columns))

    def cases(
        self, matrix: np.ndarray, stage: np.ndarray | int, offered: np.ndarray | None
    ) -> "CodedStates":
        """From a row of `matrix` for each."""
        stage = np.broadcast_to(stage, len(matrix))
        codes = np.empty((len(self.columns), len(matrix)), np.uint16)
        for at, values in enumerate(self._inputs(matrix, stage, offered)):
            codes[at] = self.columns[at].encode(values)
        return CodedStates(codes, offered, stage)

    def cases_of(self, situations: Situations) -> "CodedStates":
        every, size = np.arange(len(situations.position)), 16_384
        blocks = [self.cases(*_known(situations, every[at : at + size])) for at in every[::size]]
        return CodedStates(
            np.hstack([each.codes for each in blocks]),
            situations.offered,
            np.concatenate([each.stage for each in blocks]),
        )

    @property
    def clock(self) -> int | None:
        """Which column is the stage."""
        return self.parts if self.stages > 1 else None

    def at_stage(self, cases: "CodedStates", stage: int) -> "CodedStates":
        """The same `cases`, as if they were all met at `stage`."""
        codes = cases.codes.copy()
        codes[self.parts] = self.columns[self.parts].encode(np.array([1.0 * stage]))
        return CodedStates(codes, cases.offered, np.full(len(cases.stage), stage))

    def _inputs(
        self, matrix: np.ndarray, stage: np.ndarray | int, offered: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        yield from np.ascontiguousarray(matrix.T, np.float64)
        if self.stages > 1:
            yield np.asarray(stage, np.float64)
        if self.offers_vary and offered is not None:
            yield from offered.T.astype(np.float64)


@dataclass(frozen=True, eq=False)
class CodedStates:
    codes: np.ndarray
    """A row for each column."""
    offered: np.ndarray | None
    stage: np.ndarray

    def take(self, positions: np.ndarray) -> "CodedStates":
        offered = None if self.offered is None else self.offered[positions]
        return CodedStates(self.codes.take(positions, axis=1), offered, self.stage[positions])

    def blocks(self, size: int = 32_768) -> Iterator["CodedStates"]:
        """A few at a time, which bounds the memory that their features take."""
        count = len(self.stage)
        return (
            self.take(np.arange(at, min(at + size, count))) for at in range(0, count or 1, size)
        )


def _known(
    situations: Situations, states: np.ndarray
) -> tuple[np.ndarray, np.ndarray | int, np.ndarray | None]:
    stage, offered = situations.stage, situations.offered
    return (
        situations.labels.matrix[situations.position[states]],
        0 if stage is None else stage[states],
        None if offered is None else offered[states],
    )
