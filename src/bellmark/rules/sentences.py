"""A rule in plain words: a list of sentences, of which the first that applies is followed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bellmark.base import words
from bellmark.rules.offers import Menu
from bellmark.rules.tree import BLANK, Leaf, Term, Test, Tree, nodes, parts_used
from bellmark.states.parts import Part

Condition = tuple[Test, bool]
"""A test, and its answer."""
Case = tuple[tuple[Condition, ...], Leaf]
_FLAGS = {"False", "True"}  # what is not the one is the other


class Wording:
    """`parts` ends with the stage, if there is one. Those numbered in `gappy` may be blank."""

    def __init__(
        self,
        parts: Sequence[Part],
        menu: Menu,
        gappy: Sequence[int],
        substitutes: Mapping[int, int],
    ) -> None:
        self.parts, self.menu, self.gappy = parts, menu, set(gappy)
        self.substitutes = substitutes

    def cases(self, tree: Tree) -> list[tuple[str, str]]:
        """For each case in turn, when it applies, and what to do."""
        return [(self._all(when), self._doing(leaf)) for when, leaf in _merged([*_listed(tree)])]

    def sentences(self, tree: Tree) -> list[str]:
        *cases, (_, last) = self.cases(tree)
        if not cases:
            return [f"Always {last}.", *self._proviso()]
        openings = ["If", *["Otherwise, if"] * (len(cases) - 1)]
        lines = [
            f"{start} {when}, {do}." for start, (when, do) in zip(openings, cases, strict=True)
        ]
        return [*lines, f"Otherwise, {last}.", *self._proviso()]

    def _proviso(self) -> list[str]:
        if -1 not in self.substitutes.values():
            return []
        if self.menu.numeric:
            return ["Where that is not available, take the nearest action that is."]
        order = words.some(self.menu.actions, 8)
        return [f"Where that is not available, take the first that is: {order}."]

    def notes(self, tree: Tree, stage: int) -> list[str]:
        """How to read the sentences. `stage` is the number of that column."""
        leveled = [
            node.term for _, node in nodes(tree) if isinstance(node, Leaf) and node.term.parts
        ]
        notes = ["To bring something to a level, choose the difference."] * bool(leveled)
        if any(self.gappy.intersection(term.parts) for term in leveled):
            notes.append("Where that is blank, choose the least action.")
        if self.gappy.intersection(parts_used(tree)):
            notes.append("A blank is neither more nor less than any number.")
        return notes + ["The first stage is 0."] * (stage in parts_used(tree))

    def _doing(self, leaf: Leaf) -> str:
        term, level = leaf.term, leaf.level
        if not term.parts:
            asked = int(self.menu.nearest(level))
            said = f"choose {_action(self.menu.actions[asked])}"
            if (instead := self.substitutes.get(asked, -1)) < 0:
                return said
            return f"{said} if it is available, or else {_action(self.menu.actions[instead])}"
        if term.plus and (level >= 0 or not term.minus):
            return f"bring {self._term(term)} up to {_number(level)}"
        if level <= 0:
            return f"bring {self._term(term.negated())} down to {_number(-level)}"
        return f"choose {_number(level)} more than {self._term(term.negated())}"

    def _all(self, conditions: Sequence[Condition]) -> str:
        """Those on one term are said together."""
        by_term: dict[Term, list[Condition]] = {}
        for condition in conditions:
            by_term.setdefault(condition[0].term, []).append(condition)
        return " and ".join(
            (self._among if on[0][0].levels else self._within)(term, on)
            for term, on in by_term.items()
        )

    def _term(self, term: Term) -> str:
        if len(term.parts) == 1 and self._name(term.parts[0]) == "state":
            return "the state"
        added, taken = (list(map(self._name, side)) for side in term)
        return " - ".join([" + ".join(added), *taken])

    def _name(self, number: int) -> str:
        if name := self.parts[number].name:
            return words.label(name)
        return "state" if sum(not p.name for p in self.parts) == 1 else f"state[{number}]"

    def _among(self, term: Term, conditions: Sequence[Condition]) -> str:
        levels = self.parts[term.parts[0]].levels
        named = [set(test.levels) for test, answer in conditions if answer]
        barred = {code for test, answer in conditions if not answer for code in test.levels}
        codes = set.intersection(*named) - barred if named else barred
        if not named and term.parts[0] not in self.gappy and set(map(repr, levels)) == _FLAGS:
            named, codes = [codes], {0, 1} - codes
        names = ["blank" if code == BLANK else words.label(levels[code]) for code in sorted(codes)]
        listed = " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
        return f"{self._term(term)} is {'' if named else 'not '}{listed}"

    def _within(self, term: Term, conditions: Sequence[Condition]) -> str:
        low = max((test.threshold for test, answer in conditions if not answer), default=-math.inf)
        high = min((test.threshold for test, answer in conditions if answer), default=math.inf)
        if low >= high or (low, high) == (-math.inf, math.inf):
            return f"{self._term(term)} is {'blank' if low >= high else 'not blank'}"
        over, under = "over", "at most"
        if whole := all(self.parts[at].kind == "integer" for at in term.parts):
            low, over = low + 1, "at least"
            if not term.minus and high == sum(self.parts[at].low for at in term.plus):
                low = high
        if term.minus and max(filter(math.isfinite, (low, high))) < 0:
            term, low, high = term.negated(), -high, -low
            over, under = "at least", "at most" if whole else "under"
        ends = [
            f"{word} {_number(x)}" for word, x in ((over, low), (under, high)) if abs(x) < math.inf
        ]
        said = " and ".join(ends)
        if whole and len(ends) == 2:
            said = _number(low) if low == high else f"from {_number(low)} to {_number(high)}"
        if self.gappy.intersection(term.parts) and all(t.blank == so for t, so in conditions):
            said = f"blank or {said}"
        return f"{self._term(term)} is {said}"


def _merged(cases: list[Case]) -> list[Case]:
    """Leaves out each case that the next would deal with in the same way."""
    kept = cases[-1:]
    for when, leaf in reversed(cases[:-1]):
        later, same = kept[-1][0], leaf == kept[-1][1]
        if not (same and all(any(_implies(a, b) for a in when) for b in later)):
            kept.append((when, leaf))
    return kept[::-1]


def _implies(first: Condition, second: Condition) -> bool:
    (test, answer), (other, _) = first, second
    tighter = test.threshold <= other.threshold if answer else test.threshold >= other.threshold
    return tighter and (test._replace(threshold=other.threshold), answer) == second


def _listed(tree: Tree, when: tuple[Condition, ...] = ()) -> Iterator[Case]:
    """The smaller side of a test comes first. The other then need not repeat the test."""
    if isinstance(tree, Leaf):
        yield when, tree
        return
    answer = tree.yes.leaves <= tree.no.leaves
    first, second = (tree.yes, tree.no) if answer else (tree.no, tree.yes)
    yield from _listed(first, (*when, (tree.test, answer)))
    yield from _listed(second, when)


def _action(action: Any) -> str:
    """A named tuple keeps its names, without which `(3, 1)` says little."""
    if not (names := getattr(action, "_fields", ())):
        return words.label(action)
    return f"({', '.join(f'{x}={words.label(y)}' for x, y in zip(names, action, strict=True))})"


def _number(value: float) -> str:
    """With every digit, since the sentence is the rule."""
    return repr(int(value) if value.is_integer() and abs(value) < 1e16 else value)
