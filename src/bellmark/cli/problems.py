"""From what is typed to a problem, a state or a policy."""

import inspect
import re
import sys
from collections.abc import Sequence
from typing import Any

import bellmark as bm
from bellmark.base.errors import ModelError
from bellmark.cli import names
from bellmark.cli.files import (
    is_file,
    listed_columns,
    read_file,
    read_map,
    read_policy,
    refuse_reading,
)
from bellmark.cli.flags import Output, Source
from bellmark.cli.messages import flag
from bellmark.cli.saved_code import Code, with_code
from bellmark.cli.settings import (
    Call,
    Flags,
    label_named,
    literal,
    make,
    parts_named,
    split,
    users_object,
)

_OBJECTIVE = ("discount", "horizon", "average", "minimize", "max_steps", "duration")


def open_problem(text: str, source: Source, flags: Flags, expect: str | None = None) -> Any:
    """The problem named by `text`. It is the last to claim flags, and refuses any left over.

    `expect` is the kind of table to assume where the file does not say.
    """
    problem = _build(text, source, flags, expect)
    if source.state_names is not None:
        problem = problem.replace(state_names=split(source.state_names, calls=False))
    if source.start is not None:
        problem = problem.replace(start=state_named(source.start, problem))
    if source.final_values is not None:
        problem = problem.replace(final_values=final_values_named(source.final_values))
    return problem


def final_values_named(text: str) -> Any:
    return users_object(text, "--final-values") if names.IN_FILE.match(text) else literal(text)


def objective_of(source: Source) -> dict[str, Any]:
    given = {name: value for name in _OBJECTIVE if (value := getattr(source, name)) is not None}
    measures = [name for text in source.measures for name in listed_columns(text) or ()]
    return given | ({"measures": measures} if measures else {})


def _build(text: str, source: Source, flags: Flags, expect: str | None) -> Any:
    settings = objective_of(source)
    if is_file(text):
        return read_file(text, source, settings, flags, expect)
    if text.lstrip().startswith("["):
        return read_map(text, "map", source, settings, flags)
    refuse_reading(source, (), text)
    if text.startswith("gym:"):
        return bm.from_gymnasium(text.removeprefix("gym:"), options=flags.rest(), **settings)
    call = Call.of(text)
    target = call.target(bm.problems) if call else None
    if call is None or target is None:
        raise ModelError(_not_found(text))
    if callable(target):
        flags.refuse_shared(call, target)
        arguments = flags.build(call, target)
        flags.finish()
        if call.path is None:
            return make(target, arguments | settings)
        own = inspect.signature(target).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in own.values())
        takes_any = takes_any and not inspect.isclass(target)
        passed = {name: value for name, value in settings.items() if takes_any or name in own}
        target = make(target, arguments | passed)
    flags.finish()
    if "gymnasium" in sys.modules and isinstance(target, sys.modules["gymnasium"].Env):
        return bm.from_gymnasium(target, **settings)
    if not isinstance(target, bm.MDP | bm.Simulator | bm.Log):
        raise ModelError(
            f"{text} gives {type(target).__name__}, not a problem. Make it the result of a "
            "builder such as bellmark.from_function, a Gymnasium environment, or a function "
            "that returns one."
        )
    return target.replace(**settings) if settings else target


def _not_found(text: str) -> str:
    if re.search(r"[./\\]", text.partition(":")[0]):
        return f"There is no file {text}. Check the path."
    if re.fullmatch(r"[\w/-]+-v\d+", text):
        return f"There is no file or built-in problem {text!r}. For Gymnasium's, write gym:{text}."
    known = map(names.spelled, dir(bm.problems))
    remedy = names.suggest(text.partition(":")[0], known, "See `bellmark list problems`.")
    return f"There is no file or built-in problem {text!r}. {remedy}"


def state_named(text: str, problem: Any) -> Any:
    if not isinstance(problem, bm.Simulator):
        state = label_named(text, problem.states)
        return state if isinstance(state, dict) else problem.states[problem.states.position(state)]
    state, space = label_named(text, ()), problem.state_space
    if (given := parts_named(text)) and given.keys() != set(space.names):
        raise ModelError(f"{text} is not a state. A state is {space}.")
    return space.laid_out(state) if given else state


def open_policy(text: str, problem: Any, source: Source, code: Code | None = None) -> Any:
    """`best`, `random`, `always:ACTION`, a table or saved file, or `file.py:name`."""
    from bellmark.model.policies.forms import as_policy

    if is_file(text):
        saved = with_code(text, code or {}, problem, same_objective=False)
        return read_policy(text, saved, problem, source)
    if text == "best":
        return bm.solve(problem).policy
    if text == "random":
        return as_policy(text, problem)
    if text.startswith("always:"):
        known = problem.choices.actions if hasattr(problem, "choices") else ()
        return _always(label_named(text.removeprefix("always:"), known), problem)
    call = Call.of(text)
    if call is not None and call.path is not None:
        return as_policy(call.target(), problem)
    raise ModelError(
        f"There is no file or policy {text!r}. Give best, random, always:ACTION, a table of "
        "state and action, a saved file, or file.py:name."
    )


def open_baseline(text: str | None, problem: Any, source: Source, output: Output) -> Any:
    """The policy that `--against` names, for a report."""
    if text is not None and output.report is None:
        raise ModelError("--against shapes a report, so give --report too, or use evaluate.")
    return text if text in (None, "random") else open_policy(str(text), problem, source)


def limits_given(at_most: Sequence[str], at_least: Sequence[str]) -> dict[str, Any]:
    """The keywords that `--at-most` and `--at-least` stand for."""
    limits = {}
    for name, given in ("at_most", at_most), ("at_least", at_least):
        if text := ",".join(given):
            if not (bounds := parts_named(text)):
                raise ModelError(f"Cannot read {text}. Write it as in {flag(name)} lost=0.25.")
            limits[name] = bounds
    return limits


def _always(action: Any, problem: Any) -> Any:
    """`action` wherever there is a choice. Where there is none, as at an exit, the only one."""

    def rule(state: Any) -> Any:
        offered: Any = () if isinstance(problem, bm.Log) else problem.actions(state)
        return offered[0] if len(offered) == 1 else action

    return bm.Policy(rule)
