from collections import namedtuple
from itertools import product

import numpy as np
import pytest
from scipy import stats

import bellmark as bm
from bellmark.rules import tree as trees
from bellmark.rules.judges import following
from bellmark.rules.judges.model import ModelJudge
from bellmark.rules.tree import Branch, Leaf, Term

DEMAND = np.append(stats.poisson(5).pmf(range(30)), stats.poisson(5).sf(29))
Queues = namedtuple("Queues", "a b c")


def shop(**settings):
    def outcomes(stock, order):
        for demand, chance in enumerate(DEMAND):
            left = max(stock + order - demand, 0)
            yield chance, left, 20 * (order > 0) + left + 9 * max(demand - stock - order, 0)

    settings = settings or {"average": True}
    more = {"minimize": True, "state_names": ["stock"], **settings}
    return bm.from_function(outcomes, states=range(41), actions=lambda s: range(41 - s), **more)


def random_model(seed, **settings):
    """Six states in a row, of which the last may end the episode."""
    rng = np.random.default_rng(seed)
    chances, rewards = rng.dirichlet(np.full(6, 0.4), (6, 2)), rng.normal(size=(6, 2))

    def outcomes(state, action):
        taken = "ab".index(action)
        for after, chance in enumerate(chances[state, taken]):
            ends = after == 5 and settings.get("discount") == 1
            yield chance, after, rewards[state, taken], ends

    return bm.from_function(outcomes, states=range(6), actions=["a", "b"], **settings)


def test_it_finds_the_s_s_rule():
    short = bm.rule(shop())
    assert str(short) == "If stock is at most 3, bring stock up to 17.\nOtherwise, choose 0."
    assert (short.leaves, short.gap) == (2, 0)
    assert short.start_value == pytest.approx(14.65717, abs=1e-5)
    assert short.actions([0, 3, 4, 40, 500]) == [17, 14, 0, 0, 0]


@pytest.mark.parametrize("actions", [("reject", "admit"), (0, 1), (False, True)])
def test_it_finds_naors_threshold(actions):
    def outcomes(queue, action):
        joins = action == actions[1] and queue < 40
        yield 4 / 9, queue + joins, 90 * joins - 2 * queue
        yield 5 / 9, max(queue - 1, 0), -2 * queue

    short = bm.rule(bm.from_function(outcomes, start=0, actions=actions, average=True))
    assert short.leaves == 2
    assert short.start_value == pytest.approx(33.240198)
    assert short.actions(range(41)) == [actions[1]] * 8 + [actions[0]] * 33


@pytest.mark.parametrize("names", ["abc", (0, 1, 2)])
def test_it_finds_the_c_mu_rule(names):
    costs, rates = (2, 1, 4), (0.5, 0.7, 0.4)  # so c comes first, then a, then b

    def outcomes(queues, action):
        served, cost, steps = names.index(action), np.dot(costs, queues), np.eye(3, dtype=int)
        for joined in np.minimum(queues + steps, 6).tolist():
            yield 0.04, Queues(*joined), cost
        yield rates[served], Queues(*np.maximum(queues - steps[served], 0).tolist()), cost
        yield 0.88 - rates[served], queues, cost

    settings = {"start": Queues(0, 0, 0), "average": True, "minimize": True}
    model = bm.from_function(outcomes, actions=list(names), **settings)
    short = bm.rule(model)
    assert short.leaves == 3
    assert short.gap < 1e-5
    assert not {"+", "-", "bring"} & set(str(short).split())
    for queues in filter(any, model.states):
        assert short.action(queues) == names[next(at for at in (2, 0, 1) if queues[at])]


def test_one_leaf_is_zipkins_best_base_stock_rule():
    def outcomes(state, order):
        for demand, chance in enumerate(DEMAND):
            left = max(state[0] - demand, 0)
            yield chance, (left + state[1], order), left + 4 * max(demand - state[0], 0)

    settings = {"average": True, "minimize": True, "state_names": ("stock", "due")}
    model = bm.from_function(
        outcomes, start=(0, 0), actions=lambda s: range(21 - sum(s)), **settings
    )
    base_stock = bm.evaluate(model, lambda s: max(16 - sum(s), 0))
    assert base_stock.start_value == pytest.approx(4.639, abs=1e-3)
    assert bm.rule(model, leaves=1).gap <= base_stock.gap + 1e-9
    assert bm.rule(model, leaves=2).gap < base_stock.gap / 10


@pytest.mark.parametrize(
    "settings", [{"discount": 0.9}, {"discount": 1}, {"average": True, "minimize": True}]
)
@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_best_of_all_rules_that_short(settings, seed):
    model = random_model(seed, **settings)
    gaps = {}
    for actions in product("ab", repeat=6):
        leaves = 1 + sum(map(str.__ne__, actions, actions[1:]))
        gap = bm.evaluate(model, dict(enumerate(actions))).gap
        gaps[leaves] = min(gap, gaps.get(leaves, np.inf))
    for leaves in (1, 2, 3):
        short = bm.rule(model, leaves=leaves)
        assert short.leaves <= leaves
        assert short.gap == pytest.approx(min(map(gaps.get, range(1, leaves + 1))), 0.011, 1e-5)
        assert short.gap == pytest.approx(bm.evaluate(model, short.action).gap, abs=1e-6)


@pytest.mark.parametrize("settings", [{"discount": 0.9}, {"discount": 1}, {"average": True}])
def test_random_walks_stand_in_for_equations_that_are_too_slow(settings, monkeypatch):
    model = random_model(0, **settings)
    tree = Branch(trees.Test(Term((0,)), 2.0), Leaf(0.0), Leaf(1.0))
    gap = bm.evaluate(model, lambda state: "ab"[state > 2]).gap
    best = following.Optimum.of(bm.solve(model))
    assert ModelJudge(model, best).loss(tree) == pytest.approx(gap, 1e-4)
    monkeypatch.setattr(following, "_MOST_WORK", 0)
    assert 1e-6 < abs(ModelJudge(model, best).loss(tree) / gap - 1) < 0.02


def test_it_goes_by_value_and_not_by_agreement():
    """Waiting is right by a hair in nine states of ten, and wrong by far in the other."""

    def outcomes(state, action):
        yield 1.0, state, (action == "act") * (50 if state == 4 else -0.01)

    model = bm.from_function(outcomes, states=range(10), actions=["wait", "act"], discount=0.5)
    assert str(bm.rule(model, leaves=1)) == "Always choose act."


def test_with_a_horizon_it_may_test_the_stage():
    def offers(price, action):
        for later in range(2):
            yield 0.5, later, 2 * price + 1 if action == "sell" else 0, action == "sell"

    model = bm.from_function(offers, states=[0, 1], actions=["hold", "sell"], horizon=5)
    short = bm.rule(model)
    assert (short.gap, short.stages) == (0, 5)
    assert "stage" in str(short)
    assert [short.action(0, stage) for stage in range(5)] == ["hold"] * 4 + ["sell"]
    assert bm.evaluate(model, short).start_value == pytest.approx(3 - 2 / 2**5)


def test_it_ends_where_idling_ties_with_the_best():
    short = bm.rule(bm.problems.gambler(), leaves=2)
    assert bm.evaluate(bm.problems.gambler(), short.action).value(50) == pytest.approx(0.4)


def test_it_keeps_out_of_a_poorer_class_and_away_from_dead_ends():
    def split(state, action):
        after = state or {"left": 1, "right": 2}[action]
        yield 1.0, after, [100 * (action == "left"), 1, 2][state]

    model = bm.from_function(split, start=0, actions=["left", "right"], average=True)
    assert bm.rule(model).start_value == pytest.approx(2)

    def ledge(place, move):
        yield 1.0, min(place + move, 3), -np.inf if place == 3 else move

    for objective in ({"discount": 0.9}, {"horizon": 6}):
        model = bm.from_function(ledge, start=0, actions=[0, 1], **objective)
        assert bm.rule(model).gap == 0


def test_an_action_that_is_not_available_gives_way_and_the_rule_says_so():
    model = bm.problems.car_rental(6, 3)
    short = bm.rule(model, leaves=2)
    assert "nearest" in str(short)
    chosen = [short.action(state) for state in model.states]
    assert chosen == short.actions(model.states.matrix) == short.actions(list(model.states))
    assert short.gap == pytest.approx(bm.evaluate(model, short.action).gap)


def test_names_are_tested_by_level():
    ages = ["new", "good", "fair", "worn", "broken", "scrap"]

    def outcomes(age, action):
        place = ages.index(age)
        yield (1.0, "new", -4) if action == "fix" else (1.0, ages[place + 1], 5 - 2.5 * place)

    offered = lambda age: [] if age == "scrap" else ["run", "fix"]  # noqa: E731
    short = bm.rule(bm.from_function(outcomes, states=ages, actions=offered, discount=0.9))
    assert (short.leaves, short.gap, short.action("scrap")) == (2, 0, None)
    assert short.actions(ages) == ["run", "run", "fix", "fix", "fix", None]
    with pytest.raises(bm.ModelError, match="Did you mean 'worn'"):
        short.action("wron")


def test_the_gap_is_measured_from_a_policy_that_is_given():
    model = shop(discount=0.9)
    practice = {stock: max(8 - stock, 0) for stock in model.states}
    short = bm.rule(model, practice, leaves=2)
    saved = bm.evaluate(model, practice).start_value - bm.evaluate(model, short).start_value
    assert short.gap == pytest.approx(-saved)
    assert saved > 1


def test_it_repeats_and_is_saved_whole(tmp_path):
    model = bm.problems.tandem_queue(6)
    short = bm.rule(model, leaves=4)
    assert bm.rule(model, bm.solve(model), leaves=4).tree == short.tree
    bm.save(short, tmp_path / "rule.bm")
    loaded = bm.load(tmp_path / "rule.bm")
    assert (str(loaded), loaded.gap, loaded.leaves) == (str(short), short.gap, 4)
    assert repr(bm.summarize(loaded)) == repr(bm.summarize(short))
    bm.export(loaded, tmp_path / "rule.csv")
    table = bm.read_policy(tmp_path / "rule.csv", model)
    assert table.actions(model.states) == short.actions(model.states)


def test_a_model_with_nothing_to_decide_has_a_rule():
    model = bm.from_function(lambda s, a: [(1, s, 1)], start="here", actions=["sit"], discount=0.5)
    assert str(bm.rule(model)) == "Always choose sit."


@pytest.mark.parametrize("leaves", [0, 2.5, 101, "3"])
def test_bad_sizes_are_refused(leaves):
    with pytest.raises(bm.ModelError, match="leaves"):
        bm.rule(bm.problems.forest(), leaves=leaves)


@pytest.mark.parametrize("seed", range(3))
def test_two_queues_get_one_policy_whichever_wording_is_found(seed):
    model = bm.problems.tandem_queue()
    short = bm.rule(model, leaves=4, seed=seed)
    admits = [(a <= 1 and a + b <= 7) or a + b <= 2 for a, b in model.states]
    assert short.actions(model.states) == ["admit-slow" if yes else "reject-slow" for yes in admits]
    assert (short.leaves, short.start_value) == (4, pytest.approx(13.70397))
