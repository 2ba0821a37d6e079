"""Models from a step and its noise, beside the same models listed by hand."""

import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest
import scipy.stats

import bellmark as bm


def order(state, amount, demand):
    sold = min(state.stock, demand)
    left = state.stock - sold
    return (left + state.due, amount), left + 9 * (demand - sold)


def affordable(state):
    return range(min(4, 8 - state.stock - state.due) + 1)


SHOP = {"states": {"stock": range(9), "due": range(5)}, "actions": affordable, "minimize": True}
DEMAND = {0: 0.2, 1: 0.3, 2: 0.4, 5: 0.1}
WAYS = [{"compile": False}, {"compile": True, "store": True}, {"compile": True, "store": False}]


class Shop(NamedTuple):
    stock: int
    due: int


def by_hand(**settings):
    def outcomes(state, amount):
        return [(p, *order(Shop(*state), amount, demand)) for demand, p in DEMAND.items()]

    states = list(itertools.product(range(9), range(5)))
    offered = lambda state: affordable(Shop(*state))  # noqa: E731
    return bm.from_function(outcomes, states=states, actions=offered, minimize=True, **settings)


@pytest.mark.parametrize("way", WAYS)
def test_the_model_is_the_one_listed_by_hand(way):
    shop, hand = (
        bm.from_dynamics(order, **SHOP, noise=DEMAND, discount=0.9, **way),
        by_hand(discount=0.9),
    )
    assert (shop.compiled, shop.stored) == (way["compile"], way.get("store", True))
    assert (shop.states, shop.state_names) == (hand.states, ("stock", "due"))
    for ours, theirs in zip(shop.transitions, hand.transitions, strict=True):
        np.testing.assert_allclose(ours, theirs)
    assert shop.outcomes({"due": 1, "stock": 7}, 0)[0] == (pytest.approx(0.2), (8, 0), 7, False)


def wear(state, action, noise):
    slip, storm = noise
    if action == "scrap":
        return None, 5 * state.price, True
    worn = (
        {"new": "used", "used": "old", "old": "old"}[state.condition] if slip else state.condition
    )
    changed = state._replace(condition="new" if action == "fix" else worn, indoors=bool(storm))
    reward = (
        -np.inf if (action, state.condition) == ("fix", "new") else state.price - (worn == "old")
    )
    return changed._replace(price=min(state.price + 0.1 * storm, 0.3)), reward


@pytest.mark.parametrize("way", WAYS)
def test_parts_of_every_kind_with_endings_and_forbidden_actions(way):
    parts = {
        "condition": ["new", "used", "old"],
        "indoors": [True, False],
        "price": [0.1, 0.2, 0.3],
    }
    noise = [{0: 0.5, 1: 0.5}, scipy.stats.bernoulli(0.25)]
    actions = ["run", "fix", "scrap"]
    model = bm.from_dynamics(wear, states=parts, actions=actions, noise=noise, discount=0.5, **way)
    assert model.actions(("new", True, 0.1)) == ("run", "scrap")
    assert model.outcomes(("new", True, 0.2), "run")[-1] == (
        pytest.approx(0.125),
        ("used", True, 0.3),
        0.2,
        False,
    )
    assert bm.solve(model).value(("old", False, 0.3)) == pytest.approx(1.5)


@pytest.mark.parametrize("way", WAYS)
def test_chances_that_depend_on_the_state_and_a_start(way):
    def chance(state, stake, won):
        return 0.4 if won == 1 else 0.6 if won == -1 else 0

    gambler = bm.from_dynamics(
        lambda s, stake, won: (s.money + won * stake, float(s.money + won * stake == 100)),
        states={"money": range(101)},
        actions=lambda s: range(25, min(s.money, 100 - s.money) + 1, 25),
        noise=[1, -1, 1000],
        chance=chance,
        start=50,
        discount=1,
        **way,
    )
    assert gambler.states == [(0,), (25,), (50,), (75,), (100,)]
    best = bm.solve(gambler)
    assert (best.start_value, best.value((25,)), best.value(75)) == pytest.approx((0.4, 0.16, 0.64))


@pytest.mark.parametrize(
    "noise",
    [
        scipy.stats.poisson(5),
        scipy.stats.nbinom(2, 0.1, loc=3),
        scipy.stats.skellam(2, 3),
        scipy.stats.binom(7, 0.3),
        scipy.stats.rv_discrete(values=([1.5, 4, 9], [0.2, 0.3, 0.5])),
    ],
)
def test_a_distribution_keeps_its_mean_and_all_its_probability(noise):
    model = bm.from_dynamics(
        lambda s, a, x: (s, x), states=[0], actions=[0], noise=noise, horizon=1
    )
    assert bm.solve(model).start_value == pytest.approx(noise.mean(), abs=1e-9)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("step", "more", "message"),
    [
        (lambda s, a, n: ((s.x + n,), 0), {}, r"state \(x=4\), action 'go', noise 1.*x is 5"),
        (lambda s, a, n: ((s.x / 2,), 0), {}, "x is 0.5"),
        (lambda s, a, n: ((s.x, n), 0), {}, "has the parts"),
        (lambda s, a, n: (s, 1, 2), {}, "must give"),
        (lambda s, a, n: (s, float("nan") if s.x == 3 else 1), {}, r"\(x=3\).*nan"),
        (lambda s, a, n: (s, 0), {"noise": [0, 1], "chance": lambda s, a, n: 0.4}, "sum to 0.8"),
    ],
)
def test_a_faulty_step_is_refused_with_its_place(step, more, message, way):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_dynamics(
            step,
            states={"x": range(5)},
            actions=["go"],
            discount=0.5,
            **{"noise": {0: 0.5, 1: 0.5}} | more,
            **way,
        )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"noise": [0, 1]}, "no probabilities"),
        ({"noise": {0: 0.5}}, "sum to 0.5"),
        ({"noise": scipy.stats.norm()}, "continuous"),
        ({"noise": scipy.stats.poisson}, "parameters"),
        ({"noise": scipy.stats.zipf(1.1)}, "over 1,000,000"),
        ({"noise": range(10**10), "chance": lambda s, a, n: 1e-10}, "over 1,000,000 values"),
        ({"actions": range(10**6 + 1)}, "over 1,000,000 actions"),
        ({"actions": lambda s: itertools.count()}, "over 1,000,000 actions"),
        ({"states": range(10**20)}, "2,147,483,647 states"),
        ({"states": {"x": 5}}, "range or a list"),
        ({"states": {"x": [1, 1]}}, "distinct"),
        ({"states": dict.fromkeys("abcdef", range(100))}, "1,000,000,000,000 states"),
        ({"states": {"x": range(10**7)}, "actions": range(10**4)}, "100,000,000,000 pairs"),
        ({"start": (9,)}, "x is 9"),
        ({"terminal": [4, 7]}, "x is 7"),
        ({"step": lambda s, a, n: (s, 0, 1)}, "third item"),
        ({"step": lambda s, a, n: ({"x": 0, "y": 1}, 0)}, "has the parts"),
        ({"step": lambda s, a: (s, 0)}, r"step\(state, action, noise\)"),
        ({"step": lambda s, a, n: (s, random.random())}, "draws at random"),
        ({"actions": [1, 1]}, "repeated"),
    ],
)
def test_bad_arguments_are_refused(given, message):
    sound = {
        "step": lambda s, a, n: (s, 0),
        "states": {"x": range(5)},
        "actions": [0],
        "discount": 0.5,
    }
    with pytest.raises(bm.ModelError, match=message):
        bm.from_dynamics(**sound | given)


@pytest.mark.parametrize("terminal", [2, (2,), [{"x": 2}], lambda state: state.x == 2])
def test_terminal_states_in_any_form(terminal):
    settings = {"states": {"x": range(3)}, "actions": [1], "terminal": terminal, "store": False}
    walk = bm.from_dynamics(lambda s, a, n: (s.x + a, 1), **settings, discount=0.5)
    assert bm.solve(walk).values == pytest.approx([1.5, 1, 0], abs=1e-6)


def test_a_search_that_keeps_meeting_new_actions():
    settings = {"states": range(3000), "actions": lambda s: [s + 0.5, -1], "compile": True}
    chain = bm.from_dynamics(lambda s, a, n: (min(s + 1, 400), a), **settings, start=0, horizon=3)
    assert (len(chain.states), len(chain.choices.actions)) == (401, 402)
    assert bm.solve(chain).start_value == 4.5


@pytest.mark.parametrize("store", [True, False])
def test_a_state_with_no_feasible_action_is_avoided(store):
    def eat(cake, bite, _):
        return cake - bite, np.log(bite) if 0 < bite <= cake else -np.inf

    model = bm.from_dynamics(eat, states=range(4), actions=range(3), horizon=2, store=store)
    assert bm.solve(model).values == pytest.approx([-np.inf, -np.inf, 0, np.log(2)])


@pytest.mark.parametrize(
    ("lifetime", "lead_time", "cost"), [(2, 1, 1510.470), (3, 2, 1504.698), (4, 2, 1501.965)]
)
def test_perishable_stock_costs_what_is_published(lifetime, lead_time, cost):
    best = bm.solve(bm.problems.perishable_stock(lifetime, lead_time))
    assert best.start_value == pytest.approx(cost, abs=6e-4)
    assert best.error_bound <= 1e-6


@pytest.mark.parametrize(
    ("lead_time", "least", "level", "by_level"),
    [(1, 4.041, 12, 4.163), (2, 4.395, 16, 4.639), (3, 4.599, 20, 4.975), (4, 4.729, 25, 5.198)],
)
def test_lost_sales_cost_what_is_published(lead_time, least, level, by_level):
    shop = bm.problems.lost_sales(lead_time)
    assert bm.solve(shop).gain == pytest.approx(least, abs=6e-4)
    assert bm.evaluate(shop, lambda s: max(level - sum(s), 0)).gain == pytest.approx(
        by_level, abs=6e-4
    )


@pytest.mark.parametrize("way", WAYS)
def test_a_part_may_be_none(way):
    states = {"job": [None, 1, 2], "turn": range(2)}
    settings = {"states": states, "actions": [None, 2], "discount": 0.5, **way}
    model = bm.from_dynamics(lambda s, a, _: ((a, s.turn), s.job or 0), **settings)
    assert bm.solve(model).value((None, 1)) == pytest.approx(2)
    with pytest.raises(bm.ModelError, match="have no names"):
        bm.from_dynamics(order, **settings | {"states": [range(3), range(2)]})


@pytest.mark.parametrize("way", WAYS)
def test_independent_noises_may_have_names(way):
    noise = {"demand": scipy.stats.poisson(2), "late": {True: 0.25, False: 0.75}}
    settings = {"states": [0], "actions": [0], "noise": noise, "discount": 0.5, **way}
    model = bm.from_dynamics(lambda s, a, n: (s, n.demand * n.late), **settings)
    assert bm.solve(model).value(0) == pytest.approx(1)
