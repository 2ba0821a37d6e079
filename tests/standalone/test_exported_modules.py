"""An exported module acts as its policy does, in a process that can import only NumPy."""

import datetime
import decimal
import enum
import pickle
import runpy
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bellmark as bm
from bellmark.environments.adapt import adapt
from bellmark.learning.linear.estimates import SetEstimates
from bellmark.learning.neural.estimates import NetworkPolicy
from bellmark.learning.neural.inputs import inputs_for
from bellmark.learning.neural.network import Numbers, Shape
from bellmark.states.labels import Labels

ALONE = """
import pickle, runpy, sys

class OnlyNumpy:
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in {"numpy", *sys.stdlib_module_names}:
            raise ImportError(name)

sys.meta_path.insert(0, OnlyNumpy())
module = runpy.run_path("policy.py")
answers = [module["action"](*each) for each in pickle.load(sys.stdin.buffer)]
assert "bellmark" not in sys.modules
sys.stdout.buffer.write(pickle.dumps(answers))
"""

HOSTILE = [
    '"""; open("broken", "w") #',
    "'''; open('broken', 'w') #",
    '\nopen("broken", "w")\n',
    "\\",
    "{open('broken', 'w')}",
    "# coding: utf-7\r+AAo-",
    "\x00\x1b[2J\u202e\u2028",
    "\ud800 lone, and 货",
    "",
]


@pytest.fixture
def exported(tmp_path):
    def export(policy):
        bm.export(policy, tmp_path / "policy.py")
        return runpy.run_path(str(tmp_path / "policy.py"))

    return export


def alone(policy, questions, folder):
    bm.export(policy, folder / "policy.py")
    done = subprocess.run(
        [sys.executable, "-c", ALONE],
        input=pickle.dumps(questions),
        capture_output=True,
        cwd=folder,
    )
    assert not done.stderr
    assert [each.name for each in folder.iterdir()] == ["policy.py"]
    return pickle.loads(done.stdout)


def hostile_model():
    def outcomes(state, action):
        yield 1.0, state, action == HOSTILE[(HOSTILE.index(state[0]) + state[1]) % 4]

    states = [(label, size) for label in HOSTILE for size in range(2)]
    settings = {"discount": 0.5, "state_names": HOSTILE[:2]}
    return bm.from_function(outcomes, states=states, actions=HOSTILE, **settings)


@pytest.mark.parametrize("verb", [bm.solve, bm.rule])
def test_labels_stay_data(verb, tmp_path):
    model = hostile_model()
    result, states = verb(model), list(map(tuple, model.states))
    named = [dict(zip(HOSTILE, state, strict=False)) for state in states]
    answers = alone(result, [(state,) for state in states + named], tmp_path)
    assert answers == list(map(result.action, states)) * 2
    assert len(set(answers)) == 4


def test_a_label_that_lies_about_itself_stays_data(exported):
    class Sly(str):
        def __repr__(self):
            return "1 / 0"

        __str__ = __repr__

    assert exported({Sly("a"): Sly("b")})["action"]("a") == "b"


def test_every_kind_of_label_comes_back_as_it_was(exported):
    labels = [
        *(0, -7, 2**70, 0.1, float("inf"), True, b"\xff", "0", (), (1,), ("a", (2, None))),
        *(frozenset([1, "a"]), Fraction(1, 3), decimal.Decimal("2.50"), datetime.timedelta(1, 2)),
        *(datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, tzinfo=datetime.UTC)),
    ]
    policy = dict(zip(labels, reversed(labels), strict=True))
    answers = exported(policy)["actions"](labels)

    def shown(label):  # the order of a set changes with the hash seed
        return type(label), sorted(map(repr, label)) if type(label) is frozenset else repr(label)

    assert list(map(shown, answers)) == list(map(shown, policy.values()))


@pytest.mark.parametrize("name", ["price", "stage"])
@pytest.mark.parametrize("find", [bm.solve, bm.rule])
def test_a_dict_or_a_frame_may_hold_the_stage_unless_that_is_a_part(exported, find, name):
    def offers(price, action):
        for later in range(2):
            yield 0.5, later, 2 * price + 1 if action == "sell" else 0, action == "sell"

    about = {"states": [0, 1], "actions": ["hold", "sell"], "state_names": [name]}
    found = find(bm.from_function(offers, horizon=5, **about))
    module, policy = exported(found), getattr(found, "policy", found)
    cases = [{"price": 0, "stage": 4}, {"price": 0}] if name == "price" else [{name: 1}, {name: 0}]
    cases[1]["stage"] = 0
    for actions in policy.actions, module["actions"]:
        for form in list, pl.DataFrame, pd.DataFrame:
            assert actions(form(cases)) == ["sell", "hold"]
    assert found.action(cases[0]) == module["action"](cases[0]) == "sell"


def test_a_table_knows_its_stages_and_terminal_states(exported):
    model = bm.problems.grid_4x3(horizon=6)
    solution = bm.solve(model)
    module = exported(solution)
    for stage in range(6):
        assert module["actions"](model.states, stage) == solution.policy.actions(
            model.states, stage
        )
    for form in ([3, 2], np.array([3.0, 2.0]), {"y": 2, "x": 3}):
        assert module["action"](form, 5) == solution.action((3, 2), 5)
    for question in [((9, 9),), ((1, 1, 1),), ("top",), ({"x": 1},), ((1, 1), 6)]:
        with pytest.raises(ValueError, match=r"state|stage"):
            module["action"](*question)


def test_a_random_table_draws_as_it_did(exported):
    policy = bm.Policy({"a": {"x": 0.2, "y": 0.5, "z": 0.3}, ("b", 1): "x"}).with_fallback("z")
    module, ours, theirs = exported(policy), np.random.default_rng(1), np.random.default_rng(1)
    for state in ["a"] * 30 + [("b", 1), ("c", 1)]:
        assert module["action"](state, rng=theirs) == policy.action(state, rng=ours)
    assert module["probabilities"]("a", available=["x", "z"]) == {"x": 0.4, "z": 0.6}


def test_a_learned_table_ranks_what_is_available(exported):
    model = bm.problems.cliff()
    policy = bm.learn(model, bm.QLearning(), steps=5000, seed=0).policy
    module, actions = exported(policy), list(model.choices.actions)
    for state in (each for each in model.states if model.actions(each)):
        assert module["action"](state) == policy.action(state)
        assert module["action"](state, available=actions[2:]) == policy.action(
            state, mask=[0, 0, 1, 1]
        )


def test_a_rule_makes_the_same_substitutes(exported):
    model = bm.problems.car_rental(6, 3)
    short = bm.rule(model, leaves=3)
    module, states = exported(short), [*model.states, (40, 0), (0, 2.5)]
    assert module["actions"](states) == short.actions(states)
    assert module["actions"](model.states.matrix) == short.actions(model.states)
    assert module["RULE"] == short.sentences


def test_plain_labels_among_tuples_are_states_too(exported):
    def outcomes(state, action):
        if state == "start":
            yield 1.0, (0, int(action == "go")), 0
        else:
            yield (1.0, "end", sum(state)) if action == "stop" else (1.0, (2, state[1]), -1)

    model = bm.from_function(
        outcomes, start="start", actions=lambda s: ["stop", "go"] * (s != "end"), discount=0.9
    )
    for result in (bm.rule(model), bm.solve(model)):
        assert exported(result)["actions"](model.states) == list(map(result.action, model.states))
        assert (result.action("start"), result.action("end")) == ("go", None)


def anywhere(rng):
    return {"place": int(rng.integers(9)), "wind": int(rng.integers(3))}


def walk(**settings):
    """Its states are dicts, and its actions depend on them."""
    return bm.from_simulator(
        anywhere,
        lambda state, action, rng: (anywhere(rng), 0.0, False),
        actions=lambda state: ["left", "stay", "right"][state["place"] == 0 :],
        **settings,
    )


def linear(problem, basis):
    adapter, stages = adapt(problem, generalising=True), problem.objective.horizon or 1
    basis, actions = basis.fitted(adapter), ["stay", "right", "left"]
    actions = Labels(actions if callable(problem.available) else adapter.actions)
    vector = np.random.default_rng(0).normal(size=len(basis.scales()) * len(actions) * stages)
    common = {"available": adapter.available, "space": adapter.space(), "stages": stages}
    return SetEstimates(features=basis, actions=actions, vector=vector, sign=-1.0, **common).policy


def network(problem, **design):
    inputs, horizon = inputs_for(adapt(problem, generalising=True)), problem.objective.horizon
    sizes = {"codes": inputs.codes, "levels": inputs.levels, "actions": len(inputs.actions)}
    design = {"hidden": (16, 8), "dueling": False, "action_input": False} | design
    sizes["image"] = inputs.image
    shape, rng = (
        Shape(reals=inputs.reals + bool(horizon), **sizes, **design),
        np.random.default_rng(3),
    )
    numbers = (
        rng.normal(size=shape.weight_count),
        np.full(shape.reals, 0.1),
        np.full(shape.reals, 0.3),
    )
    return NetworkPolicy(inputs, shape, Numbers(*map(np.float32, (*numbers, [2]))), horizon)


@pytest.mark.parametrize(
    "make",
    [
        lambda problem: linear(problem, bm.features.Tiles()),
        lambda problem: linear(problem, bm.features.Tiles(size=512)),
        lambda problem: linear(problem, bm.features.Fourier()),
        lambda problem: linear(problem, bm.features.Radial(3)),
        lambda problem: linear(problem, bm.features.Polynomial()),
        network,
        lambda problem: network(problem, dueling=True),
        lambda problem: network(problem, action_input=True),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"horizon": 3}])
def test_features_and_networks_act_the_same(make, settings, exported):
    policy = make(bm.problems.cart_pole(**settings))
    module, states = exported(policy), np.random.default_rng(0).normal(0, 1, (300, 4))
    for stage in range(policy.stages):
        assert module["actions"](states, stage) == policy.actions(states, stage)
    assert len(set(module["actions"](states))) == 2


@pytest.mark.parametrize(
    ("shape", "settings", "design"),
    [((6, 5), {"horizon": 3}, {"action_input": True}), ((2, 27, 14), {"discount": 1}, {})],
)
def test_convolutional_networks_act_the_same(shape, settings, design, tmp_path):
    problem = bm.from_simulator(
        lambda rng: np.zeros(shape), lambda s, *_: (s, 0, True), range(4), **settings
    )
    policy, images = network(problem, **design), np.random.default_rng(0).normal(size=(40, *shape))
    assert alone(policy, [(image,) for image in images], tmp_path) == policy.actions(images)
    assert len(set(policy.actions(images))) > 1


def test_features_and_networks_need_only_numpy(tmp_path):
    states = np.random.default_rng(0).normal(size=(40, 4))
    policy = linear(bm.problems.cart_pole(), bm.features.Tiles())
    both = policy.with_fallback(network(bm.problems.cart_pole()))
    assert alone(both, [(state,) for state in states], tmp_path) == policy.actions(states)


def test_a_function_for_the_actions_is_listed_or_else_asked_for(exported):
    policy = linear(walk(discount=0.9), bm.features.Tiles())
    module = exported(policy)
    states = [{"wind": wind, "place": place} for place in range(9) for wind in range(3)]
    assert module["actions"](states) == policy.actions(states)
    far = {"place": 99, "wind": 0}
    with pytest.raises(ValueError, match="available"):
        module["action"](far)
    assert module["action"](far, available=["left", "stay", "right"]) == policy.action(far)


def test_networks_on_listed_or_counted_states_act_the_same(exported):
    model = bm.problems.grid_4x3()
    policy = network(model)
    assert exported(policy)["actions"](model.states) == policy.actions(list(model.states))
    policy = network(bm.from_gymnasium("Blackjack-v1", discount=1))
    states = [(total, card, ace) for total in range(32) for card in range(11) for ace in (0, 1)]
    assert exported(policy)["actions"](states) == policy.actions(states)


def test_what_cannot_stand_alone_is_refused_and_replaces_nothing(tmp_path):
    (path := tmp_path / "policy.py").write_text("kept")
    colour = enum.Enum("Colour", "red")
    for thing, said in [(abs, "rule"), (bm.problems.forest(), "MDP"), ({0: colour.red}, "Colour")]:
        with pytest.raises(bm.ModelError, match=said):
            bm.export(thing, path)
    assert path.read_text() == "kept"


def test_a_table_of_bins_takes_raw_numbers(exported):
    ages = np.random.default_rng(0).uniform(0, 9, 300)
    rows = {"age": ages, "action": np.where(abs(ages - 4.5) < 1.5, "fix", "run"), "reward": ages}
    log = bm.from_log(rows, columns={"state": ["age"]}, bins={"age": [3, 6]}, horizon=1)
    module = exported(bm.solve(bm.estimate(log)))
    assert module["actions"]([-5, 3, 5.99, 6, "[3, 6)"]) == ["run", "fix", "fix", "run", "fix"]
