"""Measures and durations where something acts: simulating, evaluating and learning."""

import numpy as np
import pytest
from terms.naive_terms import ACTIONS, NAMES, model_of, random_rules

import bellmark as bm


def simulator_of(rules, **settings):
    table = rules.tolist()

    def step(state, action, rng):
        rows, draw = table[state][action], rng.random()
        _, to, reward, lost, days, ends = rows[
            (draw > rows[0][0]) + (draw > rows[0][0] + rows[1][0])
        ]
        return int(to), (reward, lost, days), ends > 0

    return bm.from_simulator(lambda rng: 0, step, range(ACTIONS), measures=NAMES, **settings)


def test_a_simulated_log_has_each_outcomes_own_measures():
    rules, objective = random_rules(0, 0.1), {"discount": 0.9, "duration": "days"}
    real = {
        (state, action, *row[1:5])
        for state, offered in enumerate(rules.tolist())
        for action, rows in enumerate(offered)
        for row in rows
    }
    simulators = [simulator_of(rules, **objective, compile=wish) for wish in (False, True)]
    frames = [
        bm.simulate(each, steps=3000).to_frame()
        for each in (model_of(rules, **objective), *simulators)
    ]
    for frame in frames:
        assert set(frame.select("state", "action", "next_state", "reward", *NAMES).rows()) <= real
    assert frames[1].equals(frames[2])


@pytest.mark.parametrize("paid", [1, (1, 2), (1, np.nan, 1), (1, 0, -1), (1, "2", 1)])
@pytest.mark.parametrize("compile", [False, True])
def test_a_simulators_faulty_measures_are_named(paid, compile):
    given = {"measures": ["lost"], "duration": "days", "average": True, "compile": compile}
    functions = lambda _: 0, lambda state, *_: (1 - state, paid, False)
    with pytest.raises(bm.ModelError, match=r"\(reward, lost, days\)|cannot be compiled"):
        bm.simulate(bm.from_simulator(*functions, [0], **given), steps=5)
