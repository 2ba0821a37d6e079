"""A model that keeps no table gives the answers of one that does."""

import _thread
import math
import random
from concurrent.futures import Executor, Future

import numpy as np
import pytest

import bellmark as bm
from bellmark.planning.implicit.operator import BlockOperator
from bellmark.sources.dynamics import rows, unstored

OBJECTIVES = [{"discount": 0.95}, {"horizon": 6, "final_values": lambda s: s.x}, {"average": True}]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rows, "_BLOCK_PAIRS", 40)


def random_model(seed, **settings):
    """Odd seeds have rows that share nothing, and every third has endings."""
    draw = random.Random(seed)
    jumps = [draw.randrange(-3, 4) for _ in range(12)]
    pay = [draw.uniform(-5, 5) for _ in range(7)]

    def step(state, action, noise):
        x = (state.x * (1 + seed % 2 * noise) + jumps[noise] + noise) % 13
        ends = seed % 3 == 0 and noise == 0 and state.y == action
        return (x, action), pay[(x + action * state.y) % 7] + math.sin(state.x), ends

    weights = [draw.random() for _ in jumps]
    return bm.from_dynamics(
        step,
        states={"x": range(13), "y": range(4)},
        actions=lambda state: range(1 + state.x % 4),
        noise={at: weight / sum(weights) for at, weight in enumerate(weights)},
        minimize=seed % 4 == 1,
        **{"compile": False, "store": False} | settings,
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(6))
def test_the_bound_is_true(seed, objective, monkeypatch):
    if seed % 3 == 0 and "average" in objective:
        objective = {"discount": 0.999}
    if seed > 3:  # no block is kept, so each pass runs the code again
        monkeypatch.setattr(rows, "_MOST_PATTERN_BYTES", 0)
    model, table = (random_model(seed, store=store, **objective) for store in (False, True))
    truth = bm.solve(table, bm.PolicyIteration())
    for tol in 0.5, 1e-8:
        found = bm.solve(model, tol=tol)
        earned = bm.evaluate(table, found.policy)
        slack = found.error_bound + truth.error_bound + 1e-10
        assert found.error_bound <= tol
        for result in truth, earned:
            name = "gains" if "average" in objective else "values"
            assert getattr(found, name) == pytest.approx(getattr(result, name), abs=slack, rel=0)
    assert "table" not in vars(model)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_verb_works_where_the_table_would_not_fit(objective, monkeypatch, tmp_path):
    table = random_model(2, store=True, **objective)
    monkeypatch.setattr(unstored, "SMALL", 0)
    monkeypatch.setattr(unstored, "MAX_TRANSITIONS", 1000)
    model = random_model(2, compile=True, **objective)
    best, truth = bm.solve(model), bm.solve(table)
    assert best.q((3, 1), 2) == pytest.approx(truth.q((3, 1), 2), abs=1e-5)
    assert best.best_actions((3, 1)) == truth.best_actions((3, 1))
    policy = lambda state: state.x % 2  # noqa: E731
    assert bm.evaluate(model, policy).values == pytest.approx(bm.evaluate(table, policy).values)
    assert bm.evaluate(model, policy).gap == pytest.approx(bm.evaluate(table, policy).gap, abs=1e-5)
    assert bm.markov_chain(model, policy).shares == pytest.approx(
        bm.markov_chain(table, policy).shares
    )
    assert bm.lookahead(model, (3, 1), 3).action_values == pytest.approx(
        bm.lookahead(table, (3, 1), 3).action_values
    )
    log = bm.simulate(model, policy, steps=3000).to_frame()
    assert log["reward"].mean() == pytest.approx(
        bm.simulate(table, policy, steps=30_000).to_frame()["reward"].mean(), abs=0.3
    )
    assert "not stored" in str(bm.summarize(best))
    bm.report(best, tmp_path / "report.html")
    with pytest.raises(bm.ModelError, match="table of 1,488 transitions"):
        bm.solve(model, bm.LinearProgram())


def test_a_learner_acts_in_a_model_with_no_table(monkeypatch):
    monkeypatch.setattr(unstored, "SMALL", 0)
    model = random_model(2, discount=0.5, compile=True)
    run = bm.learn(model, bm.QLearning(), steps=200_000)
    assert "table" not in vars(model)
    assert run.value((3, 1)) == pytest.approx(bm.solve(model).value((3, 1)), abs=0.3)


def test_a_policy_too_large_to_store_is_evaluated_by_passes(monkeypatch):
    truth = bm.evaluate(random_model(1, store=True, discount=0.9), lambda state: 0)
    monkeypatch.setattr(unstored, "MAX_TRANSITIONS", 0)
    found = bm.evaluate(random_model(1, discount=0.9), lambda state: 0)
    assert found.values == pytest.approx(truth.values, abs=1e-8)


def cake(penalty, store, **settings):
    """Nothing is left to eat at 0, and a mouse may take the last two slices."""

    def step(state, eaten, noise):
        left = max(state.cake - eaten - noise * (state.cake < 4), 0)
        return (min(left + 2 * (left > 1), 29), noise), math.log(eaten) if eaten else penalty

    states, actions = {"cake": range(30), "mouse": range(3)}, lambda state: range(state.cake + 1)
    settings |= {"noise": {0: 0.6, 1: 0.3, 2: 0.1}, "store": store, "compile": False}
    return bm.from_dynamics(step, states=states, actions=actions, **settings)


@pytest.mark.parametrize("objective", [{"discount": 0.95}, {"horizon": 3}, {"average": True}])
def test_infeasible_states_need_no_table(objective, monkeypatch, tmp_path):
    table, truth = cake(-math.inf, True, **objective), bm.solve(cake(-math.inf, True, **objective))
    assert bm.solve(cake(-math.inf, False, **objective).table).values == pytest.approx(truth.values)
    monkeypatch.setattr(unstored, "SMALL", 0)
    monkeypatch.setattr(unstored, "MAX_TRANSITIONS", 400)
    for model in cake(-math.inf, False, **objective), cake(-math.inf, False, horizon=9):
        model = model.replace(**{"horizon": None} | objective)
        best = bm.solve(model)
        assert np.isneginf(best.values).sum() > model.infeasible.sum() * ("horizon" in objective)
        assert best.start_value == pytest.approx(truth.start_value, abs=1e-5)
        for each in model, table:
            earned = bm.evaluate(each, best.policy)
            assert earned.values == pytest.approx(best.values, abs=1e-4)
        assert model.infeasible.tolist() == table.infeasible.tolist()
        assert model.start == pytest.approx(table.start)
        assert list(map(model.actions, model.states)) == list(map(table.actions, table.states))
        assert best.q((9, 0), best.action((9, 0))) == pytest.approx(best.value((9, 0)), abs=1e-4)
    bm.save(best, path := tmp_path / "best")
    assert bm.load(path).to_frame().equals(best.to_frame())
    assert bm.solve(bm.load(path, problem=model).mdp).values == pytest.approx(best.values)
    with pytest.raises(bm.ModelError, match=r"start .* is worth -inf"):
        model.replace(start=(0, 0))


def test_a_final_value_may_be_infeasible_with_no_table():
    settings = {"horizon": 2, "final_values": lambda state: -math.inf if state.cake < 6 else 0}
    model, table = (cake(-9, store, **settings, start=(20, 0)) for store in (False, True))
    assert not model.stored
    assert bm.solve(model).stage_values == pytest.approx(bm.solve(table).stage_values)


def test_a_change_to_what_one_state_reads_is_noticed():
    prices = [1.0] * 500
    settings = {"states": range(500), "actions": [0], "store": False, "compile": False}
    best = bm.solve(bm.from_dynamics(lambda s, a, n: (s, prices[s]), **settings, discount=0.5))
    prices[7] = 2.0
    for read in lambda: best.q(7, 0), lambda: best.mdp.transitions:
        with pytest.raises(bm.ModelError, match="has changed"):
            read()


@pytest.mark.parametrize("penalty", [-1e12, -1e30])
def test_a_huge_penalty_costs_the_other_values_no_digits(penalty):
    best, truth = (
        bm.solve(cake(*each, discount=0.99)) for each in [(penalty, False), (-math.inf, True)]
    )
    free = np.isfinite(truth.values)
    assert best.values[free] == pytest.approx(truth.values[free], abs=2e-6)
    assert abs(best.value((0, 0)) - penalty / (1 - 0.99)) <= best.error_bound < 1e-8 * -penalty


def test_gains_that_differ_by_state_are_found_or_refused(monkeypatch):
    settings = {"states": range(3), "actions": [0], "average": True, "store": False}
    assert bm.solve(bm.from_dynamics(lambda s, a, n: (s, s), **settings)).gains == pytest.approx(
        [0, 1, 2]
    )
    monkeypatch.setattr(unstored, "MAX_TRANSITIONS", 0)
    with pytest.raises(bm.ConvergenceError, match="differ"):
        bm.solve(bm.from_dynamics(lambda s, a, n: (s, s), **settings))


def test_a_saved_solution_opens_without_its_code_and_goes_on_with_it(tmp_path, monkeypatch):
    best = bm.solve(model := random_model(2, discount=0.9))
    bm.save(best, path := tmp_path / "best.bellmark")
    for parts in {}, {"problem": model}:
        assert bm.load(path, **parts).q((3, 1), 2) == pytest.approx(best.q((3, 1), 2))
    monkeypatch.setattr(unstored, "SMALL", 0)
    bm.save(best, path)
    with pytest.raises(bm.ModelError, match="needs your problem"):
        bm.load(path).q((3, 1), 2)
    with pytest.raises(bm.ModelError, match="has changed"):
        bm.solve(bm.load(path, problem=random_model(4, discount=0.9)).mdp)
    assert bm.load(path).to_frame().equals(best.to_frame())
    assert bm.solve(bm.load(path, problem=model).mdp).values == pytest.approx(best.values)


def test_a_model_is_not_changed_by_what_its_code_reads_later():
    def step(state, action, noise):
        return state, price

    models = []
    for price in 1, 2:  # noqa: B007
        models.append(
            bm.from_dynamics(step, states=[0], actions=[0], discount=0.5, store=False, compile=True)
        )
    assert [bm.solve(each).q(0, 0) for each in models] == pytest.approx([2, 4])


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_ctrl_c_keeps_the_work_so_far_and_a_checkpoint_takes_it_up(
    objective, monkeypatch, tmp_path
):
    model, path, passes = random_model(2, **objective), tmp_path / "work", []
    whole, backup = bm.solve(model), BlockOperator.backup

    def counted(self, *arrays):
        passes.append(1)
        if len(passes) == 3:
            _thread.interrupt_main()
        return backup(self, *arrays)

    monkeypatch.setattr(BlockOperator, "backup", counted)
    with pytest.raises(bm.Interrupted) as caught:
        bm.solve(model, checkpoint=path)
    partial = caught.value.partial
    truth = bm.solve(model.table.replace(horizon=2)) if "horizon" in objective else whole
    assert abs(partial.start_value - truth.start_value) <= partial.error_bound + 1e-6
    assert bm.solve(model, checkpoint=path).start_value == pytest.approx(
        whole.start_value, abs=2e-6
    )
    done = len(passes)
    assert "horizon" not in objective or done == 6 + 1
    assert bm.solve(model, checkpoint=path).start_value == pytest.approx(
        whole.start_value, abs=2e-6
    )
    assert len(passes) == done
    with pytest.raises(bm.ModelError, match="other work"):
        bm.solve(random_model(4, **objective), checkpoint=path)


class Unreliable(Executor):
    """Loses every fourth task."""

    tasks = 0

    def submit(self, function, *arguments):
        future, self.tasks = Future(), self.tasks + 1
        if self.tasks % 4:
            future.set_result(function(*arguments))
        else:
            future.set_exception(ConnectionError("lost"))
        return future


def test_workers_give_identical_results_even_if_some_are_lost():
    from distributed import Client

    model = random_model(5, discount=0.95)
    alone = bm.solve(model)
    options = {"n_workers": 2, "processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with Client(**options, protocol="tcp://") as client:
        for executor in Unreliable(), client, client.scheduler.address:
            shared = bm.solve(model, executor=executor)
            np.testing.assert_array_equal(shared.values, alone.values)
            np.testing.assert_array_equal(shared.policy.table, alone.policy.table)
