"""Files that the first release wrote open whole, and their runs go on from what they learned."""

import json
import runpy
import zipfile
from pathlib import Path

import numpy as np
import pytest

import bellmark as bm
from bellmark.storage.fingerprints import alike
from bellmark.storage.saving import lacking

SAMPLES = Path(__file__).parent / "samples"
MAKE = runpy.run_path(str(SAMPLES / "make.py"))
FACTS = json.loads((SAMPLES / "version-1.json").read_text())
# Each mix of learner and problem compiles for seconds, so the others are left to `.ci/run`.
COMMON = ["QLearning", "ModelBased", "simulator", "gymnasium", "tiles", "PQN"]
RUNS = [
    pytest.param(f"run-{name}", marks=[] if name in COMMON else pytest.mark.exhaustive)
    for name in MAKE["RUNS"]
]


class Text(str):
    def __eq__(self, other):  # the order within a set differs from process to process
        return sorted(self) == sorted(other) if "frozenset" in self else str(self) == other


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with zipfile.ZipFile(SAMPLES / "version-1.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("samples"))
    return folder


def opened(path):
    return bm.load(path, **MAKE["CODE"].get(path.name, {}))


@pytest.mark.parametrize("name", FACTS)
def test_a_file_opens_whole_and_can_be_saved_again(name, folder, tmp_path):
    thing = opened(folder / name)
    bm.save(thing, tmp_path / name)
    for each in thing, opened(tmp_path / name):
        found = MAKE["facts"](name, each)
        for part, expected in FACTS[name].items():
            near = [
                Text(x) if isinstance(x, str) else pytest.approx(x, 1e-5, 1e-7) for x in expected
            ]
            assert found.get(part, [0] if part == "gap" else None) == near, part  # 0 is not listed
    if name != "study-failed":
        assert lacking(folder / name) == MAKE["CODE"].get(name, {}).keys()
    if isinstance(thing, bm.Run):  # a verdict compiles for seconds, and the next test reads it
        vars(thing)["shows_verdict"] = False
    if not isinstance(thing, bm.Policy) and name not in MAKE["METHODS"]:
        assert str(bm.summarize(thing)).strip()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_from_what_it_learned(name, folder):
    run = opened(folder / name)
    if name.removeprefix("run-") not in COMMON[3:]:
        assert run.verdict in " ".join(str(bm.summarize(run)).split())
    longer = bm.learn(run.problem, run, steps=4)
    assert longer.steps == run.steps + 4
    assert run.episodes <= longer.episodes <= run.episodes + 4
    states = MAKE["states_to_ask"](name, run)
    before, after = (np.array([each.value(state) for state in states]) for each in (run, longer))
    met = before != 0  # format 1 gave 0 to a state that was not met at the first stage
    assert np.abs(after - before)[met].sum() < 0.1 * np.abs(before).sum()
    if "frame visits" in FACTS[name]:
        visits, more = (each.to_frame()["visits"].sum() for each in (run, longer))
        assert visits <= more <= visits + 100


def test_a_run_goes_on_with_its_model_built_afresh(folder):
    run = opened(folder / "run-map")
    assert bm.learn(MAKE["grid"](), run, steps=4).steps == run.steps + 4
    with pytest.raises(bm.ModelError, match="its own problem"):
        bm.learn(MAKE["grid"](discount=0.123), run, steps=4)


def test_models_are_alike_whatever_their_parts_are_called():
    def ring(size=3, shift=0, **more):
        def outcomes(state, action):
            yield 1, (shift, (state[1] + 1) % size), action

        return bm.from_function(outcomes, start=(shift, 0), actions=[0, 1], discount=0.5, **more)

    assert alike(ring(), ring(state_names=["lane", "place"], compile=True))
    assert not alike(ring(), ring(size=4))
    assert not alike(ring(), ring(shift=1))


def test_the_samples_hold_every_type_of_their_format(folder):
    tags = set()
    for name in FACTS:
        with zipfile.ZipFile(folder / name) as archive:
            tags |= {each["type"] for each in json.loads(archive.read("bellmark.json"))["objects"]}
    assert len(tags) == 77


def test_a_model_keeps_its_labels_and_its_answer(folder):
    best = bm.solve(bm.load(folder / "model"))
    assert best.action(MAKE["WORN"]) == b"run"
    assert best.value(MAKE["NEW"]) == pytest.approx(5 + 0.5 * 2)
    assert bm.load(folder / "model-named-tuples").states[0].season == "low"


def test_results_open_without_the_users_code_and_say_what_they_lack(folder):
    assert bm.load(folder / "run-simulator").value(0) == pytest.approx(
        FACTS["run-simulator"]["value 0"][0]
    )
    with pytest.raises(bm.ModelError, match=r"features=\.\.\."):
        bm.load(folder / "run-named-features").action(MAKE["NEW"])
