import dataclasses
import pickle

import numpy as np
import pytest

import bellmark as bm
from bellmark.states.labels import Labels


def two_states(row=(0.5, 0.5), reward=1.0, **settings):
    P, R = [[row], [[0, 1]]], [[reward], [0]]
    return bm.from_arrays(
        P, R, states=["new", "worn"], actions=["run"], **settings or {"discount": 0.9}
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"row": (0.5, 0.4)}, "state 'new', action 'run', the probabilities sum to 0.9. Make"),
        ({"row": (1.5, -0.5)}, "probability of next state 'worn' is -0.5"),
        ({"row": (np.nan, 1)}, "probability of next state 'new' is nan"),
        ({"reward": np.nan}, "state 'new', action 'run', the reward .* is nan"),
        ({"reward": np.inf}, "is inf. Give a finite number"),
        ({"minimize": True}, "Give a discount"),
        ({"discount": 1.1}, "discount must be a number from 0 to 1"),
        ({"discount": 0.9, "average": True}, "Give only one"),
        ({"horizon": 2.5}, "horizon must be a whole number"),
        ({"gamma": 0.9}, "Unknown setting 'gamma'"),
        ({"discount": 0.9, "start": "Worn"}, "Unknown state 'Worn'. Did you mean 'worn'"),
        ({"discount": 0.9, "start": {"new": 0.5}}, "sum to 0.5"),
        ({"discount": 0.9, "final_values": [1, 2]}, "give a horizon"),
    ],
)
def test_bad_input_is_named_with_its_remedy(fault, message):
    with pytest.raises(bm.ModelError, match=message):
        two_states(**fault)


def test_rounded_probabilities_are_rescaled():
    mdp = bm.from_arrays(np.full((3, 1, 3), 0.333333), np.ones(3), discount=0.5)
    assert [each.probability for each in mdp.outcomes(0, 0)] == pytest.approx(
        [1 / 3] * 3, abs=1e-15
    )


def test_a_model_and_its_copies_cannot_be_changed():
    for mdp in two_states(), pickle.loads(pickle.dumps(two_states())):
        with pytest.raises(ValueError, match="read-only"):
            mdp.transitions.reward[0] = 5


def test_replace_drops_what_the_change_contradicts():
    mdp = two_states(discount=0.9, horizon=4, minimize=True)
    assert str(mdp.replace(discount=0.5).objective) == "discount 0.5, horizon 4, minimizing cost"
    assert str(mdp.replace(average=True).objective) == "average per step, minimizing cost"
    assert (
        str(mdp.replace(average=True).replace(horizon=2, minimize=False).objective)
        == "discount 1, horizon 2"
    )


def test_an_unavailable_action_is_named_with_the_choices():
    with pytest.raises(bm.ModelError, match=r"'fly' is not available in state 'new'.*\('run',\)"):
        two_states().outcomes("new", "fly")


@pytest.mark.parametrize("items", [range(3, 6), np.array([[1, 2], [3, 4]]), ["a", (1, "b"), None]])
def test_labels_read_like_a_tuple(items):
    labels = Labels(items)
    plain = tuple(labels)
    assert labels == plain
    assert [labels.index(each) for each in plain] == list(range(len(plain)))
    assert (labels[-1], labels[1:], "missing" in labels) == (plain[-1], plain[1:], False)


def test_raw_observations_find_their_labels():
    labels = Labels([(1, 2, 3, 4), (("at", (5, 6)),), ((7,), 8)])
    raw = np.array([[1, 2], [3, 4]]), {"at": np.array([5, 6])}, (np.array([7]), 8), {9}
    assert list(map(labels.find, raw)) == [0, 1, 2, None]


@pytest.mark.parametrize("order", [1, -1])
def test_a_rare_reward_keeps_its_digits(order):
    outcomes = [(1e-12, "won", 1.0, True), (1 - 1e-12, "lost", 0.0, True)][::order]
    mdp = bm.from_function(lambda *_: outcomes, start=0, actions=["bet"], discount=1)
    assert mdp.pair_reward[0] == pytest.approx(1e-12, rel=1e-15, abs=0)


def test_expected_rewards_follow_a_replaced_table():
    mdp = bm.problems.forest()
    table = mdp.transitions._replace(reward=mdp.transitions.reward * 2)
    doubled = dataclasses.replace(mdp, transitions=table)
    assert np.array_equal(doubled.pair_reward, 2 * mdp.pair_reward)
    assert mdp.replace(discount=0.5).pair_reward is mdp.pair_reward
