import numpy as np
import pytest

from bellmark.learning.neural.forward import predict
from bellmark.learning.neural.inputs import ListedInputs
from bellmark.learning.neural.network import Numbers, Shape, action_values
from bellmark.learning.neural.replay import Priorities, Tape, look_ahead
from bellmark.learning.neural.scaling import Scaler
from bellmark.model.choices import Choices
from bellmark.states.labels import Labels


def shape_of(**changes):
    sizes = {"reals": 5, "codes": 2, "levels": 7, "actions": 3, "hidden": (9, 6)}
    return Shape(**sizes | {"dueling": False, "action_input": False} | changes)


@pytest.mark.parametrize("changes", [{}, {"dueling": True, "hidden": ()}, {"action_input": True}])
def test_the_compiled_network_agrees_with_jax(changes):
    shape, rng = shape_of(**changes), np.random.default_rng(0)
    sizes = shape.weight_count, 5, 5, 1
    numbers = Numbers(*(rng.normal(size=size).astype(np.float32) for size in sizes))
    codes = rng.integers([0, 3], [3, 7], (20, 2))
    rows = np.hstack([rng.normal(size=(20, 5)), codes]).astype(np.float32)
    expected = np.asarray(predict(shape, numbers, rows))
    assert action_values(shape, numbers, rows) == pytest.approx(expected, abs=1e-3)


def random_tape(length, rng):
    tape = Tape.blank(length, shape_of())
    tape.rows[:], tape.rewards[:] = rng.normal(3, 2, tape.rows.shape), rng.normal(size=length)
    tape.ended[:], tape.explored[:] = rng.random((2, length)) < 0.2
    tape.discounts[:] = np.where(tape.ended & (rng.random(length) < 0.5), 0, 0.9)
    tape.next_rows[:, 0] = np.arange(length)
    return tape


@pytest.mark.parametrize("written", [30, 60, 141])
def test_looking_ahead_matches_a_walk_along_each_world(written):
    length, worlds, n = 60, 3, 4
    tape, times = random_tape(length, np.random.default_rng(written)), range(written)[-length:]

    def terms(steps):
        return tape.rewards[steps], tape.discounts[steps]

    merged = look_ahead(tape, terms, np.array(times) % length, n, worlds, written)
    for row, time in enumerate(times):
        total, discount = 0.0, 1.0
        for later in range(time, written, worlds)[:n]:
            if later > time and tape.explored[later % length]:
                break
            last = later % length
            total, discount = total + discount * tape.rewards[last], discount * tape.discounts[last]
            if tape.ended[last]:
                break
        got = merged.rewards[row], merged.discounts[row], merged.next_rows[row, 0]
        assert got == pytest.approx((total, discount, last), abs=1e-5)


def test_priorities_favour_large_errors_and_importance_undoes_the_bias():
    priorities, errors = Priorities(4), np.array([0.0, 1.0, 4.0, -16.0])
    priorities.update(np.arange(4), errors)
    drawn, importance = priorities.draw(slice(0), 4, 400_000, np.random.default_rng(0))
    assert np.bincount(drawn) / len(drawn) == pytest.approx(np.array([0, 1, 2, 4]) / 7, abs=0.01)
    assert np.bincount(drawn, importance) / len(drawn) == pytest.approx([0.25] * 4, rel=0.1)


def test_running_moments_equal_those_of_all_the_steps():
    tape, scaler = random_tape(300, np.random.default_rng(0)), Scaler(5)
    for first in range(0, 300, 50):
        scaler.add(tape, slice(first, first + 50))
    centre, spread, _ = scaler.units()
    assert centre == pytest.approx(tape.rows[:, :5].mean(axis=0), rel=1e-4)
    assert spread == pytest.approx(tape.rows[:, :5].std(axis=0), rel=1e-4)


@pytest.mark.parametrize(
    "states",
    [
        range(2000),
        np.array([[0, 5], [1, 5], [1, 7]]),
        ["a", (1, 2), (1, "b"), (1,), None, 2.5],
        [()],
    ],
)
def test_every_state_of_a_model_gets_its_own_codes(states):
    labels = Labels(states)
    choices = Choices.of(labels, Labels([0]), np.arange(len(labels)), np.zeros(len(labels)))
    inputs = ListedInputs.of(choices)
    assert len(np.unique(inputs.rows[:, inputs.reals :], axis=0)) == len(labels)
    assert inputs.levels <= 600
