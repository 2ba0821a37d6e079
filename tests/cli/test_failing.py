"""Bad input, Ctrl-C and closed pipes."""

import subprocess
import sys
from pathlib import Path

import pytest

import bellmark as bm


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("solv grid-4x3", "solve"),
        ("solve", "PROBLEM"),
        ("solve grid-4x", "Did you mean grid-4x3?"),
        ("solve missing.csv", "no file missing.csv"),
        ("solve Taxi-v4", "gym:Taxi-v4"),
        ("solve machine.csv", "--discount 0.95"),
        ("solve machine.csv --discount nan", "from 0 to 1"),
        ("solve machine.csv --discont 1", "Did you mean --discount?"),
        ("solve grid-4x3 --noise much", "--noise takes a number"),
        ("solve grid-4x3 --column state=a", "does not apply"),
        ("solve grid-4x3 --start 9,9", "Unknown state (9, 9)"),
        ("solve grid-4x3 --method sarsa", "not a method"),
        ("solve shop.py:coin", "needs a model"),
        ("solve shop.py:lop", "Did you mean loop?"),
        ("solve shop.py:broken", "shop.py, line 19: ZeroDivisionError"),
        ("solve gym:FrozenLake-v1 --discount 1 --map-name 9x9", "9x9"),
        ("evaluate forest --policy shop.py:outcomes", "In shop.py: outcomes() missing"),
        ("learn forest --steps 1.5", "whole number"),
        ("learn forest --learner sarsaa", "Did you mean sarsa?"),
        ("learn forest --alpha 0.1 --alpha 0.2", "more than once"),
        ("learn forest --alpha linear:1", "needs a value for end"),
        ("learn forest --plot curve.bmp", ".png"),
        ("learn forest --save nowhere/run", "folder"),
        ("compare forest --learner q-learning --measure fun", "no measure 'fun'"),
        ("evaluate forest", "--policy"),
        ("evaluate forest --policy best --chain --against random", "Leave out --against"),
        ("lookahead forest --depth 2", "--state"),
        ("play forest", "map or a maze"),
        ("lookahead forest --depth 2 --explain", "--state"),
        ("simulate forest --explain", "simulate takes no --explain, which is for solve"),
        ("solve forest --steps 5", "solve takes no --steps, which is for learn"),
        ("recommend machine.csv --seed=1", "recommend takes no --seed"),
        ("play grid-4x3 --plot a.png", "play takes no --plot"),
        ("solve forest --explian", "Did you mean --explain?"),
        ("lookahead forest --depth 2 --explian", "Did you mean --explain?"),
        ("simulate forest --explian", "See --help"),
        ("solve forest --x age", "give --plot or --report"),
        ("solve tandem-queue --start first=1,secnd=2", "Unknown state"),
        ("solve tandem-queue --state-names one", "Give --state-names one for each"),
    ],
)
def test_bad_input_exits_with_2_and_a_remedy(bellmark, line, words):
    assert words in bellmark.refused(line)


@pytest.mark.parametrize(
    "line",
    [
        "solve machine.csv --discount 0.5 --out ./machine.csv",
        "solve forest --out machine.csv --save machine.csv",
        "evaluate forest --policy machine.csv --out machine.csv",
        "solve shop.py:ready --save shop.py",
        "compare forest --learner shop.py:Mine --save shop.py",
    ],
)
def test_no_output_replaces_an_input(bellmark, line):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert "would replace" in bellmark.refused(line)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evaluate shop.py:coin --policy random --plot a.png", "no picture"),
        ("evaluate forest --policy random --chain --save a.bm", "cannot be saved"),
        ("simulate forest --steps 10 --plot a.png", "no picture"),
        ("simulate forest --steps 2e6 --out a.xlsx", "1,048,575 rows"),
        ("lookahead grid-4x3 --depth 2 --plot a.png", "no picture"),
        ("solve forest:2000 --horizon 1000 --out a.xlsx", "1,048,575 rows"),
        ("compare forest --steps 100 --seeds 1e4 --out a.xlsx", "1,048,575 rows"),
        ("solve tandem-queue --x third --plot a.png", "In --x, name first or second"),
        ("learn tandem-queue --where first=99 --report a.html", "Unknown first value 99"),
        ("solve odd.py:model --save a.bm", "cannot hold"),
        ("compare forest --x age --plot a.png", "no plane"),
        ("evaluate forest --policy random --out a.py", "no policy"),
        ("play wide.txt", "too large for this terminal"),
    ],
)
def test_an_output_that_cannot_be_made_is_refused_before_the_work(
    bellmark, monkeypatch, line, words
):
    Path("wide.txt").write_text("S" + " ." * 80 + " 1")
    Path("odd.py").write_text(
        "import bellmark as bm\n"
        "model = bm.from_function(lambda s,a: [(1,s,1)], start=object(), actions=[0], discount=0)"
    )
    for verb in ("solve", "learn", "compare", "evaluate", "simulate", "lookahead", "markov_chain"):
        monkeypatch.setattr(bm, verb, lambda *given, **named: pytest.fail("The work began."))
    assert words in bellmark.refused(line)


def test_a_policy_that_cannot_be_a_module_is_refused_before_it_is_learned(bellmark):
    Path("own.py").write_text("def features(state, action): return [1.0]")
    bellmark.refused("learn shop.py:coin --features own.py:features --steps 1e12 --out p.py")


def test_a_file_that_cannot_be_written_loses_nothing_else(bellmark):
    shown = bellmark("show forest:100 --plot large.png --report forest.html", status=2)
    assert "100 states" in shown
    assert "no picture" in bellmark.err
    assert Path("forest.html").exists()


def test_a_fault_in_the_users_file_is_worded_as_python(bellmark):
    Path("bare.py").write_text("import bellmark as bm\nmodel = bm.from_table('machine.csv')")
    said = bellmark.refused("solve bare.py:model --discount 0.9")
    assert "In bare.py, line 2" in said
    assert "discount=0.95" in said


def test_a_missed_tolerance_exits_with_1(bellmark):
    bellmark("solve forest --method value-iteration --max-sweeps 1 --tol 1e-9", status=1)
    assert "error bound" in bellmark.err


def test_a_message_cannot_drive_the_terminal(bellmark):
    assert "\x1b" not in bellmark.refused("solve \x1b[2Jx.csv")


def test_ctrl_c_keeps_the_run_so_far_and_spares_an_earlier_file(bellmark, monkeypatch):
    so_far = bm.learn(bm.problems.forest(), bm.QLearning(alpha=0.1, epsilon=0.1), steps=50)

    def interrupted(*arguments, **keywords):
        raise bm.Interrupted("Stopped after 50 steps.", so_far)

    monkeypatch.setattr(bm, "learn", interrupted)
    Path("run.bm").write_text("finished work")
    assert bellmark.json("learn forest --save run.bm", status=130)["interrupted"]
    assert Path("run.bm").read_text() == "finished work"
    assert bm.load("run-partial.bm").steps == 50


def test_a_closed_pipe_is_quiet():
    command = [sys.executable, "-m", "bellmark", "show", "forest:5000", "--rows", "1e4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        said = process.stderr.read()
    assert process.returncode == 141
    assert b"Error" not in said


def test_help_loads_no_numpy():
    code = (
        "import sys; from bellmark.cli.main import main\n"
        "for line in ['--help'], ['--version'], ['learn', '--help']: assert main(line) == 0\n"
        "assert 'numpy' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"--checkpoint" in shown
