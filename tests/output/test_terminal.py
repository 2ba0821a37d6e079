import io

import numpy as np
import pytest
from rich.console import Console

import bellmark as bm
from bellmark.output.colours import RAMP, Scale

TRICKS = ["[red]a[/red]", "\x1b[2Jb", "c\nd", ":smile:", "\u202eevil"]


def printed(result, width=80, **options):
    page = io.StringIO()
    Console(file=page, width=width, **options).print(bm.summarize(result))
    return page.getvalue()


def test_labels_are_never_markup_or_escapes():
    model = bm.from_function(lambda s, a: [(1, s, 1)], states=TRICKS, actions=TRICKS, discount=0.5)
    for result in (model, bm.solve(model, explain=True)):
        shown = printed(result, width=200)
        assert all(each in shown for each in ("[red]a[/red]", r"\x1b[2Jb", r"c\nd", ":smile:"))
        assert shown.replace("\n", "").isprintable()


def test_a_map_is_coloured_on_a_terminal_and_nowhere_else():
    best = bm.solve(bm.problems.grid_4x3())
    shown = printed(best, force_terminal=True, color_system="truecolor", no_color=False)
    for red, green, blue in RAMP[[0, -1]]:
        assert f"48;2;{red};{green};{blue}m" in shown
    assert "\x1b" not in str(bm.summarize(best))


@pytest.mark.parametrize(("side", "sign"), [(5, "1.000"), (30, "→ →"), (300, "cells a square")])
@pytest.mark.parametrize("width", [64, 120])
def test_a_map_of_any_size_fits_the_screen(side, sign, width):
    text = "\n".join(" ".join(["."] * (side - 1) + ["1"]) for _ in range(side))
    shown = printed(bm.solve(bm.from_grid(text, discount=0.9, step_reward=0)), width)
    assert sign in shown
    assert len(shown.splitlines()) < 45
    assert max(map(len, shown.splitlines())) <= width


def test_a_state_never_visited_shows_no_value():
    walled = bm.from_grid("S 1 # .")
    run = bm.learn(walled, bm.QLearning(alpha=0.1, epsilon=0.1), steps=100)
    shown = printed(run)
    assert "?" in shown
    assert "Never visited: (4, 1)." in shown


def test_blue_is_better_whichever_way_the_objective_runs():
    ends = np.array([1.0, 9.0])
    assert (Scale(1, 9).rgb(ends) == RAMP[[0, -1]]).all()
    assert (Scale(1, 9, minimize=True).rgb(ends) == RAMP[[-1, 0]]).all()
    assert (Scale(-1, 9).rgb(np.zeros(1)) == RAMP[2]).all()
