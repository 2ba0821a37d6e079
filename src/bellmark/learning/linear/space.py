"""A problem seen through features."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError, check_number
from bellmark.learning.agent import Agent
from bellmark.learning.explain import Update, shown
from bellmark.learning.learner import Job, Problem
from bellmark.learning.linear.encodings import encoding_for
from bellmark.learning.linear.estimates import LinearEstimates
from bellmark.learning.linear.slots import new_slots
from bellmark.learning.linear.traces import DutchTraces, dutch_traces
from bellmark.learning.linear.venues import venue_for
from bellmark.learning.linear.weights import LinearValues, Normalised, linear_values
from bellmark.learning.linear.world import SlotWorld
from bellmark.learning.space import Space
from bellmark.model.labels import Labels

MAX_WEIGHTS, MAX_HELD_ENTRIES = 20_000_000, 100_000_000
_RANDOM_SPREAD, _WEIGHTS_SHOWN = 0.01, 6


class LinearSpace(Space):
    """`held` is how many steps the rule waits. `tuned` is for the default step size."""

    def __init__(
        self,
        problem: Problem,
        job: Job,
        per_state: bool,
        *,
        features: Any,
        initial: Any,
        held: int,
        tuned: bool,
    ) -> None:
        super().__init__(problem, job, per_state)
        if self.objective.horizon or (job.policy is not None and job.policy.stages > 1):
            raise ModelError(
                "With a horizon the best action depends on the stage, which features do not see. "
                "Use a table, or put the stage in the state and end the episode at the last one."
            )
        self.initial, self.held, self.tuned = initial, held, tuned
        self.venue = venue_for(problem, job)
        self.encoding = encoding_for(features, self.venue, per_state)
        if isinstance(initial, Mapping):
            self.encoding.expect(list(initial))
        self._names: Sequence[Any] = ()
        self._given = self._given_weights()
        self._lay_out()

    def _given_weights(self) -> dict[int, float]:
        """The weights that `initial` lists, by number."""
        initial = self.initial
        if isinstance(initial, Mapping):
            names = Labels(self.encoding.names())
            listed = {names.position(name, "feature"): value for name, value in initial.items()}
        elif isinstance(initial, Sequence | np.ndarray) and not isinstance(initial, str):
            listed, count = dict(enumerate(np.ravel(initial).tolist())), len(self.encoding.names())
            if len(listed) != count:
                raise ModelError(f"initial has {len(listed)} weights. Give {count}, or name them.")
        else:
            return {}
        return {number: check_number("initial", value) for number, value in listed.items()}

    def _initial_weights(self, size: int) -> np.ndarray:
        initial = self.initial
        if isinstance(initial, str):
            if initial != "random":
                raise ModelError(f"initial gives the weights or is 'random', not {initial!r}.")
            return np.random.default_rng([self.job.seed, 1]).normal(0, _RANDOM_SPREAD, size)
        if initial is None or isinstance(initial, Mapping | Sequence | np.ndarray):
            weights = np.zeros(size)
            weights[list(self._given)] = list(self._given.values())
            return weights
        return np.full(size, check_number("initial", initial))

    def _lay_out(self) -> None:
        venue, encoding, count = self.venue, self.encoding, self.held + 2
        if encoding.size > MAX_WEIGHTS or count * encoding.entries > MAX_HELD_ENTRIES:
            raise ModelError(
                f"The limits are {MAX_WEIGHTS:,} weights, and {MAX_HELD_ENTRIES:,} features over "
                "the n steps that wait. Use fewer features, or a smaller n."
            )
        dimensions = venue.dimensions or encoding.dimensions
        slots = new_slots(count, venue.stride, encoding.entries, dimensions)
        initial = self.objective.sign * self._initial_weights(encoding.size)
        self._values = linear_values(
            slots, initial, encoding.scales, self.objective.discount, self.tuned, encoding.patience
        )
        self._world = SlotWorld(
            venue.source(slots, encoding.vector),
            encoding.encoder(slots),
            self._values,
            encoding.scales is None or self.initial is not None,
            venue.crowded,
        )

    def world(self) -> SlotWorld:
        return self._world

    def values(self) -> LinearValues:
        return self._values

    def traces(self, fade: float) -> DutchTraces:
        return dutch_traces(fade, self._values)

    def default_step_size(self) -> Normalised:
        return Normalised(self._values.gauge)

    def follower(self) -> Any | None:
        return self.venue.follower()

    def estimates(self, agent: Agent) -> LinearEstimates:
        return self._checked_estimates()

    def _checked_estimates(self) -> LinearEstimates:
        weights = self._values.report()
        estimates = self.encoding.estimates(
            self.objective.sign * weights + 0.0,
            sign=self.objective.sign,
            available=self.venue.available,
            per_state=self.per_state,
            followed=self.followed if self.per_state else None,
        )
        finite = np.isfinite(weights).all()
        if finite and not self._values.gauge["diverged"][0]:
            return estimates
        steps = "a small alpha" if self.tuned else "a smaller alpha (or none, for the default)"
        raise ConvergenceError(
            f"The weights diverged after {self._values.gauge['updates'][0]:,.0f} updates: values "
            f"grew far beyond any possible return. Give {steps}. If the actions come from another "
            "policy than the one being learned, no step size may be safe: use Sarsa, a smaller "
            "discount, or features that share less between states, such as Tiles.",
            partial=estimates if finite else None,
        )

    def labels(self, state: int, pair: int) -> tuple[Any, Any, None]:
        action = self.venue.actions[self._values.slots.rows["action"][pair]]
        return self.venue.state(state), action, None

    def explained(self, update: Update, state: int, pair: int, moved: float) -> Update:
        """The value moves by more than alpha times the error: the factor is its `eligibility`."""
        slots, cells, sign = self._values.slots, self._values.cells, self.objective.sign
        _, start, stop, shift = slots.rows[pair].item()
        numbers = shift + slots.entries["feature"][state, start:stop][:_WEIGHTS_SHOWN]
        owed = self._values.gauge["owed"][0]
        weights = sign * (cells["weight"][numbers] + owed * cells["eligibility"][numbers])
        if len(self._names) <= numbers.max(initial=-1):
            self._names = self.encoding.names()
        listed = [
            f"w[{self._names[n]}] = {shown(w)}" for n, w in zip(numbers, weights, strict=True)
        ]
        error = update.reward + update.discount * update.next_value - update.predicted
        return dataclasses.replace(
            update,
            eligibility=round(moved / (update.alpha * error), 12) if update.alpha * error else 1.0,
            new=update.old + moved,
            note=", ".join(listed + ["…"] * (stop - start > _WEIGHTS_SHOWN)),
        )

    def make_room(self) -> bool:
        if self._values.gauge["diverged"][0]:
            self._checked_estimates()
        if not self.venue.crowded[0]:
            return False
        self.venue.crowded[0] = False
        self.encoding.make_room()
        self._lay_out()
        return True

    def snapshot(self) -> dict[str, Any]:
        return {"venue": self.venue.snapshot(), "encoding": self.encoding.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.venue.restore(snapshot["venue"])
        self.encoding.restore(snapshot["encoding"])
        self._lay_out()
