import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from PIL import Image

import bellmark as bm
from bellmark.output import animation

LEARNER = bm.QLearning(alpha=0.1, epsilon=0.3)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def best():
    return bm.solve(bm.problems.grid_4x3())


@pytest.fixture(scope="module")
def study():
    grid = bm.variants(LEARNER, alpha=[0.1, 0.2, 0.4], epsilon=[0.1, 0.5])
    return bm.compare(bm.problems.forest(), grid, steps=200, seeds=4, points=5)


def test_values_and_arrows_lie_on_their_cells(best, ax):
    assert bm.plot.values(best, ax) is ax
    written = {tuple(np.round(text.get_position())): text.get_text() for text in ax.texts[::-1]}
    assert (written[1, 1], written[3, 2], written[4, 2]) == ("0.705", "0.660", "−1.000")
    (arrows,) = (each for each in ax.collections if isinstance(each, Quiver))
    ways = dict(zip(map(tuple, arrows.XY.round()), np.sign([arrows.U, arrows.V]).T, strict=True))
    assert [tuple(ways[cell]) for cell in [(1, 1), (4, 1), (1, 3)]] == [(0, 1), (-1, 0), (1, 0)]


def test_each_triangle_has_the_value_of_the_move_that_it_faces(best, ax):
    bm.plot.q_values(best, ax)
    written = {tuple(np.round(text.get_position(), 2)): text for text in ax.texts}
    assert written[3.31, 2].get_text() == f"−{-best.q((3, 2), 'east'):.2f}"
    assert written[3, 2.31].get_weight() == "bold"


def test_a_heat_map_puts_each_action_at_its_state(ax):
    def outcomes(state, action):
        yield 1, state, (state[0] > state[1]) == (action == "first")

    states = [(x, y) for x in (2, 0, 1) for y in range(2)]
    model = bm.from_function(outcomes, states=states, actions=["first", "second"], discount=0.5)
    bm.plot.policy(bm.solve(model), ax)
    image, first = ax.images[0].get_array(), ax.get_legend().get_patches()[0].get_facecolor()
    is_first = np.isclose(image / 255, first[:3], atol=0.01).all(axis=2)
    assert is_first.tolist() == [[False, True, True], [False, False, True]]


def test_curves_are_the_means_over_seeds_with_bands(study, ax):
    bm.plot.curves(study, ax, "regret")
    drawn = [line.get_ydata() for line in ax.lines]
    np.testing.assert_allclose(drawn, study.array("regret").mean(axis=1))
    assert len(ax.collections) == len(study.names)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(study.names)


def test_a_setting_is_drawn_with_a_line_for_each_of_the_others(study, ax):
    bm.plot.settings(study, "alpha", ax, "regret")
    finals = study.final("regret").mean(axis=1).reshape(3, 2)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], finals.T)


def test_runs_are_drawn_by_name(ax):
    run = bm.learn(bm.problems.forest(), LEARNER, steps=200, points=4)
    bm.plot.curves({"_mine": run}, ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata().T, [run.curve.steps, run.curve.gap])
    assert ax.get_legend().get_texts()[0].get_text() == "_mine"


def test_sensitivity_has_a_bar_for_each_state_that_changes(ax):
    found = bm.sensitivity(lambda pay: bm.problems.grid_4x3(step_reward=pay), -1, -0.1)
    bm.plot.sensitivity(found, ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["(1, 1)", "(4, 1)"]


def test_the_evidence_is_each_changes_gain_over_the_practice(ax):
    steps = {"state": ["s"] * 400, "action": [0, 1] * 200, "reward": [0, 9, 2, 11] * 100}
    advice = bm.recommend(bm.from_log(steps | {"done": [True] * 400}, discount=1))
    bm.plot.evidence(advice, ax)
    assert ax.lines[0].get_xdata()[0] == pytest.approx(4.5, abs=0.2)
    assert ax.get_yticklabels()[0].get_text() == "s: 1 (400 visits)"


def test_dollar_signs_stay_text(tmp_path):
    labels = [r"$\bad{$", "$5 to $9", r"\$x$"]
    model = bm.from_function(lambda s, a: [(1, s, 1)], states=labels, actions=labels, discount=0.5)
    figure = bm.plot.figure(bm.solve(model))
    with pytest.importorskip("matplotlib").rc_context({"svg.fonttype": "none"}):
        figure.savefig(page := io.StringIO(), format="svg")
    assert all(f">{label}</text>" in page.getvalue() for label in labels)


def test_a_picture_that_does_not_suit_is_refused(best, ax):
    for draw, thing, words in [
        (bm.plot.graph, bm.problems.forest(100), "30 states"),
        (bm.plot.q_values, bm.solve(bm.problems.forest()), "no map"),
        (bm.plot.curves, best, "a study, a run"),
        (bm.plot.values, 3, "no values"),
    ]:
        with pytest.raises(bm.ModelError, match=words):
            draw(thing, ax)


def test_a_maze_is_drawn_with_the_player_where_it_stands(tmp_path):
    class Corridor:
        def draw(self, state):
            return "%%%%%\n%" + "P".rjust(state + 1).ljust(3, ".") + "%\n%%%%%"

    stage = animation.MazeStage(Corridor())
    frames = [animation.Frame(place, "") for place in range(3)]
    animation.write_gif(stage, animation.Episode(2, 0, "won", frames), tmp_path / "a.gif", 5)
    assert stage.text(1, 80).plain.splitlines()[1] == "██   @ ·██"
    with Image.open(tmp_path / "a.gif") as gif:
        gif.seek(2)
        _, columns = np.nonzero(
            (np.array(gif.convert("RGB")) > (200, 200, 0)).all(axis=2)
            & (np.array(gif.convert("RGB"))[..., 2] < 120)
        )
        assert columns.mean() == pytest.approx(gif.width / 2 + 48, abs=2)


def test_a_few_actions_taken_out_of_many_get_colours_far_apart():
    model = bm.from_function(
        lambda state, action: [(1, 1 - state, state == action)],
        start=0,
        actions=range(50),
        discount=0.5,
    )
    ax = bm.plot.values(bm.solve(model), Figure().subplots())
    first, second = ax.collections[0].get_facecolors()
    assert abs(first - second).sum() > 1


def test_a_short_curve_is_marked_in_whole_episodes():
    ax = bm.plot.curves(bm.learn(bm.problems.grid_4x3(), episodes=2), Figure().subplots())
    assert all(tick == round(tick) for tick in ax.get_xticks())


def test_a_figure_shows_itself_in_a_notebook_that_has_not_used_pyplot(best):
    with Image.open(io.BytesIO(bm.plot.figure(best)._repr_png_())) as picture:
        assert picture.width > picture.height > 200


@pytest.mark.parametrize("model", [bm.problems.inventory(), bm.problems.garnet(5, 2, 3)])
def test_no_label_of_a_graph_covers_another(model):
    figure = bm.plot.figure(model)
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == len(model.transitions.reward) + len(model.states)
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
