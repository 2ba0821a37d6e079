"""The parts, sums and differences that a rule may use."""

from collections.abc import Sequence
from itertools import combinations, product

from bellmark.rules.tree import Term
from bellmark.states.parts import Part

MOST_COMBINED = 8
"""Sums and differences are made of at most this many different parts."""

_ANY_SIGNS, _ANY_SUM = 4, 6  # with this many parts, each family has some tens of terms


def terms_of(parts: Sequence[Part], combined: Sequence[int]) -> list[Term]:
    """Each of `parts`, and sums and differences of those `combined`, the simplest first."""
    terms = [Term((at,)) for at in range(len(parts))]
    for size in range(2, len(combined) + 1):
        if size == 2 or len(combined) <= _ANY_SUM:
            groups = list(combinations(combined, size))
        else:  # neighbours, as the orders in a pipeline are
            groups = [tuple(combined[at : at + size]) for at in range(len(combined) - size + 1)]
        terms += map(Term, groups)
        if size == 2 or len(combined) <= _ANY_SIGNS:
            terms += (term for group in groups for term in _differences(group))
    return terms


def _differences(group: tuple[int, ...]) -> list[Term]:
    """The first part is always added, since a test on the negated term says the same."""
    signings = [(True, *signs) for signs in product((True, False), repeat=len(group) - 1)]
    return [
        Term(
            tuple(part for part, sign in zip(group, signs, strict=True) if sign),
            tuple(part for part, sign in zip(group, signs, strict=True) if not sign),
        )
        for signs in signings[1:]
    ]
