"""Finding an environment's action mask, through whatever wrappers lie over it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import TaxiEnv

from bellmark.base.errors import ModelError, brief
from bellmark.sources.gym.spaces import action_parts


def is_taxi(core: Any) -> bool:
    """Its mask only marks the moves that are useless. They are allowed, as its table shows."""
    return getattr(getattr(core, "action_mask", None), "__module__", "") == TaxiEnv.__module__


class Masks:
    """The latest mask of the environment whose wrappers, outermost first, and core are `layers`.

    A wrapper may lose the core's mask, as flattening an observation does, or renumber the actions
    that it is for. So the core is overheard, unless a wrapper answers for the mask itself.
    """

    def __init__(self, layers: list[Any], is_stock: bool) -> None:
        self.env, self.core, self.is_stock = layers[0], layers[-1], is_stock
        self.sizes = list(map(len, action_parts(self.env.action_space)))
        owner = next((each for each in layers if hasattr(each, "action_masks")), self.core)
        self.ask = getattr(owner, "action_masks", None)
        self.taxi = is_taxi(self.core)
        self.overhears = owner is self.core is not self.env and not (is_stock or self.taxi)
        self.flags: Any = None
        self.core_flags: Any = None
        self.in_use = bool(self.ask) or self.overhears

    def note(self, observation: Any, info: Any, ended: Any = False) -> None:
        flags = self.ask() if self.ask and not ended else _flags_in(observation, info)
        if flags is None and self.core_flags is not None:
            flags = self.core_flags if self.core.action_space == self.env.action_space else None
        elif self.taxi and not self.ask:
            own = self.is_stock or np.array_equal(flags, self.core.action_mask(self.core.s))
            flags = None if own else flags
        self.flags, self.in_use = flags, self.in_use or flags is not None

    def overhear(self, name: str, call: Callable[[], Any], action: Any = None) -> Any:
        """What `call` gives, which is to reach the core's method of that `name`."""
        method, own = getattr(self.core, name), vars(self.core)
        before = {name: own[name]} if name in own else {}

        def overheard(*given: Any, **keywords: Any) -> Any:
            if name == "step" and given:
                self._check(action, given[0])
            result = method(*given, **keywords)
            if isinstance(result, tuple) and result:
                self.core_flags = _flags_in(result[0], result[-1])
            return result

        vars(overheard)["__wrapped__"] = method  # for whoever reads its signature
        own[name] = overheard
        try:
            return call()
        finally:
            del own[name]
            own.update(before)

    def _check(self, chosen: Any, arrived: Any) -> None:
        space = self.core.action_space
        if not isinstance(space, spaces.Discrete) or np.array_equal(chosen, arrived):
            return
        flags = self.ask() if self.ask else self.core_flags
        passed_on = flags is not None and np.array_equal(flags, self.flags)
        if passed_on and not np.ravel(flags)[int(arrived) - space.start]:
            raise ModelError(
                f"A wrapper turned the action {brief(chosen)} into {brief(arrived)}, which the "
                "environment's mask forbids. Give that wrapper an action_masks() method, with a "
                "flag for each of its own actions."
            )


def _flags_in(observation: Any, info: Any) -> Any:
    if isinstance(observation, dict) and "action_mask" in observation:
        return observation["action_mask"]
    return info.get("action_mask") if isinstance(info, dict) else None
