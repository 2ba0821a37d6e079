"""What a result says of each state, in one form for everything that draws it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, check_count
from bellmark.model.choices import Choices
from bellmark.model.grid import Grid
from bellmark.model.mdp import MDP
from bellmark.model.policy import Policy, TablePolicy, stage_row
from bellmark.output.colours import WALL, Scale

ARROWS = {"north": "↑", "east": "→", "south": "↓", "west": "←"}
END, UNSEEN = "■", "?"


@dataclass(frozen=True, eq=False)
class View:
    """Values and actions at one stage, in the order of `choices.states`."""

    title: str
    problem: Any
    choices: Choices
    values: np.ndarray
    """NaN where nothing is known."""
    pairs: np.ndarray | None
    """The likeliest pair of each state, or -1. None where there is no policy to show."""

    @property
    def grid(self) -> Grid | None:
        return getattr(self.problem, "grid", None)

    @property
    def cells(self) -> np.ndarray:
        if self.grid is None:
            raise ModelError("This problem has no map. Make one with from_grid.")
        return self.grid.cells

    @cached_property
    def actions(self) -> np.ndarray:
        """Each state's action, as a position in `choices.actions`, or -1."""
        if self.pairs is None:
            return np.full(len(self.values), -1)
        return np.where(self.pairs >= 0, self.choices.pair_action[self.pairs], -1)

    def action(self, position: int) -> Any:
        chosen = self.actions[position]
        return None if chosen < 0 else self.choices.actions[chosen]

    def mark(self, position: int) -> str:
        """One character for what happens in a cell of the map."""
        assert self.grid is not None
        choices, directions = self.choices, self.grid.directions
        if not any(directions[choices.pair_action[pair]] for pair in choices.pairs(position)):
            return END
        if self.pairs is None:
            return " "
        if self.actions[position] < 0:
            return UNSEEN
        return ARROWS.get(directions[self.actions[position]] or "", END)

    def is_start(self, position: int) -> bool:
        """Whether to mark a cell as a start. Where most cells are, none is marked."""
        return bool(self.problem.start[position] >= 0.2)

    def pixels(self, scale: Scale, block: int = 1) -> np.ndarray:
        """The map in colour, with a pixel for the mean of each `block` by `block` cells."""
        cells = np.pad(self.cells, [(0, -size % block) for size in self.cells.shape], "edge")
        values = np.where(cells >= 0, np.clip(self.values[cells], scale.low, scale.high), np.nan)

        def sums(array: np.ndarray) -> np.ndarray:
            return array.reshape(len(array) // block, block, -1, block).sum(axis=(1, 3))

        with np.errstate(invalid="ignore"):
            colours = scale.rgb(sums(np.nan_to_num(values)) / sums(~np.isnan(values)))
        colours[sums(cells >= 0) == 0] = WALL
        return colours

    def block_for(self, width: int, height: int) -> int:
        """The smallest block that fits the map into so many pixels."""
        rows, columns = self.cells.shape
        return max(-(-rows // height), -(-columns // width))


def scale_of(*views: View) -> Scale:
    return Scale.over((view.values for view in views), views[0].problem.objective.minimize)


def value_format(scale: Scale, digits: int = 4) -> str:
    """A format that gives all the values of a map the same decimals."""
    largest = max(abs(scale.low), abs(scale.high))
    if largest >= 1e6 or 0 < largest < 1e-2:
        return f"z.{digits - 2}e"
    return f"z.{max(0, digits - len(str(int(largest))))}f"


def kind(result: Any) -> str:
    """What sort of result this is. Going by name, showing one sort imports none of the others."""
    ours = [cls for cls in type(result).__mro__ if cls.__module__.startswith("bellmark.")]
    names = [cls.__name__ for cls in ours]
    return next(
        (base for base in ("Policy", "Simulator", "Evaluation") if base in names), [*names, ""][0]
    )


def view_of(result: Any, stage: int = 0) -> View:
    """The view of a solution, an exact evaluation, a run or advice. A view is passed through."""
    match kind(result):
        case "View":
            return result
        case "Solution":
            return exact_view("Planned", result, result.policy, stage)
        case "Evaluation" if result.exact:
            return exact_view("Exact", result, None, stage)
        case "Run":
            return learned_view("Learned", result.problem, result.estimates, stage)
        case "Advice":
            choices = result.policy.choices
            unknown = np.full(len(choices.states), np.nan)
            return View("Advised", result.log, choices, unknown, likeliest(result.policy, choices))
    raise ModelError(
        f"There are no values by state in {type(result).__name__}. Give the result of solve, of "
        "learn, or of evaluate on a model."
    )


def exact_view(title: str, result: Any, policy: Policy | None, stage: int = 0) -> View:
    mdp, values = result.mdp, result.values
    if result.stage_values is not None:
        values = result.stage_values[check_count("stage", stage, 0, mdp.objective.horizon - 1)]
    pairs = None if policy is None else likeliest(policy, mdp.choices, stage)
    return View(title, mdp, mdp.choices, values, pairs)


def learned_view(title: str, problem: Any, estimates: Any, stage: int = 0) -> View:
    if hasattr(estimates, "state_visits"):
        choices, row = estimates.choices, stage_row(stage, len(estimates.table))
        visits = estimates.visits[row]
        visits = visits if estimates.per_state else choices.reduce(np.add, visits)
        unseen = (visits == 0) & (choices.counts > 0)
        pairs = None if estimates.per_state else np.where(unseen, -1, estimates.best_pairs[row])
        return View(title, problem, choices, np.where(unseen, np.nan, estimates.values[row]), pairs)
    if not isinstance(problem, MDP):
        raise ModelError("This run does not list its states. Draw it with curves.")
    choices = problem.choices
    pairs = None if estimates.per_state else likeliest(estimates.policy, choices, stage)
    return View(title, problem, choices, estimates.values_at(problem.states), pairs)


def has_states(run: Any) -> bool:
    return hasattr(run.estimates, "state_visits") or isinstance(run.problem, MDP)


def sweep_views(mdp: MDP, sweeps: Any) -> list[View]:
    return [
        View(
            f"Sweep {sweep.number}, change {sweep.change:.3g}",
            mdp,
            mdp.choices,
            sweep.values,
            None if sweep.policy is None else sweep.policy.table[0],
        )
        for sweep in sweeps
    ]


def layout_view(mdp: MDP) -> View:
    """A bare map, whose only values are what the exits pay."""
    paid = mdp.choices.reduce(np.add, mdp.pair_reward)
    return View("Map", mdp, mdp.choices, np.where(mdp.choices.counts == 1, paid, np.nan), None)


def likeliest(policy: Policy, choices: Choices, stage: int = 0) -> np.ndarray:
    row = stage_row(stage, policy.stages)
    if isinstance(policy, TablePolicy) and policy.choices is choices and policy.deterministic:
        return policy.table[row]
    return choices.best_pairs(policy.weights_on(choices)[row])
