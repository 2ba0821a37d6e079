import pytest

import bellmark as bm

MODEL = [
    ("like new", "run", "worn", 1, 5),
    ("worn", "run", "worn", 1, 1),
    ("worn", "repair", "like new", 1, -1),
]


@pytest.fixture(params=["model", "log"])
def problem(request):
    model = bm.from_table(MODEL, discount=0.9)
    return model if request.param == "model" else bm.simulate(model, steps=50)


def policy(problem, *rows):
    return bm.read_policy([{"state": state, "action": action} for state, action in rows], problem)


@pytest.mark.parametrize("new", ["Like New", "LIKE_NEW", "like-new", "like  new", "like new."])
def test_case_and_spacing_give_the_clean_policy(problem, new):
    read = policy(problem, (new, "RUN"), ("Worn", "Repair"), ("worn", "repair"))
    assert read.to_frame().rows() == [("like new", "run"), ("worn", "repair")]


def test_two_spellings_that_disagree_are_refused(problem):
    with pytest.raises(bm.ModelError, match=r"state 'worn'.*Give one action"):
        policy(problem, ("like new", "run"), ("Worn", "run"), ("worn", "repair"))


def test_a_misspelt_state_is_named(problem):
    with pytest.raises(bm.ModelError, match=r"row 1.*no state 'wron'.*'worn'"):
        policy(problem, ("like new", "run"), ("wron", "repair"))


def test_a_misspelt_action_is_named(problem):
    with pytest.raises(bm.ModelError, match=r"'repiar'.*'repair'"):
        bm.evaluate(problem, policy(problem, ("like new", "run"), ("worn", "repiar")))


def test_a_policy_may_cover_more_states_than_the_problem(problem):
    read = policy(problem, ("like new", "run"), ("worn", "run"), ("torn", "sew"))
    assert read.action("torn") == "sew"


def test_labels_that_the_problem_tells_apart_stay_apart():
    model = bm.from_table([("ab", "x", "Ab", 1, 0), ("Ab", "x", "ab", 1, 0)], discount=0.9)
    assert policy(model, ("ab", "x"), ("Ab", "x")).choices.states == ("ab", "Ab")
    with pytest.raises(bm.ModelError, match=r"no state 'AB'"):
        policy(model, ("ab", "x"), ("AB", "x"))
