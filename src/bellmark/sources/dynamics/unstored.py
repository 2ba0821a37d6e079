"""A model that keeps its step in place of its table."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np

from bellmark.base import words
from bellmark.base.arrays import freeze
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices
from bellmark.model.mdp import MDP, require_feasible
from bellmark.model.objective import Settings
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Description
from bellmark.model.simulator import Simulator
from bellmark.model.transitions import Transitions
from bellmark.sources.code.listing import MAX_TRANSITIONS
from bellmark.sources.dynamics.blocks import listed
from bellmark.sources.dynamics.playing import simulator_of
from bellmark.sources.dynamics.recipe import Recipe, some_pairs
from bellmark.sources.dynamics.rows import CHANGED, BlockRows
from bellmark.sources.dynamics.stepper import Stepper

SMALL = 20_000_000
"""A table of up to so many transitions is made whenever it would help."""
_BATCH = 1_000_000  # outcomes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class UnstoredMDP(MDP):
    """Its `transitions` are made only if something asks for them, and only if they fit."""

    transitions: Transitions = field(init=False)
    step: Callable[..., Any]
    chance: Callable[..., Any] | None = None
    recipe: Recipe
    stored: ClassVar[bool] = False

    def __post_init__(self) -> None:
        freeze(self.start, self.final_values)

    @cached_property
    def rows(self) -> BlockRows:
        """`from_dynamics` puts its own here. This makes them after a load, or in a worker."""
        recipe, actions = self.recipe, list(self.choices.actions)
        stepper = Stepper(
            self.step,
            self.chance,
            recipe.box,
            recipe.noise,
            actions,
            recipe.worst,
            self.measure_names,
        )
        rows = BlockRows(stepper, self.choices, recipe.codes, recipe.edges, recipe.checksums)
        self._check_unchanged(rows)
        if self.compiled:
            stepper.compile(some_pairs(rows, 200))
        return rows

    def _check_unchanged(self, rows: BlockRows) -> None:
        if rows.stepper.behaviour(some_pairs(rows, 30)) != self.recipe.behaviour:
            raise ModelError(CHANGED)

    def _listed(self, pairs: np.ndarray) -> Transitions:
        """Compiled code has its own copy of the data that it reads, but Python has not."""
        if self.rows.stepper.native is None:
            self._check_unchanged(self.rows)
        self.rows.confirm(pairs)
        return listed(self.rows.stepper, self.rows.pairs(pairs))

    def row(self, pair: int) -> Transitions:
        raw = self._listed(np.array([pair]))
        ends = raw.terminated | (self.choices.counts[raw.next_state] == 0)
        return raw._replace(probability=raw.probability / raw.probability.sum(), terminated=ends)

    @cached_property
    def pair_measures(self) -> dict[str, np.ndarray]:
        """By one more pass of the user's code."""
        count, parts = self.choices.pair_count, []
        most = max(_BATCH // len(self.recipe.noise.values), 1)
        for first in range(0, count if self.measure_names else 0, most):
            raw = self._listed(np.arange(first, min(first + most, count)))
            parts.append([raw.means(column) / raw.means(1.0) for column in raw.measures.T])
        amounts = dict(zip(self.measure_names, np.hstack(parts) if parts else (), strict=True))
        for name, column in amounts.items():
            for pair in np.flatnonzero(~np.isfinite(column))[:1]:
                said = f"In {self.choices.describe(pair)}, the measure {name!r} is {column[pair]}."
                raise ModelError(said, "Give a finite number.")
        return amounts

    @property
    def fits(self) -> bool:
        """Whether its table could be made."""
        return self.recipe.outcomes <= MAX_TRANSITIONS

    def is_small(self, share: float = 1.0) -> bool:
        """Whether a table of this share of its pairs costs little."""
        return share * self.recipe.outcomes <= min(SMALL, MAX_TRANSITIONS)

    @cached_property
    def table(self) -> MDP:
        """The same model with its table stored."""
        if self.unpruned is not None:
            return self._whole_table().fitted(start_anywhere=False)
        return self._stored(np.arange(self._affordable(self.choices.pair_count)), self.choices)

    def _whole_table(self) -> MDP:
        whole = cast(UnstoredMDP, self.unpruned).table
        choices = dataclasses.replace(whole.choices, states=self.states)
        return whole._sharing(choices=choices, unpruned=whole, **self._settings)

    @property
    def _settings(self) -> dict[str, Any]:
        names = "objective", "start", "final_values", "max_steps", "compiled"
        return {name: getattr(self, name) for name in names}

    def _affordable(self, pairs: int) -> int:
        if (size := self.recipe.outcomes * pairs // self.choices.pair_count) > MAX_TRANSITIONS:
            raise ModelError(
                f"This needs a table of {size:,} transitions, and the limit is "
                f"{MAX_TRANSITIONS:,}. With no table, a model can be solved and evaluated for a "
                "discount below 1, a horizon or an average that is the same from every state.",
                Remedy(
                    "Leave out {method} and {explain}, if you gave them.", method=..., explain=...
                ),
            )
        return pairs

    def _stored(self, pairs: np.ndarray, choices: Choices) -> MDP:
        raw = self._listed(pairs)
        settings: Settings = {"horizon": 1, "measures": self.measure_names}  # which prunes nothing
        built = build_mdp(choices, raw, settings, derived=True)
        return built._sharing(choices=choices, unpruned=self.unpruned, **self._settings)

    def following(self, table: np.ndarray) -> tuple[MDP, TablePolicy]:
        """The stored model of just the pairs in a policy's `table`, and the policy in its terms."""
        taken = np.zeros(self.choices.pair_count, np.bool_)
        chooses = table.dtype.kind == "i"
        taken[table[table >= 0] if chooses else table.any(axis=0)] = True
        self._affordable(len(pairs := np.flatnonzero(taken)))
        choices = self.choices.keeping(taken)
        table = (
            np.where(table < 0, -1, np.searchsorted(pairs, table)) if chooses else table[:, pairs]
        )
        return self._stored(pairs, choices), TablePolicy(choices, table)

    def as_table(self, policy: Policy) -> np.ndarray:
        """A row for each stage: each state's pair if that is sure, or else each pair's chance."""
        policy.check_stages(self.objective)
        own = getattr(policy, "choices", None)
        if type(policy) is TablePolicy and own is self.choices and policy.deterministic:
            return policy.table
        weights = policy.weights_on(self.choices)
        if np.count_nonzero(weights) > len(weights) * np.count_nonzero(self.choices.counts):
            return weights
        table = np.full((len(weights), len(self.states)), -1)
        table[:, self.choices.counts > 0] = np.nonzero(weights)[1].reshape(len(weights), -1)
        return table

    def for_playing(self) -> "MDP | Simulator":
        """What learners and `simulate` act in: a small model's table, or else a simulator."""
        if self.is_small() or len(self.recipe.stuck):  # a simulator cannot pay -inf
            return self.table
        self._check_unchanged(self.rows)
        return self._simulator

    @cached_property
    def _simulator(self) -> Simulator:
        return simulator_of(self)

    @cached_property
    def infeasible(self) -> np.ndarray:
        marked = ~self.terminal & (self.choices.counts == 0)
        marked[self.recipe.stuck] = True
        return marked

    @cached_property
    def _pruned(self) -> "UnstoredMDP":
        """Without the pairs that may come to a state in which no action is feasible."""
        old = self.rows
        if old.stepper.native is None:
            old.each(old.make, self.recipe.outcomes, "Checking the model")
        choices = self.choices.keeping(old.safe_pairs(self.recipe.stuck))
        require_feasible(choices, self.objective)
        rows = BlockRows(old.stepper, choices, old.codes, old.edges)
        recipe = Recipe.of(rows, self.objective, self.recipe.outcomes)
        return dataclasses.replace(self, choices=choices, recipe=recipe).with_rows(rows)

    def with_rows(self, rows: BlockRows) -> "UnstoredMDP":
        vars(self)["rows"] = rows
        return self

    def fitted(self, start_anywhere: bool) -> MDP:
        model: Any = self
        if isinstance(whole := self.unpruned, UnstoredMDP):
            if self.discount == 0:
                return self._whole_table().fitted(start_anywhere)
            source = whole if self.objective.horizon else whole._pruned
            choices = dataclasses.replace(source.choices, states=self.states)
            model = dataclasses.replace(self, choices=choices, recipe=source.recipe)
            model = model.with_rows(source.rows)
            model = model.starting(choices.counts > 0 if start_anywhere else self.start)
        if self.objective.average and model.recipe.ends and model.fits:
            model.table.fitted(start_anywhere)
        return model

    def _sharing(self, **changes: Any) -> MDP:
        other = dataclasses.replace(self, **changes)
        other = other.with_rows(self.rows) if "rows" in vars(self) else other
        return other if other.objective.duration is None else other.table

    def facts(self) -> dict[str, str]:
        counts = {"state": len(self.states), "action": len(self.choices.actions)}
        sizes = words.sizes(**counts, transition=self.recipe.outcomes)
        return {"Model": f"{sizes}, not stored", "Objective": str(self.objective)}

    def describe(self) -> Description:
        return Description("Model", self.facts() | {"Actions": words.some(self.choices.actions)})

    def __repr__(self) -> str:
        return f"MDP({', '.join(self.facts().values())})"


# Within the class, this would be taken for the field's default.
UnstoredMDP.transitions = property(lambda self: self.table.transitions)  # type: ignore[assignment]
