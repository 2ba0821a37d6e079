"""Parallelised Q-learning (Gallici and others, 2025)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bellmark.base.errors import check_number
from bellmark.environments.adapt import Problem
from bellmark.learning.learner import Job
from bellmark.learning.neural.learner import NeuralLearner
from bellmark.learning.neural.replay import Tape
from bellmark.learning.neural.session import NeuralSession


@dataclass(frozen=True, kw_only=True)
class PQN(NeuralLearner):
    """Q-learning with a network, from the λ-returns of parallel worlds. It keeps no old steps.

    `lam` is λ, and `epochs` is how often each step is learned from.

    `hidden`, `dueling` and `action_input` shape the built-in network, `network` replaces it, and
    `inputs` is your own encoding of a state. `max_actions` fixes how many actions it rates.
    `epsilon` and `hold` set the exploring in each of the `worlds`. After `fit_every` steps, Adam
    takes steps of size `alpha` on a `batch` at a time. A share `validation` of the steps goes on
    finding the best policy so far.

    >>> run = bm.learn(bm.problems.forest(discount=0.5), bm.PQN(), steps=20_000)
    >>> run.action(2)
    'wait'
    """

    lam: float | None = None
    """λ, how far each target looks ahead. 0 is one step. By default 0.8, or 0.4 on images."""
    epochs: int = 2
    """How many times each step is learned from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lam", 0 if self.lam is None else self.lam, 0, 1)
        self._whole("epochs", 100)

    def session(self, problem: Problem, job: Job) -> "PQNSession":
        return PQNSession(self, problem, job)


class PQNSession(NeuralSession):
    learner: PQN
    usual_round = 512

    def tape_length(self) -> int:
        return self.first_round * 2 ** len(self._doublings)

    def next_round(self) -> int:
        """Short rounds learn fast at first. Long ones are more varied, so they end up better."""
        rounds = self.players.steps / self.first_round
        return self.first_round * 2 ** sum(rounds >= each for each in self._doublings)

    @property
    def _doublings(self) -> tuple[int, ...]:
        """After how many first rounds' worth of steps. Each falls at the end of the tape."""
        return () if self.learner.fit_every else (320, 640)

    def fit(self, alpha: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        from bellmark.learning.neural.fitting import fit_lambda_returns, run

        learner, latest = self.learner, self.latest_round()
        tape = Tape(*(column[latest] for column in self.players.tape))
        rewards, discounts = self.terms(latest)
        tape = tape._replace(rewards=rewards, discounts=discounts)
        # Long returns are noisy, and with a whole image to go by a network learns the noise.
        lam = (0.4 if self.shape.image else 0.8) if learner.lam is None else learner.lam
        # A return follows one episode, and only while it is greedy (Watkins, 1989).
        fading, worlds = np.zeros(self.round, np.float32), self.worlds
        fading[:-worlds] = lam * ~(tape.ended[:-worlds] | tape.explored[worlds:])
        shuffles = [self.rng.permutation(self.round) for _ in range(learner.epochs)]
        batch = min(learner.batch, self.round)
        batches = -(-learner.epochs * self.round // batch)
        order = np.resize(np.concatenate(shuffles, dtype=np.int32), (batches, batch))
        # A maximum over noise is too high, and round a free loop that error adds up.
        chooser = self.average if self.shape.copies > 1 else None
        data = tape, fading.reshape(-1, worlds), order, chooser
        return run(fit_lambda_returns, self.shape, self.numbers, self.moments, alpha, *data)
