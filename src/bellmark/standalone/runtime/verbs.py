"""What a user of an exported module calls."""

from typing import Any

POLICY: Any
READS_STAGE: bool


def action(state: Any, stage: int = 0, rng: Any = None, available: Any = None) -> Any:
    """The action to take in `state`, or None if that is terminal.

    Args:
        state: As the problem has it. A dict from the names of its parts will do too.
        stage: With a horizon, how many steps have been taken. A dict or a frame may hold it.
        rng: A NumPy generator. With one, a random policy draws; without, it takes the likeliest.
        available: The actions to choose among, in place of those that the state had.
    """
    shares = probabilities(state, stage, available)
    if rng is None or len(shares) < 2:
        return max(shares, key=shares.__getitem__, default=None)
    draw = rng.random()
    for each, share in shares.items():
        if (draw := draw - share) < 0:
            return each
    return [*shares][-1]


def actions(states: Any, stage: int = 0) -> list[Any]:
    """The action in each of a list or an array of `states`, or in each row of a data frame."""
    if not hasattr(states, "columns"):
        return [action(state, stage) for state in states]
    names = list(states.columns)
    rows = (dict(zip(names, r, strict=True)) for r in zip(*(states[n] for n in names), strict=True))
    return [action(row.get("state", row), _stage_in(row, stage)) for row in rows]


def probabilities(state: Any, stage: int = 0, available: Any = None) -> dict[Any, float]:
    """The actions that may be taken in `state`, with their probabilities."""
    stage = _stage_in(state, stage)
    shares = POLICY.shares(state, stage, available)  # noqa: F821 - an exported module sets it
    return {each: share / sum(shares.values()) for each, share in shares.items()}


def _stage_in(state: Any, otherwise: int) -> int:
    is_held = READS_STAGE and hasattr(state, "keys")  # noqa: F821 - an exported module sets it
    return state.get("stage", otherwise) if is_held else otherwise
