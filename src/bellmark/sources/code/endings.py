"""The states that a user names as terminal, about which their code is then never asked."""

from typing import Any

import numpy as np

from bellmark.base.errors import ModelError, brief
from bellmark.model.actions import Actions, listed_actions
from bellmark.model.choices import Choices
from bellmark.states.labels import as_label


class Terminal:
    """`given` is None, a test of the state, a collection of states or just one."""

    def __init__(self, given: Any) -> None:
        self._given, states = given, list[Any]()
        if given is not None and not callable(given):
            is_one = isinstance(given, str | dict) or not np.iterable(given)
            states = [given] if is_one else list(given)
            states += [given] if isinstance(given, tuple) else []  # it may be one state
        self._listed = dict.fromkeys(map(as_label, states))
        self._has_dicts = dict in map(type, states)

    def limiting(self, actions: Actions) -> Actions:
        """`actions`, of which a terminal state has none."""
        if self._given is None:
            return actions
        fixed = () if callable(actions) else listed_actions(actions) or ()
        return lambda state, *stage: (
            () if self.has(state) else actions(state, *stage) if callable(actions) else fixed
        )

    def has(self, state: Any) -> bool:
        if callable(self._given):
            return self._given(state)
        return (as_label(state) if self._has_dicts else state) in self._listed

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
