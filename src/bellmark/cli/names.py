"""Finding things by name: among Bellmark's public names, or in a user's own file."""

import difflib
import importlib.util
import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bellmark.base.errors import ModelError

IN_FILE = re.compile(r"(?P<path>[^(]+?\.py)(?::(?P<name>\w+))?(?=$|[:(])")
"""`shop.py:model`, and whatever arguments follow."""

_users_files: dict[str, Any] = {}
"""The module of each file that has been run, by its path."""


def key(name: str) -> str:
    """`QLearning`, `q_learning` and `q-learning` are one name."""
    return re.sub(r"[-_]", "", name).lower()


def spelled(name: str) -> str:
    """A Python name as it is typed on the command line."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", name)
    return parted.replace("_", "-").lower()


def find(name: str, *modules: Any) -> Any:
    """The public object called `name`, or None. Nothing else is imported."""
    for module in modules:
        for public in module.__all__:
            if key(public) == key(name):
                return getattr(module, public)
    return None


def subclasses(base: type, *modules: Any) -> dict[str, Any]:
    """The public classes that are a `base` and can be made."""
    classes = {name: getattr(m, name) for m in modules for name in m.__all__ if name[0].isupper()}
    return {
        spelled(name): cls
        for name, cls in sorted(classes.items())
        if inspect.isclass(cls) and issubclass(cls, base) and not inspect.isabstract(cls)
    }


def suggest(name: str, known: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(name.lower(), list(known), n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else otherwise


def from_file(path: str, name: str | None) -> Any:
    """The object called `name` in the Python file at `path`, which is run once."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise ModelError(f"There is no file {path}. Check the path.")
    if name is None:
        raise ModelError(f"Say what to take from {path}, as in {path}:model.")
    module = sys.modules.get(file.stem)
    if getattr(module, "__file__", None) != str(file):
        module = _run(file)
    if not hasattr(module, name):
        own = [each for each in vars(module) if not each.startswith("_")]
        remedy = suggest(name, own, f"It has {', '.join(own[:20]) or 'no names'}.")
        raise ModelError(f"There is no {name} in {path}. {remedy}")
    return getattr(module, name)


def _run(file: Path) -> Any:
    # It may import its neighbours, but neither it nor they may hide a module that is in use.
    taken = file.stem in sys.modules or "." in file.stem or importlib.util.find_spec(file.stem)
    name = f"users_{file.stem}" if taken else file.stem
    sys.path.append(str(file.parent))
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = _users_files[str(file)] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def has_run_users_code() -> bool:
    return bool(_users_files)


def users_fault(error: Exception) -> str | None:
    """Where in the user's own file `error` arose. None if it did not."""
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
    for file, line in reversed(places):
        if file in _users_files:
            said = error.msg if isinstance(error, SyntaxError) else error
            return f"In {Path(file).name}, line {line}: {type(error).__name__}: {said}"
    # A function that takes the wrong arguments fails before any line of it has run.
    called = isinstance(error, TypeError) and re.match(r"(\w+)\(\) ", str(error))
    for file, module in _users_files.items():
        if called and hasattr(module, called[1]):
            return f"In {Path(file).name}: {error}. It does not suit this use."
    return None
