import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import bellmark as bm

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.ones(4), (4, 3)), RNG.normal(size=(4, 3, 4))
FORMS = {
    "SAS": lambda array: array,
    "ASS": lambda array: array.transpose(1, 0, 2),
    "SSA": lambda array: array.transpose(0, 2, 1),
    "mapping": lambda array: dict(enumerate(array.transpose(1, 0, 2))),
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


STATES, ACTIONS = ["new", "used", "worn", "broken"], ["run", "fix", "buy"]
PAIRS = pd.MultiIndex.from_product([STATES, ACTIONS])
PAY = pd.DataFrame(R[:, :, 0], STATES, ACTIONS)


def jumbled(frame, seed=0):
    frame = frame.sample(frac=1, random_state=seed)
    return frame.sample(frac=1, axis=1, random_state=seed + 1) if frame.ndim == 2 else frame


def matrices(array):
    return [jumbled(pd.DataFrame(array[:, a], STATES, STATES), a) for a in range(3)]


def assert_is_the_model(mdp, rewards=R[:, :, :1], states=STATES, actions=ACTIONS):
    full = np.broadcast_to(rewards, P.shape)
    for s, a in np.ndindex(4, 3):
        found = {each.next_state: each[:3:2] for each in mdp.outcomes(states[s], actions[a])}
        wanted = np.column_stack([P[s, a], full[s, a]])
        assert np.array([found[state] for state in states]) == pytest.approx(wanted)


LABELLED_MOVES = {
    "list": (matrices(P), {"actions": ACTIONS}),
    "list, and states": (matrices(P), {"states": STATES, "actions": ACTIONS}),
    "mapping": (dict(zip(ACTIONS, matrices(P), strict=True)), {}),
    "pairs": (jumbled(pd.DataFrame(P.reshape(12, 4), PAIRS, STATES)), {}),
    "pairs, action first": (pd.DataFrame(P.reshape(12, 4), PAIRS.swaplevel(), STATES), {}),
    "headers alone": ([pl.DataFrame(P[:, a], STATES) for a in range(3)], {"actions": ACTIONS}),
    "by state": (
        {STATES[s]: jumbled(pd.DataFrame(P[s], ACTIONS, STATES), s) for s in range(4)},
        {"action_axis": 1},
    ),
    "plain": (P, {"states": STATES, "actions": ACTIONS}),
}
LABELLED_REWARDS = {
    "frame": (jumbled(PAY), R[:, :, :1]),
    "frame on its side": (jumbled(PAY).T, R[:, :, :1]),
    "series of pairs": (jumbled(PAY.stack()), R[:, :, :1]),
    "series by action": ({name: jumbled(PAY[name]) for name in ACTIONS[::-1]}, R[:, :, :1]),
    "nested by state": (jumbled(PAY).T.to_dict(), R[:, :, :1]),
    "series": (jumbled(PAY["run"]), R[:, :1, :1]),
    "one column": (jumbled(PAY[["run"]]).rename(columns={"run": "reward"}), R[:, :1, :1]),
    "by transition": (jumbled(pd.DataFrame(R.reshape(12, 4), PAIRS, STATES)), R),
}


@pytest.mark.parametrize(("moves", "names"), LABELLED_MOVES.values(), ids=LABELLED_MOVES)
@pytest.mark.parametrize(("pay", "full"), LABELLED_REWARDS.values(), ids=LABELLED_REWARDS)
def test_labels_are_matched_in_any_order(moves, names, pay, full):
    assert_is_the_model(bm.from_arrays(moves, pay, discount=0.9, **names), full)


def test_numbers_as_labels_are_matched_too():
    frames = [jumbled(pd.DataFrame(P[:, a]), a).rename(columns=str) for a in range(3)]
    model = bm.from_arrays(frames, jumbled(pd.DataFrame(R[:, :, 0])), discount=0.9)
    assert_is_the_model(model, states=range(4), actions=range(3))


def test_a_label_that_matches_nothing_is_named():
    with pytest.raises(bm.ModelError, match="R has the label 'wron'"):
        bm.from_arrays(matrices(P), PAY.rename({"worn": "wron"}), discount=0.9)


def test_a_table_of_counts_may_lack_rows_and_columns():
    run = pd.DataFrame([[0.5, 0.5]], ["new"], ["new", "worn"])
    fix = pd.DataFrame([[1.0]], ["worn"], ["new"])
    model = bm.from_arrays({"run": run, "fix": fix}, {"worn": -1, "new": 2}, discount=0.5)
    assert bm.solve(model).values == pytest.approx([2.8, 0.4])


def test_a_reward_vector_for_each_action():
    moves, vectors = list(P.transpose(1, 0, 2)), list(R[:, :, 0].T)
    names = {"states": STATES, "actions": ACTIONS, "discount": 0.9}
    assert_is_the_model(bm.from_arrays(moves, vectors, **names))
    stacked = sparse.csr_array(np.vstack(moves))
    assert_is_the_model(bm.from_arrays(stacked, np.concatenate(vectors), action_axis=0, **names))
    with pytest.raises(bm.ModelError, match="column_stack"):
        bm.from_arrays([np.eye(2)] * 2, [np.ones(2), np.zeros(2)], discount=0.9)


@pytest.mark.parametrize("moves", [P.transpose(2, 1, 0), [P[:, 0], P[:, 1].T, P[:, 2]]])
def test_a_transposed_matrix_is_named(moves):
    with pytest.raises(bm.ModelError, match="transpose it"):
        bm.from_arrays(moves, R[:, :, 0], discount=0.9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_pair_form_gives_puterman_s_values(form):
    """Puterman's example 3.1, with its pairs out of order."""
    moves, pairs = form([[0, 1], [0.5, 0.5], [0, 1]]), {"s_indices": [1, 0, 0]}
    model = bm.from_arrays(moves, [-1, 5, 10], a_indices=[0, 0, 1], discount=0.95, **pairs)
    assert bm.solve(model).values == pytest.approx([-60 / 7, -20])
    for wrong, message in ([0, 1, 1], "twice"), ([0, 0, -1], "whole numbers"), (None, "both"):
        with pytest.raises(bm.ModelError, match=message):
            bm.from_arrays(moves, [-1, 5, 10], a_indices=wrong, discount=0.95, **pairs)


@pytest.mark.parametrize("label", [lambda: float("nan"), lambda: (1, np.float64("nan"))])
def test_a_label_with_nan_is_known_before_and_after_saving(tmp_path, label):
    best = bm.solve(bm.from_arrays([np.eye(2)], [1, 2], states=["a", label()], discount=0.5))
    bm.save(best, tmp_path / "best")
    assert [each.value(label()) for each in (best, bm.load(tmp_path / "best"))] == [4, 4]


@pytest.mark.parametrize("form", ["dense", "sparse", "stored zeros", "per transition"])
def test_a_state_of_forbidden_actions_is_infeasible_whatever_its_rows(form):
    """State 1 has rows of zeros, state 2 a real row and an empty one, and state 3 is terminal."""
    P, R = np.zeros((4, 3, 4)), np.zeros((4, 3))
    P[0, 0, 1] = P[0, 1, 2] = P[0, 2, 3] = P[2, 0, 0] = 1
    R[0], R[1], R[2, 0], R[3, 0] = (9, 8, 1), -np.inf, -np.inf, -np.inf
    if form == "per transition":
        R = np.repeat(R[..., None], 4, axis=2)
    elif form != "dense":
        P = sparse.csr_array(P.reshape(12, 4) + (form == "stored zeros"))
        P.data -= form == "stored zeros"
    best = bm.solve(bm.from_arrays(P, R, discount=0.9))
    assert best.values == pytest.approx([1, -np.inf, -np.inf, 0])


def test_a_model_does_not_follow_later_changes_to_its_arrays():
    P, R = sparse.csr_array([[0.5, 0.5], [0, 1.0]]), np.array([1.0, 2.0])
    mdp = bm.from_arrays(P, R, s_indices=np.arange(2), a_indices=np.zeros(2, int), discount=0.5)
    P.data[:2], R[:] = (1, 0), 0
    assert bm.solve(mdp).values == pytest.approx([8 / 3, 4])
