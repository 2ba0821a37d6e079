"""A neural run in progress: play a round, fit the network, now and then validate."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError
from bellmark.learning.learner import Session, Totals
from bellmark.learning.neural.arenas import open_venue
from bellmark.learning.neural.estimates import NetworkEstimates, NetworkPolicy
from bellmark.learning.neural.learner import MAX_ACTIONS, NeuralLearner
from bellmark.learning.neural.network import Numbers, Shape
from bellmark.learning.neural.play import Players, Rules
from bellmark.learning.neural.scaling import Scaler
from bellmark.learning.neural.validation import Validator
from bellmark.learning.restarts import foresight
from bellmark.learning.running.session import time_limit
from bellmark.learning.schedules import Schedule, as_formula
from bellmark.model.mdp import MDP
from bellmark.model.simulator import Simulator

_USUAL_WORLDS = 16
_FIRST_ALPHA, _ALPHA_PACE = 3e-3, 30_000
_EPSILON_PACE, _LEAST_EPSILON = 15_000, 0.1
_AVERAGED_PART = 0.03
_LARGEST_REWARD = 1e30


class NeuralSession(Session):
    """Nothing here depends on the budget, so a continued run equals one long run."""

    usual_round: int

    def __init__(self, learner: NeuralLearner, problem: MDP | Simulator, seed: int) -> None:
        self.learner, self.objective = learner, problem.objective
        self.rng = np.random.default_rng(seed)
        self.worlds = learner.worlds or (1 if type(problem) is Simulator else _USUAL_WORLDS)
        turns = math.ceil((learner.fit_every or self.usual_round) / self.worlds)
        self.round = self.first_round = turns * self.worlds
        self.venue = open_venue(problem, self.worlds + 1, seed, learner.max_actions)
        self.shape = shape = self._shape()
        discount, horizon = problem.discount, problem.objective.horizon or 0
        self.rules = Rules(discount, self.objective.sign, horizon, _episode_limit(problem))
        arena, worlds = self.venue.arena, range(self.worlds + 1)
        self.players = Players(arena, worlds[:-1], shape, self.tape_length(), seed)
        judges = Players(arena, worlds[-1:], shape, 1, seed)
        self.validator = Validator(judges, self.rules, learner.validation)
        self.scaler = Scaler(shape.reals)
        weights, ones = self._first_weights(), np.ones(shape.reals, np.float32)
        self.numbers = Numbers(weights, 0 * ones, ones, np.zeros(1, np.float32))
        self.average = weights
        self.moments = np.zeros((), np.int32), np.zeros_like(weights), np.zeros_like(weights)
        self.informed_steps = 0
        self.epsilon = self._epsilon()

    @abstractmethod
    def tape_length(self) -> int:
        """How many steps to remember: a whole number of rounds."""

    @abstractmethod
    def fit(self, alpha: np.ndarray) -> tuple[np.ndarray, Any, np.ndarray]:
        """Learn after a round. Gives new weights, Adam's moments and the errors met."""

    def next_round(self) -> int:
        """How many steps to play before the next fit."""
        return self.first_round

    def _shape(self) -> Shape:
        learner, encoding = self.learner, self.venue.encoding()
        if self.venue.outputs > MAX_ACTIONS:
            raise ModelError(f"A network rates up to {MAX_ACTIONS:,} actions. Offer fewer.")
        return Shape(
            reals=encoding.reals + bool(self.objective.horizon),
            codes=encoding.codes,
            levels=encoding.levels,
            actions=self.venue.outputs,
            hidden=learner.hidden,
            dueling=bool(learner.dueling),
            action_input=bool(learner.action_input),
            network=learner.network,
        )

    def _first_weights(self) -> np.ndarray:
        if self.shape.network is None:
            return self.shape.first_weights(self.rng)
        from bellmark.learning.neural.fitting import first_custom_weights

        return first_custom_weights(self.shape, int(self.rng.integers(2**31)))

    def advance(self, steps: int, episodes: int) -> Totals:
        players, validator = self.players, self.validator
        while (totals := self._totals()).steps < steps and totals.episodes < episodes:
            more_steps, more_episodes = steps - totals.steps, episodes - totals.episodes
            if validator.candidate is not None:
                validator.play(more_steps, more_episodes)
                continue
            rules = self.rules.exploring(self.epsilon, self.learner.hold)
            in_round = min(more_steps, self.round - players.steps % self.round)
            players.play(self.numbers, rules, in_round, more_episodes)
            if players.steps % self.round == 0:
                self._learn()
                self.round = self.next_round()
                if validator.consider(self._averaged(), players.steps) and self.worlds == 1:
                    players.abandon_episode()  # the trial may move the same hidden state
        return totals

    def _totals(self) -> Totals:
        tallies = self.players.tally, self.validator.players.tally
        names = "steps", "episodes", "earned", "banked"
        return Totals(*((tallies[0][name] + tallies[1][name]).item() for name in names))

    def latest_round(self) -> slice:
        """Where the last round lies on the tape."""
        first = (self.players.steps - self.round) % len(self.players.tape.actions)
        return slice(first, first + self.round)

    def _learn(self) -> None:
        tape, latest, steps = self.players.tape, self.latest_round(), self.players.steps
        if not np.abs(tape.rewards[latest]).max() < _LARGEST_REWARD:
            raise ModelError(f"A network takes rewards of up to {_LARGEST_REWARD:g}. Rescale them.")
        self.scaler.add(tape, latest)
        self.numbers = Numbers(self.numbers.weights, *self.scaler.units())
        alpha = self._scheduled(
            self.learner.alpha, _FIRST_ALPHA / math.sqrt(1 + steps / _ALPHA_PACE)
        )
        weights, self.moments, errors = self.fit(np.array(alpha, np.float32))
        self._check(weights, errors)
        self.numbers = self.numbers._replace(weights=weights)
        # Averaging over the last part of the run removes the noise of single gradient steps.
        share = min(1.0, self.round / (_AVERAGED_PART * steps))
        self.average = self.average + share * (weights - self.average)
        self.informed_steps += self.round * self.scaler.informative
        self.epsilon = self._epsilon()

    def _check(self, weights: np.ndarray, errors: np.ndarray) -> None:
        """No value can pass the largest reward times the steps over which rewards add up."""
        discount, scale = self.rules.discount, float(self.numbers.scale[0])
        reach = self.players.steps if discount == 1 else 1 / (1 - discount)
        limit = 1e4 * self.scaler.largest_reward * reach
        if not (np.isfinite(weights).all() and scale * float(np.abs(errors).max()) <= limit):
            raise ConvergenceError(
                f"{type(self.learner).__name__} diverged after {self._totals().steps:,} steps. "
                "Use a smaller alpha or, in a network of your own, add layer norm.",
                partial=self.estimates(),
            )

    def _epsilon(self) -> float:
        """Until outcomes differ there is nothing to be greedy for, so ε waits."""
        falling = max(_LEAST_EPSILON, 1 / (1 + self.informed_steps / _EPSILON_PACE))
        return self._scheduled(self.learner.epsilon, falling)

    def _scheduled(self, given: float | Schedule | None, default: float) -> float:
        return default if given is None else as_formula("", given).at(self._totals(), 0)

    def _averaged(self) -> Numbers:
        return self.numbers._replace(weights=self.average)

    def estimates(self) -> NetworkEstimates:
        numbers = self.validator.best(self._averaged(), self.players.steps)
        policy = NetworkPolicy(self.venue.encoding(), self.shape, numbers, self.objective.horizon)
        return NetworkEstimates(policy, self.objective.sign)

    def snapshot(self) -> dict[str, Any]:
        return {
            **{name: getattr(self, name).snapshot() for name in ("venue", "players", "validator")},
            "network": [list(self.numbers), list(self.moments), self.average],
            "scaler": [self.scaler.count, self.scaler.moments],
            "exploration": [self.epsilon, self.informed_steps],
            "draw": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name in ("venue", "players", "validator"):
            getattr(self, name).restore(snapshot[name])
        self.round = self.next_round()
        numbers, moments, self.average = snapshot["network"]
        self.numbers, self.moments = Numbers(*numbers), tuple(moments)
        self.scaler.count, self.scaler.moments[:] = snapshot["scaler"]
        self.epsilon, self.informed_steps = snapshot["exploration"]
        self.rng.bit_generator.state = snapshot["draw"]


def _episode_limit(problem: MDP | Simulator) -> int:
    """With no stated limit, a world starts again once the discount has made the rest worthless:
    each world takes few steps, so one that is stuck would stay so for the whole run.
    """
    if problem.max_steps or problem.objective.horizon or problem.discount == 1:
        return time_limit(problem)
    return min(time_limit(problem), foresight(problem.discount))
