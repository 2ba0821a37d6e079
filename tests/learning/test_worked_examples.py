import polars as pl
import pytest

import bellmark as bm


def log_of(*episodes, **settings):
    rows = [
        (number, state, action, after, float(reward), after == "x")
        for number, episode in enumerate(episodes)
        for state, action, after, reward in map(str.split, episode.split(","))
    ]
    names = ["episode", "state", "action", "next_state", "reward", "terminated"]
    return bm.from_log(pl.DataFrame(rows, names, orient="row"), **settings or {"discount": 1})


FOUR = [
    *["B east C -1, C east D -1, D exit x 10"] * 2,
    "E north C -1, C east D -1, D exit x 10",
    "E north C -1, C east A -1, A exit x -10",
]


@pytest.mark.parametrize("first_visit", [True, False])
def test_direct_evaluation_of_four_episodes(first_visit):
    run = bm.learn(log_of(*FOUR), bm.DirectEvaluation(first_visit=first_visit))
    assert [run.value(state) for state in "ABCDE"] == pytest.approx([-10, 8, 4, 10, -2])
    assert run.policy.probabilities("C") == {"east": 1}


def test_two_steps_of_td_with_their_numbers():
    log = log_of("B east C -2, C east D -2")
    run = bm.learn(log, bm.TD(alpha=0.5, initial={"D": 8}), explain=True)
    assert [run.value(state) for state in "BCD"] == [-1, 3, 8]
    assert list(map(str, run.trace[:2])) == [
        "V(B) ← 0 + 0.5·(−2 + 1·0 − 0) = −1",
        "V(C) ← 0 + 0.5·(−2 + 1·8 − 0) = 3",
    ]


TYPED = [
    *[[("B", "east", "C", -1), ("C", "east", "D", -1), ("D", "exit", "x", 10)]] * 2,
    [("E", "north", "C", -1), ("C", "east", "D", -1), ("D", "exit", "x", 10)],
    [("E", "north", "C", -1), ("C", "east", "A", -1), ("A", "exit", "x", -10)],
]


@pytest.mark.parametrize("ends", [None, "truncated"])
def test_typed_episodes_give_the_textbook_values(ends):
    run = bm.learn(bm.from_log(TYPED, discount=1, ends=ends), bm.DirectEvaluation())
    assert [run.value(state) for state in "ABCDE"] == pytest.approx([-10, 8, 4, 10, -2])


def test_typed_episodes_end_where_several_stop_or_none_follows():
    assert bm.solve(bm.estimate(bm.from_log(TYPED, discount=1))).value("C") == pytest.approx(4)
    for steps, ended in [
        ([((1, 1), "up", (1, 2), 0), ((1, 2), "up", None, 1)], [False, True]),
        ([[("a", "go", "b", 0), ("b", "go", "c", 1)]], [False, False]),
        ([[("a", "go", "a", 0, True)], [("a", "go", "a", 0)]], [True, False]),
    ]:
        assert bm.from_log(steps, discount=0.9).terminated.tolist() == ended


@pytest.mark.parametrize("steps", [[(0, 1, -1, 1), (1, 1, -1, 2)], [(0, 1, 1), (1, 1, 2)]])
def test_typed_steps_in_another_form_are_refused(steps):
    with pytest.raises(bm.ModelError, match=r"as \(state, action, next_state, reward\)"):
        bm.from_log([steps], discount=1)


@pytest.mark.parametrize("given", [{"k": 6}, {"f": lambda u, n: u + 6 / n}])
def test_explain_shows_the_exploration_function(given):
    loop = bm.from_function(lambda s, a: [(1, s, 2)], start="s", actions=["go"], discount=0.5)
    learner = bm.QLearning(alpha=0.5, exploration=bm.ExplorationFunction(**given))
    assert [update.note for update in bm.learn(loop, learner, steps=2, explain=True).trace] == [
        "u ← 0 + 0.5·(2 + 0.5·6 − 0) = 2.5, f(2.5, 2) = 5.5",
        "u ← 2.5 + 0.5·(2 + 0.5·5.5 − 2.5) = 3.625, f(3.625, 3) = 5.625",
    ]


def test_a_trace_is_a_frame():
    run = bm.learn(bm.from_log(TYPED, discount=1), bm.QLearning(alpha=0.5), explain=3)
    rows = run.trace.to_frame().select("step", "state", "action", "reward", "new").rows()
    assert rows == [(1, "B", "east", -1, -0.5), (2, "C", "east", -1, -0.5), (3, "D", "exit", 10, 5)]
    assert bm.learn(run.problem, run.learner).trace.to_frame().is_empty()


def test_first_and_every_visit_differ_on_a_loop():
    log = log_of("A go A 1, A go A 1, A go x 1")
    values = [bm.learn(log, bm.DirectEvaluation(first_visit=f)).value("A") for f in (True, False)]
    assert values == pytest.approx([3, 2])


def test_sarsa_on_a_log_follows_the_logged_action_and_q_learning_the_best():
    log = log_of("B good x 8", "B bad x 2", "A go B 0, B bad x 2")
    assert bm.learn(log, bm.Sarsa(alpha=1)).q("A", "go") == 2
    assert bm.learn(log, bm.QLearning(alpha=1)).q("A", "go") == 8
    assert bm.learn(log, bm.ExpectedSarsa(alpha=1, epsilon=0.5)).q("A", "go") == 6.5


def test_a_log_can_be_replayed_many_times():
    run = bm.learn(log_of(*FOUR), bm.TD(alpha=bm.InverseVisits()), episodes=40_000)
    assert (run.steps, run.value("B")) == (120_000, pytest.approx(3, abs=0.05))


def test_more_data_gives_the_result_of_the_whole_log():
    first = bm.learn(log_of(*FOUR[:2]), bm.TD(alpha=0.5))
    continued, whole = bm.learn(log_of(*FOUR[2:]), first), bm.learn(log_of(*FOUR), first.learner)
    assert [continued.value(s) for s in "ABCDE"] == [whole.value(s) for s in "ABCDE"]


def test_a_last_row_with_no_next_state_is_not_an_ending():
    rows = pl.DataFrame(
        {"episode": [e // 3 for e in range(3000)], "state": "s", "action": "a", "reward": 1}
    )
    assert bm.learn(bm.from_log(rows, discount=0.9), bm.TD(alpha=0.5)).value("s") == pytest.approx(
        10
    )


def test_a_horizon_cuts_the_episodes_of_a_log():
    run = bm.learn(log_of(*FOUR, horizon=2), bm.TD(alpha=1))
    assert (run.value("B"), run.value("C", stage=1), run.steps) == (-2, -1, 8)
