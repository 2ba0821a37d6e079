"""A policy's Markov chain, against closed forms."""

import math

import numpy as np
import pytest
from planning.naive import model, random_model

import bellmark as bm


@pytest.mark.parametrize("length", [19, 199])
def test_a_random_walk_has_its_textbook_times_and_visits(length):
    chain = bm.markov_chain(bm.problems.random_walk(length), lambda place: "step")
    place, end = np.arange(length + 2), length + 1
    assert chain.steps == pytest.approx(place * (end - place))
    assert chain.visits == pytest.approx([0.5, *np.minimum(place, end - place)[1:-1], 0.5])
    assert chain.shares == pytest.approx([0.5, *[0] * length, 0.5])
    assert chain.stds[1:-1] == pytest.approx(np.sqrt(1 - (2 * place / end - 1) ** 2)[1:-1])
    assert chain.matrix.sum(axis=1) == pytest.approx(np.ones(length + 2))
    assert chain.quantiles([0.25, 0.75], episodes=200) == {0.25: -1, 0.75: 1}


def test_a_stochastic_policy_mixes_its_actions():
    chain = bm.markov_chain(bm.problems.forest(), lambda age: {"wait": 0.5, "cut": 0.5})
    assert chain.matrix.toarray()[0] == pytest.approx([0.55, 0.45, 0])
    assert chain.shares == pytest.approx([0.55, 0.55 * 0.45, 0.45**2])
    assert chain.start_steps == chain.visits[0] == math.inf
    assert chain.to_frame().columns == ["state", "visits", "share", "steps", "value", "std"]


def test_shares_split_between_the_classes_that_may_be_reached():
    rules = {
        "fork": {"go": [(0.25, "tick", 0), (0.75, "rest", 0)]},
        "tick": {"go": [(1, "tock", 0)]},
        "tock": {"go": [(1, "tick", 0)]},
        "rest": {"go": [(1, "rest", 0)]},
        "apart": {"go": [(1, "apart", 0)]},
    }
    chain = bm.markov_chain(model(rules, average=True, start="fork"), lambda state: "go")
    assert chain.shares == pytest.approx([0, 0.125, 0.125, 0.75, 0])
    assert chain.visits.tolist() == [1, math.inf, math.inf, math.inf, 0]
    with pytest.raises(bm.ModelError, match="no return"):
        chain.quantiles()


@pytest.mark.parametrize(
    ("objective", "variance"), [({"discount": 0.8}, 1 / (1 - 0.64)), ({"horizon": 9}, 9)]
)
def test_coin_flips_add_their_variances(objective, variance):
    coin = model({0: {"flip": [(0.5, 0, 1), (0.5, 0, -1)]}}, **objective)
    assert bm.markov_chain(coin, {0: "flip"}).start_std == pytest.approx(math.sqrt(variance))


@pytest.mark.parametrize("objective", [{"discount": 0.8}, {"horizon": 4, "final_values": {1: 3}}])
def test_the_exact_spread_matches_simulation(objective):
    for seed in range(4):
        mdp = random_model(seed, **objective)
        best = bm.solve(mdp)
        chain = bm.markov_chain(mdp, best.policy)
        returns = list(chain.quantiles(np.linspace(0.0005, 0.9995, 1000), 20_000).values())
        assert np.mean(returns) == pytest.approx(best.start_value, abs=0.08)
        assert np.std(returns) == pytest.approx(chain.start_std, abs=0.08)


def test_a_horizon_ends_the_count_of_steps_and_visits():
    shop = bm.problems.inventory(horizon=3, start=0)
    chain = bm.markov_chain(shop, bm.solve(shop))
    assert chain.start_steps == chain.visits.sum() == pytest.approx(3)
