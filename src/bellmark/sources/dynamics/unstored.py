"""A model that keeps its step in place of its table."""

import dataclasses
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.base.messages import Remedy
from bellmark.compiling.offers import quickest
from bellmark.model.build import build_mdp
from bellmark.model.choices import Choices, freeze
from bellmark.model.mdp import MDP, Transitions
from bellmark.model.policies.policy import Policy
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Description
from bellmark.model.simulator import Simulator
from bellmark.sources.code.checks import spread
from bellmark.sources.code.listing import MAX_TRANSITIONS
from bellmark.sources.dynamics.blocks import Facts, listed
from bellmark.sources.dynamics.box import Box
from bellmark.sources.dynamics.noise import Noise
from bellmark.sources.dynamics.rows import CHANGED, BlockRows
from bellmark.sources.dynamics.stepper import Stepper
from bellmark.sources.simulator import UserSimulator

SMALL = 20_000_000
"""A table of up to so many transitions is made whenever it would help."""
_BATCH = 1_000_000  # outcomes


@dataclass(frozen=True, eq=False)
class Recipe:
    """With the code, all that it takes to make a model's rows again and to check them."""

    box: Box
    noise: Noise
    codes: np.ndarray | None
    """Those of the model's states, if it does not have the whole box."""
    worst: float
    edges: np.ndarray
    checksums: np.ndarray
    behaviour: str
    cancelled: float
    ends: bool
    outcomes: int
    entries: int

    @classmethod
    def of(cls, rows: BlockRows, facts: list[Facts]) -> "Recipe":
        checksums, cancelled, ends, outcomes, entries = zip(*facts, strict=True)
        stepper, rows.checksums = rows.stepper, np.array(checksums)
        ending = any(ends) or not rows.choices.counts.all()
        made = rows.edges, rows.checksums, stepper.behaviour(some_pairs(rows, 30))
        totals = max(cancelled), ending, sum(outcomes), sum(entries)
        return cls(stepper.box, stepper.noise, rows.codes, stepper.worst, *made, *totals)


def some_pairs(rows: BlockRows, count: int) -> list[tuple[int, int]]:
    pairs = rows.pairs(np.array(spread(rows.choices.pair_count, count)))
    return list(zip(pairs.code.tolist(), pairs.action.tolist(), strict=True))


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

    def __reduce__(self) -> tuple[Any, ...]:
        given = {
            each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.init
        }
        return _remade, (given,)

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

    def _rows_to_run(self) -> BlockRows:
        """Compiled code has its own copy of the data that it reads, but Python has not."""
        if self.rows.stepper.native is None:
            self._check_unchanged(self.rows)
        return self.rows

    def row(self, pair: int) -> Transitions:
        raw = listed(self._rows_to_run().stepper, self.rows.pairs(np.array([pair])))
        ends = raw.terminated | (self.choices.counts[raw.next_state] == 0)
        return raw._replace(probability=raw.probability / raw.probability.sum(), terminated=ends)

    @cached_property
    def pair_measures(self) -> dict[str, np.ndarray]:
        """By one more pass of the user's code."""
        count, parts = self.choices.pair_count, []
        most = max(_BATCH // len(self.recipe.noise.values), 1)
        for first in range(0, count if self.measure_names else 0, most):
            pairs = self.rows.pairs(np.arange(first, min(first + most, count)))
            raw = listed(self._rows_to_run().stepper, pairs)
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
        return self._stored(np.arange(self._affordable(self.choices.pair_count)), self.choices)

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
        raw = listed(self._rows_to_run().stepper, self.rows.pairs(pairs))
        built = build_mdp(
            choices, raw, {"discount": 0.5, "measures": self.measure_names}, derived=True
        )
        kept = {name: getattr(self, name) for name in _SETTINGS}
        return built._sharing(choices=choices, **kept)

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
        if policy.stages not in (1, self.objective.horizon):
            raise ModelError(
                f"The policy has {policy.stages:,} stages, but the objective is {self.objective}.",
                Remedy("Give {horizon}.", horizon=policy.stages),
            )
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
        if self.is_small():
            return self.table
        self._check_unchanged(self.rows)
        return self._simulator

    @cached_property
    def _simulator(self) -> Simulator:
        step, chance, recipe, choices = self.step, self.chance, self.recipe, self.choices
        state_at, code_of, values = recipe.box.state_at, recipe.box.code_of, recipe.noise.values
        codes, number, actions = recipe.codes, self.rows.number, quickest(choices.actions)
        starts = np.flatnonzero(self.start)
        start_ends = np.cumsum(self.start[starts])[:-1]
        noise_ends = None if chance else np.cumsum(recipe.noise.probabilities)[:-1].tolist()  # type: ignore[arg-type]
        same_everywhere = (choices.counts == len(actions)).all()

        def reset(rng: np.random.Generator) -> Any:
            state = int(starts[bisect(start_ends, rng.random())])
            return state_at(state if codes is None else int(codes[state]))

        def drawn(state: Any, action: Any, share: float) -> Any:
            if chance is None:
                return values[bisect(noise_ends, share)]  # type: ignore[arg-type]
            last = 0
            for turn in range(len(values)):
                if share >= 0 and (probability := chance(state, action, values[turn])) > 0:
                    share, last = share - probability, turn
            return values[last]

        def take_step(state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, ...]:
            following, reward, ends = (
                *step(state, action, drawn(state, action, rng.random())),
                False,
            )[:3]
            code = code_of(following)
            return state if code < 0 else state_at(code), reward, ends

        def offered(state: Any) -> Any:
            at = code_of(state) if codes is None else int(number[code_of(state)])
            pairs = range(int(choices.first_pair[at]), int(choices.first_pair[at + 1]))
            return [actions[int(choices.pair_action[pair])] for pair in pairs]

        def final_value(state: Any) -> float:
            return (
                0.0 if self.final_values is None else self.final_values[self.states.position(state)]
            )

        return UserSimulator(
            reset=reset,
            step=take_step,
            available=tuple(actions) if same_everywhere else offered,
            objective=self.objective,
            max_steps=self.max_steps,
            final_values=None if self.final_values is None else final_value,
            name="from_dynamics",
            compile=None if self.compiled else False,
        )

    def fitted(self, start_anywhere: bool) -> MDP:
        if self.objective.average and self.recipe.ends and self.fits:
            self.table.fitted(start_anywhere)
        return self

    def _sharing(self, **changes: Any) -> MDP:
        other = dataclasses.replace(self, **changes)
        if other.objective.duration is not None:  # which only a table can be solved with
            return self.table._sharing(**changes)
        if "rows" in vars(self):
            vars(other)["rows"] = self.rows
        return other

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

_SETTINGS = ("objective", "start", "final_values", "max_steps", "compiled")


def _remade(fields: dict[str, Any]) -> UnstoredMDP:
    return UnstoredMDP(**fields)
