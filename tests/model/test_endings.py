"""A state must not become a free exit by accident."""

import numpy as np
import pytest
from planning.naive import METHODS, model

import bellmark as bm

INF = np.inf


def cake(**settings):
    """At least one slice is eaten a day, for the logarithm of their number."""

    def outcomes(left, eaten):
        return [(1, left - eaten, np.log(eaten) if eaten else -INF)]

    return bm.from_function(outcomes, start=6, actions=lambda left: range(left + 1), **settings)


def ledge(sign=1, **settings):
    rules = {
        "path": {
            "walk": [(1, "path", sign)],
            "leap": [(0.99, "path", 9 * sign), (0.01, "ledge", 0)],
        },
        "ledge": {"slide": [(1, "void", 0)]},
        "void": {"wait": [(1, "void", -sign * INF)], "shout": [(1, "path", -sign * INF)]},
    }
    return model(rules, minimize=sign < 0, **settings)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("objective", "worth"), [({"discount": 0.9}, 10), ({"average": True}, 1)])
def test_an_infeasible_state_is_worth_infinity_and_is_avoided(sign, objective, worth):
    mdp = ledge(sign, **objective)
    best = bm.solve(mdp)
    for result in best, bm.evaluate(mdp, best):
        assert result.start_value == pytest.approx(sign * worth)
        assert result.value("ledge") == result.value("void") == -sign * INF
    assert (mdp.actions("path"), best.action("void")) == (("walk",), None)
    assert bm.lookahead(mdp, "ledge", 3).value == -sign * INF
    assert bm.greedy_policy(mdp, best.values).action("path") == "walk"


def test_the_growth_model_has_its_closed_form():
    capital = np.linspace(0, 2, 200)
    eaten = capital[:, None] ** 0.65 - capital
    moves = np.broadcast_to(np.eye(200), (200, 200, 200))
    for penalty in -INF, -1e10, -1e300, np.nan_to_num(-INF):
        utility = np.where(eaten > 0, np.log(np.maximum(eaten, 1e-300)), penalty)
        best = bm.solve(bm.from_arrays(moves, utility, action_axis=1, discount=0.95))
        assert best.value(100) == pytest.approx(-34.78, abs=0.02)
        assert best.value(0) <= penalty * 0.999


def test_learners_and_simulation_keep_away_from_infeasible_states():
    mdp = ledge(discount=0.9)
    assert bm.learn(mdp, bm.QLearning(), steps=5000).action("path") == "walk"


def test_the_last_step_of_a_horizon_may_enter_an_infeasible_state():
    season = cake(horizon=3)
    best = bm.solve(season, explain=True)
    assert best.start_value == bm.evaluate(season, best).start_value == pytest.approx(3 * np.log(2))
    assert (best.value(2), best.value(2, stage=1), best.value(0)) == (-INF, 0, -INF)
    assert best.error_bound < 1e-12
    with pytest.raises(bm.ModelError, match="all values are -inf"):
        season.replace(horizon=None, discount=0.9)


def test_a_change_of_objective_keeps_what_the_other_needs(tmp_path):
    bm.save(ledge(discount=0.9), tmp_path / "ledge.bellmark")
    for mdp in (
        bm.load(tmp_path / "ledge.bellmark"),
        bm.from_table(ledge(discount=0.9).to_frame(), discount=0.9),
    ):
        season = mdp.replace(horizon=2, discount=1)
        assert bm.solve(season).value("path") == pytest.approx(0.99 * (9 + 0.99 * 9))
        assert bm.solve(season.replace(horizon=None, discount=0.5)).start_value == pytest.approx(2)


def test_an_action_that_risks_a_dead_end_is_explained():
    mdp = ledge(discount=0.9)
    assert bm.solve(mdp).q("path", "leap") == -INF
    with pytest.raises(bm.ModelError, match="no feasible action"):
        bm.evaluate(mdp, {"path": "leap"})


def test_at_discount_zero_a_dead_end_ahead_counts_for_nothing():
    for mdp in ledge(discount=0), ledge(discount=0.9).replace(discount=0):
        assert bm.solve(mdp).values == pytest.approx([8.91, 0, -INF])


def test_an_infeasible_start_is_refused():
    for start in "ledge", {"path": 0.5, "void": 0.5}:
        with pytest.raises(bm.ModelError, match="is worth -inf"):
            ledge(discount=0.9, start=start)


def test_terminal_confirms_an_ending():
    P, R = [[[0, 1]], [[0, 1]]], [[3], [-INF]]
    assert bm.solve(bm.from_arrays(P, R, terminal=[1], discount=0.9)).value(0) == pytest.approx(3)


@pytest.mark.parametrize("method", METHODS, ids=lambda m: type(m).__name__)
def test_a_trap_that_can_be_avoided_leaves_the_rest_finite(method):
    rules = {
        "dock": {
            "safe": [(0.5, "hall", 1), (0.5, "dock", 1)],
            "dash": [(0.8, "goal", 1), (0.2, "brink", 1)],
        },
        "hall": {"go": [(1, "goal", 1)], "idle": [(1, "hall", 2)]},
        "brink": {"hope": [(0.9, "goal", 0), (0.1, "pit", 0)], "pace": [(1, "brink", 1)]},
        "pit": {"stuck": [(1, "pit", 1)]},
    }
    mdp = model(rules, discount=1, minimize=True, start="dock")
    best = bm.solve(mdp, method)
    assert best.values[:4] == pytest.approx([3, 1, INF, INF])
    assert (best.q("dock", "dash"), bm.evaluate(mdp, best).gap) == (INF, pytest.approx(0, abs=1e-6))
    with pytest.raises(bm.ModelError, match=r"start 'brink' is \+inf"):
        bm.solve(mdp.replace(start="brink"), method)


def leading_to(ending, states):
    rules = {state: {"go": [(0.5, states[0], 1), (0.5, ending, 1)]} for state in states}
    return model(rules, discount=0.9)


@pytest.mark.parametrize(
    ("ending", "states"),
    [
        ("wron", ["good", "worn", "torn"]),
        ("Worn", ["good", "worn"]),
        ("worn ", ["good", "worn"]),
        ("god", ["good", "fair"]),
        ("med", ["low", "medium", "high"]),
        ("maint.", ["running", "maintenance"]),
        ("nwe", ["new", "old"]),
        ("maintainance", ["running", "maintenance"]),
        ("stat_3", ["state_1", "state_2", "state_3"]),
        (("hihg", 2), [("low", 1), ("high", 2)]),
        (0.1 + 0.2, [0.1, 0.3]),
        ("3", [2, 3]),
        ("(1, 2)", [(1, 1), (1, 2)]),
        (3, ["2", "3"]),
    ],
)
def test_a_next_state_that_looks_like_a_slip_is_refused(ending, states):
    with pytest.raises(bm.ModelError, match=r"slip for .*terminal="):
        leading_to(ending, states)


@pytest.mark.parametrize(
    ("ending", "states"),
    [
        ("s10", ["s1", "s2"]),
        ("x", ["A", "B"]),
        ("goal", ["good", "bad"]),
        ("room_c", ["room_a", "room_b"]),
        ("HHH", ["", "H", "HH"]),
        ("sold", ["hold"]),
        ("sold", ["new", "sold out"]),
        ("room B", ["room A"]),
        ("Grade II", ["Grade I"]),
        ("unemployed", ["employed"]),
        (-1, [1, 2]),
        ((3, "done"), [(3, "open")]),
    ],
)
def test_other_endings_are_taken_as_meant(ending, states):
    assert leading_to(ending, states).actions(ending) == ()


@pytest.mark.parametrize("text", ["1 1 1\n1 2 0\n1 3 1", "0 0 0 +1\n0 # 0 -1\nS 0 0 0"])
def test_a_map_coded_in_digits_is_refused(text):
    with pytest.raises(bm.ModelError, match="A number on a map is an exit"):
        bm.from_grid(text)


def test_a_cell_given_as_row_and_column_is_told_its_form():
    with pytest.raises(bm.ModelError, match=r"is \(x, y\), with x from 1 to 4 and y from 1 to 3"):
        bm.solve(bm.problems.grid_4x3()).value((2, 0))


def test_a_model_with_no_decision_is_refused():
    with pytest.raises(bm.ModelError, match="nothing to decide"):
        model({s: {"go": [(1, 1 - s, 5, True)]} for s in (0, 1)}, discount=0.9)


def test_the_average_is_refused_where_every_policy_ends():
    with pytest.raises(bm.ModelError, match="Every policy ends"):
        bm.problems.gambler().replace(average=True)
    assert bm.solve(bm.problems.grid_4x3(step_reward=2, average=True)).gain == pytest.approx(2)
