import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.model.choices import Choices
from bellmark.model.policies.table import TablePolicy
from bellmark.states.labels import Labels


def test_a_stochastic_policy_is_drawn_by_its_probabilities():
    policy, rng = bm.Policy({"s": {"a": 0.25, "b": 0.75, "c": 0}}), np.random.default_rng(0)
    assert policy.probabilities("s") == {"a": 0.25, "b": 0.75}
    assert policy.action("s") == "b"
    draws = [policy.action("s", rng=rng) for _ in range(4000)]
    assert draws.count("a") / 4000 == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({0: "wait"}, "no action for state 1"),
        (lambda state: "burn", "'burn' is not available in state 0"),
        (lambda state: {"wait": 0.5}, "sums to 0.5"),
        ("wait", "mapping or a function"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.evaluate(bm.problems.forest(), policy)


def shop():
    def outcomes(state, order):
        return [(1, (min(state[0] + state[1], 3), order), state[0] - 0.6 * order)]

    names = ["stock", "due"]
    return bm.from_function(outcomes, start=(0, 0), actions=[0, 1], discount=0.9, state_names=names)


def test_many_states_are_answered_as_one_at_a_time():
    best, states = bm.solve(shop()), [(3, 0), (0, 1), (0, 0), (3, 0)]
    rows = {"due": [s[1] for s in states], "stock": [s[0] for s in states]}
    dicts = pl.DataFrame(rows).to_dicts()
    for policy in best.policy, bm.Policy(lambda state: int(state[0] == 0)):
        expected = [policy.action(state) for state in states]
        assert policy.actions(states) == policy.actions(np.array(states)) == expected
    for given in pl.DataFrame(rows), pd.DataFrame(rows), dicts:
        assert best.policy.actions(given) == [best.action(state) for state in states]
    assert bm.Policy(lambda state: state.due).actions(pd.DataFrame(rows)) == rows["due"]
    with pytest.raises(bm.ModelError, match=r"Unknown state.*9"):
        best.policy.actions([(0, 0), (9, 9)])


def test_names_reach_policies_frames_and_starts():
    model = shop()
    assert model.state_names == ("stock", "due")
    assert bm.solve(model).to_frame().columns == ["stock", "due", "action", "value"]
    idle = bm.evaluate(model.replace(start={"due": 0, "stock": 3}), lambda state: 0 * state.stock)
    assert idle.start_value == pytest.approx(30)


@pytest.mark.parametrize("chance", [0.5, 0.01])
def test_a_function_that_draws_has_no_exact_value(chance):
    rng = np.random.default_rng(0)
    with pytest.raises(bm.ModelError, match="probabilities"):
        bm.evaluate(shop(), lambda state: int(rng.random() < chance))


def test_a_mask_leaves_the_best_action_that_is_allowed():
    choices = Choices.of(Labels([0]), Labels("abc"), np.zeros(3, int), np.arange(3))
    policy = TablePolicy(choices, np.array([1]), scores=np.array([1.0, 3, 2]))
    masks = [1, 1, 1], [1, 0, 1], [True, False, False]
    assert [policy.action(0, mask=mask) for mask in masks] == ["b", "c", "a"]
    for mask in [0, 0, 0], [1, 1], [0, 2, 1]:
        with pytest.raises(bm.ModelError, match="mask"):
            policy.action(0, mask=mask)


def test_a_state_never_met_needs_a_fallback_before_and_after_saving(tmp_path):
    choices = Choices.of(Labels([(0, 0)]), Labels(["go"]), np.zeros(1, int), np.zeros(1, int))
    learned = TablePolicy(choices, np.array([0]), learned=True)
    bm.save(learned, tmp_path / "bare")
    bm.save(learned.with_fallback("wait"), tmp_path / "backed")
    for policy in learned, bm.load(tmp_path / "bare"):
        with pytest.raises(bm.ModelError, match=r"never met.*with_fallback"):
            policy.action((5, 5))
    for backed in learned.with_fallback(lambda state: "wait"), bm.load(tmp_path / "backed"):
        assert backed.actions([(0, 0), (5, 5)]) == ["go", "wait"]
        with pytest.raises(bm.ModelError, match="banana"):
            backed.action("banana")


def test_a_message_does_not_quote_a_whole_policy():
    with pytest.raises(bm.ModelError) as error:
        bm.Policy([dict.fromkeys(range(500), 0)] * 12)
    assert len(str(error.value)) < 300


@pytest.mark.parametrize("state", [float("nan"), (1, np.float64("nan"))])
def test_a_mapping_knows_a_state_with_nan_after_loading(state, tmp_path):
    bm.save(bm.Policy({state: "go"}), tmp_path / "policy")
    assert bm.load(tmp_path / "policy").action(state) == "go"
