import pytest

import bellmark as bm


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
@pytest.mark.parametrize(
    "labels", [("=1+1", "007", "NA"), ((1, 2), (2, 1), (0, 0)), (1, "1", (" a", 2.5))]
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
