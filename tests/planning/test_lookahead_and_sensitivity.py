"""Expectimax from one state, and the points at which the best policy changes."""

import math
import random
import statistics
from collections import Counter

import pytest
from planning.naive import model

import bellmark as bm


def drift(place, step):
    yield 0.75, place + step, 0
    yield 0.25, place - step, 0


def test_an_endless_space_is_searched_to_the_depth_and_each_state_once():
    calls = Counter()

    def counting(place, step):
        calls[place, step] += 1
        return drift(place, step)

    ahead = bm.lookahead(counting, 0, depth=50, actions=[-1, 1], leaf=lambda place: place)
    assert (ahead.action, ahead.value) == (1, pytest.approx(25))
    assert ahead.to_frame().rows() == [(-1, pytest.approx(24)), (1, pytest.approx(25))]
    assert max(calls) == (49, 1)
    assert statistics.median(calls.values()) == 1  # a few are asked again, in case it draws


def test_a_function_that_draws_is_refused():
    rng = random.Random(0)
    with pytest.raises(bm.ModelError, match="draws at random"):
        bm.lookahead(lambda place, step: [(1, place + step, rng.random())], 0, 3, actions=[1, 2])


def test_leaves_are_discounted_and_may_be_costs_in_a_mapping():
    leaf = {1: 8.0, 99: 1.0}
    ahead = bm.lookahead(drift, 0, 1, actions=[1, -1], leaf=leaf, discount=0.5, minimize=True)
    assert (ahead.action, ahead.value) == (-1, 1)


def test_a_function_and_its_model_agree():
    grid = bm.problems.grid_4x3(discount=0.9)
    for depth in range(1, 8):
        expected = bm.solve(grid.replace(horizon=depth)).value((3, 2))
        direct = bm.lookahead(grid.outcomes, (3, 2), depth, actions=grid.actions, discount=0.9)
        assert direct.value == bm.lookahead(grid, (3, 2), depth).value == pytest.approx(expected)


def test_a_terminal_state_has_no_action_and_no_leaf_value():
    game = bm.problems.gambler(4)
    assert bm.lookahead(game.outcomes, 4, 2, actions=game.actions).action is None
    ahead = bm.lookahead(game.outcomes, 2, 1, actions=game.actions, leaf=lambda capital: -9)
    assert (ahead.action, ahead.value) == (2, 0.4)


def test_too_deep_or_too_wide_a_search_is_refused():
    with pytest.raises(bm.ModelError, match="depth must be at most"):
        bm.lookahead(drift, 0, 10**9, actions=[1])
    with pytest.raises(bm.ModelError, match="max_states=1,000"):
        bm.lookahead(lambda s, a: [(1, 2 * s + a, 0)], 1, 60, actions=[0, 1], max_states=1000)


def test_the_4x3_policy_changes_at_the_published_step_rewards():
    found = bm.sensitivity(lambda step: bm.problems.grid_4x3(step_reward=step), -3, -0.001)
    published = [-1.6497, -1.5643, -0.7311, -0.4526, -0.0850, -0.0448, -0.0274, -0.0221]
    assert found.breakpoints == pytest.approx(published, abs=5e-5)
    assert found.policy_at(-0.01).action((4, 1)) == "south"
    assert found.to_frame().row(-1)[1:] == (4, 1, "west", "south")


def test_the_bridge_is_crossed_once_the_discount_outweighs_the_distance():
    found = bm.sensitivity(lambda discount: bm.problems.bridge(discount=discount), 0, 0.99)
    assert found.breakpoints[-1] == pytest.approx(0.1**0.25, abs=1e-7)
    assert [p.action((2, 2)) for p in found.policies[-2:]] == ["west", "east"]


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"average": True}, {"horizon": 2}])
def test_a_tie_at_a_sample_or_an_end_makes_no_extra_breakpoint(objective):
    def build(x):
        pay = {"none": 0, "some": x, "more": 2 * x - 1, "same": x}
        return model({0: {name: [(1, 0, reward)] for name, reward in pay.items()}}, **objective)

    assert bm.sensitivity(build, 0, 2, samples=3).breakpoints == pytest.approx([1])
    assert bm.sensitivity(build, 0.2, 0.4).to_frame().is_empty()


def test_a_model_that_cannot_be_solved_is_named_by_its_number():
    with pytest.raises(bm.ModelError, match=r"At 0\.5: .* is \+inf"):
        bm.sensitivity(lambda step: bm.problems.grid_4x3(step_reward=step), 0.5, 1)


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"horizon": 3}])
@pytest.mark.parametrize(("peak", "excess"), [(0.507, 1e-3), (0.1, 1e-6), (0.9321, 1e-4)])
def test_a_change_between_two_samples_is_found(objective, peak, excess):
    def build(x):
        win = 0.5 * (1 + excess) * math.exp(-(((x - peak) / 0.1) ** 2))
        rules = {"safe": [(1, "end", 0.5)], "bet": [(win, "end", 1), (1 - win, "end", 0)]}
        return model({0: rules}, **objective)

    half = 0.1 * math.sqrt(math.log1p(excess))
    found = bm.sensitivity(build, 0, 1).breakpoints
    assert found == pytest.approx([peak - half, peak + half], abs=1e-6)
