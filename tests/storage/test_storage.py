import dataclasses
import enum
import zipfile

import gymnasium
import numpy as np
import pytest
from studies_support import TEXTBOOK, assert_same_run, assert_same_study, corridor

import bellmark as bm
from bellmark.storage.archive import read_archive, write_archive

GRID = bm.problems.grid_4x3()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def copied(thing, path, **parts):
    bm.save(thing, path)
    return bm.load(path, **parts)


def edit(path, change):
    manifest, arrays = read_archive(path)
    change(manifest, arrays)
    write_archive(path, manifest, arrays)


def test_a_run_goes_on_from_its_file_as_if_unbroken(path):
    run = bm.learn(GRID, TEXTBOOK, steps=1000, seed=5, explain=2, points=4)
    back = copied(run, path)
    assert (back.learner, back.seed) == (TEXTBOOK, 5)
    assert_same_run(bm.learn(GRID, back, steps=500), bm.learn(GRID, run, steps=500))
    assert [each.name for each in path.parent.iterdir()] == ["saved"]


def test_advice_keeps_its_evidence(path):
    advice = bm.recommend(bm.simulate(GRID, episodes=100))
    back = copied(advice, path)
    assert (back.improvement, back.changed) == (advice.improvement, advice.changed)
    assert back.to_frame().equals(advice.to_frame())


def test_a_study_keeps_its_settings_and_seeds(path):
    study = bm.compare(GRID, {"Q": TEXTBOOK}, steps=500, seeds=[4, 2**63])
    back = copied(study, path)
    assert_same_study(back, study)
    assert back.summary().equals(study.summary())
    assert (back.learners, back.seeds) == (study.learners, study.seeds)
    assert back.to_frame()["seed"].max() == 2**63


def test_results_open_even_if_the_inner_state_no_longer_fits(path):
    run = bm.learn(GRID, TEXTBOOK, steps=1000)
    arrays = dict(run.snapshot["arrays"])
    name = next(name for name in arrays if name.endswith("cells"))
    arrays[name] = arrays[name].copy()
    arrays[name].dtype = [(f"old_{field}", kind) for field, kind in arrays[name].dtype.descr]
    back = copied(dataclasses.replace(run, snapshot=run.snapshot | {"arrays": arrays}), path)
    assert_same_run(back, run)
    with pytest.raises(bm.ModelError, match="another version"):
        bm.learn(GRID, back, steps=10)


def test_a_run_on_a_users_simulator_says_what_it_lacks(path, caplog):
    run = bm.learn(corridor(), TEXTBOOK, steps=1000)
    back = copied(run, path)
    assert "load(path, problem=...)" in caplog.text
    assert_same_run(back, run)
    with pytest.raises(bm.ModelError, match=r"load\(path, problem=\.\.\.\)"):
        bm.learn(back.problem, back, steps=10)
    with pytest.raises(bm.ModelError, match="Give problem= the same"):
        bm.load(path, problem=corridor(discount=0.5))
    with pytest.raises(bm.ModelError, match="does not need features="):
        bm.load(path, features=len)
    whole = bm.load(path, problem=(again := corridor()))
    assert_same_run(bm.learn(again, whole, steps=99), bm.learn(run.problem, run, steps=99))


def test_a_gymnasium_run_comes_back_usable(path):
    blackjack = bm.from_gymnasium("Blackjack-v1", options={"natural": True}, discount=1)
    run = bm.learn(blackjack, TEXTBOOK, steps=301)
    back = copied(run, path)
    assert back.problem.env.natural
    assert_same_run(bm.learn(back.problem, back, steps=99), bm.learn(blackjack, run, steps=99))


def test_built_in_simulators_come_back_with_their_settings(path):
    maze = copied(bm.problems.ghost_maze("tiny", chase=0.5, horizon=9), path)
    assert (maze.maze.chase, maze.objective.horizon, maze.max_steps) == (0.5, 9, None)
    car = copied(bm.problems.mountain_car(max_steps=7), path)
    assert bm.evaluate(car, lambda state: 0, episodes=2).score.estimate == -7


def test_what_is_only_code_is_refused_and_the_old_file_kept(path):
    altered = gymnasium.make("CartPole-v1")
    altered.unwrapped.gravity = 1.6
    colour = enum.Enum("Colour", "RED").RED
    bm.save(GRID, path)
    before = path.read_bytes()
    for thing, message in [
        (corridor(), "is code"),
        (bm.from_gymnasium(altered, discount=1), "is code"),
        (bm.Policy(lambda state: 0), "is code"),
        (bm.Policy({colour: 0}), "Colour"),
        ("model.bellmark", "then a path"),
    ]:
        with pytest.raises(bm.ModelError, match=message):
            bm.save(thing, path)
    assert path.read_bytes() == before


def test_damage_never_gives_a_wrong_model(path):
    bm.save(GRID, path)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for length in 0, 10, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:length])
        with pytest.raises(bm.ModelError, match="damaged"):
            bm.load(path)
    outcomes = set()
    for place in rng.integers(len(whole), size=200):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            outcomes.add(bm.load(path).to_frame().equals(GRID.to_frame()))
        except bm.ModelError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}  # a zip has some bytes that mean nothing


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, arrays: manifest.update(version=3), "newer version"),
        (lambda manifest, arrays: manifest["objects"][0].update(type="os.getcwd"), "unknown type"),
        (lambda manifest, arrays: manifest["objects"][0].update(type="solve"), "unknown type"),
        (lambda manifest, arrays: manifest["objects"][0]["fields"].update(hue=1), "unknown field"),
        (lambda manifest, arrays: manifest.update(value=[1]), "damaged"),
        (lambda manifest, arrays: arrays[-7].fill(99), "do not fit"),
    ],
)
def test_a_file_that_this_version_did_not_write_is_refused(change, message, path):
    bm.save(GRID, path)
    edit(path, change)
    with pytest.raises(bm.ModelError, match=message):
        bm.load(path)


def test_a_file_cannot_name_a_module_for_gymnasium_to_import(path):
    bm.save(bm.from_gymnasium("Blackjack-v1", discount=1), path)
    edit(path, lambda manifest, _: manifest["objects"][-1]["fields"].update(name="json:Env-v0"))
    with pytest.raises(bm.ModelError, match="not one of Gymnasium's own"):
        bm.load(path)


def test_a_file_that_would_swell_is_refused(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bellmark.json", " " * 1_000_000)
    with pytest.raises(bm.ModelError, match="compressed"):
        bm.load(path)
