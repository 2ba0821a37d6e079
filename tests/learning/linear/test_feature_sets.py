"""Built-in and compiled features."""

import collections
import math

import gymnasium as gym
import interpreted
import numpy as np
import pytest

import bellmark as bm
from bellmark.features import Fourier, Polynomial, Radial, Tiles

BOX = {"low": (0, -2), "high": (4, 2)}
STATE = 1.0, 1.0  # at (0.25, 0.75) in the unit box


@pytest.fixture
def _interpret(monkeypatch):
    interpreted.interpret(monkeypatch)


@pytest.mark.usefixtures("_interpret")
class TestInterpreted:
    def test_smooth_features_are_their_formulas(self):
        waves, bumps = Fourier(2, **BOX)(STATE), Radial(3, width=1, **BOX)(STATE)
        assert len(waves) == len(bumps) == 9
        assert waves["cos [2, 1]"] == pytest.approx(math.cos(math.pi * (0.5 + 0.75)))
        assert bumps["bump [2, 1]"] == pytest.approx(math.exp(-(0.75**2 + 0.25**2) / (2 * 0.5**2)))
        assert Polynomial(2, **BOX)(STATE) == pytest.approx(
            {"1": 1, "x0": -0.5, "x1": 0.5, "x0^2": 0.25, "x0 x1": -0.25, "x1^2": 0.25}
        )

    @pytest.mark.parametrize("size", [2**17, 400])
    def test_states_share_tiles_in_proportion_to_their_nearness(self, size):
        tiles = Tiles(8, 8, size, low=0, high=8)
        for shift in range(9):
            here, there = tiles((3.01, 5.3)), tiles((3.01 + shift / 8, 5.3))
            assert len(there) == 8
            assert len(here.keys() & there.keys()) == 8 - shift
        assert tiles((99, -99)) == tiles((8, 0))

    def test_ranges_come_from_the_problem_or_from_trying_it(self):
        problem = bm.from_gymnasium("CartPole-v1", discount=0.99)
        fitted = bm.learn(problem, bm.Sarsa(features=Polynomial(1)), steps=1).estimates.features
        assert fitted.high[0] == pytest.approx(4.8)
        assert 1 < fitted.high[1] < 5

    def test_a_basis_too_large_is_refused(self):
        with pytest.raises(bm.ModelError, match="too many"):
            Radial(low=0, high=1)(np.zeros(400))

    @pytest.mark.parametrize(
        ("features", "compiles"),
        [
            (lambda s, a: {"bias": 1, "push": (a - 1) * s[1], "left": s[0] < -0.5}, True),
            (lambda s: [1.0, math.sin(s[0])], True),
            (lambda s, a: {"a": s[1]} if s[0] < -0.5 else {"b": s[0]}, False),
            (lambda s, a: (1.0, (int(-s[0] * 1e9) ** 3) % 7 / 7), False),  # too large a number
        ],
    )
    def test_a_compiled_function_learns_as_it_does_in_python(self, features, compiles, monkeypatch):
        monkeypatch.setattr("bellmark.learning.linear.native._WORTH_COMPILING", 0)
        car, calls = bm.problems.mountain_car(), []

        def counted(*arguments):
            calls.append(arguments)
            return features(*arguments[: features.__code__.co_argcount])

        plain = counted if features.__code__.co_argcount == 2 else lambda state: counted(state)
        runs = [bm.learn(car, bm.Sarsa(features=each), steps=30) for each in (features, plain)]
        assert runs[0].weights == pytest.approx(runs[1].weights)
        assert len(calls) > 30
        space = runs[0].learner.space(car, runs[0].job)
        assert (space.features.compiled.native is not None) == compiles


def test_tile_coded_sarsa_solves_mountain_car_in_gymnasium_itself(tmp_path):
    learner = bm.Sarsa(features=Tiles(), lam=0.9)
    run = bm.learn(bm.problems.mountain_car(), learner, steps=1_000_000)
    env, steps = gym.make("MountainCar-v0"), 0
    for seed in range(20):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, _, ended, cut, _ = env.step(run.action(observation))
            steps, over = steps + 1, ended or cut
    assert steps / 20 <= 110
    assert run.to_frame().shape == (8 * 81 * 3, 3)
    bm.save(run, tmp_path / "run")
    loaded = bm.load(tmp_path / "run")
    assert loaded.value(observation) == run.value(observation)
    more = [bm.learn(each.problem, each, steps=500).weights for each in (run, loaded)]
    assert more[0] == more[1]


def test_a_feature_function_is_given_only_states():
    def features(state, action):
        assert type(state.stock) is int
        assert type(state.day) is str
        return {state.day: state.stock}

    def step(state, action, rng):
        return Shop(state.stock + 1, "late"), 1.0, state.stock == 3

    Shop = collections.namedtuple("Shop", "stock day")
    shop = bm.from_simulator(lambda rng: Shop(0, "early"), step, [0], discount=0.9)
    model = bm.from_function(
        lambda s, a: [(1, *step(s, a, None))], start=Shop(0, "early"), actions=[0], discount=0.9
    )
    for problem in shop, model:
        run = bm.learn(problem, bm.QLearning(features=features), steps=50)
        forms = (2, "late"), [2, "late"], {"day": "late", "stock": 2}
        assert [run.value(form) for form in forms] == [run.value(Shop(2, "late"))] * 3
        for junk in None, "late", 2, (2,), ("late", 2), (2, 2), (None, "late"), {"stock": 2}:
            with pytest.raises(bm.ModelError):
                run.action(junk)


def test_states_of_many_lengths_are_all_states():
    hands = bm.from_simulator(
        lambda rng: (), lambda hand, card, rng: ((*hand, card), 1, len(hand) == 2), [1], discount=1
    )
    run = bm.learn(hands, bm.QLearning(features=lambda hand: [1, len(hand)]), steps=3_000)
    assert run.value((1,) * 5) == pytest.approx(-2, abs=0.1)
    with pytest.raises(bm.ModelError, match="not a state"):
        run.value("11")


def test_functions_on_cart_pole_get_named_states():
    pole = bm.problems.cart_pole()
    assert bm.evaluate(pole, lambda s: int(s.angle + s.spin > 0), episodes=2).score.estimate > 100
    run = bm.learn(pole, bm.Sarsa(features=lambda s: {"angle": s.angle}), steps=100)
    assert run.value(np.array([0, 0, 0.5, 0])) == run.value((0, 0, 0.5, 0)) != 0
