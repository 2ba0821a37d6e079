"""Writing the module: the runtime's own source, and then the policy as data."""

import ast
import importlib
import inspect
import logging
from pathlib import Path
from typing import Any

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write
from bellmark.base.messages import Message
from bellmark.model.choices import Choices
from bellmark.model.policies.policy import Policy
from bellmark.rules.rule import Rule
from bellmark.standalone.literals import RUNTIME, Writer

logger = logging.getLogger("bellmark")

_OPENING = '"""A policy that Bellmark exported.'
_HEADER = f'''{_OPENING} It needs only NumPy.

action(state) gives the action to take, and actions(states) gives many.
"""

from __future__ import annotations
'''


def write_module(thing: Any, path: PathLike) -> None:
    """Write a policy, or a result's, as a module with `action(state)`."""
    from bellmark.standalone.policies import translated

    policy = Policy(thing) if isinstance(thing, dict) or callable(thing) else thing
    if not isinstance(policy := getattr(policy, "policy", policy), Policy):
        raise ModelError(
            f"Only a policy can be written as Python, and this {type(thing).__name__} has none. "
            "Give a rule, a solution, a run or advice, or write it as .csv."
        )
    record, writer = translated(_by_stage(policy)), Writer()
    data = f"READS_STAGE = {policy.reads_stage}\nPOLICY = {writer.source(record)}\n"
    sentences = getattr(policy, "sentences", None)
    said = f"RULE = {writer.source(sentences)}" if sentences else ""
    imports, pieces = _runtime([f"{RUNTIME}.verbs", *sorted(writer.modules)])
    text = "\n\n\n".join(filter(None, [f"{_HEADER}\n{imports}", said, *pieces, data]))
    with atomic_write(path) as file:
        file.write(text.encode())
    if hasattr(record, "offers") and record.offers.otherwise is record.offers.listing is None:
        logger.warning(
            Message(
                "The simulator's function for the available actions cannot be exported, so pass "
                "its answer to the module's action, as the argument called available."
            )
        )


def is_exported(path: Path) -> bool:
    """Whether the file at `path` is a module that `write_module` wrote, and so may replace."""
    try:
        with path.open("rb") as file:
            return file.read(len(_OPENING)) == _OPENING.encode()
    except OSError:
        return False


def _runtime(modules: list[str]) -> tuple[str, list[str]]:
    """The imports and the code of `modules`, each after those of the runtime that it imports."""
    plain, names, pieces = set(), dict[str, set[str]](), dict[str, str]()

    def add(module: str) -> None:
        if not module.startswith(RUNTIME):
            plain.add(f"import {module}")
            return
        source = inspect.getsource(importlib.import_module(module))
        imports = [s for s in ast.parse(source).body if isinstance(s, ast.Import | ast.ImportFrom)]
        for statement in imports:
            if isinstance(statement, ast.Import):
                plain.add(ast.unparse(statement))
            elif (origin := str(statement.module)).startswith(RUNTIME):
                add(origin)
            else:
                names.setdefault(origin, set()).update(alias.name for alias in statement.names)
        pieces[module] = "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip()

    for module in modules:
        add(module)
    named = [f"from {origin} import {', '.join(sorted(names[origin]))}" for origin in sorted(names)]
    return "\n".join([*sorted(plain), *named]), list(pieces.values())


def _by_stage(policy: Policy) -> Policy:
    """A module lists one set of actions for a state. Where a rule has more, it goes as a table."""
    if not (isinstance(policy, Rule) and policy.offers_vary_by_stage):
        return policy
    if not isinstance(policy.available, Choices):
        raise ModelError("This rule needs the simulator's actions at each stage. Use save.")
    return policy.table_on(policy.available)
