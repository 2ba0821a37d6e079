"""The verbs that only look: at a file, at a saved result, and at what is built in."""

import dataclasses
import inspect
from typing import TYPE_CHECKING, Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.base.words import inert
from bellmark.cli import files, names
from bellmark.cli.emit import check_paths, emit, print_summary
from bellmark.cli.flags import AS_GIVEN, PRINT, PRINT_ONLY, More, Output, Shown, Source
from bellmark.cli.messages import flag, in_flags
from bellmark.cli.problems import open_problem
from bellmark.cli.settings import Call, Flags, parameters

if TYPE_CHECKING:
    from bellmark.output.summary import Summary


def check(file: str, /, *, source: Source = AS_GIVEN, output: Shown = PRINT_ONLY) -> int:
    """Say how a file is understood, and list all its faults.

    Args:
        file: A transition table, a log or a map.
    """
    if not files.is_file(file) or files.form_of(file, source) in ("map", "maze", "saved"):
        show(file, source=source, output=Output(json=output.json, rows=output.rows))
        return 0
    kind: Any = source.kind
    account = bm.check(file, kind, minimize=source.minimize, **files.reading(source))
    for texts in (account.notes, account.faults):
        texts[:] = map(in_flags, texts)
    if output.json:
        from bellmark.output.files.as_json import dumps

        print(dumps(account.to_dict()))
    else:
        print("\n".join(map(inert, str(account).split("\n"))))
    return 0 if account.ok else 2


def show(thing: str, /, *, source: Source = AS_GIVEN, output: Output = PRINT, **more: More) -> None:
    """Show a saved result or any problem, and convert or draw it.

    Args:
        thing: A file written by --save, or any problem.
    """
    check_paths(output, thing, source.rewards)
    if source == AS_GIVEN and (saved := files.load_saved(thing)) is not None:
        Flags(more).finish()
        emit(saved, output, thing)
    else:
        emit(open_problem(thing, source, Flags(more)), output, thing)


def list_(name: str | None = None, /, *, json: bool = False) -> None:
    """List what is built in, or the settings of one thing.

    Args:
        name: problems, learners, methods, schedules, strategies or features; or the name of one.
    """
    from bellmark.output.files.as_json import dumps
    from bellmark.output.summary import Excerpt, Summary

    if name is not None and name not in _SHELVES:
        summary = _settings_of(name)
    else:
        summary = Summary("", notes=["`bellmark list NAME` shows the settings of one."])
        for shelf in [name] if name else _SHELVES:
            rows = ((each, _about(thing).split("\n\n")[0]) for each, thing in _shelf(shelf).items())
            lines = [(each, " ".join(about.split())) for each, about in rows]
            summary.tables.append(
                Excerpt(shelf.capitalize(), ["name", "about"], lines, len(lines), prose=True)
            )
    if json:
        tables = {
            t.title.lower(): [dict(zip(t.header, row, strict=True)) for row in t.rows]
            for t in summary.tables
        }
        print(dumps(tables))
    else:
        print_summary(summary)


_SHELVES = ("problems", "learners", "methods", "schedules", "strategies", "features")


def _shelf(name: str) -> dict[str, Any]:
    from bellmark.learning.exploration.strategy import Exploration
    from bellmark.learning.schedules import Schedule
    from bellmark.planning.methods import Method

    bases = {"learners": bm.Learner, "methods": Method, "schedules": Schedule}
    if name in ("problems", "features"):
        module = getattr(bm, name)
        return {names.spelled(each): getattr(module, each) for each in sorted(module.__all__)}
    return names.subclasses(bases.get(name, Exploration), bm)


def _settings_of(name: str) -> "Summary":
    from bellmark.output.summary import Excerpt, Summary

    call = Call.of(name)
    thing = call and call.target(bm.problems, bm, bm.features)
    if not callable(thing):
        known = [*_SHELVES, *(each for shelf in _SHELVES for each in _shelf(shelf))]
        remedy = names.suggest(name, known, "See `bellmark list`.")
        raise ModelError(f"There is nothing called {name}. {remedy}")
    about = _field_notes(thing)
    rows = [
        (flag(each), "" if p.default in (p.empty, None) else str(p.default), about.get(each, ""))
        for each, p in parameters(thing).items()
    ]
    table = Excerpt("Settings", ["flag", "default", "about"], rows, len(rows), prose=True)
    notes = [" ".join(part.split()) for part in _about(thing).split("\n\n")]
    return Summary(name, tables=[table] if table.rows else [], notes=notes)


def _about(thing: Any) -> str:
    return inspect.getdoc(thing) or ""


def _field_notes(thing: Any) -> dict[str, str]:
    """The docstrings under a dataclass's fields, its bases' included."""
    from docstring_parser import parse_from_object

    notes = {}
    for cls in reversed(getattr(thing, "__mro__", ())):
        if dataclasses.is_dataclass(cls):
            for field in parse_from_object(cls).params:
                notes[field.arg_name] = " ".join((field.description or "").split())
    return notes
