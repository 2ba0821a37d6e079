"""The states that a user names as terminal, about which their code is then never asked."""

from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.choices import Choices
from bellmark.model.labels import as_label, is_hashable
from bellmark.model.policy import Actions, listed_actions


class Terminal:
    """`given` is None, a test of the state, a collection of states or just one."""

    def __init__(self, given: Any) -> None:
        self._given, self._listed = given, list[Any]()
        if given is not None and not callable(given):
            is_one = isinstance(given, str | dict) or not np.iterable(given)
            self._listed = list(map(as_label, [given] if is_one else given))
            self._listed += [given] * (isinstance(given, tuple) and is_hashable(given))

    def limiting(self, actions: Actions) -> Actions:
        """`actions`, of which a terminal state has none."""
        if self._given is None:
            return actions
        listed, fixed = (
            dict.fromkeys(self._listed),
            None if callable(actions) else listed_actions(actions),
        )
        if callable(self._given):
            ends = self._given
        elif any(
            isinstance(each, dict) for each in np.atleast_1d(np.array(self._given, object)).flat
        ):
            ends = lambda state: as_label(state) in listed  # noqa: E731
        else:
            ends = lambda state: state in listed  # noqa: E731
        return lambda state: () if ends(state) else actions(state) if fixed is None else fixed  # type: ignore[operator]

    def among(self, choices: Choices) -> list[Any] | None:
        """Those that the model has. A name that it lacks may be misspelt, and is refused."""
        if self._given is None:
            return None
        if callable(self._given):
            return choices.states.take(np.flatnonzero(choices.counts == 0))
        found = [each for each in self._listed if each in choices.states]
        if isinstance(self._given, tuple) and self._given in choices.states:
            return [self._given]
        for each in self._listed:
            if not found or (isinstance(each, str) and each not in found):
                raise ModelError(
                    f"The terminal state {brief(each)} is never reached. "
                    + choices.states.unknown(each).partition(". ")[2]
                )
        return found
