"""Printing a result, and writing the files that were asked for."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli.flags import Output, Shown
from bellmark.cli.messages import say

if TYPE_CHECKING:
    from rich.console import Console

    from bellmark.model.result import Description
    from bellmark.output.summary import Summary

_FILES = ("save", "out", "plot", "report")
_PICTURES = (".png", ".svg", ".pdf")
_PIPE_WIDTH = 160


def check_paths(output: Shown, *inputs: str | Path | None) -> None:
    """Before any work, refuse a file that cannot be written or would replace one in use."""
    taken = input_paths(*inputs)
    for name in _FILES:
        if (path := getattr(output, name, None)) is not None:
            check_path(f"--{name}", path, _suffixes(name), taken)
            taken.add(path.resolve())


def input_paths(*inputs: str | Path | None) -> set[Path]:
    return {Path(each).resolve() for each in inputs if each}


def _suffixes(name: str) -> tuple[str, ...]:
    if name == "out":
        from bellmark.output.files.export import SUFFIXES

        return tuple(SUFFIXES)
    return {"plot": _PICTURES, "report": (".html", ".htm")}.get(name, ())


def check_path(flag: str, path: Path, suffixes: tuple[str, ...], taken: set[Path]) -> None:
    if suffixes and path.suffix.lower() not in suffixes:
        raise ModelError(f"{flag} cannot write {path}. End it with {' or '.join(suffixes)}.")
    target = path.resolve()
    if target in taken or (target.suffix == ".py" and target.exists()):
        raise ModelError(f"{flag} would replace {path}, which is in use. Choose another path.")
    if target.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ModelError(
            f"{flag} cannot write {path}. Name a file in a folder that you can write to."
        )


def row_limit(output: Shown) -> int:
    from bellmark.output.summary import ROWS

    return ROWS if output.rows is None else output.rows


def emit(
    result: Any,
    output: Shown,
    subject: str,
    describe: "Callable[[], Description] | None" = None,
    more_fields: dict[str, Any] | None = None,
) -> None:
    """Files come first, so that a closed pipe loses none. One that fails stops nothing else."""

    def summary(rows: int) -> "Summary":
        from bellmark.output.summary import Summary

        said = (describe or result.describe)()
        made = Summary.of(said, rows if output.rows is None else output.rows)
        # A report may be sent on, so it names the file and not the folders.
        made.title += f": {Path(subject).name}"
        return made

    written, faults = [], []
    for name in _FILES:
        if (path := getattr(output, name, None)) is not None:
            try:
                _write(name, result, path, summary)
                written.append(path)
            except ModelError as error:
                faults.append(str(error))
    if output.json:
        from bellmark.output.files.as_json import dumps

        print(dumps(result.fields() | (more_fields or {})))
    else:
        print_summary(summary(row_limit(output)))
    for path in written:
        say(f"Wrote {path}.")
    if faults:
        raise ModelError("\n".join(faults))


def _write(name: str, result: Any, path: Path, summary: "Callable[[int], Summary]") -> None:
    if name == "report":
        from bellmark.output.page.report import ROWS

        bm.report(result, path, summary=summary(ROWS))
    elif name == "plot":
        bm.plot.save(result, path)
    else:
        (bm.save if name == "save" else bm.export)(result, path)


@contextlib.contextmanager
def keeping_partial(output: Output, subject: str, so_far: Any = None) -> Iterator[None]:
    """On Ctrl-C, emit the work so far. It never replaces a file, which may hold finished work."""
    try:
        yield
    except KeyboardInterrupt as stop:
        if (so_far := getattr(stop, "partial", so_far)) is None:
            raise
        paths: dict[str, Any] = {name: _unused(getattr(output, name)) for name in _FILES}
        emit(so_far, dataclasses.replace(output, **paths), subject, None, {"interrupted": True})
        raise


def _unused(path: Path | None) -> Path | None:
    while path is not None and path.exists():
        path = path.with_stem(f"{path.stem}-partial")
    return path


def print_summary(summary: "Summary") -> None:
    console().print(summary, crop=False)


def console() -> "Console":
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # Rich would exit with 1, which here means something else

    made = Plain(markup=False, emoji=False, highlight=False)
    if not made.is_terminal and "COLUMNS" not in os.environ:
        made.width = _PIPE_WIDTH
    return made
