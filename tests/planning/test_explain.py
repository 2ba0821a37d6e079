"""The working that `explain` keeps for policy iteration and for lookahead."""

import itertools

import numpy as np
import pytest

import bellmark as bm

MODELS = {
    "discounted": lambda: bm.problems.river_swim(6, discount=0.95),
    "total": bm.problems.grid_4x3,
    "free loops": lambda: bm.from_gymnasium("FrozenLake-v1", discount=1),
    "costs": lambda: bm.problems.lost_sales(1).replace(discount=0.9),
    "average": lambda: bm.problems.river_swim(6, average=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_round_has_a_better_policy_and_its_exact_values(name):
    mdp = MODELS[name]()
    best = bm.solve(mdp, bm.PolicyIteration(), explain=True)
    assert len(best.trace) > 1
    assert best.trace[-1].values == pytest.approx(best.values, abs=1e-6)
    evaluations = [bm.evaluate(mdp, each.policy) for each in best.trace]
    for each, exact in zip(best.trace, evaluations, strict=True):
        assert each.values == pytest.approx(exact.values, abs=1e-6)
    for before, after in itertools.pairwise(best.trace):
        assert not np.array_equal(before.policy.table, after.policy.table)
    worth = [mdp.objective.sign * each.start_value for each in evaluations]
    assert (np.diff(worth) > -1e-9).all()


def test_sweeps_and_rounds_are_frames_even_after_saving(tmp_path):
    forest = bm.problems.forest(discount=0.9)
    bm.save(bm.solve(forest, bm.PolicyIteration(), explain=True), tmp_path / "best.bm")
    best = bm.load(tmp_path / "best.bm")
    last = best.trace.to_frame().tail(3)
    assert last.columns == ["round", "state", "action", "value"]
    assert last["value"].to_list() == pytest.approx([26.244, 29.484, 33.484])
    assert "Rounds of policy iteration" in str(bm.summarize(best))
    first = bm.evaluate(forest, best, explain=True).trace.to_frame().head(3)
    assert first.rows() == [(1, 0, 0), (1, 1, 0), (1, 2, 4)]


def test_the_tree_of_a_small_game(tmp_path):
    def outcomes(state, action):
        return (
            [(1, "home", 4, True)] if action == "stop" else [(0.5, 1, 0), (0.5, "bust", -1, True)]
        )

    found = bm.lookahead(outcomes, 0, 1, actions=["stop", "roll"], leaf={1: 10}, explain=True)
    bm.save(found, tmp_path / "found.bm")
    assert str(bm.load(tmp_path / "found.bm").trace).splitlines() == [
        "0: V = 4.5",
        "  stop: Q = 4",
        "    p = 1, r = 4, home: V = 0",
        "  roll: Q = 4.5  ← best",
        "    p = 0.5, r = 0, 1: V = 10",
        "    p = 0.5, r = −1, bust: V = 0",
    ]


@pytest.mark.parametrize("depth", [3, 40])
@pytest.mark.parametrize("minimize", [False, True])
def test_every_node_is_worth_what_is_below_it(depth, minimize):
    mdp = bm.problems.garnet(20, 2, 2, discount=0.9).replace(minimize=minimize)
    tree = bm.lookahead(mdp, 0, depth, leaf=float, explain=True).trace
    assert tree.to_frame()["level"].max() == (6 if depth == 3 else 8)  # 500 nodes at most
    for at, node in enumerate(tree):
        inside = itertools.takewhile(lambda x, top=node: x.level > top.level, tree[at + 1 :])
        below = [each for each in inside if each.level == node.level + 1]
        if node.level % 2:
            mean = sum(each.probability * (each.reward + 0.9 * each.value) for each in below)
            assert node.value == pytest.approx(mean)
        elif below:
            assert node.value == pytest.approx((min if minimize else max)(x.value for x in below))
            assert [each.value for each in below if each.best] == [pytest.approx(node.value)]
