import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

import bellmark as bm

TRICKS = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "$title", "a&amp;b"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def tricky():
    model = bm.from_function(lambda s, a: [(1, s, 1)], states=TRICKS, actions=["<b>"], discount=0.5)
    return bm.solve(model, explain=True)


def test_labels_stay_text_and_nothing_is_fetched(tricky, tmp_path):
    bm.report(tricky, tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert {*TRICKS, "<b>"} <= set(page.texts)
    assert [tag for tag, _ in page.tags].count("script") == 1
    links = [
        link for _, named in page.tags for name, link in named.items() if name in ("src", "href")
    ]
    assert links
    assert all(link.startswith("data:image/png") for link in links)


def test_a_notebook_shows_labels_as_text_and_a_map_as_a_picture(tricky):
    page = Page(tricky._repr_html_())
    assert set(TRICKS) <= set(page.texts)
    assert not {"script", "img", "b"} & {tag for tag, _ in page.tags}
    page = Page(bm.solve(bm.problems.grid_4x3())._repr_html_())
    assert "svg" in dict(page.tags)
    assert "0.812" in page.texts


def test_a_large_map_makes_a_small_page(tmp_path):
    text = "\n".join(". " * 499 + "1" for _ in range(500))
    bm.report(bm.from_grid(text), tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 200_000


# Runs beside the page in a frame, so that the page itself is just as it was written.
DRIVER = """<iframe src="page.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, slider = page.getElementById("time");
  const note = () => document.querySelector("pre").append(
    [...page.querySelectorAll(".frame")].filter(each => each.offsetHeight)
      .map(each => [...each.querySelectorAll(".caption, text")].map(t => t.textContent).join("|"))
    + "\\n");
  note();
  slider.value = 1;
  slider.dispatchEvent(new Event("input"));
  note();
  page.getElementById("play").click();
  setTimeout(note, 3000);
};
</script>"""


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_the_slider_replays_the_learning_in_a_browser(tmp_path):
    learner, grid = bm.QLearning(alpha=0.1, epsilon=0.3), bm.problems.grid_4x3()
    run = bm.learn(grid, learner, steps=2000, points=4)
    bm.report(run, tmp_path / "page.html")
    (tmp_path / "driver.html").write_text(f'<meta charset="utf-8">{DRIVER}')
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--allow-file-access-from-files",
        "--virtual-time-budget=5000",
        "--dump-dom",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    places = [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "driver.html").as_uri()]
    dom = subprocess.run(["chromium", *flags, *places], capture_output=True, timeout=90).stdout

    noted = re.search(r"(?s)<pre>(.*?)</pre>", dom.decode())[1]
    first, moved, played = (line.split("|") for line in noted.splitlines())
    halfway = bm.learn(grid, learner, steps=1000)
    assert first[:2] == ["Learned from 2,000 steps", f"{run.value((1, 3)):.3f}"]
    assert moved[:2] == ["Learned from 1,000 steps", f"{halfway.value((1, 3)):.3f}"]
    assert played == first
