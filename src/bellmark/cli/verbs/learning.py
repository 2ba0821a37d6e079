"""The verbs that act in a problem, which need no model."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli import files
from bellmark.cli.emit import (
    check_outputs,
    check_paths,
    emit,
    input_paths,
    keeping_partial,
    row_limit,
    wants_module,
)
from bellmark.cli.flags import (
    AS_GIVEN,
    PRINT,
    Count,
    More,
    Output,
    PolicyName,
    Problem,
    Source,
    Whole,
)
from bellmark.cli.methods import grid_named, learner_named
from bellmark.cli.problems import open_policy, open_problem
from bellmark.cli.saved_code import claim_code, with_code
from bellmark.cli.settings import Flags, split

_USUAL_LEARNERS = ("q-learning", "sarsa")


def learn(
    problem: Problem,
    /,
    *,
    learner: str | None = None,
    steps: Count = None,
    episodes: Count = None,
    seconds: float | None = None,
    tol: float | None = None,
    seed: Count = None,
    policy: PolicyName | None = None,
    explain: bool = False,
    points: Whole = 100,
    rollouts: Count = None,
    checkpoint: Path | None = None,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Learn a policy by trial, or from the rows of a log.

    With no learner or budget, it picks a method and goes on until the answer is settled.
    A learner's settings are flags too: --learner sarsa --alpha 0.1
    A saved run, given as the problem, goes on from where it stopped. With a simulator
    of your own, name that as the problem and the saved run as --learner.

    Args:
        learner: A name from `bellmark list learners`, or file.py:Name. By default one is chosen,
            or with a setting such as --alpha it is q-learning.
        steps: How many steps to learn from.
        episodes: How many episodes to learn from.
        seconds: How long to learn for.
        tol: Go on until the policy is shown to lose no more than this beside the best.
        seed: Fixes the result.
        explain: Show the first updates with their numbers.
        points: How many points the learning curve has.
        rollouts: On a simulator, how many episodes judge the final policy; 0 for no verdict.
        checkpoint: Keep the work in this file, so that the same command can take it up again.
    """
    earlier = files.load_saved(learner or problem)
    continued = isinstance(earlier, bm.Run)
    in_place = (
        continued and output.save and output.save.resolve() in input_paths(learner or problem)
    )
    checked = dataclasses.replace(output, save=None) if in_place else output
    check_paths(checked, problem, source.rewards, policy, learner, checkpoint)
    flags = Flags(more)
    choice = None if continued else learner_named(learner or "q-learning", flags)
    choice = choice if learner or flags.claimed else None
    code = claim_code(learner or problem, flags) if continued else {}
    opened = open_problem(problem, source, flags)
    check_outputs(output, bm.Run, opened)
    if continued:
        had_problem = opened is earlier.problem
        earlier = with_code(learner or problem, code, opened, same_objective=True)
        opened = earlier.problem if had_problem else opened
    followed = None if policy is None else open_policy(policy, opened, source)
    given = choice.made_for(opened) if choice else earlier if continued else None
    if wants_module(output):  # find out now, from one step, whether its policy can be a module
        trial = earlier if continued else bm.learn(opened, given, steps=1, policy=followed)
        with tempfile.TemporaryDirectory() as folder:
            bm.export(trial, Path(folder, "policy.py"))
    try:
        with keeping_partial(output, problem):
            run = bm.learn(
                opened,
                given,
                steps=steps,
                episodes=episodes,
                seconds=seconds,
                tol=tol,
                seed=seed,
                policy=followed,
                explain=row_limit(output) if explain else False,
                points=points,
                checkpoint=checkpoint,
            )
    except bm.ConvergenceError as error:  # the run missed `tol`, but is still worth having
        if isinstance(error.partial, bm.Run):
            emit(error.partial, output, problem)
        raise
    more_fields = {}
    if isinstance(opened, bm.Simulator):
        vars(run)["shows_verdict"] = False  # Ctrl-C must not wait for one
        if rollouts != 0:
            with keeping_partial(output, problem, run):
                more_fields["evaluation"] = run.earnings(rollouts).evaluation
                vars(run)["shows_verdict"] = bool(run.verdict)
    emit(run, output, problem, None, more_fields)


def compare(
    problem: Problem,
    /,
    *,
    learner: list[str] | None = None,
    against: list[str] | None = None,
    steps: Count = None,
    episodes: Count = None,
    seeds: Whole = 20,
    policy: PolicyName | None = None,
    measure: str | None = None,
    points: Whole = 100,
    rollouts: Whole = 20,
    cluster: str | None = None,
    checkpoint: Path | None = None,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Run learners over many seeds and settings, on all cores.

    A setting may list several values: --learner sarsa --learner q-learning --alpha 0.1,0.5

    Args:
        learner: Repeat it for each, as in sarsa:n=4. By default q-learning and sarsa.
        against: A fixed policy to set beside them, such as random or today.csv. Repeat it for more.
        steps: How many steps each run takes.
        episodes: How many episodes each run takes.
        seeds: How many runs of each learner. By default 20.
        measure: What to judge by: value, gap, regret, error, returns, episode_length and so on.
        points: How many points each curve has.
        rollouts: On a simulator, how many episodes judge each final policy. By default 20.
        cluster: The address of a Dask scheduler.
        checkpoint: Keep the work in this file, so that the same command can take it up again.
    """
    check_paths(output, problem, source.rewards, policy, checkpoint, *against or ())
    flags = Flags(more)
    texts = [each for text in learner or _USUAL_LEARNERS for each in _listed(text)]
    choices = {text: grid_named(text, flags) for text in texts}
    opened = open_problem(problem, source, flags)
    grids = [choice.grid_for(opened, text) for text, choice in choices.items()]
    followed = None if policy is None else open_policy(policy, opened, source)
    learners = {name: each for grid in grids for name, each in grid.items()}
    learners |= {text: open_policy(text, opened, source) for text in against or ()}
    check_outputs(
        output,
        bm.Study,
        opened,
        rows=len(learners) * seeds * min(points, steps or episodes or points),
    )
    if measure is not None:  # find out now, and not after the study, whether it will have that
        measure = measure.replace("-", "_")
        bm.compare(opened, grids[0], steps=1, seeds=1, policy=followed, rollouts=0).array(measure)
    with keeping_partial(output, problem):
        study = bm.compare(
            opened,
            learners,
            steps=steps,
            episodes=episodes,
            seeds=seeds,
            policy=followed,
            points=points,
            rollouts=rollouts,
            executor=cluster,
            checkpoint=checkpoint,
        )
    emit(dataclasses.replace(study, measure=measure or study.measure), output, problem)


def _listed(text: str) -> list[str]:
    """`sarsa,q-learning` is two learners, and `sarsa:n=4,alpha=0.1` is one."""
    return split(text) or [text]


def evaluate(
    problem: Problem,
    /,
    *,
    policy: PolicyName | None = None,
    against: str | None = None,
    episodes: Count = None,
    seed: Whole = 0,
    explain: bool = False,
    chain: bool = False,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Find what a policy is worth: exactly, by rollouts, or from a log.

    Args:
        against: Another policy, such as random or today.csv, to find the improvement over.
        episodes: On a simulator, how many episodes to play. By default 200 or more.
        seed: Fixes those episodes.
        explain: On a model, show the sweeps of iterative policy evaluation.
        chain: On a model, show the policy's visits, steps to the end and spread of return.
    """
    if policy is None and not files.holds_policy(problem):
        raise ModelError("Say which policy to evaluate, as in --policy random or --policy my.csv.")
    if chain and against is not None:
        raise ModelError("--chain describes one policy. Leave out --against, or --chain.")
    check_paths(output, problem, source.rewards, policy, against)
    code = claim_code(policy or problem, flags := Flags(more))
    opened = open_problem(problem, source, flags)
    check_outputs(output, bm.Chain if chain else bm.Evaluation, opened)
    if (output.plot or output.x or output.y or output.where) and not isinstance(opened, bm.MDP):
        raise ModelError("There is no picture of an estimate, which is one number. Ask for none.")
    followed = open_policy(policy or problem, opened, source, code)
    if chain:
        emit(bm.markov_chain(opened, followed), output, problem)
        return
    other = against if against in (None, "random") else open_policy(str(against), opened, source)
    judged = bm.evaluate(
        opened, followed, against=other, episodes=episodes, seed=seed, explain=explain
    )

    def describe() -> Any:
        said = judged.describe(followed)
        return dataclasses.replace(said, facts=opened.facts() | said.facts)

    emit(judged, output, problem, describe)


def simulate(
    problem: Problem,
    /,
    *,
    policy: PolicyName = "random",
    episodes: Count = None,
    steps: Count = None,
    seed: Whole = 0,
    source: Source = AS_GIVEN,
    output: Output = PRINT,
    **more: More,
) -> None:
    """Follow a policy, by default at random, and log every step.

    Args:
        episodes: How many episodes to log.
        steps: How many steps to log.
        seed: Fixes the result.
    """
    check_paths(output, problem, source.rewards, policy)
    code = claim_code(policy, flags := Flags(more))
    opened = open_problem(problem, source, flags)
    check_outputs(output, bm.Log, opened, rows=0 if episodes else steps or 0)
    followed = open_policy(policy, opened, source, code)
    emit(bm.simulate(opened, followed, episodes=episodes, steps=steps, seed=seed), output, problem)
