"""Deep Q-learning (Mnih and others, 2015)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_number
from bellmark.environments.adapt import Problem
from bellmark.learning.learner import Job
from bellmark.learning.neural.learner import MAX_ROUND, NeuralLearner
from bellmark.learning.neural.replay import Priorities, Tape, look_ahead
from bellmark.learning.neural.session import NeuralSession

_ROUND = 256
_USUAL_STEPS, _USUAL_BYTES, _MAX_BYTES = 100_000, 2**30, 2**34


@dataclass(frozen=True, kw_only=True)
class DQN(NeuralLearner):
    """Q-learning with a network, from replayed steps and a target network.

    It keeps `memory` steps, and learns from `replays` old ones for each new one, those with large
    errors more often if `prioritized`. A target adds up `n` rewards. The target network is renewed
    after `target_every` steps, and with `double` it values the action that the live one chooses.

    `hidden`, `dueling` and `action_input` shape the built-in network, `network` replaces it, and
    `inputs` is your own encoding of a state. `max_actions` fixes how many actions it rates.
    `epsilon` and `hold` set the exploring in each of the `worlds`. After `fit_every` steps, Adam
    takes steps of size `alpha` on a `batch` at a time. A share `validation` of the steps goes on
    finding the best policy so far.

    >>> run = bm.learn(bm.problems.forest(discount=0.5), bm.DQN(), steps=20_000)
    >>> run.action(2)
    'wait'
    """

    memory: int | None = None
    """How many steps are kept for replay. By default 100,000, or as many as fit in 1 GB."""
    replays: float = 8.0
    """How many old steps are learned from for each new one."""
    target_every: int = 256
    """How many steps pass before the target network is brought up to date."""
    double: bool = True
    """Choose the next action with the live network, and value it with the target network."""
    n: int = 8
    """The most rewards that a target adds up."""
    prioritized: bool = False
    """Replay the steps with larger errors more often."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory is not None:
            self._whole("memory", 100_000_000)
        check_number("replays", self.replays, 0.01, MAX_ROUND / (self.fit_every or _ROUND))
        self._whole("target_every", 2**62)
        self._whole("n", 1_000)

    def session(self, problem: Problem, job: Job) -> "DQNSession":
        return DQNSession(self, problem, job)


class DQNSession(NeuralSession):
    learner: DQN
    usual_round = _ROUND

    def __init__(self, learner: DQN, problem: Problem, job: Job) -> None:
        super().__init__(learner, problem, job)
        self.target = self.numbers.weights
        self.priorities = Priorities(self.tape_length()) if learner.prioritized else None

    def tape_length(self) -> int:
        each = sum(array.nbytes for array in Tape.blank(1, self.shape))
        steps = self.learner.memory or min(_USUAL_STEPS, 1 + _USUAL_BYTES // each)
        if steps * each > _MAX_BYTES:
            raise ModelError(
                f"Replay may use 16 GB. Give a memory of at most {_MAX_BYTES // each:,}."
            )
        return math.ceil(steps / self.round) * self.round

    def fit(self, alpha: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        from bellmark.learning.neural.fitting import fit_replayed, run

        learner, tape, steps = self.learner, self.players.tape, self.players.steps
        batches = math.ceil(learner.replays * self.round / learner.batch)
        count, filled = batches * learner.batch, min(steps, len(tape.actions))
        if self.priorities is None:
            drawn, shares = self.rng.integers(filled, size=count), np.ones(count, np.float32)
        else:
            drawn, shares = self.priorities.draw(self.latest_round(), filled, count, self.rng)
        replayed = look_ahead(tape, self.terms, drawn, learner.n, self.worlds, steps)
        # Straight after an update the two networks are one, and so is their choice.
        double = learner.double and learner.target_every > self.round
        lagging = (self.target, self.numbers.weights) if double else (self.target,)
        data = replayed, lagging, shares.reshape(batches, -1)
        weights, moments, errors = run(
            fit_replayed, self.shape, self.numbers, self.moments, alpha, *data
        )
        if self.priorities is not None:
            self.priorities.update(drawn, errors)
        if steps % learner.target_every < self.round:
            self.target = weights
        return weights, moments, errors

    def rearrange(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        super().rearrange(change)
        self.target = change(self.target)

    def rescale(self, factors: np.ndarray) -> None:
        super().rescale(factors)
        self.target = self.target * factors

    def snapshot(self) -> dict[str, Any]:
        priorities = self.priorities and self.priorities.sizes
        return {**super().snapshot(), "target": self.target, "priorities": priorities}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self.target = snapshot["target"]
        if self.priorities is not None:
            self.priorities.sizes[:] = snapshot["priorities"]
