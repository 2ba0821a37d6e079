import numpy as np
import pytest
from scipy import sparse

import bellmark as bm

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(4), (4, 3)), RNG.normal(size=(4, 3, 4))
FORMS = {
    "SAS": lambda array: array,
    "ASS": lambda array: array.transpose(1, 0, 2),
    "lists": lambda array: array.tolist(),
    "matrices": lambda array: list(array.transpose(1, 0, 2)),
    "sparse matrices": lambda array: [sparse.csr_matrix(each) for each in array.transpose(1, 0, 2)],
    "rows": lambda array: sparse.coo_array(array.reshape(12, 4)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("reward", ["transition", "pair", "flat", "state"])
def test_every_layout_gives_the_same_model(form, reward):
    given, full = {
        "transition": (form(R), R),
        "pair": (R[:, :, 0], R[:, :, :1]),
        "flat": (R[:, :, 0].ravel(), R[:, :, :1]),
        "state": (R[:, 0, 0], R[:, :1, :1]),
    }[reward]
    mdp, full = bm.from_arrays(form(P), given, discount=0.9), np.broadcast_to(full, P.shape)
    for s, a in np.ndindex(4, 3):
        wanted = [(P[s, a, t], t, full[s, a, t], False) for t in range(4)]
        assert np.array(mdp.outcomes(s, a)) == pytest.approx(np.array(wanted))


def test_as_many_actions_as_states_is_ambiguous():
    square = RNG.dirichlet(np.ones(3), (3, 3))
    with pytest.raises(bm.ModelError, match="action_axis"):
        bm.from_arrays(square, np.zeros(3), discount=0.9)
    for axis, row in (0, square[2, 1]), (1, square[1, 2]):
        mdp = bm.from_arrays(square, np.zeros(3), action_axis=axis, discount=0.9)
        assert [each.probability for each in mdp.outcomes(1, 2)] == pytest.approx(row)


@pytest.mark.parametrize(("mark", "minimize"), [(-np.inf, False), (np.inf, True)])
def test_infinite_rewards_and_empty_rows_mark_unavailable_actions(mark, minimize):
    moves, rewards = P.copy(), R[:, :, 0].copy()
    rewards[0, 1], moves[0, 2], moves[3] = mark, 0, 0
    mdp = bm.from_arrays(moves, rewards, discount=0.9, minimize=minimize)
    assert [mdp.actions(state) for state in (0, 1, 3)] == [(0,), (0, 1, 2), ()]
    assert [each.terminated for each in mdp.outcomes(0, 0)] == [False, False, False, True]
    assert mdp.start == pytest.approx([1 / 3, 1 / 3, 1 / 3, 0])


def test_a_sparse_model_stays_sparse_and_the_input_is_untouched():
    moves = 0.99999 * sparse.eye_array(300_000, format="csr")
    assert len(bm.from_arrays(moves, np.ones(300_000), discount=0.9).states) == 300_000
    assert moves.data[0] == 0.99999


@pytest.mark.parametrize(
    ("moves", "rewards", "message"),
    [
        (P[:, :, :2], R, "P has shape"),
        (P, np.ones(5), "R has shape"),
        ([[1], [1, 0]], R, "equal"),
    ],
)
def test_wrong_shapes_are_named(moves, rewards, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_arrays(moves, rewards, discount=0.9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_terminal_state_pays_its_own_reward_once(form):
    rows = np.zeros((8, 4))
    rows[[0, 1, 2, 3], [1, 0, 2, 0]] = 1
    model = bm.from_arrays(form(rows), [-1, -1, 10, np.nan], discount=1)
    assert bm.solve(model).values == pytest.approx([8, 9, 10, 0])
    assert list(map(model.actions, range(4))) == [(0, 1), (0, 1), ("exit",), ()]
