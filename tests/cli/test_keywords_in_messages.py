"""A message names a keyword only as a `Setting`, so that the command line can give its flag."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import bellmark as bm
from bellmark.cli.flags import Output, Source
from bellmark.cli.main import _VERBS
from bellmark.cli.messages import PYTHON_ONLY, flag

PACKAGE = Path(bm.__file__).parent
TAKERS = [Source, bm.QLearning, bm.PQN, bm.DQN, *(v for verbs in _VERBS.values() for v in verbs)]
KEYWORDS = {
    "columns",
    "executor",
    *(name for each in TAKERS for name in inspect.signature(each).parameters),
}
PYTHON = re.compile(rf"(?<![\w-])({'|'.join(KEYWORDS)})=(?!=)|\bbm\.\w|`partial`")


def plain_keywords(node):
    """Docstrings, reprs, method signatures and remedies with a second wording are Python's own."""
    match node:
        case ast.Expr(ast.Constant()) | ast.FunctionDef("__repr__"):
            return []
        case ast.Call(ast.Attribute(attr="as_command")):
            return []
        case ast.Constant(str(text)) if PYTHON.search(text) and "(self" not in text:
            return [f"line {node.lineno}: {text}"]
    return [found for child in ast.iter_child_nodes(node) for found in plain_keywords(child)]


def test_no_message_names_a_keyword_in_plain_text():
    # The command line writes its own flags, and a page has attributes.
    paths = [p for p in PACKAGE.rglob("*.py") if p.parent.name not in ("cli", "page")]
    found = {str(p): plain_keywords(ast.parse(p.read_text("utf-8"))) for p in paths}
    assert {name: lines for name, lines in found.items() if lines} == {}


def test_every_setting_in_a_remedy_has_a_flag_or_is_known_to_have_none():
    flags = {*map(flag, KEYWORDS | PYTHON_ONLY), *map(flag, inspect.signature(Output).parameters)}
    calls = (
        node
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Remedy"
    )
    named = {flag(keyword.arg) for call in calls for keyword in call.keywords if keyword.arg}
    assert "--discount" in named
    assert named - flags == set()


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ('raise ModelError(f"Give horizon={n}.")', 1),
        ('ADVICE = "Give average=True."', 1),
        ('note(Remedy("Use bm.PQN()."))', 1),
        ('raise ModelError("No end.", Remedy("Give {horizon}.", horizon=5))', 0),
    ],
)
def test_a_keyword_in_plain_text_is_found(code, count):
    assert len(plain_keywords(ast.parse(code))) == count
