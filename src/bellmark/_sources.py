"""The package's source as this process imported it, which an upgrade may since have replaced."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_IMPORT = re.compile(r"^from (bellmark[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _files(folder: str, package: str) -> Iterator[tuple[str, tuple[str, tuple[int, ...]]]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            module = f"{package}.{entry.name[:-3]}".removesuffix(".__init__")
            yield module, (entry.path, _stamp(entry.stat()))
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _files(entry.path, f"{package}.{entry.name}")


# This is the package's first import, so a file that still has its stamp is the one that was run.
try:
    _FILES = dict(_files(str(Path(__file__).parent), "bellmark"))
except OSError:  # in an archive, say
    _FILES = {}


def source_digest(modules: Iterable[str]) -> str | None:
    """A hash of `modules` and all that they import at their top level.

    None if one is not Bellmark's, or has changed since Bellmark was imported.
    """
    digests: dict[str, str] = {}
    waiting = set(modules)
    while waiting:
        if (found := _read(module := waiting.pop())) is None:
            return None
        digests[module], imported = found
        waiting |= imported - digests.keys()
    return hashlib.sha256(repr(sorted(digests.items())).encode()).hexdigest()


@functools.cache
def _read(module: str) -> tuple[str, set[str]] | None:
    try:
        path, stamp = _FILES[module]
        source = Path(path).read_bytes()
        if _stamp(Path(path).stat()) != stamp:
            return None
    except (KeyError, OSError):
        return None
    imported = set()
    for origin, names in _IMPORT.findall(source.decode()):
        imported |= {origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
    return hashlib.sha256(source).hexdigest(), imported & _FILES.keys()
