"""The default method on each kind of model, against SciPy's direct solver."""

import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse.linalg import spsolve

import bellmark as bm
from bellmark.model import transitions
from bellmark.model.policies.table import uniform_policy
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.induced_chain import induced_chain
from bellmark.planning.linalg import iterative
from bellmark.planning.linalg.race import Race
from bellmark.planning.linalg.shared_rows import shared_rows
from bellmark.planning.table import table_of


def maze(side, walls, **settings):
    cells = np.where(np.random.default_rng(0).random((side, side)) < walls, "#", ".").tolist()
    cells[0][-2:] = ".", "+1"
    return bm.from_grid("\n".join(map(" ".join, cells)), **settings)


def countdown(**settings):
    def outcomes(left, pace):
        yield 0.5, max(left - pace, 0), np.sin(left * pace)
        yield 0.25, left - 1, 0
        yield 0.25, left, -1

    return bm.from_function(
        outcomes, start=300, actions=lambda left: range(1, 5) if left else [], **settings
    )


def shop(**settings):
    """Sales change the reward more often than the next state."""

    def outcomes(stock, order):
        for demand in range(12):
            left = min(max(stock - demand // 4, 0) + order, 299)
            yield 1 / 12, left, np.sin(demand + stock) - order / 9, (stock + demand) % 29 < 2

    return bm.from_function(outcomes, states=range(300), actions=range(8), **settings)


def one_way_streets(**settings):
    rng = np.random.default_rng(0)
    ahead, reward = rng.integers(2000, size=(2000, 3)), rng.normal(size=(2000, 3))
    return bm.from_function(
        lambda place, turn: [(1, int(ahead[place, turn]), reward[place, turn])],
        states=range(2000),
        actions=lambda place: range(3 if place else 0),
        **settings,
    )


def pair_matrix(mdp):
    table = mdp.transitions
    parts = table.probability * ~table.terminated, table.next_state.copy(), table.first.copy()
    return sparse.csr_array(parts, shape=(mdp.choices.pair_count, len(mdp.states)))


def direct_values(mdp, policy):
    choices, size = mdp.choices, len(mdp.states)
    entries = policy.weights_on(choices)[0], (choices.pair_state, np.arange(choices.pair_count))
    mix = sparse.csr_array(entries, shape=(size, choices.pair_count))
    matrix = sparse.eye_array(size) - mdp.discount * mix @ pair_matrix(mdp)
    return spsolve(matrix.tocsc(), mix @ mdp.pair_reward)


MODELS = {
    "garnet": lambda: bm.problems.garnet(400, 100, 10, discount=0.99),
    "forest": lambda: bm.problems.forest(2000, discount=0.99),
    "stock": lambda: bm.problems.inventory(80, 10.0, 20.0, holding_cost=0.1, discount=0.99),
    "queues": lambda: bm.problems.tandem_queue(50, discount=0.999, minimize=True),
    "maze": lambda: maze(60, 0.2, discount=0.999),
    "countdown": lambda: countdown(discount=1),
    "field": lambda: maze(60, 0, discount=1),
    "shop": lambda: shop(discount=0.999),
    "streets": lambda: one_way_streets(discount=0.999),
    "dense": lambda: bm.from_arrays(
        np.random.default_rng(0).dirichlet(np.full(800, 0.05), (800, 2)),
        np.random.default_rng(1).normal(size=(800, 2)),
        discount=0.99,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model_is_solved_within_its_bound(name):
    mdp = MODELS[name]()
    best = bm.solve(mdp)
    earned = direct_values(mdp, best.policy)
    scores = mdp.pair_reward + mdp.discount * pair_matrix(mdp) @ earned
    assert (mdp.objective.sign * (scores - earned[mdp.choices.pair_state])).max() < 1e-7
    assert np.abs(best.values - earned).max() <= best.error_bound + 1e-9 < 1.001e-6
    assert best.q_values == pytest.approx(scores, abs=2e-6)
    assert ("topological" in best.method) == (name == "countdown")


@pytest.mark.parametrize("name", MODELS)
def test_a_random_policy_is_evaluated_to_nine_digits(name):
    mdp = MODELS[name]()
    policy = uniform_policy(mdp.choices)
    assert evaluate_exactly(mdp, policy).values == pytest.approx(direct_values(mdp, policy), 1e-9)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("only", [*iterative.METHODS, "the last resort"])
def test_every_method_solves_the_same_equations(only, transposed, monkeypatch):
    queue = bm.problems.tandem_queue(6 if only == "elimination" else 35)
    chain, reward = induced_chain(table_of(queue), uniform_policy(queue.choices).table[0])
    matrix = sparse.eye_array(chain.size) - 0.99 * chain.matrix(chain.size)
    truth = spsolve((matrix.T if transposed else matrix).tocsc(), reward)
    monkeypatch.setattr(iterative, "SMALL", 0)
    for live in {False: [None, chain.never_ending()], True: [None]}[transposed]:
        race = Race({name: np.inf for name in iterative.METHODS if name != only})
        found = iterative.IterativeSolver(chain, 0.99, race, live, transposed).solve(reward, 1e-13)
        assert found == pytest.approx(truth, rel=1e-8, abs=1e-8)
        assert set(race.steps) == {only} & set(iterative.METHODS)


def test_merged_outcomes_keep_their_own_rewards_for_the_spread_of_the_return(monkeypatch):
    merged = shop(discount=0.9)
    assert len(table_of(merged).rows.target) < len(merged.transitions.reward) / 2
    monkeypatch.setattr(transitions, "_LEAST_OUTCOMES", np.inf)
    found, truth = (bm.markov_chain(mdp, lambda stock: 1) for mdp in (merged, shop(discount=0.9)))
    assert found.stds == pytest.approx(truth.stds, rel=1e-9)
    assert found.matrix.toarray() == pytest.approx(truth.matrix.toarray())


@pytest.mark.parametrize("discount", [0, 0.5, 1 - 1e-12])
def test_a_sure_cycle_has_its_closed_form_value(discount):
    ring = bm.from_function(
        lambda place, _: [(1, (place + 1) % 200, place == 0)],
        start=0,
        actions=["on"],
        discount=discount,
    )
    lap = (1 - discount) * sum(discount**step for step in range(200))
    truth = [discount ** (-place % 200) / lap for place in ring.states]
    assert bm.evaluate(ring, lambda place: "on").values == pytest.approx(truth, rel=1e-12)


def test_rows_that_differ_in_one_place_are_not_shared():
    chances = np.full((60, 40, 60), 1 / 60)
    chances[::2, :, 7] += 1e-12
    chances[::2, :, 8] -= 1e-12
    table = table_of(bm.from_arrays(chances, np.zeros((60, 40)), discount=0.9))
    shared = shared_rows(table.rows, table.size)
    assert shared.rows.size == 2
    assert np.array_equal(shared.rows.take(shared.row).probability, table.rows.probability)


@pytest.mark.parametrize(
    "build",
    [
        lambda: bm.problems.garnet(2500),
        lambda: bm.problems.river_swim(300),
        MODELS["queues"],
    ],
)
def test_the_gain_of_a_large_model_meets_the_optimality_equation(build):
    mdp = build().replace(average=True)
    best = bm.solve(mdp)
    scores = mdp.objective.sign * (mdp.pair_reward + pair_matrix(mdp) @ best.values)
    top = mdp.objective.sign * mdp.choices.reduce(np.maximum, scores)
    assert top - best.values == pytest.approx(np.full(len(top), best.gain), abs=1e-6)
    assert bm.markov_chain(mdp, best.policy).shares @ best.values == pytest.approx(0, abs=1e-6)


def test_a_chain_that_mixes_fast_is_summed_to_the_same_values():
    garnet = bm.problems.garnet(2100, 1, 4, discount=0.999)
    policy = uniform_policy(garnet.choices)
    assert evaluate_exactly(garnet, policy).values == pytest.approx(
        direct_values(garnet, policy), 1e-11
    )


@pytest.mark.parametrize(("side", "frozen"), [(24, 0.9), (30, 0.9), (32, 0.9), (40, 0.9)])
def test_a_lake_on_which_a_tie_can_be_paced_almost_for_ever_is_still_proved(side, frozen):
    rows = generate_random_map(side, frozen, seed=side)
    lake = bm.from_grid("\n".join(rows), noise=0.2, step_reward=0)
    best = bm.solve(lake, tol=1e-6)
    assert best.values == pytest.approx(direct_values(lake, best.policy), abs=1e-9)
    assert (best.values >= bm.solve(lake.replace(horizon=2000)).values - 1e-9).all()


@pytest.mark.parametrize("method", [None, bm.ValueIteration(), bm.PolicyIteration()], ids=str)
@pytest.mark.parametrize("objective", [{"discount": 0.99}, {"discount": 1}, {"average": True}])
def test_any_initial_values_lead_to_the_same_answer(objective, method):
    mdp = (
        bm.problems.tandem_queue(15, **objective) if objective.get("discount") != 1 else maze(15, 0)
    )
    cold, other = bm.solve(mdp), bm.solve(bm.problems.tandem_queue(5, discount=0.5))
    for initial in cold, other, lambda state: 100 * np.sin(state[0]):
        warm = bm.solve(mdp, method, initial=initial)
        assert warm.start_value == pytest.approx(cold.start_value, abs=2e-6)


def test_an_earlier_solution_saves_rounds():
    earlier, mdp = bm.solve(bm.problems.tandem_queue(50)), bm.problems.tandem_queue(50, fee=4.001)
    cold, warm = (bm.solve(mdp, initial=each).method.split()[2] for each in (None, earlier))
    assert 2 * int(warm) < int(cold)
