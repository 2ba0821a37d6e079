"""All that a user's code can be seen to read: other code, variables, attributes and files."""

import contextlib
import dis
import functools
import hashlib
import inspect
import os
import random
import sys
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bellmark.storage.fingerprints import Describer

_MOST_OBJECTS = 20_000
_FEW = 100  # so many items are told apart, since the code may change some and only read others
_CALLED_UNNAMED = {"__call__", "__getitem__", "__getattr__", "reset", "step", "action_masks"}
_BY_COMPUTED_NAME = {"getattr", "vars", "__dict__", "attrgetter", "asdict", "astuple"}
_ONLY_DRAWING = {"render", "render_mode"}
_OPAQUE = type, ModuleType, random.Random, np.random.RandomState, np.random.Generator
Parts = Iterator[tuple[str, Any]]


def surroundings(code: Iterable[Any]) -> dict[str, str]:
    """A digest of each thing that `code` reaches, under the name that the code knows it by.

    Of a user's objects and modules, only the attributes that some of the code names count,
    unless it may compute a name.
    """
    digests: dict[str, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        for name, digest in _Survey(list(code)).digests():
            digests.setdefault(name, hashlib.sha256()).update(digest.encode())
    return {str(name): each.hexdigest()[:16] for name, each in digests.items()}


class _Whole(str):
    """The name of a library's object, which counts as one thing whatever is inside it."""


class _Survey:
    def __init__(self, roots: list[Any]) -> None:
        self.roots, self.names = roots, set(_CALLED_UNNAMED)
        self.packages = {_package(getattr(root, "__func__", root)) for root in roots}
        """Those that are the user's own, though they may be installed among the libraries."""
        self.owners: list[tuple[str, Any, set[str]]] = []
        """The user's objects that were met, each with its attributes that no code has named."""
        for kind in (kind for root in roots for kind in type(root).__mro__):
            if self._is_users(kind):  # Bellmark may call any public method
                self.names.update(k for k, x in vars(kind).items() if callable(x) and k[0] != "_")

    def digests(self) -> Iterator[tuple[str, str]]:
        waiting = deque((getattr(x, "__name__", type(x).__name__), x) for x in self.roots)
        seen: dict[int, Any] = {}
        while len(seen) < _MOST_OBJECTS and (waiting := waiting or deque(self._attributes())):
            name, value = waiting.popleft()
            with contextlib.suppress(Exception):  # what refuses to be looked at is passed over
                describer, items = Describer(), _items(value)
                yield name, describer.digest(value if items is None else list(items))
                if isinstance(value, defaultdict):
                    waiting.append((f"default of {name}", value.default_factory))
                for thing in [value] if items else describer.code:
                    if id(thing) not in seen:
                        seen[id(thing)] = thing
                        waiting += self._parts(name, thing)
                if isinstance(value, str) and value in os.environ:
                    yield f"variable {value}", os.environ[value]
                if isinstance(value, str | Path) and Path(value).is_file():
                    with Path(value).open("rb") as file:
                        yield f"file {value}", hashlib.file_digest(file, "sha256").hexdigest()

    def _parts(self, name: str, thing: Any) -> Parts:
        if hasattr(type(thing), "unwrapped"):  # an environment is the user's, whoever wrote it
            self.packages |= set(map(_package, type(thing).__mro__))
        if items := _items(thing):
            for key, item in items.items():
                yield name if isinstance(name, _Whole) else f"{name}[{key!r}]", item
        elif isinstance(thing, FunctionType):
            yield from self._of_function(thing)
        elif isinstance(thing, MethodType):
            yield from ((name, thing.__func__), (type(thing.__self__).__name__, thing.__self__))
        elif inspect.getattr_static(thing, "__wrapped__", None):  # cached or compiled
            yield name, thing.__wrapped__
        elif isinstance(thing, property | functools.cached_property):
            yield name, thing.fget if isinstance(thing, property) else thing.func
        elif self._is_users(thing):
            unnamed = set(dir(thing)) - _ONLY_DRAWING - {"__init__", "__class__"}
            self.owners.append((name, thing, unnamed))
            if isinstance(thing, type):
                yield name, thing.__init__  # type: ignore[misc]
        elif _package(thing) == "bellmark":
            held = vars(thing).items()  # of Bellmark's own, only the code that it holds
            yield from ((k, x) for k, x in held if callable(x) or hasattr(type(x), "unwrapped"))
        elif hasattr(type(thing), "__dlpack__"):  # an array of any library
            array = np.asarray(thing)
            yield _Whole(name), array.tolist() if array.dtype.hasobject else array
        elif not isinstance(thing, _OPAQUE):
            made = thing.__reduce_ex__(4)[1:]
            yield _Whole(name), [list(x) if isinstance(x, Iterator) else x for x in made]

    def _of_function(self, function: FunctionType) -> Parts:
        code = function.__code__
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it has no value yet
                if variable != "__class__":
                    yield variable, cell.cell_contents
        if not self._is_users(function):
            return
        yield f"code of {code.co_name}", code
        for default in *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values():
            yield f"defaults of {code.co_name}", default
        for operation, name in _names_in(code):
            if operation == "LOAD_GLOBAL":
                self.names |= {name} & _BY_COMPUTED_NAME
                found = function.__globals__.get(name)
                yield name, sys.modules.get(function.__module__) if name == "globals" else found
            elif operation == "IMPORT_NAME":
                yield f"module {name}", sys.modules.get(name)
            elif operation.startswith(("LOAD", "IMPORT")):
                self.names.add(name)
                if operation == "LOAD_CONST":  # text may name an attribute, a variable or a file
                    yield f"code of {code.co_name}", name

    def _attributes(self) -> Parts:
        """Those that have been named since the last call, with any that they override."""
        for name, thing, unnamed in self.owners:
            named = unnamed & self.names
            if self.names & _BY_COMPUTED_NAME:
                named |= {each for each in unnamed if not each.startswith("_")}
            unnamed -= named
            for attribute in sorted(named):
                found = inspect.getattr_static(thing, attribute, None)
                is_slot = inspect.ismemberdescriptor(found)
                yield f"{name}.{attribute}", getattr(thing, attribute, None) if is_slot else found
                for kind in type(thing).__mro__[1:]:
                    if isinstance(inherited := vars(kind).get(attribute), FunctionType):
                        yield attribute, inherited

    def _is_users(self, thing: Any) -> bool:
        package = _package(thing)
        if package == "bellmark" or package in sys.stdlib_module_names:
            return False
        folders = Path(getattr(sys.modules.get(package), "__file__", None) or "").parts
        return package in self.packages or not {"site-packages", "dist-packages"} & {*folders}


def _items(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict | list | tuple) and len(value) <= _FEW:
        return dict(value) if isinstance(value, dict) else dict(enumerate(value))
    return None


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> list[tuple[str, str]]:
    """Each name or text in `code`, with the operation that uses it."""
    found = []
    for each in dis.get_instructions(code):
        if isinstance(each.argval, CodeType):
            found += _names_in(each.argval)
        elif isinstance(each.argval, str) and each.opcode in (*dis.hasname, *dis.hasconst):
            found.append((each.opname, each.argval))
    return found


def _package(thing: Any) -> str:
    if isinstance(thing, ModuleType):
        return thing.__name__.partition(".")[0]
    owner = thing if isinstance(thing, type | FunctionType) else type(thing)
    return str(owner.__module__).partition(".")[0]
