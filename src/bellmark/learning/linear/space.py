"""A problem seen through features."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError, check_number
from bellmark.learning.agent import Agent
from bellmark.learning.approximation.free_steps import may_circle
from bellmark.learning.approximation.penalty_cap import penalty_cap
from bellmark.learning.explain import Update, shown
from bellmark.learning.learner import Job, Problem
from bellmark.learning.linear.environment import Featured
from bellmark.learning.linear.estimates import LinearEstimates, split_stage, staged_names
from bellmark.learning.linear.feature_maps import feature_map
from bellmark.learning.linear.feature_set import FeatureSet
from bellmark.learning.linear.safeguards import Safeguards, Undiscounting
from bellmark.learning.linear.slots import new_slots
from bellmark.learning.linear.traces import DutchTraces, dutch_traces
from bellmark.learning.linear.weights import LinearValues, Normalised, linear_values
from bellmark.learning.space import Space
from bellmark.states.labels import Labels, detached

MAX_WEIGHTS, MAX_HELD_ENTRIES = 20_000_000, 100_000_000
_RANDOM_SPREAD, _WEIGHTS_SHOWN = 0.01, 6
_SWAMPING = 32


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
        own = not isinstance(features, FeatureSet)
        super().__init__(problem, job, per_state, generalising=True, by_label=own)
        self.initial, self.held, self.tuned = initial, held, tuned
        self.stages = self.objective.horizon or 1
        self.features = feature_map(features, self.adapter, per_state)
        self._names: Sequence[Any] = ()
        self._shown: dict[int, tuple[Any, int]] = {}
        self._earlier: tuple[int, LinearEstimates] | None = None
        self._on_show = self._note_label
        self._cap, self._circles = penalty_cap(1), False
        self._given = self._given_weights()
        self._lay_out()

    def names(self) -> list[Any]:
        return staged_names(self.features.names(), self.stages)

    def _given_weights(self) -> dict[int, float]:
        """The weights that `initial` lists, by number."""
        initial, stages = self.initial, self.stages
        if isinstance(initial, Mapping):
            listed, split = dict[int, Any](), [split_stage(name, stages) for name in initial]
            self.features.expect([name for name, _ in split])
            names = Labels(self.features.names())
            for (name, its_stages), value in zip(split, initial.values(), strict=True):
                first = names.position(name, "feature") * stages
                listed |= {first + stage: value for stage in its_stages}
        elif isinstance(initial, Sequence | np.ndarray) and not isinstance(initial, str):
            listed, count = dict(enumerate(np.ravel(initial).tolist())), len(self.names())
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
        adapter, features, count = self.adapter, self.features, self.held + 2
        size, choices = features.size * self.stages, adapter.choices
        if size > MAX_WEIGHTS or count * features.entries > MAX_HELD_ENTRIES:
            raise ModelError(
                f"The limits are {MAX_WEIGHTS:,} weights over all stages, and {MAX_HELD_ENTRIES:,} "
                "features over the n steps that wait. Use fewer features, or a smaller n."
            )
        actions = int(choices.counts.max()) if choices else adapter.action_room
        slots = new_slots(count, actions, features.entries, adapter.rows.shape[1])
        initial = self.objective.sign * self._initial_weights(size)
        scales = None if features.scales is None else np.repeat(features.scales, self.stages)
        self._values = linear_values(
            slots, initial, scales, self.objective.step_discount, self.tuned, features.patience
        )
        extra = np.zeros(size if may_circle(self.objective) else 0)
        self._extra = linear_values(slots, extra, scales, 1.0, True, features.patience)

    def safeguards(self) -> Safeguards:
        """For a learner that is to find the best policy, by whatever means."""
        self._circles = may_circle(self.objective)
        return Safeguards(self._cap, self._circles, self._values.steady)

    def watch(self) -> Any:
        return (
            Undiscounting(self._values, self._extra, self._cap)
            if self._circles
            else super().watch()
        )

    def environment(self) -> Featured:
        features, values = self.features, self._values
        measures = features.scales is None or self.initial is not None
        on_show = id(self._on_show) if self.job.explain else 0
        encoder = features.encoder(values.slots)
        return Featured(
            self.limited(), encoder, values, features.coverage, self.stages, measures, on_show
        )

    def _note_label(self) -> None:
        """An explanation may name a state after a simulator has moved on from it."""
        slots = self._values.slots
        slot = int(slots.oldest())
        stage = slots.rows["shift"][slot, 0].item() % self.stages
        self._shown[slot] = detached(self.adapter.label(slots.heads["place"][slot])), stage

    def values(self) -> LinearValues:
        return self._values

    def traces(self, fade: float) -> DutchTraces:
        return dutch_traces(fade, self._values)

    def default_step_size(self) -> Normalised:
        return Normalised(self._values.gauge)

    def estimates(self, agent: Agent, optimal: bool = False) -> LinearEstimates:
        # New weights are trusted once they have had half as long as the old ones had.
        if self._earlier is not None and 2 * agent.clock["steps"][0] < 3 * self._earlier[0]:
            return self._earlier[1]
        return self._checked_estimates()

    def _checked_estimates(self) -> LinearEstimates:
        weights, ranking = self._values.report(), None
        if self._extra.gauge["updates"][0]:
            weights, ranking = weights + self._extra.report(), self.objective.sign * weights
        estimates = self.features.estimates(
            self.objective.sign * weights + 0.0,
            sign=self.objective.sign,
            available=self.adapter.available,
            stages=self.stages,
            per_state=self.per_state,
            followed=self.followed if self.per_state else None,
        )
        if ranking is not None:
            estimates = dataclasses.replace(estimates, ranking=ranking[: len(estimates.vector)])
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

    def labels(self, state: int, pair: int) -> tuple[Any, Any, int | None]:
        label, stage = self._shown.get(state, (None, 0))
        action = self.adapter.actions[self._values.slots.rows["action"][state, pair]]
        return label, action, stage if self.objective.horizon else None

    def explained(self, update: Update, state: int, pair: int, moved: float) -> Update:
        """The value moves by more than alpha times the error: the factor is its `eligibility`."""
        slots, cells, sign = self._values.slots, self._values.cells, self.objective.sign
        _, start, stop, shift = slots.rows[state, pair].item()
        numbers = shift + slots.entries["feature"][state, start:stop][:_WEIGHTS_SHOWN]
        owed = self._values.gauge["owed"][0]
        weights = sign * (cells["weight"][numbers] + owed * cells["eligibility"][numbers])
        if len(self._names) <= numbers.max(initial=-1):
            self._names = self.names()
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

    def is_outgrown(self, steps: int) -> bool:
        cap = self._cap.state[0]
        if cap["worst"] > _SWAMPING * cap["cap"]:  # penalties came before they were known as such
            cap["worst"], scales = 0.0, self._values.cells["scale"]
            self._lay_out()
            self._values.cells["scale"] = scales  # the state in hand will not be measured again
            return True
        if not self.features.coverage.counts[1]:
            self.features.coverage.counts[0] = 0
            return False
        earlier = self._checked_estimates()
        if outgrown := self.features.widen():
            self._earlier = steps, earlier
            self._lay_out()
        return outgrown

    def make_room(self) -> None:
        if self._values.gauge["diverged"][0]:
            self._checked_estimates()
        super().make_room()
        self.features.make_room()
        self._lay_out()

    def snapshot(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "features": self.features.snapshot(),
            "shown": list(self._shown.items()),
        }
        if self._earlier is not None:
            steps, earlier = self._earlier
            own["earlier"] = [steps, earlier.features, earlier.vector, earlier.ranking]  # type: ignore[attr-defined]
        return super().snapshot() | own

    def restore(self, snapshot: dict[str, Any]) -> bool:
        whole, self._shown = super().restore(snapshot), dict(snapshot["shown"])
        self.features.restore(snapshot["features"])
        self._lay_out()
        if "earlier" in snapshot:
            steps, features, vector, ranking = snapshot["earlier"]
            parts: Any = {"features": features, "vector": vector, "ranking": ranking}
            self._earlier = steps, dataclasses.replace(self._checked_estimates(), **parts)
        return whole
