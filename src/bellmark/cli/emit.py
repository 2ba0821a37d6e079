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
from bellmark.cli.settings import parts_named

if TYPE_CHECKING:
    from rich.console import Console

    from bellmark.model.result import Description, Result
    from bellmark.output.summary import Summary

_FILES = ("save", "out", "plot", "report")
_PICTURES = (".png", ".svg", ".pdf")
_PIPE_WIDTH = 160


def check_paths(output: Output, *inputs: str | Path | None) -> None:
    """Before any work, refuse a file that cannot be written or would replace one in use."""
    taken = input_paths(*inputs)
    for name in _FILES:
        if (path := getattr(output, name)) is not None:
            check_path(f"--{name}", path, _suffixes(name), taken)
            taken.add(path.resolve())
    for name in _focus(output):
        if not (output.plot or output.report):
            raise ModelError(
                f"--{name} shapes a picture, so give --plot or --report. A problem's own setting "
                f"is written after its name, as in model:{name}=VALUE."
            )


def check_outputs(
    output: Output, kind: "type[Result]", problem: Any, rows: int | None = None
) -> None:
    """Before the work, refuse what could not be made of a result of this `kind` on `problem`.

    It has `rows` rows, or by default one for each state and stage of a model.
    """
    from bellmark.model.result import Result

    if output.plot and kind.charts is Result.charts:
        raise ModelError(f"There is no picture of a {kind.__name__.lower()}. Leave out --plot.")
    if wants_module(output) and not callable(getattr(kind, "action", None)):
        raise ModelError(
            f"A {kind.__name__.lower()} is no policy, so --out cannot write it as .py."
        )
    if output.save:
        from bellmark.storage.codec import Encoder
        from bellmark.storage.schema import tag_of

        if tag_of(kind) is None:
            raise ModelError(f"A {kind.__name__.lower()} cannot be saved. Use --out or --report.")
        if isinstance(problem, bm.MDP):
            Encoder().encode([problem.states, problem.choices.actions])
    if rows is None and isinstance(problem, bm.MDP):
        rows = len(problem.states) * (problem.objective.horizon or 1)
    if output.out and rows:
        from bellmark.output.files.export import check_height

        check_height(output.out, rows)
    if focus := _focus(output):
        from bellmark.output.plots.planes import Focus

        if kind.view is Result.view:
            raise ModelError(f"A {kind.__name__.lower()} has no plane. Leave out --{min(focus)}.")
        if isinstance(problem, bm.Simulator):
            Focus(**focus).positions(problem.state_space.titles)
        else:
            Focus(**focus).plane(problem.states)


def wants_module(output: Output) -> bool:
    return output.out is not None and output.out.suffix.lower() == ".py"


def _focus(output: Output) -> dict[str, Any]:
    """What `--x`, `--y` and `--where` say. A part with no name goes by its position."""

    def part(name: str) -> Any:
        return int(name) if name.isdecimal() else name

    focus = {axis: part(name) for axis in "xy" if (name := getattr(output, axis))}
    if text := ",".join(output.where):
        if not (held := parts_named(text)):
            raise ModelError(f"Cannot read --where {text}. Write it as in --where due=0,age=2.")
        focus["where"] = {part(name): value for name, value in held.items()}
    return focus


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
    is_code = target.suffix.lower() == ".py" and target.exists()
    if is_code and flag == "--out" and target.is_file():
        from bellmark.standalone.module import is_exported

        is_code = not is_exported(target)
    if target in taken or is_code:
        raise ModelError(f"{flag} would replace {path}, which is in use. Choose another path.")
    special = target.exists() and not target.is_file()
    if special or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise ModelError(
            f"{flag} cannot write {path}. Name a file in a folder that you can write to."
        )


def row_limit(output: Shown) -> int:
    from bellmark.output.summary import ROWS

    return ROWS if output.rows is None else output.rows


def emit(
    result: Any,
    output: Output,
    subject: str,
    describe: "Callable[[], Description] | None" = None,
    more_fields: dict[str, Any] | None = None,
    against: Any = None,
) -> None:
    """Files come first, so that a closed pipe loses none. One that fails stops nothing else."""

    from bellmark.output.summary import REPORT_ROWS, Summary

    def described() -> "Description":
        said = (describe or result.describe)()
        said.title += f": {Path(subject).name}"  # a report may be sent on, so with no folders
        return said

    def report(path: Path) -> None:
        from bellmark.output.page.lead import lead_of
        from bellmark.output.page.report import write_page
        from bellmark.output.plots.planes import Focus

        rows, focus = REPORT_ROWS if output.rows is None else output.rows, Focus(**_focus(output))
        write_page(result, path, described(), lead_of(result, against), rows, focus)

    writers: dict[str, Callable[[Path], None]] = {
        "save": lambda path: bm.save(result, path),
        "out": lambda path: bm.export(result, path),
        "plot": lambda path: bm.plot.save(result, path, **_focus(output)),
        "report": report,
    }
    written, faults = [], []
    for name in _FILES:
        if (path := getattr(output, name)) is not None:
            try:
                writers[name](path)
                written.append(path)
            except ModelError as error:
                faults.append(error)
    if output.json:
        from bellmark.output.files.as_json import dumps

        print(dumps(result.fields() | (more_fields or {})))
    else:
        print_summary(Summary(described(), row_limit(output)))
    for path in written:
        say(f"Wrote {path}.")
    if faults:
        lines = [line for fault in faults for line in ("\n", fault.message)]
        raise ModelError(*lines[1:]) from faults[0].__cause__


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
