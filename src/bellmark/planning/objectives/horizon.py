"""A fixed number of decisions: backward induction."""

from collections.abc import Callable

import numpy as np

from bellmark.base.errors import ModelError, counted
from bellmark.base.messages import Remedy
from bellmark.base.progress import progress
from bellmark.model.digest import UNIT
from bellmark.model.mdp import MDP
from bellmark.planning.bellman import Answer, BellmanOperator

MAX_HORIZON = 2_000_000
MAX_STAGE_STATES = 200_000_000


def stage_table(mdp: MDP) -> np.ndarray:
    """Room for every stage's values, as rewards, with the final values in the last row."""
    horizon, states = mdp.objective.horizon or 0, len(mdp.states)
    if horizon > MAX_HORIZON or horizon * states > MAX_STAGE_STATES:
        raise ModelError(
            f"A horizon of {horizon:,} with {states:,} states is too large: the limits are "
            f"{MAX_HORIZON:,} stages and {MAX_STAGE_STATES:,} stages times states.",
            Remedy(
                "Shorten the horizon, or give a discount or {average} in its place.", average=True
            ),
        )
    values = np.zeros((horizon + 1, states + 1))
    if mdp.final_values is not None:
        values[-1, :-1] = mdp.objective.sign * mdp.final_values
    return values


def ahead(values: np.ndarray, stage: int, discount: float) -> np.ndarray:
    """The values after `stage`. At discount 0 they count for nothing, even if they are infinite."""
    return values[stage + 1] if discount else np.zeros_like(values[stage])


def backward_induction(
    operators: BellmanOperator | Callable[[int], BellmanOperator], values: np.ndarray
) -> Answer:
    """Fill in `values` from its last row, with one operator or with that of each stage."""
    horizon = len(values) - 1
    pairs = np.empty((horizon, values.shape[1]), np.int32)
    error = bound = 0.0
    with progress("Planning backward", horizon) as report:
        for stage in reversed(range(horizon)):
            operator = operators(stage) if callable(operators) else operators
            residual = operator.backup(
                ahead(values, stage, operator.discount), values[stage], pairs[stage]
            )
            # A backup passes on the error that it is given, discounted, and adds its own.
            error = operator.discount * error + residual.rounding
            bound = max(bound, error)
            report(horizon - stage)
    work = f"backward induction, {counted(horizon, 'stage')}"
    return Answer(values, pairs, bound * (1 + 4 * horizon * UNIT), work, at_limit=True)
