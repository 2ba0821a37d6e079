"""Corridors and chains that mix slowly, against the product formula of a birth-death chain."""

from decimal import Decimal

import numpy as np
import pytest
from scipy import sparse

import bellmark as bm


def corridor(up, reward):
    """Action `a` moves state `s` up with chance `up[s, a]`, and otherwise down."""
    size, pair = len(up), np.arange(up.size)
    state = pair // up.shape[1]
    after = np.r_[np.minimum(state + 1, size - 1), np.maximum(state - 1, 0)]
    moves = sparse.csr_array((np.r_[up.ravel(), 1 - up.ravel()], (np.r_[pair, pair], after)))
    return bm.from_arrays(moves, reward, average=True)


def shares_of(up):
    weights = [Decimal(1)]
    for state in range(len(up) - 1):
        weights.append(weights[-1] * Decimal(up[state]) / Decimal(1 - up[state + 1]))
    return (np.array(weights) / sum(weights)).astype(float)


def wells(size, drift, turns):
    return np.where(np.searchsorted(turns, np.arange(size), "right") % 2, 1 - drift, drift)


@pytest.mark.parametrize(("size", "drift"), [(100, 0.7), (200, 0.7), (600, 0.99), (2100, 0.6)])
def test_a_chain_with_two_wells_has_its_gain_and_shares(size, drift):
    up = wells(size, drift, np.array([0.325, 0.615, 0.935]) * size)
    reward, shares = 1.0 * (np.arange(size) >= 0.615 * size), shares_of(up)
    chain = corridor(up[:, None], reward[:, None])
    assert bm.evaluate(chain, lambda state: 0).gain == pytest.approx(shares @ reward, abs=1e-12)
    assert bm.markov_chain(chain, lambda state: 0).shares == pytest.approx(shares, abs=1e-12)
    best = bm.solve(chain)
    assert abs(best.gain - shares @ reward) <= best.error_bound + 1e-13 < 1e-6


def test_the_best_gain_where_no_policy_crosses_between_the_wells_quickly():
    up = wells(120, 0.75, [30, 60, 90])[:, None] + [0.0, 0.05]
    reward = (np.arange(120) >= 60)[:, None] - np.array([0.0, 0.001])
    best = bm.solve(corridor(up, reward))
    taken = np.arange(120), [best.action(state) for state in range(120)]
    assert best.gain == pytest.approx(shares_of(up[taken]) @ reward[taken], abs=1e-6)
    assert best.gain > 0.999  # pushing only on the way up is enough to stay in the upper well


@pytest.mark.parametrize("method", [None, bm.PolicyIteration(), bm.LinearProgram()], ids=str)
@pytest.mark.parametrize("drift", [0.7, 0.9, 0.99])
def test_a_corridor_with_equal_prizes_is_solved(method, drift):
    for seed in range(3):
        reward = np.zeros((200, 2))
        reward[np.random.default_rng(seed).choice(np.arange(30, 180, 45), 3, replace=False)] = 1
        best = bm.solve(corridor(np.tile([drift, 1 - drift], (200, 1)), reward), method)
        assert best.gain == pytest.approx((2 * drift - 1) / (2 * drift), abs=1e-6)


def test_two_wells_in_two_dimensions():
    up, size = wells(25, 0.99, [6, 12, 18]), 25
    line = sparse.diags_array([up[:-1], 1 - up[1:]], offsets=[1, -1])
    line += sparse.diags_array(1 - line.sum(axis=1))
    moves, reward = sparse.kronsum(line, line) / 2, np.repeat(np.arange(size) > 12, size) * 1.0
    chain = bm.markov_chain(bm.from_arrays([moves], reward, average=True), lambda state: 0)
    assert chain.shares == pytest.approx(np.outer(*[shares_of(up)] * 2).ravel(), abs=1e-12)
