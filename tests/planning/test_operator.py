"""The solvers that know a model only by its Bellman operator."""

import numpy as np
import pytest

import bellmark as bm
from bellmark.planning.bellman import BellmanOperator, Residual
from bellmark.planning.linalg.rows import Product
from bellmark.planning.objectives.horizon import backward_induction
from bellmark.planning.solvers.modified_policy_iteration import iterate

RNG = np.random.default_rng(0)
P, R = RNG.dirichlet(np.full(40, 0.03), (40, 3)), RNG.normal(size=(40, 3))


class Unstored(BellmanOperator):
    size, ends, cost = 41, False, P.size

    def __init__(self, discount):
        self.discount = discount

    def backup(self, values, updated, choices):
        scores = R + self.discount * P @ values[:-1]
        updated[:], choices[:] = [*scores.max(axis=1), 0], [*scores.argmax(axis=1), -1]
        change = (updated - values)[:-1]
        return Residual.of(change.min(), change.max(), np.abs(updated).max(), 40, 0.0)

    def chain(self, choices):
        moves = P[np.arange(40), choices[:-1]]
        return Product(lambda values: np.append(moves @ values[:-1], 0), 41, moves.size)


@pytest.mark.parametrize("objective", [{"discount": 0.999}, {"average": True}], ids=str)
def test_every_answer_on_the_way_has_a_true_bound(objective):
    truth = bm.solve(bm.from_arrays(P, R, **objective), bm.PolicyIteration())
    average = "average" in objective
    answers = list(iterate(Unstored(objective.get("discount", 1.0)), 1e-6, average=average))
    for answer in answers:
        error = answer.gains[:-1] - truth.gains if average else answer.values[:-1] - truth.values
        assert np.abs(error).max() <= answer.bound + truth.error_bound
    assert answers[-1].bound <= 1e-6 < answers[0].bound


def test_backward_induction_needs_no_table():
    answer = backward_induction(Unstored(1.0), np.zeros((31, 41)))
    truth = bm.solve(bm.from_arrays(P, R, horizon=30))
    assert answer.values[:, :-1] == pytest.approx(truth.stage_values, abs=1e-11)
