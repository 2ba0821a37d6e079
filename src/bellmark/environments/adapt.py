"""The one place that asks what kind of problem there is to act in."""

from typing import Any

from bellmark.base.errors import ModelError, brief
from bellmark.environments.log import LogAdapter
from bellmark.environments.model import ModelAdapter, without_forbidden
from bellmark.environments.protocol import Adapter
from bellmark.environments.python import PythonAdapter
from bellmark.environments.simulator import CompiledAdapter, SimulatorAdapter
from bellmark.environments.staged import as_simulator, varies_in_actions
from bellmark.model.dynamics import CompiledSimulator
from bellmark.model.log import Log
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

Problem = MDP | Simulator | Log


def check_problem(problem: object, verb: str) -> None:
    if not isinstance(problem, Problem):
        raise ModelError(f"{verb} needs an MDP, a Simulator or a Log, not {brief(problem)}.")


def playable(problem: Any) -> Any:
    """`problem`, or a simulator for a model that has no table, or no one list of actions."""
    if isinstance(problem, MDP) and varies_in_actions(problem):
        return as_simulator(problem)
    return problem if getattr(problem, "stored", True) else problem.for_playing()


def adapt(
    problem: Problem,
    seed: Any = 0,
    *,
    steps: int = 0,
    copies: int = 1,
    generalising: bool = False,
    by_label: bool = False,
) -> Adapter:
    """An adapter for about so many `steps`, in so many `copies` side by side.

    Features and networks are `generalising`: they read a state's numbers, not just which it is.
    A user's own function reads it `by_label`, so a compiled simulator's need not be numbers.
    """
    problem = playable(problem)
    if isinstance(problem, Log):
        return LogAdapter(problem, generalising)
    if isinstance(problem, MDP):
        return ModelAdapter(without_forbidden(problem) if generalising else problem)
    if generalising and problem.staged_actions:
        raise ModelError(
            "Features and networks need a state's actions to be the same at every stage. Use a "
            "table, or make the stage a part of the state."
        )
    engine = problem.engine_for(steps)
    if engine is not None and (engine.numeric or by_label or not generalising):
        adapter: SimulatorAdapter = CompiledAdapter(problem, engine, seed, copies, steps)
    else:
        adapter = PythonAdapter(problem, seed, copies)
    adapter.generalising = generalising
    return adapter


def is_compiled(problem: Problem) -> bool:
    """Whether steps are compiled however few are wanted, unlike those of a user's own code."""
    return isinstance(problem, MDP | Log | CompiledSimulator)


def runs_side_by_side(problem: Problem) -> bool:
    """Whether copies are known to leave each other alone. A user's functions may share a state."""
    return is_compiled(problem) or (problem.hidden_state and problem.forkable)  # type: ignore[union-attr]
