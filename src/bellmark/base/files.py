"""Writing files so that a crash never leaves half of one."""

import contextlib
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from bellmark.base.errors import ModelError

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    prefix = f".{zlib.crc32(os.fsencode(target.name)):08x}-"
    try:
        if target.exists() and not target.is_file():
            raise ModelError(f"Cannot write {path}: it is not a plain file. Choose another path.")
        _remove_abandoned(target.parent, prefix)
        with _scratch(target.parent, prefix) as scratch:
            with scratch.open("r+b") as file:
                if target.exists():
                    shutil.copymode(target, scratch)
                yield file
                file.flush()
                os.fsync(file.fileno())
            scratch.replace(target)
    except OSError as error:
        cause = error.strerror or error
        raise ModelError(f"Cannot write {path}: {cause}. Choose another path.") from error


@contextlib.contextmanager
def _scratch(folder: Path, prefix: str) -> Iterator[Path]:
    """A new file that others can tell is in use: by a lock, or on Windows by its being open."""
    scratch = folder / f"{prefix}{uuid.uuid4().hex}.part"
    try:
        with scratch.open("xb") as claim:
            if sys.platform == "win32":
                claim.close()
            else:
                with contextlib.suppress(OSError):  # without locks, nothing is removed either
                    fcntl.flock(claim, fcntl.LOCK_EX)
            if scratch.exists():
                yield scratch
                return
        with _scratch(folder, prefix) as another:  # it was removed just before it was locked
            yield another
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _remove_abandoned(folder: Path, prefix: str) -> None:
    """A process's locks end with it, so a scratch file with none was left by one that died."""
    for left in folder.glob(f"{prefix}*.part"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            if sys.platform != "win32":
                fcntl.flock(held.enter_context(left.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
            left.unlink()
