"""Giving a saved result back the user's code, which a file cannot hold."""

import dataclasses
from pathlib import Path
from typing import Any

import bellmark as bm
from bellmark.cli.files import load_saved
from bellmark.cli.settings import Flags, users_value

Code = dict[str, Any]
"""Keywords of `load`."""


def claim_code(text: str | None, flags: Flags) -> Code:
    """What flags such as `--features mine.py:features` give back to the file `text`."""
    names = flags.given.keys() & _lacking(text) if flags.given else set()
    flags.claimed |= names
    return {name: users_value(flags.given[name][-1], name) for name in names}


def with_code(text: str, code: Code, problem: Any, *, same_objective: bool) -> Any:
    """What is saved in `text`, with `code` and with `problem` if it lacks the user's simulator."""
    saved = load_saved(text)
    own = getattr(saved, "problem", None)
    if isinstance(problem, bm.Simulator) and problem is not own and "problem" in _lacking(text):
        if isinstance(own, bm.Simulator) and not same_objective:
            problem = dataclasses.replace(problem, objective=own.objective, max_steps=own.max_steps)
        code = code | {"problem": problem}
    return bm.load(Path(text).expanduser(), **code) if code else saved


def _lacking(text: str | None) -> set[str]:
    from bellmark.storage.saving import lacking

    return set() if text is None or load_saved(text) is None else lacking(Path(text).expanduser())
