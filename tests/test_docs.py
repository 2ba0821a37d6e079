"""Every example in the README and the manual runs, page by page, in a scratch folder.

A text block directly after an example is its output, in which `...` stands for anything.
With BELLMARK_DOCS=rewrite, a block that does not match is replaced by the real output.
"""

import doctest
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib
import pytest

import bellmark as bm
from bellmark.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```(?:\n+```text\n(?P<output>.*?)^```)?",
    re.MULTILINE | re.DOTALL,
)


def run(example, name, namespace):
    if example["language"] == "python":
        exec(compile(example["code"], name, "exec"), namespace)
        return
    for line in example["code"].replace("\\\n", " ").splitlines():
        if line.startswith("bellmark "):
            assert not main(shlex.split(line, comments=True)[1:]), line


def trimmed(text):
    return re.sub(r" +$", "", text, flags=re.MULTILINE).strip("\n") + "\n"


def shows(block, output):
    return doctest.OutputChecker().check_output(block, output, doctest.ELLIPSIS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    matplotlib.use("agg")
    monkeypatch.setitem(sys.modules, "page", module := type(sys)("page"))
    text, outdated = page.read_text("utf-8"), []
    for example in EXAMPLE.finditer(text):
        run(example, page.name, vars(module))
        output = trimmed(capsys.readouterr().out)
        if example["output"] is not None and not shows(example["output"], output):
            outdated.append((example, output))
    for example, output in reversed(outdated):
        if os.environ.get("BELLMARK_DOCS") != "rewrite":
            assert example["output"] == output, example["code"]
        text = text[: example.start("output")] + output + text[example.end("output") :]
        page.write_text(text, "utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*bm.__all__, *bm.problems.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []
