"""A run says how good it is, and `learn` picks its own method."""

import importlib.util

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning.learner import Job
from bellmark.learning.running.choosing import choose


def bandit(means, noise=1.0, **settings):
    def step(state, arm, rng):
        return 0, means[arm] + noise * rng.standard_normal(), True

    return bm.from_simulator(lambda rng: 0, step, range(len(means)), discount=1, **settings)


def drawn(means):
    """The same as a model, whose noise is -1 or 1."""
    return bm.from_function(
        lambda _, arm: [(0.5, 0, means[arm] + noise, True) for noise in (-1, 1)],
        start=0,
        actions=range(len(means)),
        discount=1,
    )


def hidden(mdp):
    def step(state, action, rng):
        draw = rng.random()
        for chance, after, reward, ended in mdp.outcomes(state, action):  # noqa: B007
            if (draw := draw - chance) < 0:
                break
        return after, reward, ended

    start = mdp.states[int(mdp.start.argmax())]
    settings = {"discount": mdp.discount, "minimize": mdp.objective.minimize, "compile": False}
    return bm.from_simulator(lambda rng: start, step, mdp.actions, **settings)


@pytest.mark.parametrize(
    ("problem", "learner"),
    [
        (bm.problems.inventory(6, 2, average=True), bm.ModelBased()),  # judged by its own counts
        (drawn([0, 0.01, 0.02, 0.03, 0.04]), bm.QLearning(alpha=1)),  # it goes by its last draw
    ],
    ids=["counted", "explored"],
)
def test_the_bound_holds_and_half_of_it_does_not(problem, learner):
    runs = [bm.learn(problem, learner, steps=40_000, seed=s, points=1) for s in range(80)]
    gaps, bounds = np.array([(run.gap - 1e-9, run.gap_bound) for run in runs]).T
    assert np.mean(gaps <= bounds) >= 0.95
    assert np.mean(gaps <= bounds / 2) < 0.9


@pytest.mark.parametrize("settings", [{"discount": 0.9}, {"horizon": 4}], ids=["0.9", "4"])
@pytest.mark.parametrize("learner", [bm.ModelBased(), bm.QLearning()], ids=repr)
def test_the_bound_is_true_and_of_use(learner, settings):
    store = bm.problems.inventory(6, 2, **settings)
    runs = [bm.learn(store, learner, steps=40_000, seed=seed, points=1) for seed in range(4)]
    room = bm.evaluate(store, "random").gap
    assert all(run.gap <= run.gap_bound + 1e-9 < 0.3 * room for run in runs)
    assert runs[0].judging_steps == (0 if learner == bm.ModelBased() else 40_000)


def test_there_is_no_bound_while_a_far_reward_may_be_unseen():
    river = bm.problems.river_swim(40, discount=0.99)
    for steps in 300, 1000, 3000, 10_000:
        run = bm.learn(river, steps=steps, points=1)
        assert run.gap <= run.gap_bound
    assert bm.learn(river, steps=300).gap_bound == np.inf


def test_with_no_learner_it_counts_until_settled_and_repeats():
    store = bm.problems.inventory(6, 2, discount=0.9)
    run, again = bm.learn(store, seed=3), bm.learn(store, seed=3, points=1)
    assert (run.learner, run.settled, run.verdict[:8]) == (bm.ModelBased(), True, "Settled:")
    assert run.gap <= run.gap_bound <= 0.01 * bm.evaluate(store, "random").gap * 1.1
    assert (run.steps, run.gap_bound) == (again.steps, again.gap_bound)
    assert np.array_equal(run.values, again.values)
    assert bm.learn(store, steps=run.steps, seed=3, points=1).gap_bound == run.gap_bound


def test_a_run_that_cannot_settle_stops_at_its_cap_and_says_so(monkeypatch):
    monkeypatch.setattr("bellmark.learning.running.aim.PYTHON_CAP", 3000)
    run = bm.learn(bandit([0, 0.001], compile=False))
    assert (run.steps, run.settled) == (3000, False)
    assert run.verdict.startswith("Not settled at the cap of 3,000 steps")


def test_ruinous_random_play_does_not_settle_a_poor_policy():
    arms = drawn([0.0, 0.05, -1e9])
    runs = [bm.learn(arms, bm.QLearning(alpha=1), steps=200, seed=seed) for seed in range(6)]
    assert {(run.gap > 0, run.settled) for run in runs} == {(True, False), (False, True)}


def test_what_is_earned_is_not_the_opinion_of_the_table():
    machine = bm.problems.machine_replacement(30, discount=0.99)
    run = bm.learn(hidden(machine), bm.QLearning(alpha=0.1, epsilon=0.1), steps=1000)
    assert bm.evaluate(machine.replace(start=0), run).start_value in run.earned
    assert run.value(0) < 0.5 * run.earned.low
    assert not run.settled
    assert "costs far more than" in run.verdict
    shown = " ".join(str(bm.summarize(run)).split())
    assert run.verdict in shown
    assert f"{run.judging_steps:,} steps of judging" in shown


def test_the_verdict_names_a_policy_that_is_no_better_than_chance_or_still_improving():
    assert "random play" in bm.learn(bandit([0, 0], compile=False), steps=500).verdict
    grid = bm.problems.grid_4x3()
    verdicts = [bm.learn(grid, bm.QLearning(), steps=150, seed=s).verdict for s in range(8)]
    assert any("still improving" in each for each in verdicts)


def test_judging_takes_no_step_until_it_is_read_and_counts_those_it_takes():
    taken = []

    def step(state, arm, rng):
        taken.append(arm)
        return 0, arm + rng.random(), True

    arms = bm.from_simulator(lambda rng: 0, step, [0, 1], discount=1, compile=False)
    run = bm.learn(arms, bm.QLearning(), steps=1000)
    assert (len(taken), run.judging_steps) == (1000, 0)
    assert 1.5 in run.earned
    assert run.verdict
    assert len(taken) == 1000 + run.judging_steps
    longer = bm.learn(arms, run, steps=500)
    assert longer.q(0, 1) == bm.learn(arms, bm.QLearning(), steps=1500).q(0, 1)


@pytest.mark.parametrize("learner", [None, bm.QLearning()], ids=repr)
def test_tol_is_met_or_the_run_comes_with_the_error(learner):
    store = bm.problems.inventory(6, 2, discount=0.9)
    run = bm.learn(store, learner, tol=0.5, points=1)
    assert run.gap <= run.gap_bound <= 0.5
    with pytest.raises(bm.ConvergenceError, match="gap bound is") as caught:
        bm.learn(store, learner, tol=0.5, steps=200)
    assert caught.value.partial.steps == 200


def test_tol_needs_a_table_of_actions():
    with pytest.raises(bm.ModelError, match="Leave out tol"):
        bm.learn(bm.problems.random_walk(), bm.TD(), policy="random", tol=1)
    for budget in {"tol": 0}, {"seconds": -1}, {"seconds": "soon"}:
        with pytest.raises(bm.ModelError, match="must be"):
            bm.learn(bm.problems.grid_4x3(), **budget)


def test_seconds_end_a_run_that_can_then_go_on():
    grid = bm.problems.grid_4x3()
    run = bm.learn(grid, bm.QLearning(), seconds=0.05)
    assert run.stopped == "after 0.05 seconds"
    assert np.array_equal(run.values, bm.learn(grid, bm.QLearning(), steps=run.steps).values)
    assert bm.learn(grid, run, steps=10).steps == run.steps + 10


def test_a_verdict_is_saved_with_its_run_even_without_the_simulator(tmp_path):
    run = bm.learn(bandit([0, 1], compile=False), steps=2000)
    bm.save(run, tmp_path / "unjudged")
    assert "Verdict" not in str(bm.summarize(bm.load(tmp_path / "unjudged")))
    verdict = run.verdict
    assert bm.load(tmp_path / "unjudged", problem=run.problem).verdict == verdict
    bm.save(run, tmp_path / "judged")
    loaded = bm.load(tmp_path / "judged")
    assert (loaded.verdict, loaded.earned, loaded.choice) == (verdict, run.earned, run.choice)
    bm.report(loaded, tmp_path / "run.html")
    assert verdict in (tmp_path / "run.html").read_text()


def test_a_finished_checkpoint_of_a_default_run_is_not_run_further(tmp_path):
    forest = bm.problems.forest()
    first, again = (bm.learn(forest, checkpoint=tmp_path / "work") for _ in range(2))
    assert (again.steps, again.gap_bound) == (first.steps, first.gap_bound)


def test_a_log_has_no_verdict_but_advice():
    run = bm.learn(bm.simulate(bm.problems.forest(), steps=500))
    assert (run.steps, run.earned, run.gap_bound, run.settled) == (500, None, np.inf, False)
    assert "recommend" in run.verdict


def wanderer(move, start, **settings):
    def step(state, action, rng):
        return move(state, rng), 0.0, False

    return bm.from_simulator(lambda rng: start, step, [0, 1], discount=0.9, **settings)


@pytest.mark.parametrize(
    ("problem", "kind"),
    [
        (wanderer(lambda s, rng: s + rng.normal(), 0.0), "Sarsa"),
        (wanderer(lambda s, rng: max(s + rng.normal() - 0.3, 0.0), 0.0), "Sarsa"),
        (wanderer(lambda s, rng: tuple(rng.integers(50, size=6).tolist()), (0,) * 6), "Sarsa"),
        (wanderer(lambda s, rng: tuple(rng.integers(70, size=2).tolist()), (0, 0)), "ModelBased"),
        (wanderer(lambda s, rng: int(rng.integers(300)) / 7, 0.0), "ModelBased"),
        (wanderer(lambda s, rng: (s[0] + 1, "day"), (0, "day"), max_steps=50), "ModelBased"),
    ],
)
def test_states_that_recur_are_counted_and_others_are_not(problem, kind, monkeypatch):
    found = importlib.util.find_spec
    monkeypatch.setattr("importlib.util.find_spec", lambda n, *a: n != "jax" and found(n, *a))
    learner, why = choose(problem, Job(0, 1, 1), 10**6)
    assert type(learner).__name__ == kind, why


def test_explaining_needs_updates():
    assert bm.learn(bm.problems.grid_4x3(), steps=5, explain=True).learner == bm.QLearning()


@pytest.mark.parametrize("settings", [{"discount": 0.9}, {"average": True}], ids=["0.9", "mean"])
def test_counts_allow_for_the_time_that_steps_take(settings):
    def outcomes(state, job):
        if job == "long":  # it pays more for each step, and less for each day
            return [(0.5, 0, (5, 1)), (0.5, 0, (5, 9))]
        return [(0.5, 0, (1, 1)), (0.5, 0, (3, 1))]

    shop = bm.from_function(
        outcomes, start=0, actions=["long", "short"], measures=["days"], duration="days", **settings
    )
    run, best = bm.learn(shop, steps=20_000, points=1), bm.solve(shop)
    assert (run.action(0), run.gap_bound < 0.02 * best.start_value) == ("short", True)
    worth = run.gain or run.q(0, "long")
    assert worth == pytest.approx(best.gain or best.q(0, "long"), rel=0.02)


@pytest.mark.parametrize("discount", [1, 0.99])
def test_the_last_step_before_a_time_limit_does_not_count_for_ever(discount):
    def step(state, action, rng):
        day, saved = state  # saving costs 1 a day, and the whole term pays back 0.5
        return (day + 1, saved + action), 2 - action + 0.5 * saved * (day == 3), False, day == 3

    term = bm.from_simulator(lambda rng: (0, 0), step, [0, 1], discount=discount, compile=False)
    run = bm.learn(term, steps=40_000)
    assert (run.action((0, 0)), run.settled) == (0, True)
    assert run.value((0, 0)) == pytest.approx(run.earned.estimate)


def test_a_forbidden_action_does_not_stop_the_choice_of_a_learner():
    run = bm.learn(bandit([0, 1, -np.inf], compile=False), steps=3000)
    assert (run.action(0), run.settled) == (1, True)


def test_a_disaster_that_comes_only_late_in_the_episodes_widens_the_interval():
    def step(state, action, rng):
        return 0, -20_000.0 if rng.random() < 2e-4 else 10.0, False

    uninsured = bm.from_simulator(lambda rng: 0, step, [0], discount=0.95, compile=False)
    for seed in range(4):
        found = bm.evaluate(uninsured, "random", episodes=20, seed=seed)
        assert (10 - 2e-4 * 20_010) / 0.05 in found.interval


def test_a_noisy_value_is_played_for_longer_and_shown_with_its_range():
    def step(state, action, rng):
        return 0, action + 10 * rng.random() - 5, False

    noisy = bm.from_simulator(lambda rng: 0, step, [0, 1], discount=0.9, compile=False)
    run = bm.learn(noisy, steps=100_000, points=1)
    assert run.earnings().evaluation.episodes == 100  # the first look takes 50
    assert 10 in run.earned
    assert f"({run.earned.low:.4g} to {run.earned.high:.4g})" in run.verdict


def test_counts_that_new_episodes_belie_do_not_settle_a_run():
    day = [0]  # the state leaves it out

    def reset(rng):
        day[0] = 0
        return 0

    def step(state, action, rng):
        day[0] += 1
        return 0, (action + 0.1 * rng.random()) * min(day[0], 40), False

    run = bm.learn(bm.from_simulator(reset, step, [0, 1], discount=0.8), steps=20_000, points=1)
    assert run.gap_bound < 0.01 * run.value(0)
    assert not run.settled
    assert "the state seems to leave out something" in run.verdict


def test_a_policy_that_is_known_to_be_poor_is_told_what_it_loses():
    run = bm.learn(
        bandit([0, 1, 2], 0.01, compile=False),
        bm.QLearning(alpha=1),
        steps=2000,
        policy=lambda _: 0,
    )
    run.earnings(episodes=100)
    assert run.action(0) == 0
    assert "does worse than random play" in run.verdict
    assert "loses about 2 (at most 2" in run.verdict


def test_values_that_differ_only_by_rounding_raise_no_doubt():
    flat = bm.from_simulator(
        lambda rng: 0, lambda *_: (0, 1.0, False), [0, 1], discount=0.9, compile=False
    )
    (run := bm.learn(flat, steps=500, points=1)).earnings(episodes=2)
    assert "values claim" not in run.verdict


@pytest.mark.parametrize("labels", [[2, 1], ["two", "one"], [(2, "a"), (1, "b")]])
def test_a_run_on_a_simulator_with_a_horizon_shows_the_later_stages(labels):
    def step(state, action, rng):
        return labels[1], action, False

    sale = bm.from_simulator(lambda rng: labels[0], step, [0, 1], horizon=3, compile=False)
    run = bm.learn(sale, steps=300)
    assert run.charts()[0].values.tolist() == [3, 2, 1]
    run.earnings(episodes=2)  # so that the summary need not play thousands
    assert run.describe().tables[""]["value"].tolist() == [3, 2, 1]
