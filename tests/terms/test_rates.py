"""Continuous time, against closed forms and the generator's own equations."""

import numpy as np
import polars as pl
import pytest

import bellmark as bm


def events(queue, action):
    joins = action == "admit" and queue < 30
    yield 4, queue + joins, (10 * joins, not joins, 0)
    if queue:
        yield 5, queue - 1, (0, 0, 0)


def naor(**settings):
    return bm.from_rates(
        events,
        actions=["admit", "refuse"],
        start=0,
        reward_rate=lambda queue, action: (-2 * queue, 0, queue),
        measures=["refused", "waiting"],
        **settings,
    )


def by_generator(level, discount):
    """Reward, refused and waiting from an empty queue that admits below `level`."""
    queue = np.arange(level + 1)
    moves = np.diag([4.0] * level, 1) + np.diag([5.0] * level, -1)
    paid = np.column_stack([40 * (queue < level) - 2 * queue, 4 * (queue == level), queue])
    return np.linalg.solve(np.diag(moves.sum(axis=1) - np.log(discount)) - moves, paid)[0]


@pytest.mark.parametrize("compile", [False, True])
def test_naors_queue_admits_below_eight(compile):
    best = bm.solve(naor(average=True, compile=compile))
    assert best.gain == pytest.approx(33.240198, abs=1e-6)
    assert [best.action(queue) for queue in range(10)] == ["admit"] * 8 + ["refuse"] * 2
    shares = 0.8 ** np.arange(9) / (0.8 ** np.arange(9)).sum()
    right = {"refused": 4 * shares[-1], "waiting": shares @ np.arange(9), "duration": 1}
    assert best.measures == pytest.approx(right)
    assert bm.markov_chain(best.mdp, best).shares[:9] == pytest.approx(shares)


@pytest.mark.parametrize("discount", [0.3, 0.9, 0.9999])
def test_a_discount_runs_in_continuous_time(discount):
    best = bm.solve(naor(discount=discount))
    right = max((by_generator(level, discount) for level in range(1, 31)), key=lambda x: x[0])
    assert best.start_value == pytest.approx(right[0], rel=1e-9, abs=1e-6)
    assert list(best.measures.values()) == pytest.approx([*right[1:], -1 / np.log(discount)])
    assert best.q(0, "admit") == pytest.approx(best.start_value)


def test_time_passes_where_nothing_can_happen():
    def failing(state, action):
        return [(0.5, "dead", -1)] if state == "up" else []

    def earning(state, action):
        return 3 if state == "up" else -2

    model = bm.from_rates(
        failing, actions=[0], start="up", reward_rate=earning, discount=np.exp(-1)
    )
    assert bm.solve(model).start_value == pytest.approx((3 + 0.5 * (-1 - 2)) / 1.5)
    assert bm.solve(model.replace(average=True)).gain == pytest.approx(-2)


def test_the_total_until_the_end_includes_how_long_that_takes():
    model = bm.from_rates(
        lambda left, speed: [(speed * left, left - 1, 0)],
        actions=[1, 2],
        start=3,
        terminal=0,
        reward_rate=lambda left, speed: 5 + speed**2,
        discount=1,
        minimize=True,
    )
    best, wait = bm.solve(model), (1 + 1 / 2 + 1 / 3) / 2
    assert (best.start_value, best.measures["duration"]) == pytest.approx((9 * wait, wait))


@pytest.mark.parametrize("suffix", ["csv", "json", "xlsx"])
def test_rates_are_exported_and_read_back(suffix, tmp_path):
    model = naor(discount=0.9)
    bm.export(model, path := tmp_path / f"queue.{suffix}")
    given = {} if suffix == "json" else {"discount": 0.9, "measures": ["refused", "waiting"]}
    again, best = bm.solve(bm.from_table(path, **given)), bm.solve(model)
    assert again.start_value == pytest.approx(best.start_value)
    assert again.measures == pytest.approx(best.measures)


def machine(**changes):
    rows = {
        "state": ["up", "up", "down", "down"],
        "action": ["run", "run", "slow", "fast"],
        "next_state": ["down", "up", "up", "up"],
        "rate": [0.1, 2, 1, 4],
        "cost": [5, 0, 0, 0],
        "cost_rate": [-10, None, 1, 16],
        "idle_rate": [0, 0, 1, 1],
        "sold": [0, 1, 0, 0],
    }
    return pl.DataFrame(rows | changes, strict=False)


def test_a_table_of_rates_has_what_events_pay_and_what_accrues():
    model = bm.from_table(machine(), measures=["idle", "sold"], average=True, minimize=True)
    best, down = bm.solve(model), 0.1 / 4.1
    assert best.gain == pytest.approx((1 - down) * (0.5 - 10) + down * 16)
    assert best.measures == pytest.approx({"idle": down, "sold": 2 * (1 - down), "duration": 1})
    assert bm.check(machine()).kind == "table"


@pytest.mark.parametrize(
    ("changes", "settings", "said"),
    [
        ({"rate": [0.1, -2, 1, 4]}, {}, "row 1, the rate must be a finite number"),
        ({"rate": [0.1, None, 1, 4]}, {}, "row 1, the rate is missing"),
        ({"cost_rate": [-10, 3, 1, 16]}, {}, "one number for each state and action"),
        ({}, {"average": False, "horizon": 3}, "steps have no meaning"),
        ({}, {"duration": "sold"}, "The rates say how long"),
        ({}, {"minimize": False}, "seems to hold costs"),
    ],
)
def test_faults_in_a_table_of_rates_are_named(changes, settings, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_table(machine(**changes), **{"average": True, "minimize": True} | settings)


@pytest.mark.parametrize(
    ("event", "said"),
    [((-1, 0, 0), "has the rate -1"), (("x", 0, 0), "the rate is 'x'"), ((1, 0), r"\(rate, next")],
)
def test_faults_in_events_are_named(event, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_rates(lambda state, action: [event], actions=[0], start=0, average=True)


@pytest.mark.parametrize(
    ("events", "said"), [(lambda s, a: None, "gave None"), (lambda s, a, stage: [], "no stages")]
)
def test_events_that_are_no_list_or_take_a_stage_are_refused(events, said):
    with pytest.raises(bm.ModelError, match=said):
        bm.from_rates(events, actions=[0], start=0, average=True)


def test_a_simulated_queue_has_exponential_waits_and_the_right_means():
    best = bm.solve(naor(average=True))
    log = bm.simulate(best.mdp, best, steps=100_000)
    time, waits = log.durations.sum(), log.durations[log.state == 0]
    assert log.reward.sum() / time == pytest.approx(best.gain, rel=0.02)
    assert log.measures["waiting"].sum() / time == pytest.approx(best.measures["waiting"], rel=0.05)
    assert (waits.mean(), waits.std()) == pytest.approx((0.25, 0.25), rel=0.05)
