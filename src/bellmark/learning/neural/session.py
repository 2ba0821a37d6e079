"""A neural run in progress: play a round, fit the network, now and then validate."""

import contextlib
import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError
from bellmark.base.messages import Remedy
from bellmark.environments.adapt import Problem, adapt, runs_side_by_side
from bellmark.environments.protocol import Pause
from bellmark.environments.python import PythonAdapter
from bellmark.learning.approximation.free_steps import (
    NEGLIGIBLE,
    UNDISCOUNTED,
    free_discount,
    may_circle,
)
from bellmark.learning.approximation.penalty_cap import REVIEW, penalty_cap
from bellmark.learning.learner import Job, Session, Totals
from bellmark.learning.neural.estimates import NetworkEstimates, NetworkPolicy
from bellmark.learning.neural.inputs import Inputs, inputs_for
from bellmark.learning.neural.learner import MAX_ACTIONS, NeuralLearner
from bellmark.learning.neural.network import Numbers, Shape, action_values
from bellmark.learning.neural.play import Players, Rules
from bellmark.learning.neural.scaling import Scaler
from bellmark.learning.neural.validation import Validator
from bellmark.learning.restarts import EARLIEST_CUT, FORESIGHTS, is_open_ended
from bellmark.learning.schedules import Schedule, as_formula
from bellmark.states.labels import Labels

_USUAL_WORLDS = 16
_SPARE_ACTIONS = 64
"""The outputs to begin with, where actions are a function of the state and so are met in play."""
_FIRST_ALPHA, _ALPHA_PACE = 3e-3, 30_000
_EPSILON_PACE, _LEAST_EPSILON = 15_000, 0.1
_AVERAGED_PART = 0.03
_LARGEST_REWARD = 1e30


class NeuralSession(Session):
    """Nothing here depends on the budget, so a continued run equals one long run."""

    usual_round: int

    def __init__(self, learner: NeuralLearner, problem: Problem, job: Job) -> None:
        self.learner, self.objective, seed = learner, problem.objective, job.seed
        self.rng = np.random.default_rng(seed)
        self.worlds = learner.worlds or (_USUAL_WORLDS if runs_side_by_side(problem) else 1)
        turns = math.ceil((learner.fit_every or self.usual_round) / self.worlds)
        self.round = self.first_round = turns * self.worlds
        copies = range(self.worlds + 1)
        steps = 0 if learner.inputs else job.expected_steps
        adapter = adapt(problem, [seed, 1], steps=steps, copies=len(copies), generalising=True)
        if learner.inputs and adapter.compiled and not adapter.choices:  # its vectors will not do
            adapter = PythonAdapter(adapter.problem, [seed, 1], len(copies))
        self.adapter = adapter
        if adapter.dictates:
            name = type(learner).__name__
            raise ModelError(f"{name} must choose its own actions. On a log, use recommend.")
        self._read_through(inputs_for(adapter, learner.inputs))
        if callable(adapter.available):
            first = len(problem.actions(adapter.sample(1)[0]))
            adapter.reserve_actions(learner.max_actions or max(_SPARE_ACTIONS, 2 * first))
        self.shape = shape = self._shape()
        self.cap = penalty_cap(len(copies))
        # Each copy takes few steps, so one that is stuck would stay so for the whole run.
        cut = EARLIEST_CUT, math.exp(-FORESIGHTS) * is_open_ended(adapter)
        horizon = problem.objective.horizon or 0
        self.rules = Rules(self.objective.sign, horizon, adapter.time_limit, *cut)
        self.players = Players(adapter, copies[:-1], shape, self.tape_length(), seed, self.cap)
        judges = Players(adapter, copies[-1:], shape, 1, seed, self.cap)
        self.validator = Validator(judges, self.rules, learner.validation)
        self.scaler = Scaler(shape.reals)
        weights, ones = self._first_weights(), np.ones(shape.reals, np.float32)
        self.numbers = Numbers(weights, 0 * ones, ones, np.zeros(1, np.float32))
        self.average = weights
        self.moments = np.zeros((), np.int32), np.zeros_like(weights), np.zeros_like(weights)
        self.informed_steps, self.free_discount = 0, 1.0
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

    def _read_through(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.adapter.observe_through(inputs.encode, inputs.reals + inputs.codes)

    def _shape(self, copies: int = 1) -> Shape:
        learner, inputs = self.learner, self.inputs
        if len(self.adapter.actions) > MAX_ACTIONS:
            raise ModelError(f"A network rates up to {MAX_ACTIONS:,} actions. Offer fewer.")
        usual = (128,) if inputs.image else (64, 64)
        return Shape(
            reals=inputs.reals + bool(self.objective.horizon),
            codes=inputs.codes,
            levels=inputs.levels,
            actions=self.adapter.action_room,
            hidden=usual if learner.hidden is None else learner.hidden,
            dueling=bool(learner.dueling),
            action_input=bool(learner.action_input),
            network=learner.network,
            image=inputs.image,
            copies=copies,
        )

    def _first_weights(self) -> np.ndarray:
        if self.shape.network is None:
            return self.shape.first_weights(self.rng)
        from bellmark.learning.neural.forward import first_custom_weights

        return first_custom_weights(self.shape, int(self.rng.integers(2**31)))

    def advance(self, steps: int, episodes: int) -> Totals:
        while (totals := self._totals()).steps < steps and totals.episodes < episodes:
            with contextlib.suppress(Pause):
                self._play(steps - totals.steps, episodes - totals.episodes)
                continue
            self.adapter.make_room()
            self._widen()
        return totals

    def _play(self, steps: int, episodes: int) -> None:
        players, validator = self.players, self.validator
        if validator.candidate is not None:
            return validator.play(steps, episodes)
        rules = self._exploring()
        in_round = min(steps, self.round - players.steps % self.round)
        players.play(self.numbers, rules, in_round, episodes)
        if players.steps % self.round == 0:
            self._learn()
            self.round = self.next_round()
            if validator.consider(self._averaged(), players.steps) and self.worlds == 1:
                players.abandon_episodes()  # the trial may move the same hidden state

    def _widen(self) -> None:
        """Give the network an output for each action that the adapter has room for."""
        narrow, shape = self.shape, self._shape(self.shape.copies)
        if shape.actions == narrow.actions:
            return
        if self.learner.max_actions or shape.network is not None:
            raise ModelError(
                f"The network has room for {narrow.actions} actions, and more have turned up.",
                Remedy("Give {max_actions} the number in all states together.", max_actions=...),
            )
        self._reshape(shape, lambda weights: narrow.widened(weights, shape.actions))

    def _reshape(self, shape: Shape, change: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape = shape
        self.rearrange(change)
        self.players.reshape(shape)
        self.validator.players.reshape(shape)

    def rearrange(self, change: Callable[[np.ndarray], np.ndarray]) -> None:
        """Apply `change` to every array that is laid out as the weights are."""
        validator, (count, *moments) = self.validator, self.moments
        self.numbers, validator.candidate, validator.kept = (  # type: ignore[assignment]
            each and each._replace(weights=change(each.weights))
            for each in (self.numbers, validator.candidate, validator.kept)
        )
        self.average, self.moments = change(self.average), (count, *map(change, moments))  # type: ignore[assignment]

    def _totals(self) -> Totals:
        tallies = self.players.tally, self.validator.players.tally
        names = "steps", "episodes", "earned", "banked"
        return Totals(*((tallies[0][name] + tallies[1][name]).item() for name in names))

    def latest_round(self) -> slice:
        """Where the last round lies on the tape."""
        first = (self.players.steps - self.round) % len(self.players.tape.actions)
        return slice(first, first + self.round)

    def terms(self, steps: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """As `replay.Terms`."""
        tape = self.players.tape
        rewards = np.maximum(tape.rewards[steps], -float(self.cap.state["cap"][0]))[None]
        discounts = tape.discounts[steps]
        if self.shape.copies == 1:
            return rewards, discounts[None]
        most = np.where(self._are_free(steps), self.free_discount, 1)
        return rewards, np.array([np.minimum(discounts, most), discounts], np.float32)

    def _are_free(self, steps: np.ndarray | slice) -> np.ndarray:
        tape, negligible = self.players.tape, NEGLIGIBLE * self.cap.state["gain"][0]
        return (np.abs(tape.rewards[steps]) <= negligible) & (tape.discounts[steps] >= UNDISCOUNTED)

    def _learn(self) -> None:
        latest, steps = self.latest_round(), self.players.steps
        if steps % REVIEW < self.round:
            self.cap.review(steps)
        if not np.abs(self.terms(latest)[0]).max() < _LARGEST_REWARD:
            raise ModelError(f"A network takes rewards of up to {_LARGEST_REWARD:g}. Rescale them.")
        if self.shape.copies == 1 and may_circle(self.objective) and self._are_free(latest).any():
            self._reshape(self._shape(2), lambda weights: np.tile(weights, 2))
        self._standardise(latest)
        if self.shape.copies > 1:
            prize = float(self.cap.state["prize"][0])
            self.free_discount = free_discount(steps, self._usual_value(latest), prize)
        # Weight decay keeps large steps sound. The cost of a wasted free step needs small ones.
        first = (
            _FIRST_ALPHA * (3 if self.shape.convolves else 1) / (3 if self.shape.copies > 1 else 1)
        )
        alpha = self._scheduled(self.learner.alpha, first / math.sqrt(1 + steps / _ALPHA_PACE))
        weights, self.moments, errors = self.fit(np.array(alpha, np.float32))
        self._check(weights, errors)
        self.numbers = self.numbers._replace(weights=weights)
        # Averaging over the last part of the run removes the noise of single gradient steps.
        share = min(1.0, self.round / (_AVERAGED_PART * steps))
        self.average = self.average + share * (weights - self.average)
        self.informed_steps += self.round * self.scaler.informative
        self.epsilon = self._epsilon()

    def _usual_value(self, latest: slice) -> float:
        """The mean size of the values of some of the actions just taken."""
        tape, some = self.players.tape, slice(latest.start, latest.stop, 1 + self.round // 16)
        values = action_values(self.shape, self.numbers, np.ascontiguousarray(tape.rows[some]))
        return float(np.abs(values[np.arange(len(values)), tape.actions[some]]).mean())

    def _standardise(self, latest: slice) -> None:
        """Penalties count for less than their cap, to leave ordinary values finely resolved."""
        cap, largest = self.cap.state[0], self.scaler.largest_reward
        self.scaler.add(self.players.tape, latest, float(max(cap["ordinary"], cap["cap"] / 8)))
        centre, spread, scale = self.scaler.units(self.shape.image)
        # Values learned before penalties were known as such must shrink with the unit.
        swamped = self.scaler.largest_reward < largest
        if cap["cap"] < math.inf and self.shape.network is None and not swamped:
            self.rescale(self.shape.last_layer_times(self.numbers.scale[0] / scale[0]))
        self.numbers = Numbers(self.numbers.weights, centre, spread, scale)

    def rescale(self, factors: np.ndarray) -> None:
        """The unit may leap, so the last layer makes up for it (van Hasselt and others, 2016)."""
        self.numbers = self.numbers._replace(weights=self.numbers.weights * factors)
        self.average = self.average * factors

    def _check(self, weights: np.ndarray, errors: np.ndarray) -> None:
        """No value can pass the largest reward times the steps over which rewards add up."""
        discount, scale = self.objective.step_discount, float(self.numbers.scale[0])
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
        return self._scheduled(self.learner.epsilon, 1 / (1 + self.informed_steps / _EPSILON_PACE))

    def _exploring(self) -> Rules:
        """Where one slip ends an episode, only nearly greedy play reaches its later states. So the
        default ε has a floor in every other episode only. Held actions find distant rewards but
        hinder fine control, so they grow rare too.
        """
        floor = _LEAST_EPSILON if self.learner.epsilon is None else 0.0
        every = max(2, 1 + self.informed_steps // _EPSILON_PACE)
        epsilon = self.epsilon
        return self.rules.exploring(max(epsilon, floor), epsilon, self.learner.hold, every)

    def _scheduled(self, given: float | Schedule | None, default: float) -> float:
        return default if given is None else as_formula("", given).at(self._totals(), 0)

    def _averaged(self) -> Numbers:
        return self.numbers._replace(weights=self.average)

    def estimates(self) -> NetworkEstimates:
        numbers = self.validator.best(self._averaged(), self.players.steps)
        inputs = dataclasses.replace(self.inputs, actions=Labels(self.adapter.actions))
        policy, *valuer = (
            NetworkPolicy(
                inputs, self._shape(), numbers._replace(weights=each), self.objective.horizon
            )
            for each in np.split(numbers.weights, self.shape.copies)
        )
        return NetworkEstimates(policy, self.objective.sign, *valuer)

    def snapshot(self) -> dict[str, Any]:
        return {
            **{
                part: getattr(self, part).snapshot() for part in ("adapter", "players", "validator")
            },
            "inputs": self.inputs if self.adapter.choices else None,
            "network": [list(self.numbers), list(self.moments), self.average],
            "scaler": [self.scaler.count, self.scaler.moments],
            "exploration": [self.epsilon, self.informed_steps],
            "cap": list(self.cap),
            "design": [self.shape.copies, bool(self.shape.image)],
            "draw": self.rng.bit_generator.state,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        if snapshot["inputs"] is not None:
            self._read_through(snapshot["inputs"])
        copies, is_image = snapshot["design"]
        if not is_image:
            self.inputs = dataclasses.replace(self.inputs, image=())
        for array, saved in zip(self.cap, snapshot["cap"], strict=False):
            array[:] = saved
        self.adapter.reserve_actions(snapshot["players"]["allowed"].shape[1])
        whole = self.adapter.restore(snapshot["adapter"])
        self._reshape(self._shape(copies), np.copy)
        self.players.restore(snapshot["players"])
        self.validator.restore(snapshot["validator"])
        if not whole:
            self.players.abandon_episodes()
            self.validator.players.abandon_episodes()
        self.round = self.next_round()
        numbers, moments, self.average = snapshot["network"]
        self.numbers, self.moments = Numbers(*numbers), tuple(moments)
        self.scaler.count, self.scaler.moments[:] = snapshot["scaler"]
        self.epsilon, self.informed_steps = snapshot["exploration"]
        self.rng.bit_generator.state = snapshot["draw"]
