import numpy as np
import pytest

import bellmark as bm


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
