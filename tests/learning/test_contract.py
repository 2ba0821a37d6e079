"""What every tabular learner promises."""

import dataclasses
import inspect

import numpy as np
import pytest

import bellmark as bm
from bellmark.learning.loop_learner import LoopLearner

LEARNERS = [
    bm.QLearning(),
    bm.QLearning(alpha=bm.Polynomial(0.6), epsilon=0.3, lam=0.5),
    bm.Sarsa(n=3),
    bm.ExpectedSarsa(),
    bm.DoubleQLearning(),
    bm.MonteCarlo(),
    bm.DynaQ(planning=2),
    bm.DynaQ(prioritized=True),
    bm.RLearning(),
    bm.ModelBased(),
    bm.TD(),
    bm.DirectEvaluation(),
]
pytestmark = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


def errands(state, action):
    """Every reward is negative, so an unavailable action worth 0 would look best."""
    yield 0.7, (state + 1) % 3, -1 - (action == "slow")
    yield 0.3, state, -2 - state


def problem_for(learner, outcomes=errands, actions=lambda s: ["slow", "fast"][s % 2 : 2], **more):
    objective = {"average": True} if isinstance(learner, bm.RLearning) else {"discount": 0.9}
    return bm.from_function(outcomes, start=0, actions=actions, **objective, **more)


def learn(problem, learner, **options):
    return bm.learn(
        problem, learner, policy=(lambda s: "fast") if learner.passive else None, **options
    )


def test_every_public_learner_is_covered(learner):
    public = (getattr(bm, name) for name in bm.__all__)
    kinds = {each for each in public if inspect.isclass(each) and issubclass(each, LoopLearner)}
    assert {kind for kind in kinds if not inspect.isabstract(kind)} == set(map(type, LEARNERS))
    assert dataclasses.replace(learner) == learner


def test_a_seed_fixes_the_result(learner):
    problem = problem_for(learner, max_steps=20)
    first, again, other = (learn(problem, learner, steps=2000, seed=s).values for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_unavailable_actions_do_not_leak(learner):
    problem = problem_for(learner, max_steps=50)
    run, best = learn(problem, learner, steps=200_000), bm.solve(problem)
    assert [run.action(state) for state in range(3)] == ["fast"] * 3
    if problem.objective.average:
        assert run.gain == pytest.approx(best.gain, rel=0.05)
    else:
        assert run.values == pytest.approx(best.values, rel=0.05)


@pytest.mark.parametrize("length", [1, 5])
def test_a_cut_off_is_not_an_ending(learner, length):
    problem = problem_for(learner, lambda s, a: [(1, 0, 1)], ["fast"], max_steps=length)
    run = learn(problem, learner, steps=100_000)
    assert run.episodes >= 100_000 // length  # an explorer may start over sooner
    if problem.objective.average:
        assert run.gain == pytest.approx(1)
    else:
        assert run.value(0) == pytest.approx(10, rel=0.01)


def test_continuing_is_the_same_as_one_long_run(learner):
    problem = problem_for(learner, max_steps=30)
    first = learn(problem, learner, steps=1234, points=7)
    before = first.values.copy()
    continued = bm.learn(problem, first, steps=766)
    assert continued.steps == 2000
    assert np.array_equal(continued.values, learn(problem, learner, steps=2000).values)
    assert np.array_equal(first.values, before)


def test_costs_mirror_rewards(learner):
    def costs(state, action):
        return [(share, after, -reward) for share, after, reward in errands(state, action)]

    gains = learn(problem_for(learner, max_steps=30), learner, steps=3000)
    losses = learn(problem_for(learner, costs, minimize=True, max_steps=30), learner, steps=3000)
    assert losses.values == pytest.approx(-gains.values)
    assert losses.curve.reward_per_step == pytest.approx(-gains.curve.reward_per_step)


def test_an_objective_is_served_or_refused(learner):
    if isinstance(learner, bm.RLearning):
        with pytest.raises(bm.ModelError, match="average=True"):
            learn(problem_for(learner).replace(discount=0.9), learner, steps=10)
        return
    average = problem_for(learner).replace(average=True)
    if learner.serves_average:
        gain = learn(average, learner, steps=20_000).gain
        assert gain == pytest.approx(bm.solve(average).gain, rel=0.05)
    else:
        with pytest.raises(bm.ModelError, match="Use RLearning"):
            learn(average, learner, steps=10)
