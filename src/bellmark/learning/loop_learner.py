"""The settings shared by learners on the compiled loop, and the parts that they make."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from bellmark.base.errors import ModelError, brief, check_count, check_number
from bellmark.base.messages import Made, Remedy
from bellmark.environments.adapt import is_compiled
from bellmark.environments.protocol import UNLIMITED
from bellmark.learning.agent import Agent
from bellmark.learning.credit import OneStep, Outlook, Traced, n_step
from bellmark.learning.estimates import Estimates
from bellmark.learning.exploration.dithering import EpsilonGreedy
from bellmark.learning.exploration.novelty import Novelty
from bellmark.learning.exploration.strategy import Exploration
from bellmark.learning.learner import Job, Learner, Problem, Session
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.learning.linear.space import LinearSpace
from bellmark.learning.loop import UpdateRule
from bellmark.learning.penalties import NoPenalties, new_penalties
from bellmark.learning.restarts import earliest_restart
from bellmark.learning.running.session import LoopSession
from bellmark.learning.schedules import Polynomial, Schedule, as_formula
from bellmark.learning.space import Space
from bellmark.learning.step_size import Scheduled
from bellmark.learning.tabular.space import Initial, TableSpace
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

MAX_N = 10_000


@dataclass(frozen=True, kw_only=True)
class LoopLearner(Learner):
    """A learner that is an `UpdateRule` for the one loop. As it stands it is passive: it learns the
    state values of a given policy, or of the behaviour in a log.
    """

    alpha: float | Schedule | None = None
    """The step size: a number or a schedule. By default it tunes itself."""
    initial: Initial | Sequence[float] | str = None
    """The values to start from: a number, or a mapping from states. With features, the weights:
    a number, a list, a mapping from names, or "random"."""

    passive: ClassVar[bool] = True
    serves_average: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.alpha is not None:
            as_formula("alpha", self.alpha, 1)

    @abstractmethod
    def rule(self, space: Space) -> UpdateRule: ...

    def start(self, problem: Problem, job: Job) -> Session:
        self.check(problem, job)
        space = self.space(problem, job)
        if space.adapter.dictates and job.policy is not None:
            raise ModelError(
                Remedy("A log's actions are already taken, so leave out {policy}.", policy=...),
                "To value another policy on it, use evaluate.",
            )
        if self.passive and not space.adapter.dictates and job.policy is None:
            raise ModelError(
                f"{type(self).__name__} learns the value of a given policy.",
                Remedy("Give {policy}, or use QLearning to find the best one.", policy=...),
            )
        return LoopSession(self, space)

    def check(self, problem: Problem, job: Job) -> None:
        if problem.objective.average and not self.serves_average:
            raise ModelError(
                f"{type(self).__name__} cannot learn the average reward.",
                Remedy("Use RLearning or ModelBased, or give {discount}.", discount=0.95),
            )

    def space(self, problem: Problem, job: Job) -> Space:
        return TableSpace(problem, job, self.passive, cast(Initial, self.initial), self.tuned)

    @property
    def tuned(self) -> bool:
        """Whether the step size is the one that tunes itself."""
        return self.alpha is None

    def step_size(self, space: Space) -> Any:
        if self.alpha is None:
            return space.default_step_size()
        return Scheduled(as_formula("alpha", self.alpha))

    def explorer(self, space: Space) -> Any:
        return space.follower()

    def earliest_restart(self, space: Space) -> int:
        """How soon an episode may be cut, in case it is in a trap. That can use up a budget of
        steps but not one of episodes, whose episodes are therefore left whole.
        """
        return earliest_restart(space.adapter) if space.job.episodes == UNLIMITED else UNLIMITED

    def penalties(self, space: Space) -> Any:
        if self.alpha is None and isinstance(space, TableSpace):
            return new_penalties(self.seeks_optimum(space))
        if isinstance(space, LinearSpace) and self.seeks_optimum(space):
            return space.safeguards()
        return NoPenalties()

    def seeks_optimum(self, space: Space) -> bool:
        """Whether the values are meant to be the best policy's, and not a textbook rule's."""
        return False

    def watch(self, space: Space) -> Any:
        return space.watch()

    def estimates(self, space: Space, agent: Agent, rule: Any) -> Estimates:
        return space.estimates(agent, self.seeks_optimum(space))


@dataclass(frozen=True, kw_only=True)
class ActiveLearner(LoopLearner):
    """A learner that chooses its own actions, and learns a value for each."""

    exploration: Exploration | None = None
    """How to choose what to try."""
    epsilon: float | Schedule | None = None
    """Short for `exploration=EpsilonGreedy(epsilon)`."""

    passive: ClassVar[bool] = False
    on_policy: ClassVar[bool] = False
    """Whether the values are those of the exploring policy, which must then become greedy."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epsilon is not None and self.exploration is not None:
            raise ModelError(
                Remedy(
                    "{epsilon} is short for {exploration}. Give only one.",
                    epsilon=...,
                    exploration=...,
                )
            )
        if self.epsilon is not None:
            EpsilonGreedy(self.epsilon)
        if not isinstance(self.exploration, Exploration | None):
            raise ModelError(
                f"exploration is a strategy such as Boltzmann(1.0), not {self.exploration!r}."
            )

    def strategy(self, space: Space) -> Exploration:
        if self.epsilon is not None:
            return EpsilonGreedy(self.epsilon)
        if self.exploration is not None:
            return self.exploration
        if isinstance(space, LinearSpace):
            # Shared weights spread what is learned, so a little chance goes a long way.
            return EpsilonGreedy(Polynomial(0.3, end=0.0 if self.on_policy else 0.1, per="step"))
        return EpsilonGreedy(Polynomial(0.25)) if self.on_policy else Novelty()

    def explorer(self, space: Space) -> Any:
        follower = space.follower()
        return self.strategy(space).explorer(space) if follower is None else follower

    @property
    def _explores_by_default(self) -> bool:
        return self.epsilon is None and self.exploration is None

    def seeks_optimum(self, space: Space) -> bool:
        acts = space.job.policy is None and not space.adapter.dictates
        built_in = type(self).__module__.startswith("bellmark.")
        greedy = not self.on_policy or (acts and self._explores_by_default)
        return built_in and self.alpha is None and greedy

    def earliest_restart(self, space: Space) -> int:
        if space.job.policy is not None:
            return super().earliest_restart(space)
        if self.strategy(space).restarts_itself:
            return UNLIMITED
        if not self._explores_by_default:
            return super().earliest_restart(space)
        return earliest_restart(space.adapter, eager=space.job.episodes == UNLIMITED)


@dataclass(frozen=True, kw_only=True)
class TemporalDifference(LoopLearner):
    """A learner that is an `Outlook`. It gets the one-step, n-step and λ forms from that."""

    n: int = 1
    """How many rewards to wait for before each update."""
    lam: float = 0.0
    """λ, how slowly eligibility traces fade. 0 keeps none."""
    features: FeatureSet | Callable[..., Any] | None = None
    """Learn a weight for each feature, in place of a table. Give one of `bm.features`, or a
    function of a state and action (or of a state) that gives numbers, by name or in a list."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if check_count("n", self.n, 1, MAX_N) > 1 and self.lam:
            raise ModelError("n and lam are two ways to look further ahead. Give only one.")
        check_number("lam", self.lam, 0, 1)
        features = self.features
        usable = features is None or isinstance(features, FeatureSet) or callable(features)
        if not usable or isinstance(features, type):
            raise ModelError(
                f"The features cannot be {brief(features)}.",
                Remedy(
                    "Give a function, or a set with its brackets: {features}.",
                    features=Made("features.Tiles"),
                ),
            )

    def space(self, problem: Problem, job: Job) -> Space:
        if self.features is None:
            return super().space(problem, job)
        return LinearSpace(
            problem,
            job,
            self.passive,
            features=self.features,
            initial=self.initial,
            held=int(self.n),
            tuned=self.tuned,
        )

    def default_steps(self, problem: MDP | Simulator) -> int:
        quick = self.features is not None and is_compiled(problem)
        return 1_000_000 if quick else super().default_steps(problem)

    @abstractmethod
    def outlook(self, space: Space) -> Outlook: ...

    def rule(self, space: Space) -> UpdateRule:
        outlook = self.outlook(space)
        if self.lam:
            return Traced(outlook, space.traces(float(self.lam)))
        return OneStep(outlook) if self.n == 1 else n_step(outlook, int(self.n))
