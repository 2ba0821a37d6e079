"""`save` and `load`."""

from typing import Any

from bellmark.model.archive import damaged, newer, read_archive, write_archive
from bellmark.model.codec import Decoder, Encoder, Unknown
from bellmark.model.files import PathLike


def save(thing: Any, path: PathLike) -> None:
    """Write a model, log, policy, solution, run or study at exactly `path`."""
    encoder = Encoder()
    value = encoder.encode(thing)
    manifest = {"kind": type(thing).__name__, "objects": encoder.objects, "value": value}
    write_archive(path, manifest, encoder.arrays)


def load(path: PathLike, **parts: Any) -> Any:
    """What `save` wrote at `path`."""
    manifest, arrays = read_archive(path)
    try:
        return Decoder(arrays).read(manifest)
    except Unknown as error:
        raise newer(path, f"holds the unknown {error}") from error
    except Exception as error:
        raise damaged(path, error) from error
