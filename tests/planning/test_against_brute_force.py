"""Every method under every objective, against exact arithmetic on small random models."""

import numpy as np
import pytest
from planning import naive

import bellmark as bm
from bellmark.planning.evaluation import evaluate_exactly
from bellmark.planning.methods import Automatic
from bellmark.planning.solvers.adaptive import adaptive

OBJECTIVES = [
    {"discount": 0},
    {"discount": 0.5},
    {"discount": 0.99},
    {"discount": 1},
    {"average": True},
]
SEEDS = range(40)


class AsIfLarge(Automatic):
    def best_values(self, table, aim, guess=None):
        return adaptive(table, aim, guess)


def models(objective, seeds=SEEDS):
    for seed in seeds:
        try:
            yield seed, naive.random_model(seed, minimize=seed % 3 == 0, **objective)
        except bm.ModelError as error:
            if "Every policy ends" not in str(error):
                raise


@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_the_bound_holds_for_the_values_and_for_what_the_policy_earns(objective):
    solved = 0
    for seed, mdp in models(objective):
        truth, sign = naive.best_values(mdp), mdp.objective.sign
        finite = np.abs(truth) < 10**20
        for method in [*naive.METHODS, AsIfLarge()]:
            if not finite.any() or (sign * truth > 10**20).any():
                with pytest.raises(bm.ModelError, match=r"(state|start) \d"):
                    bm.solve(mdp, method)
                continue
            best = bm.solve(mdp, method)
            claimed = best.gains if mdp.objective.average else best.values
            earned = naive.values_of(mdp, best.policy.probabilities)
            assert (claimed[~finite] == -sign * np.inf).all()
            for exact in truth, earned:
                error = naive.distance(claimed[finite], exact[finite])
                assert error <= best.error_bound <= 1e-6, (seed, method)
            solved += 1
    assert solved > len(SEEDS)


@pytest.mark.parametrize(
    "method", [bm.ValueIteration(), bm.ModifiedPolicyIteration(2), AsIfLarge()]
)
def test_a_loose_bound_holds_too(method):
    for seed in range(15):
        mdp = naive.random_model(seed, discount=0.9)
        best = bm.solve(mdp, method, tol=0.5)
        for truth in naive.best_values(mdp), naive.values_of(mdp, best.policy.probabilities):
            assert naive.distance(best.values, truth) <= best.error_bound <= 0.5


@pytest.mark.parametrize("discount", [1, 0.7])
def test_backward_induction_matches_recursion_at_every_stage(discount):
    for seed in range(12):
        settings = {"final_values": {0: 5.0, 2: -1.5}, "minimize": seed % 3 == 0}
        mdp = naive.random_model(seed, horizon=3, discount=discount, **settings)
        best = bm.solve(mdp, naive.METHODS[seed % 5])
        for stage, values in enumerate(best.stage_values):
            for policy in None, best.policy:
                truth = [naive.expectimax(mdp, state, stage, policy) for state in mdp.states]
                assert naive.distance(values, truth) <= best.error_bound < 1e-12
        assert evaluate_exactly(mdp, best.policy).stage_values == pytest.approx(best.stage_values)
        assert bm.lookahead(mdp, 1, depth=3).value == pytest.approx(best.value(1))


@pytest.mark.parametrize("objective", OBJECTIVES[2:], ids=str)
def test_stochastic_policies_are_evaluated_exactly(objective):
    for seed, mdp in models(objective):
        rule = {
            s: dict.fromkeys(mdp.actions(s)[:2], 1 / len(mdp.actions(s)[:2])) for s in mdp.states
        }
        result, truth = evaluate_exactly(mdp, rule), naive.values_of(mdp, rule.get).astype(float)
        found = result.gains if mdp.objective.average else result.values
        finite = np.abs(truth) < 1e20
        assert found[finite] == pytest.approx(truth[finite], abs=1e-9), seed
        assert not np.isfinite(found[~finite]).any()
        assert not (found[~finite] * truth[~finite] < 0).any()


def test_the_bias_solves_its_equation_and_averages_zero():
    for _, mdp in models({"average": True}):
        best = bm.solve(mdp)
        chain = bm.markov_chain(mdp, best.policy)
        assert chain.shares @ best.values == pytest.approx(0, abs=1e-8)
        for state in mdp.states:
            assert best.q(state, best.action(state)) == pytest.approx(best.value(state), abs=1e-8)
