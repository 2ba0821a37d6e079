"""Models and policies that depend on the stage, against backward induction by hand."""

from functools import cache, partial
from itertools import product

import numpy as np
import polars as pl
import pytest
from terms.naive_terms import ACTIONS, NAMES, OUTCOMES, STATES, all_of, listed, random_rules, worth

import bellmark as bm

HORIZON = 5
FINAL = [3.0, -1.0, 0.5, 2.0]


def offered(state, stage):
    """Some actions come and go, and one state is terminal at one stage."""
    return [] if (state, stage) == (2, 3) else [1] if (state + stage) % 3 == 0 else [0, 1]


def by_hand(rules, discount, sign=1, actions=offered):
    @cache
    def q(state, action, stage):
        rows = listed(rules[stage, state, action])
        return sum(
            p * (paid[0] + (not ends) * discount * value(to, stage + 1))
            for p, to, paid, ends in rows
        )

    def value(state, stage):
        if stage == HORIZON:
            return FINAL[state]
        return sign * max((sign * q(state, a, stage) for a in actions(state, stage)), default=0)

    return value, q


def outcome(rules, stage, state, action, noise):
    _, to, reward, lost, days, ends = rules[stage][state][action][noise]
    return int(to), (reward, lost, days), bool(ends)


def from_function(rules, actions=offered, **settings):
    def outcomes(state, action, stage):
        for noise in range(OUTCOMES):
            yield (
                rules[stage, state, action, noise, 0],
                *outcome(rules, stage, state, action, noise),
            )

    return bm.from_function(outcomes, actions=actions, states=range(STATES), **settings)


def from_dynamics(rules, **settings):
    def step(stage, state, action, noise):
        return outcome(rules, stage, state, action, noise)

    def chance(state, action, noise, *, stage):
        return rules[stage, state, action, noise, 0]

    given = {"states": range(STATES), "noise": list(range(OUTCOMES)), "chance": chance}
    return bm.from_dynamics(step, actions=offered, **given, **settings)


def rows_of(rules):
    rows = [
        (stage + 1, state, action, *row)
        for stage, state in product(range(HORIZON), range(STATES))
        for action in offered(state, stage)
        for row in rules[stage, state, action].tolist()
    ]
    headers = ["stage", "state", "action", "probability", "next_state", "reward", *NAMES, "done"]
    frame = pl.DataFrame(rows, headers, orient="row").cast({"next_state": int, "done": bool})
    return frame.with_columns(
        done=pl.col("done") | (pl.col("stage") == 3) & (pl.col("next_state") == 2)
    )


def from_table(rules, **settings):
    return bm.from_table(rows_of(rules), **settings)


BUILDERS = {
    "function": from_function,
    "compiled function": partial(from_function, compile=True),
    "dynamics": from_dynamics,
    "compiled dynamics": partial(from_dynamics, compile=True),
    "table": from_table,
}
SETTINGS = {
    "horizon": HORIZON,
    "discount": 0.9,
    "start": 0,
    "measures": NAMES,
    "final_values": FINAL,
}


@pytest.mark.parametrize("builder", BUILDERS)
def test_every_builder_gives_the_values_found_by_hand(builder):
    for seed, sign in [(0, 1), (1, -1)][: 1 if "compiled" in builder else 2]:
        rules = random_rules(seed, 0.1, HORIZON)
        model = BUILDERS[builder](rules, **SETTINGS, minimize=sign < 0)
        best, (value, q) = bm.solve(model), by_hand(rules, 0.9, sign)
        assert (list(model.states), model.compiled) == ([0, 1, 2, 3], "compiled" in builder)
        for state, stage in product(range(STATES), range(HORIZON)):
            if (builder, state, stage) != ("table", 2, 3):  # of which the table says nothing
                assert best.value(state, stage) == pytest.approx(value(state, stage))
            assert sorted(model.actions(state, stage)) == offered(state, stage)
            assert best.action(state, stage) in (offered(state, stage) or [None])
            for action in offered(state, stage):
                assert best.q(state, action, stage) == pytest.approx(q(state, action, stage))
        assert all_of(bm.evaluate(model, best)) == pytest.approx(all_of(best))
        assert bm.lookahead(model, 0, HORIZON).value == pytest.approx(value(0, 0))
        flipped = bm.solve(model.replace(minimize=sign > 0)).start_value
        assert flipped == pytest.approx(by_hand(rules, 0.9, -sign)[0](0, 0))


def test_arrays_may_be_functions_of_the_stage():
    P, R = np.array([[[0.5, 0.5, 0]] * 3, [[0, 0, 1]] * 3]), np.array([[1, 0], [2, 0], [0, 9.0]])
    model = bm.from_arrays(
        lambda stage: P[::-1] if stage == 0 else P,
        lambda stage: R * (stage + 1),
        measures={"lost": np.ones(3)},
        actions=["a", "b"],
        horizon=2,
        start=0,
    )
    assert all_of(best := bm.solve(model)) == [1 + 18, 2]
    assert [best.action(0, 0), best.action(2, 1)] == ["a", "b"]


@pytest.mark.parametrize("time", [{}, {"duration": "days"}], ids=["steps", "days"])
def test_a_policy_function_is_given_the_stage(time):
    rules, objective = random_rules(2, 0.1, HORIZON), {"horizon": HORIZON, "discount": 0.9, **time}
    shares = np.random.default_rng(0).dirichlet([1, 1], (HORIZON, STATES))
    model = from_function(rules, range(ACTIONS), start=0, measures=NAMES, **objective)

    def policy(state, stage):
        return dict(enumerate(shares[stage, state]))

    right = worth(rules, shares, **objective)[0]
    for form in policy, bm.Policy(policy), bm.Policy({}).with_fallback(policy):
        assert all_of(bm.evaluate(model, form)) == pytest.approx(right)
    log = bm.simulate(model, policy, episodes=20_000)
    stage = np.arange(len(log)) - log.first_row[log.episode]
    time_before = np.cumsum(log.durations) - log.durations
    weight = 0.9 ** (time_before - time_before[np.arange(len(log)) - stage])
    returns, chain = np.bincount(log.episode, weight * log.reward), bm.markov_chain(model, policy)
    assert returns.mean() == pytest.approx(right[0], abs=4 * chain.start_std / 20_000**0.5)
    assert returns.std() == pytest.approx(chain.start_std, rel=0.03)
    assert len(log) / 20_000 == pytest.approx(chain.start_steps, rel=0.02)


def test_a_stage_needs_a_horizon_unless_it_has_a_default_or_is_the_state():
    def decay(stage, action):
        return [(1, min(stage + 1, 2), stage)]

    assert not bm.from_function(decay, actions=[0], start=0, horizon=3).staged
    fixed = partial(lambda state, action, stage: [(1, 0, stage)], stage=7)
    assert bm.solve(bm.from_function(fixed, actions=[0], start=0, horizon=2)).start_value == 14
    assert bm.evaluate(bm.problems.forest(), lambda state, stage=0: "wait").exact
    with pytest.raises(bm.ModelError, match=r"takes a stage.*horizon="):
        bm.evaluate(bm.problems.forest(), lambda state, stage: "wait")
    with pytest.raises(bm.ModelError, match=r"takes a stage.*horizon="):
        from_function(random_rules(0, 0, HORIZON), measures=NAMES, discount=0.9)
    with pytest.raises(bm.ModelError, match="Build it again"):
        from_function(random_rules(0, 0, HORIZON), **SETTINGS).replace(horizon=9)


def tosses(heads, action, stage):
    """A coin of unknown bias. The chance passes 1 for more heads than tosses."""
    chance = (heads + 1) / (stage + 2)
    return [(chance, heads + 1, 0), (1 - chance, heads, 0)]


def test_code_is_not_relied_on_where_it_cannot_be_reached(tmp_path):
    model = bm.from_function(tosses, actions=[0], start=0, horizon=6, final_values=lambda x: x * x)
    bm.export(model, tmp_path / "coin.json")
    for each in model, bm.from_table(tmp_path / "coin.json"):
        best = bm.solve(each)
        assert best.start_value == pytest.approx(np.mean(np.arange(7) ** 2))  # all are as likely
        assert np.isnan(best.value(3, 1))
        assert best.action(3, 1) is None
    with pytest.raises(bm.ModelError, match="does not have the state 3 at stage 0"):
        model.replace(start=3)


def test_the_secretary_is_hired_with_the_published_chance():
    def outcomes(leading, action, stage):
        if action == "hire":
            return [(1, "over", leading * (stage + 1) / 10, True)]
        return [(1 / (stage + 2), True, 0), (1 - 1 / (stage + 2), False, 0)]

    best = bm.solve(bm.from_function(outcomes, actions=["pass", "hire"], start=True, horizon=10))
    assert best.start_value == pytest.approx(0.3 * sum(1 / k for k in range(3, 10)))
    assert [best.action(True, stage) for stage in range(5)] == ["pass"] * 3 + ["hire"] * 2
    assert best.value("over", 4) == 0


def test_states_with_names_keep_them():
    def outcomes(shop, order, stage):
        return [(1, {"stock": min(shop["stock"] + order, 2), "open": True}, stage * shop["stock"])]

    start = {"stock": 0, "open": False}
    model = bm.from_function(outcomes, actions=[0, 1], start=start, horizon=3)
    assert (model.state_names, bm.solve(model).start_value) == (("open", "stock"), 5)
    lagged = bm.from_k_markov(
        lambda past, a, stage: [(1, a, stage * past[0])], 2, actions=[0, 1], start=(0, 0), horizon=4
    )
    assert bm.solve(lagged).start_value == 2 + 3


@pytest.mark.parametrize("suffix", ["json", "csv", "bm"])
def test_a_staged_model_is_saved_and_exported(suffix, tmp_path):
    model, path = from_function(random_rules(3, 0.1, HORIZON), **SETTINGS), tmp_path / f"m.{suffix}"
    if suffix == "bm":
        bm.save(bm.solve(model), path)
        again = bm.load(path).mdp
    else:
        bm.export(model, path)
        again = bm.from_table(path, **({} if suffix == "json" else SETTINGS))
    assert all_of(bm.solve(again)) == pytest.approx(all_of(bm.solve(model)))


def test_a_policy_with_no_action_at_some_stage_reads_back(tmp_path):
    best = bm.solve(from_function(random_rules(3, 0.1, HORIZON), **SETTINGS))
    for written in best, best.policy:
        bm.export(written, tmp_path / "policy.csv")
        policy = bm.read_policy(tmp_path / "policy.csv")
        assert policy.action(2, 3) is None
        assert bm.evaluate(best.mdp, policy).gap == pytest.approx(0, abs=1e-12)
    typed = bm.read_policy(best.policy.to_frame().drop_nulls(), best.mdp)
    assert bm.evaluate(best.mdp, typed).gap == pytest.approx(0, abs=1e-12)


def test_a_tables_row_with_no_stage_holds_at_every_stage():
    rows = {"week": [None, 1, 2, 3], "state": "s", "action": ["keep", "sell", "sell", "sell"]}
    rows |= {"next_state": ["s", "sold", "sold", "sold"], "probability": 1, "reward": [1, 2, 9, 3]}
    best = bm.solve(bm.from_table(pl.DataFrame(rows), columns={"stage": "week"}))
    assert (best.start_value, best.mdp.objective.horizon, best.value("sold", 1)) == (10, 3, 0)


def test_faults_in_stages_are_named():
    rules = random_rules(0, 0.1, HORIZON)
    rows = rows_of(rules)
    for frame, settings, said in [
        (rows, {"discount": 0.9}, "counts 5 stages.*horizon=5"),
        (rows.filter(pl.col("stage") != 2), {}, "none left out"),
        (rows.with_columns(done=False), {}, "next state 2 has no actions at the next stage"),
        (rows[1:], {}, "action 1 at stage 0.*sum to"),
    ]:
        with pytest.raises(bm.ModelError, match=said):
            bm.from_table(frame, **settings)
    with pytest.raises(bm.ModelError, match="not available in state 0 at stage 0"):
        bm.evaluate(from_function(rules, **SETTINGS), lambda state: 0)
    rules[2, 1, 0, 0, 0] += 0.5
    with pytest.raises(bm.ModelError, match="state 1 at stage 2, action 0, the probabilities sum"):
        from_function(rules, lambda state: [0, 1], **SETTINGS)


def test_a_stage_column_that_follows_from_the_state_changes_nothing():
    rows = {
        "stage": ["early", "late"],
        "state": ["a", "b"],
        "action": "go",
        "next_state": ["b", "a"],
    }
    model = bm.from_table(pl.DataFrame(rows | {"probability": 1, "reward": [1, 3]}), average=True)
    assert bm.solve(model).gain == pytest.approx(2)


@pytest.mark.parametrize("actions", [offered, lambda state, stage: [0, 1]], ids=["vary", "same"])
def test_learning_and_simulating_keep_to_each_stage(actions):
    rules = random_rules(4, 0.1, HORIZON)
    rules[..., 2] -= 6  # so that an action which was never on offer would look the best
    model = from_function(rules, actions, **SETTINGS)
    for seed in range(8):  # each meets some states at only some stages
        assert bm.evaluate(model, bm.learn(model, bm.QLearning(), steps=25, seed=seed)).exact
    run, log = bm.learn(model, bm.QLearning(), steps=40_000), bm.simulate(model, episodes=300)
    assert bm.evaluate(model, run).gap < 0.1
    assert bm.evaluate(model, "random").gap > 1
    stages = np.arange(len(log)) - log.first_row[log.episode]
    for stage, (state, action) in zip(
        stages, log.to_frame()["state", "action"].rows(), strict=True
    ):
        assert action in actions(state, stage)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_a_simulator_is_given_the_stage(compile):
    def step(stock, order, rng, stage):
        return order, (1, 5, 2)[stage] * stock - 3 * order, False

    shop = bm.from_simulator(lambda rng: 0, step, [0, 1], horizon=3, compile=compile)
    run = bm.learn(shop, bm.QLearning(), steps=3000)
    assert [run.action(0, 0), run.action(1, 1), run.action(0, 2)] == [1, 0, 0]
    assert bm.evaluate(shop, lambda stock, stage: int(stage == 0)).start_value == 2


def test_the_plot_has_the_stage_against_the_state(tmp_path):
    best = bm.solve(from_function(random_rules(3, 0.1, HORIZON), **SETTINGS))
    view = best.across_stages()
    for (stage, state), value, action in zip(
        view.choices.states, view.values, view.actions, strict=True
    ):
        own = None if action < 0 else view.choices.actions[action]
        assert (value, own) == (best.value(state, stage), best.action(state, stage))
    queues = bm.solve(bm.problems.tandem_queue(3, horizon=4))
    for ax, labels in [
        (bm.plot.policy(best), ("stage", "state")),
        (bm.plot.values(queues, x="first", y="stage"), ("first", "stage")),
        (bm.plot.policy(best, stage=2), ("state", "action")),
    ]:
        assert (ax.get_xlabel(), ax.get_ylabel()) == labels
    bm.report(best, tmp_path / "report.html")
