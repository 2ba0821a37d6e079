"""The tree stays easy to find one's way in."""

import re
from collections import Counter
from pathlib import Path

import bellmark

ROOT = Path(bellmark.__file__).parent
MODULES = [path for path in ROOT.rglob("*.py") if path.name != "__init__.py"]


def test_no_two_classes_share_a_name():
    names = Counter(
        name
        for path in MODULES
        if path.parent.name != "runtime"  # which is copied into exported modules
        for name in re.findall(r"^ *class _?(\w+)[(:]", path.read_text("utf-8"), re.MULTILINE)
    )
    # Both are public: a schedule, and `features.Polynomial`.
    assert {name: count for name, count in names.items() if count > 1} == {"Polynomial": 2}


def test_no_folder_is_crowded():
    assert {at: n for at, n in Counter(path.parent for path in MODULES).items() if n > 16} == {}


def test_the_architecture_page_maps_the_tree():
    repository = Path(__file__).parents[1]
    page = (repository / "docs/architecture.md").read_text("utf-8")
    named = set(re.findall(r"`([\w/]+(?:/|\.pyi?))`", page))
    paths = [*ROOT.rglob("*"), *(repository / "tests").rglob("*"), ROOT, repository / "tests"]
    there = [path.as_posix() + "/" * path.is_dir() for path in paths]
    missing = {name for name in named if not any(path.endswith(f"/{name}") for path in there)}
    assert missing <= {"src/bellmark/"}
    assert {f"{path.parent.name}/" for path in ROOT.glob("*/__init__.py")} <= named
