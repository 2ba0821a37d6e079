"""The expectimax tree behind a lookahead, to be shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.words import shown
from bellmark.model.mdp import MDP
from bellmark.model.result import Working

MAX_NODES, MAX_DECISIONS = 500, 20


@dataclass(frozen=True)
class TreeNode:
    """A state, worth the best of its actions, or an action, worth the mean of its outcomes."""

    level: int
    """0 for the root. States are at even levels, and actions at odd ones."""
    state: Any
    action: Any
    probability: float | None
    reward: float | None
    """With `probability`, that of the outcome which led to a state."""
    value: float
    best: bool = False
    """Whether this is the action that its state takes."""

    def __str__(self) -> str:
        if self.level % 2:
            said = f"{self.action}: Q = {shown(self.value)}" + "  ← best" * self.best
        else:
            said = f"{self.state}: V = {shown(self.value)}"
        if self.probability is not None and self.reward is not None:
            said = f"p = {self.probability:.6g}, r = {shown(self.reward)}, {said}"
        return words.printable("  " * self.level + said)


class ExpectimaxTree(Working):
    """Its nodes, depth first. It prints one a line, and `to_frame()` has a row for each."""

    item = TreeNode


def expectimax_tree(
    mdp: MDP, root: Any, value: float, ahead: Sequence[np.ndarray]
) -> ExpectimaxTree:
    """As many decisions deep as fit. `ahead[k]` has the values after `k + 1` decisions."""

    def below(state: Any, done: int, last: int) -> Iterator[TreeNode]:
        model, values = mdp.at(done), ahead[done]
        pairs = mdp.choices.pairs_of(state, done)
        worth = np.array([model.backup(model.row(pair), values) for pair in pairs])
        for at, pair in enumerate(pairs):
            best, row = at == (mdp.objective.sign * worth).argmax(), model.row(pair)
            action = mdp.choices.action_of(pair)
            yield TreeNode(2 * done + 1, state, action, None, None, float(worth[at]), bool(best))
            outcomes = row.probability, row.reward, row.next_state, row.terminated
            for chance, reward, to, ended in zip(*(x.tolist() for x in outcomes), strict=True):
                then = 0.0 if ended else float(values[to])
                yield TreeNode(2 * done + 2, mdp.states[to], None, chance, reward, then)
                if done < last and not ended:
                    yield from below(mdp.states[to], done + 1, last)

    nodes = list(islice(below(root, 0, 0), MAX_NODES))
    for last in range(1, len(ahead)):
        if len(deeper := list(islice(below(root, 0, last), MAX_NODES + 1))) > MAX_NODES:
            break
        nodes = deeper
    return ExpectimaxTree([TreeNode(0, root, None, None, None, value), *nodes])
