"""A few groups of the logged rows, in each of which the advice is much the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bellmark.base import words
from bellmark.states.parts import Part

_SEGMENTS, _MOST_LEVELS, _SMALLEST = 8, 20, 0.005
_WORTH_A_SPLIT = 0.025
"""The share of the variety in the advice that one more group must explain."""


class Segment(NamedTuple):
    where: str
    rows: np.ndarray


@dataclass(frozen=True)
class _Input:
    """A number, or a flag for one `level` of a category."""

    name: str
    values: np.ndarray
    level: str | None = None
    whole: bool = False

    def wording(self, low: float, high: float, blanks: bool) -> str:
        if self.level is not None:
            return f"{self.name} {'is' if low > 0 else 'is not'} {self.level}"
        if low == np.inf:
            return f"{self.name} is blank"
        ends = [words.number(np.floor(e) if self.whole else e, 3) for e in (low, high)]
        if len(sole := np.unique(self.values[(low < self.values) & (self.values <= high)])) == 1:
            text = f"{self.name} is {words.number(sole[0])}"
        elif low == -np.inf:
            text = f"{self.name} ≤ {ends[1]}" if high < np.inf else f"{self.name} is not blank"
        else:
            text = (
                f"{self.name} > {ends[0]}"
                if high == np.inf
                else f"{ends[0]} < {self.name} ≤ {ends[1]}"
            )
        return text + " or blank" * blanks


def find_segments(columns: Sequence[tuple[Part, np.ndarray]], action: np.ndarray) -> list[Segment]:
    """The leaves of a small tree that tells each row's `action` from its `columns`."""
    inputs = [each for part, values in columns for each in _inputs(part, values)]
    if not inputs or not np.ptp(action):
        return [Segment("everywhere", np.arange(len(action)))]
    from sklearn.tree import DecisionTreeClassifier

    matrix = np.column_stack([each.values for each in inputs]).clip(-1e37, 1e37)
    impurity = 1 - np.sum((np.bincount(action + 1) / len(action)) ** 2)
    grown = DecisionTreeClassifier(
        max_leaf_nodes=_SEGMENTS,
        min_samples_leaf=_SMALLEST,
        min_impurity_decrease=_WORTH_A_SPLIT * max(impurity, 0.2),
        random_state=0,
    ).fit(matrix, action)
    tree, leaf, segments = grown.tree_, grown.apply(matrix), []

    def walk(node: int, bounds: dict[int, tuple[float, float]]) -> None:
        if tree.children_left[node] >= 0:
            at, edge = tree.feature[node], tree.threshold[node]
            low, high = bounds.get(at, (-np.inf, np.inf))
            walk(tree.children_left[node], bounds | {at: (low, min(high, edge))})
            walk(tree.children_right[node], bounds | {at: (edge, high)})
            return
        rows = np.flatnonzero(leaf == node)
        known = {inputs[at].name for at, (low, _) in bounds.items() if inputs[at].level and low > 0}
        where: dict[str, str] = {}
        for at, (low, high) in bounds.items():
            each = inputs[at]
            if each.level is not None and each.name in where:
                where[each.name] += f" or {each.level}" * (each.name not in known)
            elif low > 0 or each.name not in known:
                where[each.name] = each.wording(low, high, bool(np.isnan(matrix[rows, at]).any()))
        segments.append(Segment(", ".join(where.values()) or "everywhere", rows))

    walk(0, {})
    return segments


def _inputs(part: Part, values: np.ndarray) -> list[_Input]:
    name = words.label(part.name, 30)
    if part.kind != "category":
        return [_Input(name, values, whole=part.kind == "integer")]
    codes, counts = np.unique(np.nan_to_num(values, nan=-1), return_counts=True)
    if len(codes) == 2:  # one flag says it all
        codes, counts = codes[1:], counts[1:]
    return [
        _Input(
            name,
            np.isnan(values) if code < 0 else values == code,
            "blank" if code < 0 else words.label(part.levels[int(code)], 30),
        )
        for code in codes[np.argsort(-counts)[:_MOST_LEVELS]]
    ]
