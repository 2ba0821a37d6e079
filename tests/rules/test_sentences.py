"""Someone who has only the printed sentences does what the rule does."""

import operator
import re

import numpy as np
import pytest

from bellmark.rules import tree as trees
from bellmark.rules.offers import Availability, Menu
from bellmark.rules.sentences import Wording
from bellmark.states.parts import Part

PARTS = [
    Part("x", "integer", 0, 6),
    Part("y", "integer", -3, 3),
    Part("u", "real"),
    Part.category("tier", ["basic", "plus", "pro"]),
]
TERMS = [trees.Term(*t) for t in [[(0,)], [(1,)], [(2,)], [(0, 1)], [(0,), (1,)], [(2,), (0,)]]]
WORDS = {
    "at most": operator.le,
    "at least": operator.ge,
    "over": operator.gt,
    "under": operator.lt,
    "": operator.eq,
}


def random_tree(rng, rows, depth):
    """Each side of a test has some of `rows`, as in any tree that the search gives."""
    term = TERMS[rng.integers(len(TERMS))]
    if depth and rng.random() < 0.2:
        levels = rng.choice([trees.BLANK, 0, 1, 2], rng.integers(1, 3), replace=False)
        test = trees.Test(trees.Term((3,)), levels=tuple(levels.tolist()))
    else:
        threshold = rng.choice([-np.inf, *range(-4, 6)])
        test = trees.Test(term, float(threshold), bool(rng.integers(2)))
    passes = test.passes(rows)
    if depth and 0 < passes.sum() < len(passes):
        sides = (random_tree(rng, rows[:, side], depth - 1) for side in (passes, ~passes))
        return trees.Branch(test, *sides)
    if rng.random() < 0.7:
        return trees.Leaf(float(rng.integers(2)))
    return trees.Leaf(float(rng.integers(-3, 4)), term if rng.integers(2) else term.negated())


def holds(clause, state):
    term, said = clause.split(" is ")
    if term == "tier":
        return (state["tier"] in re.split(r" or |, |not ", said)) != said.startswith("not ")
    value = eval(term, {}, state)
    if np.isnan(value) or said.endswith("blank"):
        return said.startswith("blank") == np.isnan(value)
    said = re.sub(r"from (\S+) to (\S+)", r"at least \1 and at most \2", said)
    ends = (end.rpartition(" ") for end in said.removeprefix("blank or ").split(" and "))
    return all(WORDS[word](value, float(number)) for word, _, number in ends)


def follow(sentences, state):
    for sentence in sentences:
        when, do = re.fullmatch(
            r"(?:.*?[Ii]f (.*),|\S+) ((?:choose|bring) .*)\.", sentence
        ).groups()
        if not when or all(holds(c, state) for c in re.split(r" and (?=[xyut]\S* [-+i])", when)):
            do = re.sub(r"bring (.*) up to (.*)", r"\2 - (\1)", do)
            do = re.sub(r"bring (.*) down to (.*)", r"(\1) - \2", do)
            return eval(do.removeprefix("choose ").replace("more than", "+"), {}, state)


@pytest.mark.parametrize("seed", range(40))
def test_the_sentences_are_the_rule(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers([0, -3, -6, 0], [7, 4, 7, 3], (60, 4)).T / [[1], [1], [2], [1]]
    rows[1:][rng.random((3, 60)) < 0.15] = np.nan
    tree = random_tree(rng, rows, 4)
    sentences = Wording(PARTS, Menu(range(9)), [1, 2, 3], {}).sentences(tree)
    assert len(sentences) <= tree.leaves
    for row in rows.T:
        tier = "blank" if np.isnan(row[3]) else PARTS[3].levels[int(row[3])]
        state = dict(zip("xyu", row, strict=False), tier=tier)
        np.testing.assert_equal(follow(sentences, state), tree.wanted(row), str(sentences))


@pytest.mark.parametrize("actions", [[0, 1, 2, 5, 9], [7.5, -1, 0.5, 3], ["c", "a", "b", "d"]])
def test_many_substitutes_at_once_are_those_found_one_by_one(actions):
    rng, menu = np.random.default_rng(0), Menu(actions)
    offered = rng.random((200, len(actions))) < 0.5
    wanted = rng.choice([np.nan, *np.arange(-2, 11, 0.5)] if menu.numeric else menu.amounts, 200)
    offers = Availability.of_flags(menu, offered)
    for flags, amount, pair in zip(
        offered, wanted, offers.taken(np.arange(200), wanted), strict=True
    ):
        scores = menu.preferences(amount, menu.actions.take(np.flatnonzero(flags)))
        taken = None if pair < 0 else menu.actions[offers.rank[pair]]
        assert taken == max(scores, key=scores.get, default=None)
