import polars as pl
import pytest

import bellmark as bm


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    "labels",
    [("=1+1", "007", "NA"), ("#N/A", "b", "c"), ((1, 2), (2, 1), (0, 0)), (1, "1", (" a", 2.5))],
)
def test_models_and_policies_read_back_the_same(tmp_path, suffix, labels):
    def outcomes(state, action):
        yield 1 / 3, labels[1], 0.1 + 0.2
        yield 2 / 3, labels[2], -1e-12

    def actions(state):
        return [] if state == labels[2] else ["-go"]

    model = bm.from_function(outcomes, start=labels[0], actions=actions, discount=0.9)
    path = tmp_path / f"out.{suffix}"
    bm.export(model, path)
    back = bm.from_table(path, discount=0.9)
    assert back.states == model.states
    assert back.start.tolist() == model.start.tolist()
    assert back.outcomes(labels[0], "-go") == model.outcomes(labels[0], "-go")
    bm.export(bm.solve(model).policy, path)
    assert list(map(bm.read_policy(path).action, labels)) == ["-go", "-go", None]
    if suffix == "csv":
        assert "\n=" not in path.read_text()


@pytest.mark.parametrize(
    "follow", [bm.markov_chain, lambda model, policy: bm.learn(model, bm.TD(), policy=policy)]
)
def test_a_result_keeps_the_states_that_its_policy_lacks(tmp_path, follow):
    model = bm.from_table([("a", "go", "b", 1, 5), ("b", "go", "end", 1, 1)], discount=0.5)
    policy = bm.read_policy({"state": ["b", "a"], "action": ["go", "go"]})
    bm.export(follow(model, policy), tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv")
    assert dict(written["state", "value"].rows()) == pytest.approx({"a": 5.5, "b": 1, "end": 0})


def test_a_run_keeps_a_number_apart_from_its_text(tmp_path):
    model = bm.from_function(
        lambda state, action: [(1, action, float(state != action))],
        start=1,
        actions=[1, "1"],
        discount=0.5,
    )
    bm.export(bm.learn(model, steps=1000), tmp_path / "out.csv")
    assert list(map(bm.read_policy(tmp_path / "out.csv").action, [1, "1"])) == ["1", 1]
    framed = bm.read_policy(bm.solve(model).to_frame(), model)
    assert list(map(framed.action, [1, "1"])) == ["1", 1]


@pytest.mark.parametrize("read", [bm.from_table, bm.from_log])
def test_exported_costs_are_not_maximised_by_an_oversight(tmp_path, read):
    model, path = bm.problems.machine_replacement(), tmp_path / "out.csv"
    thing = model if read is bm.from_table else bm.simulate(model, steps=50)
    bm.export(thing, path)
    with pytest.raises(bm.ModelError, match="minimize=True"):
        read(path, discount=0.95)
    assert read(path, discount=0.95, minimize=True).to_frame().equals(thing.to_frame())


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize(
    ("states", "names"),
    [
        ([((1, 2), 3), ((2, 2), 0)], ["x", "y", "fuel"]),
        ([(1, 2), (3, 4)], ["action", "stage"]),
        ([(("a", 1), ("b", 2)), (("a", 2), ("b", 2))], None),
        ([("\udc80", 1), ("b", 2)], ["a\udc80", "b"]),
    ],
)
def test_named_states_and_infeasible_actions_read_back(tmp_path, suffix, states, names):
    def outcomes(state, action):
        yield 1, states[action], 1 if state == states[1] else -float("inf")

    model = bm.from_function(
        outcomes, states=states, actions=[0, 1], discount=0.5, state_names=names
    )
    bm.export(model, path := tmp_path / f"out.{suffix}")
    assert list(map(bm.solve(bm.from_table(path, discount=0.5)).value, states)) == [
        -float("inf"),
        2,
    ]
    bm.export(bm.solve(model), path)
    assert bm.read_policy(path).action(states[1]) == 1
