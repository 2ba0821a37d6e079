"""Errors and notes, on standard error and in the command line's own terms."""

import re
import shlex
import sys

from bellmark.base.words import inert
from bellmark.cli.names import spelled

_FLAGS = (
    "discount horizon average minimize start max_steps rewards sheet encoding decimal ends "
    "terminal timing exact_labels steps episodes seeds seed policy tol depth features checkpoint "
    "final_values"
)
_KEYWORD = re.compile(
    rf"(?<![\w('\"])({_FLAGS.replace(' ', '|')})=(True|'[^']*'|[\d.]*\d)?(?![\w'\[])"
)
_MAPPING = re.compile(r"\b(columns|bins)=(?:(?: as in )?\{'([^']*)': ([^}]*)\})?")
_LOAD = re.compile(r"(?:(Give it back with)|use) load\(path, ([^)]*)\)")
_NAME_BOTH = "name the problem itself, with this file as --learner or --policy"
_REWORDED = {
    "with problem.replace(max_steps=...)": "with --max-steps",
    "learn(run.problem, run, steps=...).": "name the saved run alone, as the problem.",
    " The run so far is this exception's `partial`.": "",
    " The study so far is this exception's `partial`.": "",
}


def say(text: str) -> None:
    print("\n".join(map(inert, text.splitlines())), file=sys.stderr)


def in_flags(message: str) -> str:
    """`message` with its Python keywords, such as `discount=0.95`, written as flags."""

    def keyword(found: re.Match[str]) -> str:
        value = "" if found[2] in (None, "True") else " " + found[2].strip("'")
        return flag(found[1]) + value

    def mapping(found: re.Match[str]) -> str:
        name = "--column" if found[1] == "columns" else "--bins"
        if found[2] is None:
            return name
        value = "" if found[3] == "None" else found[3].strip("[]").replace("'", "")
        return f"{name} {shlex.quote(found[2] + '=' + value.replace(', ', ','))}"

    def giving_back(found: re.Match[str]) -> str:
        parts = re.findall(r"(\w+)=", found[2])
        ways = [_NAME_BOTH if part == "problem" else f"give {flag(part)} again" for part in parts]
        return ("So " if found[1] else "") + ", and ".join(ways)

    message = _LOAD.sub(giving_back, message)
    for python, words in _REWORDED.items():
        message = message.replace(python, words)
    message = re.sub(r"bm\.features\.(\w+)\(\)", lambda found: spelled(found[1]), message)
    message = re.sub(r"bm\.([A-Z]\w+)\(\)", lambda found: f"--learner {spelled(found[1])}", message)
    return _MAPPING.sub(mapping, _KEYWORD.sub(keyword, message))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
