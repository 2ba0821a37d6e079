"""Total reward at discount 1: reduce the model to one in which every endless policy loses."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bellmark.base.errors import ConvergenceError, ModelError, brief
from bellmark.base.messages import Remedy
from bellmark.model.mdp import MDP
from bellmark.planning.bellman import Answer
from bellmark.planning.graph import end_components, surely_ending
from bellmark.planning.methods import nearly_undiscounted
from bellmark.planning.objectives.average import best_gain
from bellmark.planning.objectives.quotient import Quotient
from bellmark.planning.table import ModelTable

_REMEDY = Remedy(
    "Give a {discount} below 1, a {horizon}, or {average}.", discount=..., horizon=..., average=True
)


def best_total(
    mdp: MDP, table: ModelTable, method: Callable[..., Answer], guess: np.ndarray | None
) -> Answer:
    """Loops that pay nothing are merged away. Any other loop that does not lose is refused."""
    goes_on, quotient, merged = table.goes_on, None, np.arange(table.size)
    if (goes_on & (table.reward == 0)).any():
        components = end_components(table, goes_on & (table.reward == 0))
        if components.inside.any():
            quotient = Quotient(table, components, np.zeros(components.number.max() + 1))
    may_gain = (goes_on & (table.reward > 0)).any()
    if quotient is not None:
        table, merged = quotient.table, quotient.merged
        guess = None if guess is None else guess[np.unique(merged, return_index=True)[1]]
    method = partial(method, guess=guess)

    def first_of(faulty: np.ndarray) -> str:
        return f"state {brief(mdp.states[int(faulty[merged].argmax())])}"

    if may_gain:
        _refuse_gaining_loops(table, first_of, mdp.objective.sign)
    kept = surely_ending(table)
    answer = method(table) if kept.all() else _round_traps(table, kept, method)
    return answer if quotient is None else quotient.expand(answer)


def _round_traps(
    table: ModelTable, kept: np.ndarray, method: Callable[[ModelTable], Answer]
) -> Answer:
    """Every policy loses without limit from a state that has none of the `kept` pairs."""
    answer = Answer(np.zeros(table.size), np.full(table.size, -1), 0.0, "graph search")
    if kept.any():
        answer = method(table.only(kept)).among(kept)
    trapped = (answer.pairs < 0) & (table.counts > 0)
    pairs = np.where(trapped, table.best(table.reward), answer.pairs)
    return answer._replace(values=np.where(trapped, -np.inf, answer.values), pairs=pairs)


def refuse_trapped_start(mdp: MDP, values: np.ndarray) -> None:
    """A model that may start anywhere has no start to speak of, unless it is all traps."""
    starts, live = mdp.start > 0, mdp.choices.counts > 0
    trapped = starts & np.isinf(values[:-1])
    if trapped.any() and (trapped[starts].all() or not starts[live].all()):
        raise ModelError(
            f"The value of the start {brief(mdp.states[int(trapped.argmax())])} is "
            f"{mdp.objective.worst:+}: from there every policy may go on for ever, while "
            "the total keeps getting worse. Add a way out, or change the objective.",
            _REMEDY,
        )


def _refuse_gaining_loops(
    table: ModelTable, first_of: Callable[[np.ndarray], str], sign: float
) -> None:
    number, inside = end_components(table, np.ones(len(table.reward), np.bool_))
    owner = table.owner
    inside &= np.isin(number, number[owner[inside & (table.reward > 0)]])[owner]
    if not inside.any():
        return
    member = np.bincount(owner[inside], minlength=table.size)
    loops = table.keeping(np.flatnonzero(inside), member)._replace(ends=False)
    gains, doubt = (np.minimum(member, 1), 0.0) if loops.reward.min() >= 0 else _gains(loops)
    if (gains > doubt).any():
        raise ModelError(
            f"The value of {first_of(gains > doubt)} is {sign * np.inf:+}: a policy can go round "
            f"for ever, and gain each time.",
            _REMEDY,
        )
    if (balanced := (member > 0) & (gains >= -doubt)).any():
        if doubt > 1e-6 * np.abs(loops.reward).max():
            raise ConvergenceError(
                f"float64 cannot tell whether going round from {first_of(balanced)} for ever "
                f"gains or loses.",
                _REMEDY,
            )
        raise ModelError(
            f"The total from {first_of(balanced)} has no limit: a policy can go round for ever, "
            f"with gains and losses that cancel.",
            _REMEDY,
        )


def _gains(loops: ModelTable) -> tuple[np.ndarray, float]:
    """The best gain from each state, or a ceiling if that is negative; and its error."""
    rough = nearly_undiscounted(loops, 1e-9 * max(np.abs(loops.reward).max(), 1.0))
    ceiling = np.add(*loops.advantages(rough.values)).max()
    if ceiling < 0:
        return np.full(loops.size, ceiling), 0.0
    answer = best_gain(loops, rough.pairs, 0.0)
    return np.asarray(answer.gains), answer.bound
