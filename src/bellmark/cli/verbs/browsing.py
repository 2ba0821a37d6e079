"""The verbs that only look: at a file, at a saved result, and at what is built in."""

import dataclasses
import inspect
import sys
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.base.words import inert
from bellmark.cli import files, names
from bellmark.cli.emit import check_paths, emit, print_summary
from bellmark.cli.flags import AS_GIVEN, PRINT, PRINT_ONLY, More, Output, Shown, Source
from bellmark.cli.messages import flag, in_flags
from bellmark.cli.problems import objective_of, open_problem
from bellmark.cli.settings import Call, Flags, parameters


def check(file: str, /, *, source: Source = AS_GIVEN, output: Shown = PRINT_ONLY) -> int:
    """Say how a file is understood, and list all its faults.

    Args:
        file: A transition table, a log or a map.
    """
    if not files.is_file(file) or files.form_of(file, source) in ("map", "maze", "saved"):
        show(file, source=source, output=Output(json=output.json, rows=output.rows))
        return 0
    kind: Any = source.kind
    account = bm.check(file, kind, **objective_of(source), **files.reading(source))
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
    from bellmark.model.result import Description, ResultTable
    from bellmark.output.files.as_json import dumps
    from bellmark.output.summary import Summary

    if name is None or name in _SHELVES:
        said = Description("", notes=["`bellmark list NAME` shows the settings of one."])
        for shelf in [name] if name else _SHELVES:
            things = _shelf(shelf)
            about = [_about(thing)[0] for thing in things.values()]
            said.tables[shelf.capitalize()] = ResultTable(name=list(things), about=about)
    else:
        thing = _built_in(name)
        known, notes = parameters(thing), _field_notes(thing)
        settings = ResultTable(
            flag=list(map(flag, known)),
            default=[
                "" if p.default in (p.empty, None) else str(p.default) for p in known.values()
            ],
            about=[notes.get(each, "") for each in known],
        )
        said = Description(name, tables={"Settings": settings}, notes=_about(thing))
    if json:
        print(dumps({title.lower(): table for title, table in said.tables.items()}))
    else:
        print_summary(Summary(said, sys.maxsize))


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


def _built_in(name: str) -> Any:
    call = Call.of(name)
    thing = call and call.target(bm.problems, bm, bm.features)
    if not callable(thing):
        known = [*_SHELVES, *(each for shelf in _SHELVES for each in _shelf(shelf))]
        remedy = names.suggest(name, known, "See `bellmark list`.")
        raise ModelError(f"There is nothing called {name}. {remedy}")
    return thing


def _about(thing: Any) -> list[str]:
    """The paragraphs of its docstring, up to any example in Python."""
    prose = (inspect.getdoc(thing) or "").split("\n\n>>>")[0]
    return [" ".join(part.split()) for part in prose.split("\n\n")]


def _field_notes(thing: Any) -> dict[str, str]:
    """The docstrings under a dataclass's fields, its bases' included."""
    from docstring_parser import parse_from_object

    notes = {}
    for cls in reversed(getattr(thing, "__mro__", ())):
        if dataclasses.is_dataclass(cls):
            for field in parse_from_object(cls).params:
                notes[field.arg_name] = " ".join((field.description or "").split())
    return notes
