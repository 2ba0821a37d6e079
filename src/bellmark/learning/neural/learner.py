"""The settings that the neural learners share."""

import functools
import gc
import importlib.util
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bellmark.base.errors import BellmarkError, ModelError, brief, check_count, check_number
from bellmark.base.messages import Remedy
from bellmark.learning.learner import Job, Learner, Problem, Session
from bellmark.learning.schedules import PER_VISIT, Schedule, as_formula
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

MAX_WORLDS = 4_096
MAX_ROUND = 2**20
MAX_ACTIONS = 10_000


@dataclass(frozen=True, kw_only=True)
class NeuralLearner(Learner):
    """A learner that plays a round of steps in parallel worlds, then fits a network."""

    hidden: tuple[int, ...] | None = None
    """The widths of the built-in network's hidden layers. By default (64, 64), or (128,) after
    convolutions."""
    network: Any = None
    """Your own: a Flax module, or anything with `init(key, inputs)` and
    `apply(parameters, inputs)`."""
    inputs: Callable[[Any], Any] | None = None
    """Your own encoding: a function from a state to the numbers that the network reads."""
    action_input: bool = False
    """Give the network a state and an action, for one value, in place of a value per action."""
    dueling: bool = False
    """Split the built-in network's last layer into a state value and advantages."""
    alpha: float | Schedule | None = None
    """Adam's step size: a number or a schedule. By default it falls slowly."""
    epsilon: float | Schedule | None = None
    """The chance of trying a random action: a number or a schedule. By default it falls from 1."""
    hold: int = 100
    """The most steps for which a random action is held. 1 gives plain ε-greedy."""
    worlds: int | None = None
    """How many copies of the problem are played side by side. By default 16, or 1 for functions
    given to `from_simulator`, which may share a state of their own."""
    fit_every: int | None = None
    """How many steps are taken between fits, in all the worlds together. By default 256 for DQN,
    and 512 growing to 2,048 for PQN."""
    batch: int = 128
    """How many steps each gradient step learns from."""
    validation: float = 0.15
    """The share of steps spent on finding the best policy. With 0, the latest is returned."""
    max_actions: int | None = None
    """How many different actions a simulator has, where they are a function of the state. The
    built-in network grows if this is left out."""

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, tuple | list | None):
            raise ModelError(f"hidden is a tuple of widths such as (64, 64), not {self.hidden!r}.")
        if self.hidden is not None:
            widths = tuple(check_count("A hidden width", each, 3, 100_000) for each in self.hidden)
            object.__setattr__(self, "hidden", widths)
        self._whole("hold", 100_000)
        self._whole("batch", MAX_ROUND)
        limits = {"worlds": MAX_WORLDS, "fit_every": MAX_ROUND, "max_actions": MAX_ACTIONS}
        for name, high in limits.items():
            if getattr(self, name) is not None:
                self._whole(name, high)
        check_number("validation", self.validation, 0, 0.5)
        for name in ("alpha", "epsilon"):
            given = getattr(self, name)
            if given is not None and as_formula(name, given, 1).per == PER_VISIT:
                raise ModelError(f"A network counts no visits. Give {name} a schedule per='step'.")
        self._check_network()
        if not (self.inputs is None or callable(self.inputs)):
            raise ModelError(
                Remedy("{inputs} is a function of a state, not {}.", brief(self.inputs), inputs=...)
            )
        if self.dueling and (self.action_input or self.network is not None):
            raise ModelError("dueling needs the built-in network, with a value per action.")

    def _check_network(self) -> None:
        network, nnx = self.network, sys.modules.get("flax.nnx")
        has_parts = all(callable(getattr(network, name, None)) for name in ("init", "apply"))
        usable = has_parts or (nnx and isinstance(network, nnx.Module))
        if network is not None and (isinstance(network, type) or not usable):
            raise ModelError(
                f"The network cannot be {brief(network)}. Give an instance of a Flax module, linen "
                "or NNX, or of anything with init(key, inputs) and apply(parameters, inputs)."
            )

    def _whole(self, name: str, high: int) -> None:
        object.__setattr__(self, name, check_count(name, getattr(self, name), 1, high))

    @abstractmethod
    def session(self, problem: Problem, job: Job) -> Session: ...

    def start(self, problem: Problem, job: Job) -> Session:
        name = type(self).__name__
        if problem.objective.average:
            raise ModelError(f"{name} cannot learn the average reward. Give a discount.")
        if job.policy is not None:
            raise ModelError(
                f"{name} chooses its own actions. To follow a policy, use Sarsa or TD."
            )
        if job.explain:
            raise ModelError(f"{name} learns in batches, so it has no single updates to explain.")
        if not all(map(importlib.util.find_spec, ("jax", "optax"))):
            raise BellmarkError(
                f"{name} needs JAX and Optax. In Bellmark's folder, run: pip install '.[neural]'"
            )
        _import_jax()
        return self.session(problem, job)

    def default_steps(self, problem: MDP | Simulator) -> int:
        return 300_000


@functools.cache
def _import_jax() -> None:
    """The import makes many lasting objects, and looking among them for garbage slows it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module("bellmark.learning.neural.fitting")
    finally:
        if collecting:
            gc.enable()
