import numpy as np
import pytest

import bellmark as bm


def two(states, **settings):
    return bm.from_arrays(np.eye(2), [1, 2], states=states, discount=0.5, **settings)


@pytest.mark.parametrize(
    ("states", "column"),
    [
        (np.array([[0.5, 1], [0.7, 1]]), [[0.5, 1], [0.7, 1]]),
        (np.array([["a", "b"], ["c", "d"]]), [["a", "b"], ["c", "d"]]),
        ([[0, 1], [1, 1]], [[0, 1], [1, 1]]),
        (list(np.arange(2)), [0, 1]),
        (["1", 1], ["'1'", "1"]),
    ],
)
def test_a_frame_keeps_labels_apart_and_whole(states, column):
    assert bm.solve(two(states)).to_frame()["state"].to_list() == column


def test_settings_of_the_wrong_type_are_refused():
    with pytest.raises(bm.ModelError, match="2 different labels"):
        two(2)
    with pytest.raises(bm.ModelError, match="minimize must be True or False"):
        two(None, minimize="false")
    with pytest.raises(bm.ModelError, match="A map is a text, a path or a list of rows"):
        bm.from_grid(5)
