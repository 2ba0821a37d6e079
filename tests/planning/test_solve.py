"""What `solve` returns, on problems with published answers."""

import numpy as np
import pytest
from planning.naive import METHODS, model

import bellmark as bm

GRID_4X3 = [0.8116, 0.8678, 0.9178, 1, 0.7616, 0.6603, -1, 0.7053, 0.6553, 0.6114, 0.3879]


@pytest.mark.parametrize("method", METHODS, ids=lambda m: type(m).__name__)
def test_the_4x3_grid_has_its_published_values(method):
    assert bm.solve(bm.problems.grid_4x3(), method).values == pytest.approx(GRID_4X3, abs=5e-5)


def test_the_4x3_policy_follows_the_step_reward():
    for step, actions in [(-0.01, ["west", "south"]), (-0.03, ["north", "west"])]:
        best = bm.solve(bm.problems.grid_4x3(step_reward=step))
        assert [best.action((3, 2)), best.action((4, 1))] == actions
    free = bm.solve(bm.problems.grid_4x3(step_reward=0, discount=0.9))
    assert free.start_value == pytest.approx(0.4907, abs=5e-5)


def test_the_bridge_is_worth_crossing():
    best = bm.solve(bm.problems.bridge())
    assert best.start_value == pytest.approx(5.9049)
    assert best.q((2, 2), "west") == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("name", "objective", "value"),
    [
        ("FrozenLake-v1", {"discount": 0.99}, 0.542026),
        ("FrozenLake8x8-v1", {"discount": 0.99}, 0.414640),
        ("CliffWalking-v1", {"discount": 0.99}, -12.247898),
        ("Taxi-v4", {"discount": 0.99}, 6.327464),
        ("FrozenLake-v1", {"discount": 1}, 14 / 17),
        ("FrozenLake-v1", {"horizon": 100}, 0.744190),
        ("FrozenLake8x8-v1", {"discount": 1}, 1),
        ("FrozenLake8x8-v1", {"horizon": 200}, 0.913220),
        ("CliffWalking-v1", {"discount": 1}, -13),
        ("Taxi-v4", {"discount": 1}, 7.93),
    ],
)
def test_gymnasium_start_values(name, objective, value):
    assert bm.solve(bm.from_gymnasium(name, **objective)).start_value == pytest.approx(
        value, abs=1e-6
    )


def test_a_horizon_gives_a_policy_for_each_stage():
    best = bm.solve(bm.problems.inventory(horizon=3))
    assert [best.action(0, stage) for stage in range(3)] == [3, 2, 0]
    assert (best.value(1, stage=2), best.value(1, stage=3)) == (5, 0)
    assert best.q(0, 2, stage=1) == best.value(0, stage=1) == 2
    assert best.to_frame().row(4) == (1, 0, 2, 2.0)
    with pytest.raises(bm.ModelError, match="stage must be at most 2"):
        best.action(0, stage=3)


def test_a_terminal_state_has_no_action_and_is_worth_nothing():
    best = bm.solve(model({"a": {"x": [(1, "end", 2)], "y": [(1, "end", 2)]}}, discount=0.5))
    assert (best.action("end"), best.best_actions("end"), best.value("end")) == (None, (), 0)
    assert best.best_actions("a") == ("x", "y")
    assert best.to_frame().rows() == [("a", "x", 2.0), ("end", None, 0.0)]
    assert repr(best).startswith("Solution(start value 2 ± ")


def test_explain_keeps_the_sweeps_from_zero():
    best = bm.solve(bm.problems.grid_4x3(step_reward=0, discount=0.9), explain=True)
    beside_exit = best.mdp.states.index((3, 3))
    assert [each.values[beside_exit] for each in best.trace[:3]] == pytest.approx([0, 0.72, 0.7848])
    assert best.trace[1].policy.action((3, 3)) == "east"
    assert best.trace[-1].values == pytest.approx(best.values, abs=1e-5)


def test_a_greedy_policy_comes_from_any_values():
    grid = bm.problems.grid_4x3()
    assert bm.greedy_policy(grid, {(1, 2): 1}).action((1, 1)) == "north"
    assert bm.greedy_policy(grid.replace(minimize=True), lambda s: -s[0]).action((1, 1)) == "east"


def test_a_greedy_policy_breaks_ties_toward_the_end():
    pacing = model({0: {"stay": [(1, 0, 0)], "go": [(1, "end", 1)]}}, discount=1)
    assert bm.greedy_policy(pacing, np.array([1.0, 0.0])).action(0) == "go"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.solve(bm.from_gymnasium("Blackjack-v1", discount=1)), "Use learn"),
        (lambda: bm.solve("machine.csv"), "from_table"),
        (lambda: bm.solve(bm.problems.forest(), "vi"), r"ValueIteration\(\)"),
        (lambda: bm.solve(bm.problems.forest(), tol=0), "tol must be above 0"),
        (lambda: bm.solve(bm.problems.forest(horizon=10**12)), "Shorten the horizon"),
        (lambda: bm.ModifiedPolicyIteration(-1), "evaluations must be"),
    ],
)
def test_bad_input_names_the_remedy(call, message):
    with pytest.raises(bm.ModelError, match=message):
        call()
