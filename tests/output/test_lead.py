"""What a report leads with."""

import re
from html import unescape

import pytest
from planning.limits.programs import shop

import bellmark as bm


@pytest.fixture
def page(tmp_path):
    def written(result, **more):
        bm.report(result, tmp_path / "page.html", **more)
        body = (tmp_path / "page.html").read_text("utf-8").partition("<main>")[2]
        return unescape(re.sub(r"(<[^>]*>)+", "|", body))

    return written


def today(state):
    return max(8 - state.stock, 0)


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


def test_the_rule_the_measures_and_the_gain_come_before_the_method(page):
    best = bm.solve(mdp := shop(), at_most={"lost": 0.25})
    short, usual = bm.rule(mdp, best, 2), bm.evaluate(mdp, today)
    text = page(best, against=today, leaves=2)
    saving = usual.gain - short.start_value
    headline = f"This rule costs {saving:.4g} ({saving / usual.gain:.1%}) less per step than"
    costs = f"|Cost per step|{short.start_value:.6g}|{best.gain:.6g}|{usual.gain:.6g}|"
    lost = f"|lost, per step|{short.measures['lost']:.6g}|0.25|{usual.measures['lost']:.6g}|"
    savings = f"|Saving|{saving:.6g}|{usual.gain - best.gain:.6g}|"
    assert in_order(text, *short.sentences, headline, costs, savings, lost, "Error bound", "|bias|")


def test_a_baseline_that_breaks_a_limit_is_marked_and_a_loss_is_called_one(page):
    text = page(bm.solve(shop(), at_most={"lost": 0.25}), against=lambda state: 0, leaves=0)
    assert "The best policy costs 12.52 more per step than the baseline." in text
    assert "The baseline breaks the limit on lost." in text
    assert "|5, outside the limit|" in text
    assert "What to do" not in text


def test_states_that_are_never_reached_are_set_apart(page):
    def rows(text):
        return [int(each) for each in re.findall(r"\|(\d+)\|(?:run|fix)\|", text)]

    def outcomes(age, action):
        yield 1, min(age + 1, 9) if action == "run" else 0, -age - 7 * (action == "fix")

    machine = bm.from_function(outcomes, states=range(10), actions=["run", "fix"], discount=0.99)
    for model in machine, machine.replace(start=0), machine.replace(average=True):
        best = bm.solve(model)
        last = best.policy.actions(range(10)).index("fix")
        for result in best, bm.rule(model):
            used, _, apart = page(result).partition("States that the policy never reaches")
            assert (rows(used), rows(apart)) == ([*range(last + 1)], [*range(last + 1, 10)])
    assert rows(page(bm.solve(machine.replace(start=0, horizon=2))).partition("never")[0]) == [0, 1]


def test_a_saved_rule_needs_its_problem_only_for_a_baseline(page, tmp_path):
    bm.save(bm.rule(mdp := bm.problems.inventory()), tmp_path / "rule.bm")
    short = bm.load(tmp_path / "rule.bm")
    assert in_order(page(short), short.sentences[0], "No policy does better")
    with pytest.raises(bm.ModelError, match="Give it as problem="):
        page(short, against="random")
    assert "does just as well" in page(short, against=bm.solve(mdp), problem=mdp)
    with pytest.raises(bm.ModelError, match="no policy to set against"):
        page(mdp, against="random")


def test_a_rule_on_a_map_is_drawn_on_it(page):
    short = bm.rule(bm.problems.grid_4x3(), leaves=1)
    assert in_order(page(short), short.sentences[0], f"|{short.values[0, 0]:.3f}|")
    assert bm.plot.figure(short).axes


def test_on_a_simulator_the_gain_has_its_interval(page):
    coin = bm.from_simulator(
        lambda rng: 0, lambda s, a, rng: (s, a + rng.normal(), True), [0, 1], discount=1
    )
    text = page(bm.Policy({0: 1}), against={0: 0}, problem=coin)
    assert "This policy earns 1 " in text
    assert re.search(r"\|Improvement\|1 \(95%: ", text)


def test_the_table_is_in_the_order_of_the_states_and_not_of_their_discovery(page):
    ring = bm.from_function(
        lambda place, _: [(1, (place + 3) % 5, 1)], actions=["go"], start=2, discount=0.5
    )
    assert re.findall(r"\|(\d)\|go\|", page(bm.solve(ring), leaves=0)) == list("01234")
