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
from bellmark.cli.main import _app, main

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


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """What GitHub calls the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose(page))
    assert [each for each in links if not leads_somewhere(each, page)] == []


def test_the_command_line_page_has_every_verb_with_its_own_flags():
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    table, shared = page.split("## The verbs")[1].split("\n## ", 1)
    rows = dict(re.findall(r"^\| `(\w+).*\|(.*)\|$", table, re.MULTILINE))
    app = _app()
    assert set(rows) == {verb for verb in app if not verb.startswith("-")}
    for verb, row in rows.items():
        arguments = app[verb].assemble_argument_collection()
        names = [each.name for each in arguments if each.field_info.kind.name == "KEYWORD_ONLY"]
        flags = {name for name in names if name.startswith("--")}
        own, others = (set(re.findall(r"`(--[\w-]+)", text)) for text in (row, shared))
        assert own <= flags, verb
        assert flags - own - others == set(), verb


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*bm.__all__, *bm.problems.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []
