"""Models listed from a function of the user's own labels."""

import itertools
import random

import numpy as np
import pytest

import bellmark as bm


def build(outcomes, **settings):
    return bm.from_function(outcomes, **{"start": 0, "actions": ["go"], "discount": 0.9} | settings)


def test_only_reachable_states_are_listed():
    def outcomes(state, action):
        yield 1, (state + 2) % 6, 1
        yield 0, "impossible", 0

    mdp = build(outcomes)
    assert mdp.states == (0, 2, 4)
    assert mdp.outcomes(4, "go") == ((1, 0, 1, False),)
    assert build(outcomes, states=[5, 3]).states == (5, 3, 0, 1, 2, 4)


def test_numpy_numbers_in_labels_become_plain_ones():
    mdp = build(lambda s, a: [(1, ((s[0] + a) % 2,), 0)], start=(0,), actions=np.arange(2))
    assert repr((mdp.states, mdp.actions((0,)))) == "(((0,), (1,)), (0, 1))"


def test_the_start_may_be_a_lottery():
    mdp = build(lambda s, a: [(1, 0, 0)], states=[7], start={1: 0.25, 2: 0.75})
    assert dict(zip(mdp.states, mdp.start, strict=True)) == {7: 0, 1: 0.25, 2: 0.75, 0: 0}


def test_an_unavailable_action_leads_nowhere():
    mdp = build(lambda s, a: [(1, s + a, 0 if s + a < 2 else -float("inf"))], actions=[0, 1])
    assert (mdp.states, mdp.actions(1)) == ((0, 1), (0,))


def test_a_state_reached_only_by_terminating_is_terminal():
    def outcomes(state, action):
        assert state is not None
        return [(0.5, 1, 1, True), (0.5, 1, 0)] if state == 0 else [(1, None, 10, True)]

    mdp = build(outcomes)
    assert (mdp.actions(None), mdp.actions(1)) == ((), ("go",))
    assert bm.solve(mdp).value(0) == pytest.approx(0.5 + 0.5 * 0.9 * 10)


def test_outcomes_keep_their_places_across_batches():
    mdp = build(lambda s, a: [(0.5, (s + 1) % 40_000, s), (0.5, "end", -s, True)])
    assert mdp.outcomes(39_999, "go") == ((0.5, 0, 39_999, False), (0.5, "end", -39_999, True))


@pytest.mark.parametrize(
    ("outcomes", "settings", "message"),
    [
        (lambda s, a: [(1, s + 1, 0)], {"max_states": 100}, "max_states=100"),
        (lambda s, a: itertools.repeat((0, s, 0)), {}, "1,000,000 outcomes"),
        (lambda s, a: [(1, s, 0)], {"actions": range(10**10)}, "1,000,000 actions"),
        (lambda s, a: [(1, s, 0)], {"actions": lambda s: range(10**10)}, "1,000,000 actions"),
        (lambda s, a: [(0.9, s, 0)], {}, "state 0, action 'go', the probabilities sum to 0.9"),
        (lambda s, a: [(1, s)], {}, r"state 0, action 'go', the outcome \(1, 0\)"),
        (lambda s, a: (1, s, 0), {}, "must yield"),
        (lambda s, a: None, {}, "must yield"),
        (lambda s, a: [(1, [s], 0)], {}, "hashable"),
        (lambda s, a: [("worn", 1, 0)], {}, "the probability is 'worn'"),
        (lambda s, a: [(1, (float("nan"), 1), 0)], {}, "holds a NaN"),
        (lambda s, a: [(1, s, None)], {}, "state 0, action 'go', the reward"),
        (lambda s, a: [(1, s, 0)], {"actions": ["go", "go"]}, "repeated"),
        (lambda s, a: [(1, s, 0)], {"actions": lambda s: [[1]]}, "action is not hashable"),
        (lambda s, a: [(1, s, 0)], {"actions": lambda s: 3}, "must give a list of actions"),
        (lambda s, a: [(1, s, 0)], {"actions": 3}, "actions must be a list"),
        (lambda s, a: [(1, s, 0)], {"start": None}, "Give start="),
        (lambda s, a: [(1, s, 0)], {"start": [0, 1]}, "Use a tuple"),
        (lambda s, a: [(1, s, 0)], {"discount": None}, "objective is missing"),
    ],
)
def test_bad_input_names_the_place_and_the_remedy(outcomes, settings, message):
    with pytest.raises(bm.ModelError, match=message):
        build(outcomes, **settings)


def test_an_error_in_the_users_function_is_theirs_with_the_place_added():
    with pytest.raises(ZeroDivisionError) as caught:
        build(lambda state, action: [(1, 1, 1 / (1 - state))])
    assert caught.value.__notes__ == ["While listing the outcomes of state 1, action 'go'."]


def test_a_process_that_remembers_two_states_becomes_a_model_over_pairs():
    def outcomes(history, guess):
        following = (history[-1] + history[0]) % 3
        yield 1, following, guess == following

    mdp = bm.from_k_markov(outcomes, 2, start=(1,), actions=range(3), average=True)
    assert mdp.states[:4] == ((1,), (1, 2), (2, 0), (0, 2))
    assert bm.solve(mdp).gain == pytest.approx(1)
    with pytest.raises(bm.ModelError, match="tuple of 1 to 2 states"):
        bm.from_k_markov(outcomes, 2, start=1, actions=range(3), average=True)


@pytest.mark.parametrize(
    ("outcome", "actions", "message"),
    [
        ((1, 0, 0), lambda state: "run", "actions gave 'run'"),
        ((1, 0, 0), lambda state: None, "actions gave None"),
        ((1, 0, False, 5.0), ["run"], "terminated must be True or False"),
    ],
)
def test_slips_are_not_read_as_something_else(outcome, actions, message):
    with pytest.raises(bm.ModelError, match=message):
        bm.from_function(lambda s, a: [outcome], start=0, actions=actions, discount=0.5)


@pytest.mark.parametrize("actions", [set("edcba"), lambda state: set("edcba")])
def test_a_set_of_actions_has_the_same_order_in_every_process(actions):
    mdp = bm.from_function(lambda s, a: [(1, 0, 0)], start=0, actions=actions, discount=0.5)
    assert mdp.actions(0) == tuple("abcde")


def with_actions(actions):
    return [
        lambda: bm.from_function(lambda s, a: [(1, 0, 1)], start=0, actions=actions, discount=0.5),
        lambda: bm.from_simulator(
            lambda rng: 0, lambda s, a, rng: (0, 1, 0), actions, discount=0.5
        ),
    ]


@pytest.mark.parametrize(
    "actions", [{0: ["a"], 1: ["b", "c"]}, {0: (0, 1), 1: (0, 1)}, {0: {"a": 1}, 1: {}}]
)
def test_the_states_of_a_mapping_are_not_taken_for_actions(actions):
    for build in with_actions(actions):
        with pytest.raises(bm.ModelError, match=r"lambda state: actions\[state\]"):
            build()


@pytest.mark.parametrize("actions", [{"up": (0, 1), "on": (1, 0)}, {"up": 1, "on": -1}])
def test_a_mapping_of_moves_offers_its_keys(actions):
    assert [build().actions(0) for build in with_actions(actions)] == [("up", "on")] * 2


def test_a_count_is_no_list_of_states():
    with pytest.raises(bm.ModelError, match="states must list"):
        bm.from_function(lambda s, a: [(1, 0, 1)], states=3, actions=[0], discount=0.5)


def shop(state, order):
    stock, mood = state
    for demand in range(stock + 3):
        chance = 1 / (stock + 3)
        if demand > stock + 1 and mood == "cross":
            yield chance, "closed", -5, True
        else:
            left = max(stock - demand, 0)
            yield chance, (left + order, "cross" if demand > stock else "calm"), demand - 0.5 * left
    yield 0.0, (-1, "never"), 0


def overflowing(state, action):
    big = state**4 * state**4 * state**4  # too large for the machine from 39 on
    return [(0.5, min(state + 1, 45), big % 7), (0.5, state // 2, -float("inf") if action else 1)]


def as_dicts(state, action):
    return [(1, {**state, "wear": min(state["wear"] + action, 3)}, state["price"])]


@pytest.mark.parametrize(
    ("outcomes", "settings"),
    [
        (shop, {"start": (0, "calm"), "actions": lambda state: range(9 - state[0], -1, -2)}),
        (shop, {"start": (0, "calm"), "actions": [0, 1], "terminal": lambda s: s[0] > 5}),
        (overflowing, {"states": [7, 3], "actions": {0, 1}}),
        (as_dicts, {"start": {"wear": 0, "price": 1}, "actions": [0, 1]}),
    ],
)
def test_compiled_code_lists_the_very_same_model(outcomes, settings):
    fast, plain = (build(outcomes, compile=wish, **settings) for wish in (True, False))
    assert (fast.compiled, plain.compiled) == (True, False)
    assert (fast.states, fast.choices.actions) == (plain.states, plain.choices.actions)
    assert fast.to_frame().equals(plain.to_frame())


def test_a_large_model_is_compiled_unasked_and_a_small_one_is_not():
    def outcomes(state, action):
        return [(0.01, (state + step) % size, step) for step in range(100)]

    for size in 20, 3000:
        assert build(outcomes).compiled == (size > 20)


def test_lists_too_large_for_the_stack_do_not_stop_compiling():
    def outcomes(state, action):
        return [(0.004, (state + step) % 150, step - action) for step in range(250)]

    mdp = build(outcomes, actions=range(40), compile=True)
    assert mdp.compiled
    assert mdp.to_frame().equals(build(outcomes, actions=range(40), compile=False).to_frame())


def test_code_that_cannot_be_compiled_runs_in_python_unless_that_is_forbidden(caplog, monkeypatch):
    asked = set()

    def outcomes(state, action):
        asked.add(state)
        return [(0.01, (state + step) % 3000, step) for step in range(100)]

    with pytest.raises(bm.ModelError, match=r"asked.add\(state\).*changes data outside"):
        build(outcomes, compile=True)
    monkeypatch.setattr("bellmark.sources.code.search.LONG_JOB", 0)
    assert not build(outcomes).compiled
    assert len(asked) == 3000
    assert caplog.text.count("asked.add(state)") == 1


def test_a_fault_far_into_a_compiled_model_is_pythons_own():
    with pytest.raises(ZeroDivisionError):
        build(lambda s, a: [(0.01, s + step, 1 / (5000 - s)) for step in range(100)], compile=True)


@pytest.mark.parametrize(
    ("outcomes", "actions"),
    [
        (lambda s, a: [(1, max(s + 1 - random.randint(0, 2), 0) % 5, 1)], [0]),
        (lambda s, a: [(1, 0, random.random() < 0.1)], [0]),
        (lambda s, a: [(1, s + random.random(), 0)], [0]),
        (lambda s, a: [(1, (s + 1) % 20_000, s > 15_000 and random.random())], [0]),
        (lambda s, a: [(1, 0, a)], lambda s: random.sample(range(9), 2)),
    ],
)
def test_a_function_that_draws_is_refused(outcomes, actions):
    random.seed(0)
    with pytest.raises(bm.ModelError, match="draws at random"):
        build(outcomes, actions=actions)


@pytest.mark.parametrize("objective", [{"discount": 0.9}, {"average": True, "discount": None}])
def test_a_duration_of_one_is_not_taken_for_an_ending(objective):
    with pytest.raises(bm.ModelError, match="fourth item"):
        build(lambda s, a: [(0.8, s, a, 1), (0.2, s + 1, a, 1)], actions=[0, 1], **objective)


@pytest.mark.parametrize("terminal", [3, [3, 9], {3}, lambda state: state > 2])
def test_a_terminal_state_is_never_asked_about(terminal):
    assert bm.solve(build(lambda s, a: [(1, s + 1, 1 / (3 - s))], terminal=terminal)).value(2) == 1


def test_a_misspelt_terminal_state_is_refused():
    with pytest.raises(bm.ModelError, match=r"'gaol' is never reached. Did you mean 'goal'"):
        build(lambda s, a: [(1, "goal", 1)], start="home", terminal="gaol")


def test_a_dict_as_the_start_may_still_be_a_lottery():
    mdp = build(lambda s, a: [(1, s, 1)], start={"good": 1, "worn": 0})
    assert mdp.states == ("good", "worn")
    assert build(as_dicts, start={"wear": 0, "price": 1}, actions=[1]).state_names == (
        "price",
        "wear",
    )
