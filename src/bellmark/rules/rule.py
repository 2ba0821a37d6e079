"""A policy that fits in a few lines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base import words
from bellmark.base.errors import ModelError
from bellmark.base.interval import Interval
from bellmark.environments.policies import Chooser, compiled_chooser
from bellmark.model.actions import actions_in, checked_actions
from bellmark.model.choices import Choices
from bellmark.model.grid import Grid
from bellmark.model.objective import Objective
from bellmark.model.policies.policy import NoAction, Policy, masked_actions, stage_row
from bellmark.model.policies.table import TablePolicy
from bellmark.model.result import Chart, Description, ResultTable, View
from bellmark.model.terms.measures import measure_facts
from bellmark.model.terms.staging import goes_by_stage, with_stage
from bellmark.planning.limits.limit import Limit
from bellmark.rules.compiled import compiled
from bellmark.rules.offers import Availability, Menu
from bellmark.rules.sentences import Wording
from bellmark.rules.tree import STAGE, Tree, parts_used
from bellmark.states.labels import Labels, is_hashable
from bellmark.states.layout import field_names
from bellmark.states.parts import UNKNOWN
from bellmark.states.space import StateSpace

_MOST_REMEMBERED = 100_000  # answers, which spare a simulator's steps most of their cost


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule(Policy):
    """A few tests on the parts of the state, and what to do in each case. `rule` makes one.

    It prints as its sentences. `start_value` is what it is worth, and `gap` how much less that is
    than the worth of what it shortens: numbers on a model, and an `Interval` each elsewhere.

    >>> short = bm.rule(bm.problems.machine_replacement())
    >>> short.leaves, short.action(7)
    (2, 'replace')
    """

    tree: Tree
    state_space: StateSpace
    labels: Labels
    """The actions, in the order of a `Menu`."""
    objective: Objective
    start_value: float | Interval
    gap: float | Interval
    against: str
    """What `gap` is measured from, in words."""
    facts: dict[str, str] = field(default_factory=dict)
    gappy: tuple[int, ...] = ()
    """The parts that may be blank."""
    substitutes: dict[int, int] = field(default_factory=dict)
    """What it takes in place of an action that is not on offer, as `Availability` tells it."""
    available: Choices | Callable[[Any], Sequence[Any]] | None = None
    """What each state offers. One that is not listed offers every action."""
    values: np.ndarray | None = None
    """On a model, what it is worth in each state, with a row for each stage."""
    grid: Grid | None = None
    measures: dict[str, Any] = field(default_factory=dict)
    """What each measure comes to, in the form of `start_value`."""
    limits: tuple[Limit, ...] = ()
    """Those that it was made to keep."""
    problem: Any = field(default=None, init=False)
    """Where it was found. That may hold a user's code, so it is not saved or pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"problem": None}

    @property
    def leaves(self) -> int:
        """How many cases it tells apart."""
        return self.tree.leaves

    @cached_property
    def stages(self) -> int:  # type: ignore[override]
        tests_stage = len(self.state_space.parts) in parts_used(self.tree)
        return (self.objective.horizon or 1) if tests_stage or self.offers_vary_by_stage else 1

    @cached_property
    def offers_vary_by_stage(self) -> bool:
        if isinstance(self.available, Choices):
            return self._offers.stages > 1
        return goes_by_stage(self.objective.horizon, (self.available, 1))

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.state_space.names

    @property
    def states(self) -> Labels | None:
        """Those of the problem, if it lists them."""
        return getattr(self.available, "states", None)

    @property
    def needed(self) -> list[int]:
        """The parts of the state that must be given. Others may be blank."""
        every = list(range(len(self.state_space.parts)))
        return every if self.available else [at for at in parts_used(self.tree) if at in every]

    @cached_property
    def menu(self) -> Menu:
        return Menu(self.labels)

    @cached_property
    def sentences(self) -> tuple[str, ...]:
        """The first that applies is the one to follow."""
        return tuple(self._wording.sentences(self.tree))

    @property
    def caveats(self) -> list[str]:
        """What else there is to know, in order to follow the sentences."""
        return self._wording.notes(self.tree, len(self.state_space.parts))

    def probabilities(self, state: Any, stage: int = 0) -> dict[Any, float]:
        key = (field_names(state), state, stage) if is_hashable(state) else None
        if (known := self._answers.get(key)) is None:
            if self.available is None:
                known = [self.labels[int(self.menu.nearest(self._wanted_in(state, stage)))]]
            else:
                known = [*self.preferences(state, stage)][:1]
            if key and len(self._answers) < _MOST_REMEMBERED:
                self._answers[key] = known
        return dict.fromkeys(known, 1.0)

    def preferences(self, state: Any, stage: int = 0) -> dict[Any, float]:
        offered = self._offered(state, stage)
        if offered is not None and not offered:
            return {}
        return self.menu.preferences(self._wanted_in(state, stage), offered)

    def actions_at(self, states: Any, stage: int) -> list[Any]:
        if callable(self.available) or (self.available and self.available.states.plain.any()):
            return [self.action(state, stage) for state in self.state_space.each(states)]
        matrix = self._checked(self.state_space.encode(states), states)
        wanted = self.tree.wanted([*matrix.T, stage_row(stage, self.stages)])
        wanted = np.broadcast_to(wanted, len(matrix))
        ranks = self.menu.nearest(wanted)
        if self.available is not None:
            rows = self.available.states.positions(states)
            pairs = self._offers.taken(
                rows[rows >= 0], wanted[rows >= 0], stage_row(stage, self.stages)
            )
            ranks[rows >= 0] = np.where(pairs >= 0, self._offers.rank[pairs], -1)
        return list(map([*self.labels, None].__getitem__, ranks.tolist()))

    def allowed_by(self, mask: Any, actions: Labels | None = None) -> set[Any]:
        own = self.available.actions if isinstance(self.available, Choices) else self.labels
        return super().allowed_by(mask, actions or masked_actions(own, mask))

    def table_on(self, choices: Choices) -> TablePolicy:
        """What it does in each state of a model, by the actions that that model offers."""
        offers, states = self._offers_in(choices), choices.states
        if states.space == self.state_space:
            matrix = states.matrix
        else:
            matrix = np.full((len(states), len(self.state_space.parts)), np.nan)
            matrix[~states.plain] = self.state_space.encode(
                states.take(np.flatnonzero(~states.plain))
            )
        wanted = self.tree.wanted([*matrix.T.astype(float), np.arange(float(self.stages))[:, None]])
        return TablePolicy(choices, offers.everywhere(wanted))

    def weights_on(self, choices: Choices) -> np.ndarray:
        return self.table_on(choices).weights_on(choices)

    def likeliest(self, choices: Choices, stage: int = 0) -> np.ndarray:
        return self.table_on(choices).likeliest(choices, stage)

    def _offers_in(self, choices: Choices) -> Availability:
        if choices is self.available:
            return self._offers
        menu = Menu(dict.fromkeys([*self.labels, *choices.actions]))
        if menu.numeric != self.menu.numeric or not any(a in self.labels for a in choices.actions):
            raise ModelError(
                f"The rule chooses among {self.labels!r}, but the actions are {choices.actions!r}."
            )
        return Availability.of(menu, choices)

    @cached_property
    def _offers(self) -> Availability:
        assert isinstance(self.available, Choices)
        return Availability.of(self.menu, self.available)

    def _offered(self, state: Any, stage: int) -> Sequence[Any] | None:
        if callable(self.available):
            if self.offers_vary_by_stage:
                return checked_actions(with_stage(self.available, 1)(state, stage), state)
            return actions_in(self.available, state)
        if self.available is None or state not in self.available.states:
            return None
        when = stage if self.offers_vary_by_stage else None
        return self.available.available(state, when) or self.available.available(state)

    @cached_property
    def _answers(self) -> dict[Any, list[Any]]:
        return {}

    def _wanted_in(self, state: Any, stage: int) -> float:
        if self.states is not None and (found := self.states.find(state)) is not None:
            row = self.states.matrix[found]  # a plain label among tuples has blanks
        else:
            row = self._checked(self.state_space.row(state)[None], [state])[0]
        return self.tree.wanted([*map(float, row.tolist()), stage_row(stage, self.stages)])

    def _checked(self, matrix: np.ndarray, states: Any) -> np.ndarray:
        """Where the states are listed, a label that is not among them is a slip."""
        if isinstance(self.available, Choices):
            named = [part.kind == "category" for part in self.state_space.parts]
            for row in np.flatnonzero((matrix[:, named] == UNKNOWN).any(axis=1))[:1].tolist():
                state = self.state_space.each(states[row : row + 1])[0]
                raise NoAction(self.available.states.unknown(state))
        return matrix

    @cached_property
    def _wording(self) -> Wording:
        # Only a model shows that a part can go no lower than it has.
        space = self.state_space if self.values is not None else self.state_space.within()
        return Wording((*space.parts, STAGE), self.menu, self.gappy, self.substitutes)

    def tabulate(self) -> ResultTable:
        """A row for each leaf: `when, then`. The first that applies is the one to follow."""
        when, then = zip(*self._wording.cases(self.tree), strict=True)
        return ResultTable(when=[each or "otherwise" for each in when], then=list(then))

    def exported(self) -> tuple[ResultTable, dict[str, Any]]:
        """On a model, its action in each state, which reads back as a policy."""
        if isinstance(self.available, Choices):
            return self.table_on(self.available).exported()
        return super().exported()

    def fields(self) -> dict[str, Any]:
        fields = self._named("sentences leaves start_value gap against objective")
        fields |= {"measures": self.measures} if self.measures else {}
        return fields | ({"limits": [x._asdict() for x in self.limits]} if self.limits else {})

    def describe(self) -> Description:
        def worded(number: float | Interval, digits: int) -> str:
            if not isinstance(number, Interval):
                return f"{words.number(number, digits)}, exact"
            return "cannot be told from this log" if np.isnan(number.estimate) else str(number)

        facts = self.facts | {
            words.worth_name(self.objective): worded(self.start_value, 7),
            **measure_facts(self.measures, self.objective),
            **({"Limits kept": ", ".join(map(str, self.limits))} if self.limits else {}),
            f"Gap to {self.against}": worded(self.gap, 4),
        }
        return Description("Rule", facts, notes=[*self.sentences, *self.caveats])

    def view(self, stage: int = 0) -> View:
        choices = self.available
        if self.values is None or not isinstance(choices, Choices):
            return super().view()
        values = self.values[stage_row(stage, len(self.values))]
        return View("Rule", self, choices, values, self.likeliest(choices, stage))

    def charts(self) -> list[Chart]:
        if self.values is None:
            return []
        return [self.across_stages() if self.reads_stage else self.view()]

    def __str__(self) -> str:
        return "\n".join(self.sentences)

    __repr__ = __str__


@compiled_chooser.register(Rule)
def _compiled(rule: Rule, adapter: Any) -> Chooser | None:
    space, own = rule.state_space, adapter.space()
    alike = len(space.parts) == adapter.rows.shape[1] and space.names in ((), own.names)
    in_range = rule.stages in (1, adapter.objective.horizon)
    if adapter.engine.plain and alike and in_range and space.is_numeric and not rule.gappy:
        return compiled(rule.tree, rule.menu, adapter)
    return None
