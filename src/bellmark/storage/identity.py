"""What a piece of work is, in a form that can be compared with another time or another process."""

from collections.abc import Callable, Mapping
from typing import Any

from bellmark.storage.fingerprints import Describer
from bellmark.storage.surroundings import surroundings

FIRST_STEPS = "how the first steps turn out"


class Identity:
    """`settings` are all that the result depends on, under the names that a user knows.

    Where they hold a user's code, `try_out` gives a digest of how a little of the work turns out.
    """

    def __init__(self, settings: Mapping[str, Any], try_out: Callable[[], str] = str) -> None:
        describer, self._try_out = Describer(), try_out
        self._settings = {name: describer.digest(each) for name, each in settings.items()}
        self.parts, self.code = describer.met, describer.code
        self._unchanged = surroundings(self.code)
        self._behaviour = try_out() if self.code else ""
        self._read = surroundings(self.code)

    def record(self) -> dict[str, Any]:
        """It leaves out what the work itself has changed so far, such as counters and caches."""
        now = surroundings(self.code)
        self._unchanged = dict(self._unchanged.items() & self._read.items() & now.items())
        return {"settings": self._settings, "read": self._unchanged, "behaviour": self._behaviour}

    def differences(self, record: Mapping[str, Any]) -> list[str]:
        """Where other work's `record` differs from this, in a user's words."""
        settings, read = record["settings"], record["read"]
        changed = [name for name, own in self._settings.items() if settings.get(name) != own]
        changed += [f"your {name}" for name, x in self._read.items() if read.get(name, x) != x]
        if not changed and record["behaviour"] not in (None, self._behaviour):
            return [FIRST_STEPS]
        return changed[:5]

    def repeats(self) -> bool:
        """Code that draws its own random numbers does not."""
        return self._behaviour == self._try_out()
