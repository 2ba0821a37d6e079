"""States that a user's code takes and gives as dicts, and a model keeps as their sorted pairs."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bellmark.model.actions import Actions, actions_in
from bellmark.sources.code.listing import Outcomes


@dataclass(frozen=True)
class DictStates:
    keys: tuple[str, ...]

    @classmethod
    def found(
        cls, outcomes: Outcomes, actions: Actions, start: Any, states: list[Any]
    ) -> "DictStates | None":
        """A dict as `start` may be a state or give probabilities, so the code is asked which."""

        def gives_dicts(state: Any) -> bool | None:
            with contextlib.suppress(Exception):
                listed = outcomes(state, actions_in(actions, state)[0])
                return isinstance(list(islice(listed, 2))[-1][1], dict)
            return None

        example = states[0] if states else start
        if not (isinstance(example, dict) and set(map(type, example)) == {str}):
            return None
        if not states:
            numbers = all(isinstance(each, int | float) and each >= 0 for each in start.values())
            if numbers and abs(sum(start.values()) - 1) < 0.01:
                if gives_dicts(next(iter(start))) is not None or gives_dicts(dict(start)) is None:
                    return None
            elif gives_dicts(dict(start)) is None:
                return None
        return cls(tuple(sorted(example)))

    def label(self, state: Any) -> Any:
        if not isinstance(state, dict):
            return state
        if len(state) != len(self.keys):
            raise KeyError(f"Every state must have the keys {self.keys}, unlike {state}.")
        return tuple([(key, state[key]) for key in self.keys])

    def for_labels(self, outcomes: Outcomes, actions: Actions) -> tuple[Outcomes, Actions]:
        def state_of(label: Any) -> Any:
            return dict(label) if isinstance(label, tuple) else label

        def labelled(label: Any, action: Any, *stage: int) -> Iterator[tuple[Any, ...]]:
            for outcome in outcomes(state_of(label), action, *stage):
                yield (outcome[0], self.label(outcome[1]), *outcome[2:])

        if not callable(actions):
            return labelled, actions
        return labelled, lambda label, *stage: actions(state_of(label), *stage)
