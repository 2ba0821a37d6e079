"""How problems, learners and their settings are written."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellmark as bm
from bellmark.base.messages import Made, Message, Remedy
from bellmark.cli.main import main
from bellmark.cli.messages import in_flags
from bellmark.cli.methods import learner_named
from bellmark.cli.settings import Flags, label_named


@pytest.mark.parametrize(
    ("problem", "value"),
    [
        ("grid-4x3 --discount 0.9 --step-reward 0", 0.4907),
        ("Grid_4x3:step-reward=0 --discount 0.9", 0.4907),
        ("'grid-4x3(0.2, 0)' --discount 0.9", 0.4907),
        ("gym:FrozenLake-v1 --discount 0.99", 0.542026),
        ("gym:FrozenLake-v1 --discount 0.9 --is-slippery false", 0.9**5),
        ("""'["SF", "XG"]' --noise 0 --symbols 'X=#'""", 0.92),
        ("shop.py:ready", 8),
        ("shop.py:ready --horizon 2", 6),
        ("shop.py:loop --pay 3 --discount 0.75", 12),
        ("shop.py:loop:pay=3", 6),
    ],
)
def test_a_problem_is_named_with_its_settings(bellmark, problem, value):
    assert bellmark.json(f"solve {problem}")["start_value"] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "flags", "value"),
    [
        ("room", "\ufeffS . +1\r\n", "--noise 0", 0.92),
        ("lake.txt", "SF\nHG\n", "--noise 0 --step-reward 0", 1),
        ("digits.txt", "2 0 3\n1 1 1\n", "--noise 0 --symbols '0=.,1=#' --symbols 2=S,3=4", 3.92),
        ("rows.json", '["SF", "HG"]', "--noise 0 --step-reward 0", 1),
        ("cells.csv", "S,.,2\n#,#,#\n", "--noise 0", 1.92),
        ("wide.csv", "state,action,a,b,reward\na,x,0,1,1\nb,x,1,0,1\n", "--discount 0.5", 2),
        ("letters.csv", "S,0,G,1,2\nG,0,S,1,2\n", "--discount 0.5", 4),
        ("numbers.txt", "0\t0\t0\t1\t2\n", "--discount 0.5", 4),
        ("s.txt", "state\taction\tto\tp\tr\nS\tG\tS\t1\t2\n", "--discount 0.5", 4),
        (
            "h.csv",
            'a,"b, c",do,to,p,r\n1,2,x,9,1,5\n',
            "--discount 0 --column state=a --column action=do",
            5,
        ),
    ],
)
def test_a_file_is_known_by_what_it_holds(bellmark, name, text, flags, value):
    Path(name).write_bytes(text.encode())
    assert bellmark.json(f"solve {name} {flags}")["start_value"] == pytest.approx(value)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.tra", b"2 3 4\n0 0 0 0.3 go\n0 0 1 0.7 go\n0 1 0 1 wait\n"),
        ("m.tra", b"2 3 4\n0 0 0 0.3\n0 0 1 0.7\n0 1 0 1\n"),
        ("m.mdp", b"# a model\ndiscount: 0.9\nvalues: reward\nstates: 2\nactions: 1\nT: 0\n"),
        ("m.prism", b"mdp\nmodule m\n  s : [0..2] init 0;\n  [go] s=0 -> 1:(s'=1);\nendmodule\n"),
        ("m.npz", b"PK\x03\x04\x00\x00\x93\xff"),
        ("m.json", b'{"name": "mine", "size": 3}'),
        ("notes.md", b"# Notes\n\nSome words . And more.\n"),
    ],
)
def test_a_file_of_no_known_kind_is_told_so(bellmark, name, content):
    Path(name).write_bytes(content)
    assert main(["solve", name, "--discount", "0.9"]) == 2
    said = bellmark.capsys.readouterr().err
    assert all(words in said for words in ("no known kind", "table", "log", "map"))


def test_a_reader_s_question_is_answered_with_a_flag(bellmark):
    Path("log.csv").write_text("date,age,a,r,p\n01/02/2025,1,x,1,0.5\n02/01/2025,2,y,2,0.25\n")
    log = "show log.csv --discount 0.9 --column propensity=p --column state="
    for flag, chances in ("--day-first", [0.25, 0.5]), ("--no-day-first", [0.5, 0.25]):
        rows = bellmark.json(f"{log} --column episode= {flag}")["rows"]
        assert [row["propensity"] for row in rows] == chances
    Path("t.csv").write_text("s,a,to,p,r\ngood,run,wron,1,9\nworn,fix,good,1,1\n")
    assert bellmark.json("solve t.csv --discount 0 --terminal wron")["start_value"] == 5


def test_the_readers_options_are_flags(bellmark):
    text = "Größe;Alter;Wahl;Gewinn\n1,5;7;a;2,5\n8,5;7;b;1\n9,5;7;b;1\n"
    Path("log.csv").write_bytes(text.encode("cp1252"))
    log = (
        "log.csv --discount 0.9 --encoding cp1252 --column state=Größe,Alter --decimal , "
        "--column action=Wahl --column reward=Gewinn --bins Größe=5.0 --ends terminated"
    )
    result, model = bellmark.json(f"show {log}"), bellmark.json(f"estimate {log}")
    assert [row["reward"] for row in result["rows"]] == [2.5, 1, 1]
    assert len(model["states"]) == 2
    assert result["rows"][-1]["terminated"]


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("sarsa", {"alpha": "0.1", "n": "4"}, bm.Sarsa(alpha=0.1, n=4)),
        ("sarsa:alpha=0.2,lam=.5", {"alpha": "0.1"}, bm.Sarsa(alpha=0.2, lam=0.5)),
        ("QLearning", {"alpha": "inverse-visits"}, bm.QLearning(alpha=bm.InverseVisits())),
        (
            "q-learning",
            {"epsilon": "linear:1,0.05,over=200,per=episode"},
            bm.QLearning(epsilon=bm.Linear(1, 0.05, 200, "episode")),
        ),
        (
            "q-learning(exploration=boltzmann(exponential(2, 0.9)), initial=-3)",
            {},
            bm.QLearning(exploration=bm.Boltzmann(bm.Exponential(2, 0.9)), initial=-3),
        ),
        ("td", {"initial": "{'D': 8}"}, bm.TD(initial={"D": 8})),
        ("sarsa", {"features": "polynomial:2"}, bm.Sarsa(features=bm.features.Polynomial(2))),
    ],
)
def test_a_learners_fields_are_its_flags(name, flags, expected):
    given_flags = Flags({flag: [text] for flag, text in flags.items()})
    assert learner_named(name, given_flags).made_for(None) == expected


def test_a_users_learner_needs_no_command_line_code(bellmark):
    learn = "learn forest --steps 10 --alpha 0.1 --epsilon 0.1 --learner shop.py:Mine"
    assert "eager=True, sizes=(8,)" in bellmark.json(f"{learn} --eager --sizes 8")["learner"]
    assert "eager" not in bellmark.json(f"{learn} --no-eager")["learner"]
    assert "true or false" in bellmark.refused(f"{learn} --eager perhaps")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*"():,='[]{}1-", "linear", "boltzmann", "none", "1e9", "per"])))
def test_any_text_gives_a_learner_or_a_clear_error(pieces):
    try:
        learner = learner_named("sarsa", Flags({"alpha": ["".join(pieces)]})).made_for(None)
    except bm.BellmarkError as error:
        assert str(error).endswith((".", "?"))  # noqa: PT017 - either outcome is right
    else:
        assert isinstance(learner, bm.Sarsa)


@pytest.mark.parametrize(
    ("text", "label"), [("007", "007"), ("7", 7), ("3,1", (3, 1)), ("(worn, 2)", ("worn", 2))]
)
def test_a_state_is_read_as_the_model_spells_it(text, label):
    assert label_named(text, ["007", 7, (3, 1), ("worn", 2)]) == label


@pytest.mark.parametrize(
    ("settings", "python", "flags"),
    [
        ({"discount": 0.95}, "discount=0.95", "--discount 0.95"),
        ({"exact_labels": True}, "exact_labels=True", "--exact-labels"),
        ({"minimize": False}, "minimize=False", "--maximize"),
        ({"steps": ...}, "steps=", "--steps"),
        ({"sheet": "Q1 2025"}, "sheet='Q1 2025'", "--sheet 'Q1 2025'"),
        (
            {"columns": {"state": ["a", "b c"]}},
            "columns={'state': ['a', 'b c']}",
            "--column 'state=a,b c'",
        ),
        (
            {"columns": {"time": None, "episode": ...}},
            "columns={'time': None, 'episode': NAME}",
            "--column time= --column episode=NAME",
        ),
        ({"features": Made("features.Tiles")}, "features=bm.features.Tiles()", "--features tiles"),
    ],
)
def test_remedies_are_given_as_flags(settings, python, flags):
    (name,) = settings
    said = Message("Unknown state 'seed=3', discount=1.", Remedy(f"Give {{{name}}}", **settings))
    assert said == f"Unknown state 'seed=3', discount=1. Give {python}"
    assert in_flags(said) == f"Unknown state 'seed=3', discount=1. Give {flags}"


def test_a_remedy_that_is_code_has_other_words_on_the_command_line():
    said = Message("Stopped.", Remedy("See `partial`.").as_command(""), "\n", "Done.")
    assert (said, in_flags(said)) == ("Stopped. See `partial`.\nDone.", "Stopped.\nDone.")


def test_a_python_file_may_hold_a_gymnasium_environment(bellmark, tmp_path):
    (tmp_path / "pond.py").write_text(
        "from gymnasium.envs.toy_text import FrozenLakeEnv as Pond\n"
        "def make(slippery=True):\n"
        "    return Pond(is_slippery=slippery)\n"
    )
    for line in ("pond.py:make --no-slippery", "pond.py:Pond --no-is-slippery"):
        solved = bellmark.json(f"solve {line} --discount 0.5")
        assert solved["start_value"] == pytest.approx(0.5**5)


def test_a_table_of_advice_is_the_same_policy_as_the_saved_advice(bellmark):
    bellmark("simulate forest --steps 200 --out log.csv")
    bellmark("recommend log.csv --discount 0.9 --out advice.csv --save advice.bm")
    table, saved = (bellmark.json(f"evaluate forest --policy advice.{e}") for e in ("csv", "bm"))
    assert table["start_value"] == pytest.approx(saved["start_value"])


def test_a_flag_never_sets_both_the_problem_and_the_learner(bellmark, tmp_path):
    (tmp_path / "queue_model.py").write_text(
        "import bellmark as bm\n"
        "def model(alpha=1.0):\n"
        "    pay = lambda s, a: [(1, s, alpha)]\n"
        "    return bm.from_function(pay, actions=[0], start=0, discount=0)\n"
    )
    assert "model:alpha=" in bellmark.refused("learn queue_model.py:model --alpha 0.5")
    run = bellmark.json("learn queue_model.py:model:alpha=6 --alpha 0.5 --steps 1")
    assert run["states"][0]["value"] == 3


def test_a_saved_run_goes_on_with_a_simulator_from_a_python_file(bellmark):
    bellmark("learn shop.py:coin --steps 10 --save run.bm")
    assert "--learner" in bellmark.err
    longer = bellmark.json("learn shop.py:coin --learner run.bm --steps 10")
    unbroken = bellmark.json("learn shop.py:coin --steps 20")
    assert (longer["steps"], longer["states"]) == (20, unbroken["states"])
    bellmark.refused("learn shop.py:coin --discount 0.5 --learner run.bm --steps 10")


def test_a_saved_run_takes_back_the_users_features_and_actions(bellmark, tmp_path):
    (tmp_path / "bets.py").write_text(
        "import bellmark as bm\n"
        "bet = bm.from_simulator(lambda r: 0, lambda s, a, r: (0, a, True), lambda s: [1, 2], "
        "discount=1)\n"
        "def stake(state, action): return {'stake': action}\n"
    )
    own = "--features bets.py:stake"
    bellmark(f"learn bets.py:bet {own} --steps 10 --save run.bm")
    assert "give --features again" in bellmark.refused("evaluate bets.py:bet --policy run.bm")
    judged = bellmark.json(f"evaluate bets.py:bet --discount 0.5 --policy run.bm {own}")
    assert judged["start_value"] == 2
    assert bellmark.json(f"learn bets.py:bet --learner run.bm {own} --steps 5")["steps"] == 15

    bellmark(f"learn gym:Blackjack-v1 --discount 1 {own} --steps 10 --save cards.bm")
    assert bellmark.json(f"learn cards.bm {own} --steps 5")["steps"] == 15


def test_a_state_is_typed_by_the_names_of_its_parts(bellmark):
    plain = bellmark.json("lookahead tandem-queue --state 3,5 --depth 2")
    assert bellmark.json("lookahead tandem-queue --state second=5,first=3 --depth 2") == plain
    renamed = "tandem-queue --discount 0.9 --state-names in,out"
    solved = bellmark.json(f"solve {renamed} --start 'out=5, in=3'")
    (row,) = (row for row in solved["states"] if (row["in"], row["out"]) == (3, 5))
    assert solved["start_value"] == row["value"]
    aged = bellmark.json("lookahead forest --state-names age --state age=2 --depth 1")
    assert aged["state"] == 2


def test_a_plane_is_chosen_by_flags(bellmark):
    with pytest.importorskip("matplotlib").rc_context({"svg.fonttype": "none"}):
        bellmark("solve tandem-queue --x second --where first=3 --plot a.svg")
    assert ">Planned policy: first=3<" in Path("a.svg").read_text("utf-8")


@pytest.mark.parametrize("first", ["{'stock': 0, 'due': 0}", "(0, 0)"])
def test_a_simulators_start_is_typed_by_name_too(bellmark, first):
    Path("own_shop.py").write_text(
        "import bellmark as bm\n"
        "def step(state, action, rng):\n"
        "    return state, state['stock' if isinstance(state, dict) else 0], True\n"
        f"shop = bm.from_simulator(lambda rng: {first}, step, [0], discount=1)\n"
    )
    names = "--state-names stock,due" * first.startswith("(")
    line = f"evaluate own_shop.py:shop --policy random --episodes 2 {names} --start"
    assert bellmark.json(f"{line} due=5,stock=3")["start_value"] == 3
    assert "is not a state" in bellmark.refused(f"{line} stok=3,due=5")
