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
