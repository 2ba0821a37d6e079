"""Models with long rows, against policy iteration in NumPy."""

import numpy as np
import pytest

import bellmark as bm
from bellmark.model.build import build_mdp, group_rows
from bellmark.planning.table import table_of
from bellmark.planning.table_operator import TableOperator
from bellmark.states.labels import Labels

STATES, ACTIONS = 150, 6


def dense_rows(layout, rng):
    chances = rng.random((STATES, ACTIONS, STATES)) ** 8
    state, action, after = np.ogrid[:STATES, :ACTIONS, :STATES]
    if layout == "shared":
        chances = chances[rng.integers(9, size=STATES)]
    elif layout == "gaps":
        chances *= rng.random(chances.shape) < 0.5
    elif layout == "band":
        chances *= abs(state + action - 3 - after) < 12
    elif layout == "slow cycle":
        chances = 1e-9 * chances + (after == (state + 1) % STATES)
    return chances / chances.sum(axis=2, keepdims=True)


def model(chances, reward, ends, order, **settings):
    state, action, after = (each[::order] for each in chances.nonzero())
    choices, raw, _ = group_rows(
        Labels(range(STATES)),
        Labels(range(ACTIONS)),
        state=state,
        action=action,
        next_state=after,
        probability=chances[state, action, after],
        reward=reward[state, action],
        terminated=ends[after],
    )
    return build_mdp(choices, raw, settings)


def worth(moves, reward, actions):
    taken = np.arange(STATES), actions
    return np.linalg.solve(np.eye(STATES) - moves[taken], reward[taken])


def optimum(moves, reward):
    values = np.zeros(STATES)
    for _ in range(30):
        values = worth(moves, reward, (reward + moves @ values).argmax(axis=1))
    return values


@pytest.mark.parametrize("layout", ["full", "shared", "gaps", "band", "slow cycle"])
@pytest.mark.parametrize(
    ("discount", "scale", "ending", "order"),
    [(0, 1, 0, 1), (0.9, 1, 0, -1), (0.999, -1, 0, 1), (0.99, 1, 3, 1), (0.9, 1e-200, 0, 1)],
)
def test_the_bound_holds_for_every_layout_of_long_rows(layout, discount, scale, ending, order):
    rng = np.random.default_rng(0)
    chances, reward = dense_rows(layout, rng), scale * rng.random((STATES, ACTIONS))
    ends = np.isin(np.arange(STATES), rng.integers(STATES, size=ending))
    best = bm.solve(model(chances, reward, ends, order, discount=discount))
    moves = discount * chances * ~ends
    truth = optimum(moves, reward)
    earned = worth(moves, reward, list(map(best.action, range(STATES))))
    allowed = best.error_bound + 1e-12 * np.abs(truth).max()
    assert (
        np.abs(best.values - [truth, earned]).max() <= allowed < 1.01e-6 * min(10 * abs(scale), 1)
    )


def test_rows_with_equal_chances_of_different_states_are_told_apart():
    state, action, after = np.ogrid[:STATES, :ACTIONS, :STATES]
    chances = np.broadcast_to((after >= action) & (after < action + 128), (STATES, ACTIONS, STATES))
    reward = np.broadcast_to(state[..., 0] / STATES, (STATES, ACTIONS))
    best = bm.solve(model(chances / 128, reward, np.zeros(STATES, bool), 1, discount=0.9))
    assert best.values == pytest.approx(optimum(0.9 * chances / 128, reward), abs=1e-6)
    assert TableOperator(table_of(best.mdp)).shared.rows.size == 6


def test_the_bound_holds_where_most_of_many_short_rows_are_skipped():
    rng = np.random.default_rng(0)
    chances, reward = np.zeros((STATES, 50, STATES)), rng.random((STATES, 50))
    after = rng.integers(STATES, size=(STATES, 50, 4))
    np.put_along_axis(chances, after, rng.random(after.shape), axis=2)
    chances /= chances.sum(axis=2, keepdims=True)
    best = bm.solve(bm.from_arrays(chances, reward, discount=0.99))
    assert np.abs(best.values - optimum(0.99 * chances, reward)).max() <= best.error_bound + 1e-11


def test_one_long_row_is_shared_among_many_short_ones_that_differ():
    chances = np.stack([np.eye(400), np.full((400, 400), 1 / 400)])
    mdp = bm.from_arrays(chances, np.zeros((400, 2)), discount=0.9)
    assert TableOperator(table_of(mdp)).shared.rows.size == 401


def test_a_model_is_solved_before_its_outcomes_are_spelt_out_and_ignores_later_edits():
    rng = np.random.default_rng(0)
    chances, reward = dense_rows("full", rng), rng.random((STATES, ACTIONS))
    mdp, truth = bm.from_arrays(chances, reward, discount=0.9), optimum(0.9 * chances, reward)
    expected = chances[3, 2, 7], 7, reward[3, 2], False
    chances[:], reward[:] = 0, 0
    assert bm.solve(mdp).values == pytest.approx(truth, abs=1e-6)
    assert "transitions" not in vars(mdp)
    assert mdp.outcomes(3, 2)[7] == pytest.approx(expected)
    assert not any(column.flags.writeable for column in mdp.transitions)
