"""Grids of a learner's settings."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.learning.learn import checked_learner
from bellmark.learning.learner import Learner

MAX_LEARNERS = 100_000


def variants(learner: Learner | type[Learner], **settings: Any) -> dict[str, Learner]:
    """`learner` with every combination of `settings`, each a list of values or a single one.

    The result is what `compare` takes. Join two with `|`.

    >>> list(bm.variants(bm.TD, n=[1, 4], alpha=[0.1, 0.5]))
    ['TD n=1 alpha=0.1', 'TD n=1 alpha=0.5', 'TD n=4 alpha=0.1', 'TD n=4 alpha=0.5']
    """
    is_class = isinstance(learner, type) and issubclass(learner, Learner)
    kind: Any = learner if is_class else type(checked_learner(learner))
    known = [field.name for field in dataclasses.fields(kind)]
    fixed = {} if is_class else {name: getattr(learner, name) for name in known}
    lists = {name: _as_list(values) for name, values in settings.items()}
    for name, values in lists.items():
        if name not in known:
            raise ModelError(f"{kind.__name__} has no setting {name!r}. It has {', '.join(known)}.")
        if not values:
            raise ModelError(f"{name} has no values. Give at least one.")
    if math.prod(map(len, lists.values())) > MAX_LEARNERS:
        raise ModelError(f"That is over {MAX_LEARNERS:,} combinations. Give fewer values.")
    texts = [_names(name, values) for name, values in lists.items()]
    combinations = zip(itertools.product(*texts), itertools.product(*lists.values()), strict=True)
    return {
        " ".join([kind.__name__, *words]): kind(**fixed | dict(zip(lists, values, strict=True)))
        for words, values in combinations
    }


def _as_list(values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        values = [values]
    return [each.item() if isinstance(each, np.generic) else each for each in values]


def _names(name: str, values: list[Any]) -> list[str]:
    """Short where that tells the values apart."""
    short = [f"{each:g}" if isinstance(each, float) else str(each) for each in values]
    texts = short if len(set(short)) == len(short) else list(map(repr, values))
    return [f"{name}={text}" for text in texts]
