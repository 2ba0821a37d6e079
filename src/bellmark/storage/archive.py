"""The container of every saved file: an uncompressed zip of one JSON manifest and NumPy arrays."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike, atomic_write

VERSION = 2
MAX_MANIFEST_BYTES = 2**30
_MANIFEST = "bellmark.json"
_COPY = "Use another copy."


def write_archive(path: PathLike, manifest: dict[str, Any], arrays: list[np.ndarray]) -> None:
    text = json.dumps({"version": VERSION, **manifest}, separators=(",", ":"))
    if len(text) > MAX_MANIFEST_BYTES:
        raise ModelError(f"Cannot write {path}: the labels pass 1 GiB. Use shorter ones.")
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so equal things give equal files.
        archive.writestr(zipfile.ZipInfo(_MANIFEST), text)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: PathLike, remedy: str = _COPY) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The manifest and the arrays. The zip's checksums cover every byte of both."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115 - its errors are not signs of damage
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            _check_sizes(archive, Path(path).stat().st_size)
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := manifest["version"]) > VERSION:
                raise newer(path, f"is in format {version}, and this Bellmark reads {VERSION}")
            count = len(archive.infolist()) - 1
            return manifest, [_read_array(archive, f"{number}.npy") for number in range(count)]
    except ModelError:
        raise
    except Exception as error:  # zipfile, json and NumPy fail in many ways between them
        raise damaged(path, error, remedy) from error


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    """Nothing is compressed, so reading never takes more memory than the file's size suggests."""
    members = archive.infolist()
    if any(m.compress_type for m in members) or sum(m.file_size for m in members) > size:
        raise ValueError("it is compressed, or claims to hold more than it does")
    if archive.getinfo(_MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise ValueError("its manifest is over 1 GiB")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1) or (array.size and not array.itemsize):
            raise ValueError(f"{name} is not the size that it says")
    return array


def damaged(path: PathLike, cause: Exception, remedy: str = _COPY) -> ModelError:
    return ModelError(
        f"{path} is damaged, or is not a file that Bellmark saved ({str(cause)[:200]!r}).", remedy
    )


def newer(path: PathLike, sign: str) -> ModelError:
    return ModelError(f"{path} {sign}. It comes from a newer version: upgrade Bellmark to open it.")
