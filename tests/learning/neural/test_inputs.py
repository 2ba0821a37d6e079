"""What a network reads: images, a user's own encoding, and Flax modules."""

import runpy

import gymnasium as gym
import numpy as np
import pytest
from scipy.signal import correlate

import bellmark as bm
from bellmark.learning.neural.images import convolutions, is_image, spatial_axes
from bellmark.learning.neural.network import Numbers, Shape, action_values


class Spot(gym.Env):
    """Say whether the one lit pixel is in the first channel or the second."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, shape=(6, 6, 2), dtype=bool):
        self.observation_space = gym.spaces.Box(0, 1, shape, dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        self.image.flat[self.np_random.integers(self.image.size)] = 1
        return self.image, {}

    def step(self, action):
        return self.image, float(self.image[..., action].any()), True, False, {}


def spots(**options):
    return bm.from_gymnasium(Spot, options=options, discount=0.9)


IMAGES = np.eye(72, dtype=bool).reshape(-1, 6, 6, 2)
ANSWERS = [0, 1] * 36


@pytest.fixture(scope="module")
def run():
    return bm.learn(spots(), bm.PQN(hidden=(16,)), steps=6_000)


def test_an_image_gets_a_convolution(run):
    assert [layer["kernel"].shape for layer in run.parameters] == [(18, 16), (256, 16), (16, 2)]
    assert run.policy.actions(IMAGES) == list(map(run.action, IMAGES)) == ANSWERS
    assert np.mean(list(map(run.value, IMAGES))) == pytest.approx(1, abs=0.15)


def test_flags_are_learned_as_numbers_are(run):
    floats = bm.learn(spots(dtype=np.float32), run.learner, steps=6_000)
    assert np.array_equal(floats.policy.numbers.weights, run.policy.numbers.weights)


def test_a_convolutional_run_is_saved_and_exported(run, tmp_path):
    bm.save(run, tmp_path / "run")
    loaded = bm.load(tmp_path / "run", problem=run.problem)
    one, other = (bm.learn(run.problem, each, steps=1_000).policy for each in (run, loaded))
    assert np.array_equal(one.numbers.weights, other.numbers.weights)
    bm.export(loaded, tmp_path / "policy.py")
    assert runpy.run_path(str(tmp_path / "policy.py"))["actions"](IMAGES) == ANSWERS


def test_the_convolution_is_the_textbooks():
    sizes = {"reals": 70, "codes": 0, "levels": 0, "actions": 3, "hidden": (), "image": (2, 5, 7)}
    shape, rng = Shape(dueling=False, action_input=False, **sizes), np.random.default_rng(0)
    weights, image = np.float32(rng.normal(size=shape.weight_count)), rng.random((2, 5, 7), "f4")
    first, last = shape.matrices(weights)
    filters = first[:-1].reshape(3, 3, 2, 16).transpose(3, 2, 0, 1)
    units = np.dstack([correlate(image, each, "valid")[0] for each in filters]) + first[-1]
    numbers = Numbers(weights, np.zeros(70, "f4"), np.ones(70, "f4"), np.ones(1, "f4"))
    expected = np.maximum(units, 0).ravel() @ last[:-1] + last[-1]
    assert action_values(shape, numbers, image.reshape(1, -1))[0] == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((8, 8), (0, 1)),
        ((10, 10, 10), (0, 1)),
        ((8, 8, 12), (0, 1)),
        ((210, 160, 3), (0, 1)),
        ((4, 84, 84), (1, 2)),
        ((4, 4, 25, 31), (2, 3)),
        ((4, 13, 13, 3), (1, 2)),
    ],
)
def test_every_pixel_is_read_however_the_axes_lie(shape, axes):
    assert is_image(shape, None)
    assert spatial_axes(shape) == axes
    places = shape[axes[0]] * shape[axes[1]]
    for layer in convolutions(shape):
        assert np.array_equal(np.unique(layer.windows), np.arange(places))
        places = len(layer.windows)


def test_a_table_of_unlike_numbers_is_no_image():
    high = np.tile(np.arange(1.0, 9), 8)
    assert not is_image((8, 8), (-high, high))
    assert not any(is_image(shape, None) for shape in [(), (400,), (4, 100), (3, 3, 2)])


def test_an_own_encoding_gets_the_observation_in_its_shape(tmp_path):
    def lit(image):
        return image.any(axis=(0, 1))

    run = bm.learn(spots(), bm.PQN(inputs=lit, hidden=(16,)), steps=4_000)
    assert run.policy.actions(IMAGES) == ANSWERS
    bm.save(run.policy, tmp_path / "policy")
    assert bm.load(tmp_path / "policy", inputs=lit).action(IMAGES[1].ravel()) == 1
    with pytest.raises(bm.ModelError, match="inputs of your own"):
        bm.export(run, tmp_path / "policy.py")


def grow(word, letter):
    return word + letter, float(word + letter == "ab"), len(word) == 1


def letters(word):
    assert len(word) < 2, "only states that have actions are encoded"
    return [word == "a", word == "b"]


@pytest.mark.parametrize("listed", [False, True])
def test_an_own_encoding_serves_states_that_are_not_numbers(listed):
    settings = {"actions": lambda word: ["a", "b"][: 2 * (len(word) < 2)], "discount": 0.9}
    if listed:
        problem = bm.from_function(lambda *pair: [(1, *grow(*pair)[:2])], start="", **settings)
    else:
        problem = bm.from_simulator(lambda rng: "", lambda s, a, rng: grow(s, a), **settings)
    run = bm.learn(problem, bm.PQN(inputs=letters, hidden=(16,), max_actions=2), steps=12_000)
    assert [run.action(word) for word in ("", "a", "ab")] == ["a", "b", None]
    assert run.value("") == pytest.approx(0.9, abs=0.05)


def test_an_own_encoding_is_used_on_a_compiled_problem():
    pole, learner = bm.problems.cart_pole(), bm.PQN(inputs=lambda s: s[::-1], hidden=(16,))
    run = bm.learn(pole, learner, steps=3_000)
    assert run.policy.numbers.spread[0] > 5 * run.policy.numbers.spread[3]  # spin, and position
    log = bm.simulate(pole, run.policy, steps=50).to_frame()
    assert run.policy.actions(log) == log["action"].to_list()


@pytest.mark.parametrize("given", [lambda s: [np.nan], lambda s: [], str, lambda s: [0] * (s + 1)])
def test_an_encoding_must_give_numbers_in_one_shape(given):
    count = bm.from_simulator(lambda rng: 0, lambda s, *_: (s + 1, 0, False), [0], discount=0.9)
    with pytest.raises(bm.ModelError, match=r"inputs\(\d\) gave"):
        bm.learn(count, bm.PQN(inputs=given), steps=10)


@pytest.mark.exhaustive
def test_a_linen_module_learns_from_images_in_their_shape():
    linen = pytest.importorskip("flax.linen")

    class Pooled(linen.Module):
        @linen.compact
        def __call__(self, images):
            return linen.Conv(2, (1, 1))(images).max(axis=(1, 2))

    run = bm.learn(spots(), bm.PQN(network=Pooled(), alpha=0.02), steps=8_000)
    assert run.policy.actions(IMAGES) == ANSWERS
    outputs = Pooled().apply(run.parameters, run.policy.standardised(IMAGES))
    assert run.policy.scale * outputs[3, 1] == pytest.approx(run.q(IMAGES[3], 1), 1e-4)


@pytest.mark.exhaustive
def test_an_nnx_module_learns_and_is_left_as_it_was():
    nnx, model = pytest.importorskip("flax.nnx"), bm.problems.forest(discount=0.5)
    module = nnx.Linear(4, 2, rngs=nnx.Rngs(0))
    before = np.array(module.kernel[...])
    run = bm.learn(model, bm.DQN(network=module, alpha=0.01), steps=20_000)
    assert run.values == pytest.approx(bm.solve(model).values, abs=0.3)
    assert np.array_equal(module.kernel[...], before)
    nnx.update(module, run.parameters)
    outputs = module(run.policy.standardised(model.states))
    assert run.policy.scale * outputs.max(axis=1) == pytest.approx(run.values, 1e-4)


@pytest.mark.exhaustive
def test_modules_that_change_as_they_run_are_refused():
    linen, nnx = pytest.importorskip("flax.linen"), pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    for network in (
        linen.Sequential([linen.Dense(2), linen.BatchNorm(use_running_average=False)]),
        linen.Sequential([linen.Dense(2), linen.Dropout(0.5, deterministic=False)]),
        nnx.Sequential(nnx.Linear(4, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs)),
        nnx.Sequential(nnx.Linear(4, 2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)),
    ):
        with pytest.raises(bm.ModelError, match="dropout or batch norm"):
            bm.learn(bm.problems.cart_pole(), bm.PQN(network=network), steps=10)
    with pytest.raises(bm.ModelError, match="an instance"):
        bm.PQN(network=linen.Dense)
