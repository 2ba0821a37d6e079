"""`help()` on a public name gives its arguments and an example, and the example is true."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import bellmark as bm
from bellmark.model.result import Result

MODULES = (bm, bm.problems, bm.features, bm.plot)
PUBLIC = {
    f"{module.__name__}.{name}": thing
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(thing := getattr(module, name))
}


def is_called_by_users(thing):
    made_for_them = inspect.isclass(thing) and issubclass(thing, (Result, BaseException))
    return not made_for_them and not inspect.isabstract(thing)


def test_each_has_its_arguments_and_an_example():
    lacking = {}
    for name, thing in PUBLIC.items():
        if is_called_by_users(thing):
            parameters = inspect.signature(thing).parameters.values()
            wanted = [rf"\b{each.name}\b" for each in parameters if each.kind != each.VAR_KEYWORD]
            text = inspect.getdoc(thing)
            if missing := [each for each in [*wanted, ">>>"] if not re.search(each, text)]:
                lacking[name] = missing
    assert lacking == {}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_examples_print_what_is_shown(name, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = inspect.getdoc(PUBLIC[name])
    test = doctest.DocTestParser().get_doctest(text, {"bm": bm}, name, None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
    plt.close("all")
