import numpy as np
import polars as pl
import pytest

import bellmark as bm


def visits(users=40, each=5):
    rng, rows = np.random.default_rng(0), users * each
    columns = {"episode": np.arange(rows) // each, "state": rng.choice(["a", "b"], rows)}
    return pl.DataFrame(
        columns | {"action": rng.integers(2, size=rows), "reward": rng.random(rows)}
    )


def test_a_split_keeps_episodes_whole_and_loses_no_row():
    log = bm.from_log(visits(), discount=0.9)
    train, test = log.split(0.3)
    assert (train.episodes, test.episodes, len(test)) == (28, 12, 60)
    assert sorted([*train.reward, *test.reward]) == sorted(log.reward)
    assert set(log.split(0.3, seed=1)[1].reward) != set(test.reward)


def test_a_split_does_not_depend_on_the_order_of_independent_rows():
    rows = visits().drop("episode")
    logs = (bm.from_log(each, horizon=1) for each in (rows, rows.reverse()))
    first, second = (sorted(log.split(0.5)[1].reward) for log in logs)
    assert first == second


def test_one_long_stream_is_clustered_in_blocks():
    cluster = bm.from_log(visits().drop("episode"), discount=0.9).clusters()
    assert np.count_nonzero(np.diff(cluster)) == cluster.max() == 19


def test_a_user_who_keeps_to_one_action_is_one_cluster_however_long():
    rows = visits(2, 100).with_columns(action=pl.col("episode"))
    assert bm.from_log(rows, discount=0.9).clusters().max() == 1


def test_a_split_that_leaves_nothing_is_refused():
    with pytest.raises(bm.ModelError, match="empty"):
        bm.from_log(visits(), discount=0.9).split(0)
