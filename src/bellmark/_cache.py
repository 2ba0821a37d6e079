"""Compiled code on disk. A file that is missing, damaged or unwritable only costs a compilation."""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, config, serialize, types

from bellmark._sources import source_digest


def cache_folder() -> Path:
    """Where compiled code is kept: `BELLMARK_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("BELLMARK_CACHE") or platformdirs.user_cache_dir("bellmark"))


def cache_path(name: str, key: Any, codegen: Any) -> Path:
    """Where to keep code that depends on the `repr` of `key`, and on how Numba compiles here."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    options = config.BOUNDSCHECK, config.OPT, config.DEBUGINFO_DEFAULT
    whole = repr((key, versions, options, codegen.magic_tuple()))
    return cache_folder() / "kernels" / f"{name}-{hashlib.sha256(whole.encode()).hexdigest()[:32]}"


def read_cached(path: Path) -> bytes | None:
    """What `write_cached` put at `path`, if it is whole. Damaged machine code could do anything."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    return content if stored[:32] == _checksum(path, content := stored[32:]) else None


def write_cached(path: Path, content: bytes) -> None:
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            scratch.write_bytes(_checksum(path, content) + content)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


class KernelCache(caching.NullCache):
    """One file per compiled signature, named by a hash of all the source that it could contain.

    Numba's own cache misses edits to a callee in another file, fails at import where nothing is
    writable, and has an index that two processes can corrupt.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if (path := self._path(signature, context.codegen())) is not None:
            if (content := read_cached(path)) is not None:
                return compiler.CompileResult._rebuild(context, *pickle.loads(content))
            _say_compiling()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.codegen)
        if path is not None and not result.library.has_dynamic_globals:
            write_cached(path, serialize.dumps(result._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        """None where our source does not settle the code: a user's own, or a closure."""
        parts = [self._function, *_record_classes(signature)]
        source = source_digest(part.__module__ for part in parts)
        if source is None or self._function.__closure__:
            return None
        names = [(p.__module__, p.__qualname__, getattr(p, "_fields", ())) for p in parts]
        return cache_path(self._function.__name__, (names, source, str(signature)), codegen)


def _record_classes(numba_types: Any) -> Iterator[Any]:
    for each in numba_types:
        if isinstance(each, types.BaseNamedTuple):
            yield each.instance_class
        if isinstance(each, types.BaseTuple):
            yield from _record_classes(each.types)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("bellmark").warning(
        "Bellmark is compiling for this machine. It takes seconds, once for each kind of work."
    )
