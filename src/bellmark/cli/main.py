"""The `bellmark` command. It imports nothing heavy until a verb runs, so that help is quick."""

import errno
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Group, MissingArgumentError, Parameter, UnknownOptionError

from bellmark.base.errors import BellmarkError, ConvergenceError
from bellmark.cli.messages import say
from bellmark.cli.names import has_run_users_code, suggest, users_fault
from bellmark.cli.settings import Unclaimed
from bellmark.cli.verbs import browsing, learning, logs, planning, rules, watching

UNREACHED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_HELP = """Find the best policy for a sequential decision problem, and know how good it is.

bellmark solve machine.csv --discount 0.95
bellmark learn grid-4x3 --learner sarsa --alpha 0.1
bellmark recommend repairs.csv --discount 0.95"""

_VERBS: dict[str, list[Any]] = {
    "With a model": [planning.solve, planning.tradeoff, planning.lookahead, planning.sensitivity],
    "With a model or a simulator": [
        learning.learn,
        learning.compare,
        learning.evaluate,
        learning.simulate,
        watching.play,
    ],
    "With a log": [logs.recommend, logs.apply, logs.estimate],
    "With any of them": [rules.rule],
    "Looking around": [browsing.check, browsing.list_, browsing.show],
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the process's own, and give its exit status."""
    if arguments is not None:
        return _run(list(arguments))
    # Collecting among the objects that imports make would take a quarter of a short command.
    gc.set_threshold(50_000)
    status = _run(sys.argv[1:])
    if not has_run_users_code():  # which may count on the last collection to close its files
        gc.freeze()
    return status


def _run(tokens: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows a pipe or file would otherwise get an encoding that has no arrows.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    notes = _Notes()
    logging.getLogger("bellmark").addHandler(notes)
    try:
        verb, bound = _parse(tokens)
        status = verb(*bound.args, **bound.kwargs)
        print(end="", flush=True)
        return status or 0
    except Unclaimed as error:
        say("Error:", _unknown_option(tokens[0], error))
        return BAD_INPUT
    except CycloptsError as error:
        say(f"Error: {error}")
        return BAD_INPUT
    except BellmarkError as error:
        # What the user's own file was refused is mended there, in Python's words.
        say("Error:", users_fault(error) or error.message)
        no_room = getattr(error.__cause__, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return UNREACHED if no_room or isinstance(error, ConvergenceError) else BAD_INPUT
    except MemoryError:
        say("Error: There is not enough memory. Try a smaller problem.")
        return UNREACHED
    except KeyboardInterrupt as stop:
        say(*stop.args or ["Interrupted."])
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if fault := users_fault(error):
            say(f"Error: {fault}")
            return BAD_INPUT
        if not isinstance(error, OSError):
            raise
        say(f"Error: {error}")
        return UNREACHED
    finally:
        logging.getLogger("bellmark").removeHandler(notes)


def _app() -> App:
    app = App(
        name="bellmark",
        help=_HELP,
        help_format="plaintext",
        version=_version,
        default_parameter=Parameter(negative=(), show_default=False),
    )
    for order, (title, verbs) in enumerate(_VERBS.items()):
        group = Group(title, sort_key=order)
        for place, verb in enumerate(verbs):
            app.command(verb, group=group, sort_key=place)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_VERBS))
    return app


def _parse(tokens: list[str]) -> tuple[Any, Any]:
    app = _app()
    while True:
        try:
            return app.parse_args(tokens, print_error=False, exit_on_error=False)[:2]
        except MissingArgumentError as error:
            # The parser does not know a learner's flags, so not which of them are switches.
            flag, argument = error.keyword or "", error.argument
            if flag not in tokens or not argument or argument.field_info.kind.name != "VAR_KEYWORD":
                raise
            tokens[tokens.index(flag)] = f"{flag}=true"
        except UnknownOptionError as error:
            raise Unclaimed((error.token.keyword or error.token.value).split("=")[0], {}) from None


def _unknown_option(verb: str, error: Unclaimed) -> str:
    app = _app()
    flags = {
        name: [flag for each in app[name].assemble_argument_collection() for flag in each.names]
        for name in app
        if not name.startswith("-")
    }
    if owners := [name for name, its in flags.items() if error.given in its]:
        return f"{verb} takes no {error.given}, which is for {', '.join(owners)}."
    offers = [f"{who} takes {', '.join(its)}." for who, its in error.offered.items() if its]
    known = [each for its in (*error.offered.values(), flags.get(verb, [])) for each in its]
    remedy = suggest(error.given, known, " ".join([*offers, "See --help."]))
    return f"Unknown option {error.given}. {remedy}"


def _version() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"bellmark {version('bellmark')}"
    except PackageNotFoundError:
        return "bellmark, from a source tree that is not installed"


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage() if record.args else record.msg)
