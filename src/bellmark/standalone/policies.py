"""Each kind of policy, as the runtime's records."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.base.arrays import offsets
from bellmark.base.errors import ModelError
from bellmark.learning.linear import bases
from bellmark.learning.linear.estimates import GreedyPolicy, SetEstimates
from bellmark.learning.neural.estimates import NetworkPolicy
from bellmark.learning.neural.images import convolutions, pixels_by_place
from bellmark.learning.neural.inputs import NumericInputs
from bellmark.learning.neural.network import NORM_FLOOR
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import ConstantPolicy, FallbackPolicy, Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.rules.rule import Rule
from bellmark.rules.tree import BLANK, Leaf, Tree
from bellmark.standalone.listings import listing_of, offers_of, reader_of
from bellmark.standalone.runtime import features
from bellmark.standalone.runtime.greedy import Greedy
from bellmark.standalone.runtime.network import Network
from bellmark.standalone.runtime.rule import Cases, If, Sum, Want
from bellmark.standalone.runtime.table import Constant, Fallback, Table
from bellmark.states.labels import Labels
from bellmark.states.layout import Layout
from bellmark.states.parts import Part
from bellmark.states.space import StateSpace

_SPREADS = 8  # a network is taken to have met states within this many spreads of its centre


@functools.singledispatch
def translated(policy: Policy) -> Any:
    """The record that acts as `policy` does."""
    if type(policy) is not Policy or not isinstance(policy.rule, Mapping):
        raise _cannot("This policy")
    states = Labels(policy.rule)
    shares = [policy.probabilities(state) for state in states]
    taken = [action for each in shares for action in each]
    actions, first = Labels(dict.fromkeys(taken)), offsets(np.array(list(map(len, shares)), int))
    choices = Choices(states, actions, first, np.array(list(map(actions.find, taken)), np.int32))
    return _table(TablePolicy(choices, np.array([p for each in shares for p in each.values()])))


def _cannot(what: str) -> ModelError:
    return ModelError(
        f"{what} needs code that cannot go into a module that stands alone. Tables, rules, and "
        "policies on Tiles, Fourier, Radial, Polynomial or the built-in network can. Shorten it "
        "with rule and export that, or use save."
    )


@translated.register
def _constant(policy: ConstantPolicy) -> Constant:
    return Constant(policy.choice)


@translated.register
def _fallback(policy: FallbackPolicy) -> Fallback:
    return Fallback(translated(policy.first), translated(policy.fallback))


@translated.register
def _table(policy: TablePolicy) -> Table:
    choices, shares = policy.choices, policy.table
    if policy.deterministic:
        shares = np.zeros((policy.stages, choices.pair_count + 1), np.bool_)
        np.put_along_axis(shares, policy.table, True, axis=1)
        shares = shares[:, :-1]
    listing, order = listing_of(choices.states)
    kept = np.flatnonzero(shares.any(axis=0) | (policy.scores is not None))
    owner = np.argsort(order)[choices.pair_state[kept]]
    kept = kept[np.argsort(owner, kind="stable")]
    first = offsets(np.bincount(owner, minlength=len(order)))
    scores = None if policy.scores is None else np.atleast_2d(policy.scores)[:, kept]
    actions = tuple(choices.actions)
    return Table(listing, actions, first, choices.pair_action[kept], shares[:, kept], scores)


@translated.register
def _rule(rule: Rule) -> Greedy:
    space, menu, listed = rule.state_space, rule.menu, isinstance(rule.available, Choices)
    closed = (at for at, part in enumerate(space.parts) if listed and part.kind == "category")
    cases = Cases(_cases(rule.tree), menu.amounts, menu.numeric, tuple(closed))
    offers = offers_of(rule.labels if rule.available is None else rule.available, space)
    reader = reader_of(space)
    if isinstance(rule.available, Choices):
        states = rule.available.states
        reader = reader._replace(plain=tuple(states.take(np.flatnonzero(states.plain))))
    return Greedy(cases, reader, tuple(rule.labels), offers, rule.stages)


def _cases(tree: Tree) -> If | Want:
    if isinstance(tree, Leaf):
        return Want(tree.level, Sum(*tree.term))
    term, threshold, blank, levels = tree.test
    sides = _cases(tree.yes), _cases(tree.no)
    return If(Sum(*term), *sides, threshold, levels, BLANK in levels if levels else blank)


_BASES = {
    bases.TileEncoder: features.Tiling,
    bases.WaveEncoder: features.Waves,
    bases.BumpEncoder: features.Bumps,
    bases.PowerEncoder: features.Powers,
}


@translated.register
def _linear(policy: GreedyPolicy) -> Greedy | Table:
    learned = policy.estimates
    encoder: Any = learned.features.encoder() if isinstance(learned, SetEstimates) else None
    if not isinstance(learned, SetEstimates) or type(encoder) not in _BASES:
        if not isinstance(learned.available, Choices):
            raise _cannot("A policy on these features")
        return _table(TablePolicy(learned.available, policy.weights_on(learned.available)))
    basis: Any = learned.features
    space, numeric = _inputs(learned.space, basis.dimensions, basis.low, basis.high)
    count, kind = len(learned.actions), _BASES[type(encoder)]
    weights = learned.vector[: count * len(basis.scales()) * learned.stages]
    weights = learned.sign * weights.reshape(count, -1, learned.stages).transpose(2, 0, 1)
    record = kind(*(getattr(encoder, name) for name in kind._fields))  # type: ignore[attr-defined]
    scorer = features.Linear(record, numeric, encoder.box.low, encoder.box.stretch, weights)
    offers = offers_of(learned.available, space)
    return Greedy(scorer, reader_of(space), tuple(learned.actions), offers, policy.stages)


@translated.register
def _network(policy: NetworkPolicy) -> Greedy | Table:
    inputs, shape, (weights, centre, spread, _) = policy.inputs, policy.shape, policy.numbers
    if policy.choices is not None:  # it knows no states but the model's
        scores = policy.pair_scores(policy.stages)
        return _table(TablePolicy(policy.choices, policy.choices.best_pairs(scores), False, scores))
    if shape.network is not None or not isinstance(inputs, NumericInputs):
        raise _cannot("A network or inputs of your own")
    matrices, dense = shape.matrices(weights), -1 - len(shape.hidden)
    low, high = ((centre + side * _SPREADS * spread)[-inputs.reals :] for side in (-1, 1))
    space, numeric = _inputs(inputs.space, inputs.reals, low, high)
    network = Network(
        numeric,
        inputs.ranges,
        policy.horizon or 0,
        np.asarray(centre),
        np.asarray(spread),
        tuple(matrices[dense:]),
        NORM_FLOOR,
        shape.actions * shape.action_input,
    )
    if shape.image:
        windows = (layer.windows for layer in convolutions(shape.image))
        stack = tuple(zip(windows, matrices, strict=False))
        network = network._replace(pixels=pixels_by_place(shape.image), convolutions=stack)
        space = StateSpace(space.parts, Layout("array", shape=shape.image))
    offers = offers_of(inputs.available, space)
    return Greedy(network, reader_of(space), tuple(inputs.actions), offers, policy.stages)


def _inputs(space: StateSpace | None, count: int, low: Any, high: Any) -> tuple[StateSpace, Any]:
    """The states, with `count` numbers from `low` to `high`, and which parts those are."""
    if space is None:  # any nesting of numbers will do
        space = StateSpace((Part(),) * count, StateSpace.of([np.zeros(count)]).layout)
    numeric = space.are_numbers
    bounds = np.zeros((2, len(numeric)))
    bounds[0, numeric], bounds[1, numeric] = low, high
    return space.within(*bounds), numeric
