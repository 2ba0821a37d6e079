"""Every example in the README and the manual runs, page by page, in a scratch folder."""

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
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    monkeypatch.setitem(sys.modules, "page", module := type(sys)("page"))
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), vars(module))
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("bellmark "):
                assert not main(shlex.split(line, comments=True)[1:]), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*bm.__all__, *bm.problems.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []
