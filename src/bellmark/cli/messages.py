"""Errors and notes, on standard error and in the command line's own terms."""

import shlex
import sys
from typing import Any

from bellmark.base.messages import Made, Setting, worded
from bellmark.base.words import inert
from bellmark.cli.names import spelled

PYTHON_ONLY = {"action_axis", "chance", "compile", "max_states", "noise", "states", "store"}
"""Keywords of the builders that only a user's Python file calls."""
_RENAMED = {"columns": "column", "executor": "cluster"}


def say(*said: Any) -> None:
    lines = " ".join(map(in_flags, said)).splitlines()
    print("\n".join(map(inert, lines)), file=sys.stderr)


def in_flags(said: Any) -> str:
    return worded(said, as_flag)


def as_flag(setting: Setting) -> str:
    """What is typed to give `setting`."""
    if setting.name in PYTHON_ONLY:
        return str(setting)
    name, value = flag(setting.name), setting.value
    if value is ... or value is True:
        return name
    if value is False:
        return "--maximize" if setting.name == "minimize" else flag(f"no_{setting.name}")
    if isinstance(value, dict):
        pairs = (f"{key}={'' if each is None else _typed(each)}" for key, each in value.items())
        return " ".join(f"{name} {shlex.quote(pair)}" for pair in pairs)
    return f"{name} {shlex.quote(_typed(value))}"


def _typed(value: Any) -> str:
    if isinstance(value, Made):
        return spelled(value.name.rpartition(".")[2])
    if isinstance(value, list | tuple):
        return ",".join(map(_typed, value))
    return "NAME" if value is ... else "none" if value is None else str(value)


def flag(name: str) -> str:
    return "--" + _RENAMED.get(name, name).replace("_", "-")
