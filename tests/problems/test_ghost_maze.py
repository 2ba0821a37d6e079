from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bellmark as bm
from bellmark.problems import ghost_maze

TINY = "%%%%%\n%P.G%\n%%%%%"
WAYS = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}


def corridor(row, **more):
    return ghost_maze(f"{'%' * (len(row) + 2)}\n%{row}%\n{'%' * (len(row) + 2)}", **more)


def play(maze, actions, seed=0):
    rng = np.random.default_rng(seed)
    state, frames = maze.reset(rng), []
    for action in actions:
        state, reward, ended = maze.step(state, action, rng)
        frames.append((maze.draw(state).splitlines()[1][1:-1], reward, ended))
    return state, frames


def test_the_last_food_wins_before_the_ghosts_move():
    maze = corridor("P..  G")
    state, frames = play(maze, ["east"] * 2)
    assert frames == [(" P. G ", 9, False), ("  P G ", 509, True)]
    assert maze.won(state)
    assert maze.actions(state) == ()


@pytest.mark.parametrize("row", [".PG", ".P G"])
def test_a_collision_after_either_move_is_death(row):
    state, frames = play(maze := corridor(row), ["east"])
    assert frames[0][1:] == (-501, True)
    assert not maze.won(state)
    assert maze.actions(state) == ()


def test_a_scared_ghost_moves_at_half_speed_and_restarts_when_eaten():
    assert play(corridor(".Po   G"), ["east"] * 3)[1] == [
        (". P  g ", -1, False),
        (".  P g ", -1, False),
        (".   P G", 199, False),
    ]


def test_a_capsule_lasts_40_moves():
    frames = play(corridor(".Po%  G"), ["east", "west"] * 21)[1]
    assert ["g" in row for row, _, _ in frames] == [True] * 39 + [False] * 3


def test_ghosts_never_stop_reverse_only_in_dead_ends_and_choose_evenly():
    maze, rng = ghost_maze("large"), np.random.default_rng(0)
    cells, first, state = set(maze.cells), Counter(), None
    for _ in range(1500):
        state = state if state and maze.actions(state) else maze.reset(rng)
        before = maze.look(state).ghosts
        state, reward, ended = maze.step(state, rng.choice(maze.actions(state)), rng)
        for old, new in zip(before, maze.look(state).ghosts, strict=True):
            if not (ended or old.scared or new.scared or reward > 100):
                (x, y), (dx, dy) = old.position, WAYS.get(old.heading, (0, 0))
                ways = [p for i, j in WAYS.values() if (p := (x + i, y + j)) in cells]
                ways = [way for way in ways if way != (x - dx, y - dy)] or ways
                first[len(ways), ways.index(new.position)] += 1
    assert first[2, 0] / (first[2, 0] + first[2, 1]) == pytest.approx(0.5, abs=0.05)


def test_a_chasing_ghost_heads_for_the_player():
    def rows(chase):
        return {play(corridor(".P    G ", chase=chase), ["east"], s)[1][0][0] for s in range(20)}

    assert rows(1) == {". P  G  "}
    assert rows(0) == {". P  G  ", ". P    G"}


@pytest.mark.parametrize("name", ["tiny", "small", "medium", "large"])
def test_the_first_state_draws_as_the_layout(name):
    maze = ghost_maze(name)
    assert maze.draw(maze.reset(np.random.default_rng())) == maze.layout


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    path = tmp_path / "maze.lay"
    path.write_bytes(("\ufeff\r\n  " + TINY.replace("\n", " \t\r\n  ") + "\r\n\r\n").encode())
    assert ghost_maze(path).layout == ghost_maze(str(path)).layout == TINY


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (TINY.replace("G", "x"), "line 2 has 'x'"),
        (TINY.replace("G", "GG"), "line 2 is 6 wide"),
        (TINY.replace("%P", "P"), "line 2 leaves a gap"),
        (TINY.replace("G", "P"), "2 players"),
        (TINY.replace(".", " "), "no food"),
        (TINY.replace(".G", "%."), "row 2, column 4"),
        ("mediun", "tiny, small, medium, large"),
        (7, "not 7"),
    ],
)
def test_a_bad_layout_says_where(layout, message):
    with pytest.raises(bm.ModelError, match=message):
        ghost_maze(layout)


walled = st.lists(st.text("%. oG", min_size=4, max_size=4), max_size=3).map(
    lambda rows: "\n".join(["%" * 6, "%P  .%", *(f"%{row}%" for row in rows), "%" * 6])
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(walled, st.text(max_size=3) | st.just(""), st.integers(0, 40), st.booleans())
def test_any_text_gives_a_game_or_a_clear_error(layout, noise, at, alone):
    try:
        maze = ghost_maze(noise if alone else layout[:at] + noise + layout[at:])
    except bm.BellmarkError:
        return
    assert bm.simulate(maze, steps=5).reward.min() >= -501


def test_a_state_of_another_maze_is_refused():
    state = ghost_maze("medium").reset(rng := np.random.default_rng())
    for bad in (state, (999, *state[1:7]), "start", None):
        with pytest.raises(bm.ModelError, match="no state of this maze"):
            ghost_maze("tiny").step(bad, "east", rng)


def test_the_risk_is_the_chance_of_being_caught():
    maze = ghost_maze("""
        %%%%%%%
        %oP G %
        %%%o.%%
        %%%%%%%
        """)
    east = maze.features(maze.reset(np.random.default_rng()), "east")
    assert east["added risk"] == pytest.approx(1 / 3)
    assert "risk" not in east


def test_learned_play_wins_and_its_weights_carry_over_to_another_maze():
    maze, small = ghost_maze("medium"), ghost_maze("small")
    run = bm.learn(maze, bm.QLearning(features=maze.features), episodes=200)
    result = bm.evaluate(maze, run.policy, episodes=40)
    assert result.success_rate >= 0.9
    assert result.score.estimate > 1400
    assert run.weights["added risk"] < run.weights["away from food"] < 0
    moved = bm.learn(small, bm.QLearning(features=maze.features, initial=run.weights), steps=1)
    assert bm.evaluate(small, moved.policy, episodes=40).success_rate >= 0.9
