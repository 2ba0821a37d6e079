"""Work in progress, kept in a file that only the same call will take up or replace."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike
from bellmark.storage.archive import VERSION, damaged, read_archive, write_archive
from bellmark.storage.codec import Decoder, Encoder, Unknown
from bellmark.storage.fingerprints import Describer

PERIOD_SECONDS = 2.0
_SHARE_OF_TIME = 0.05  # the most that saving may take


class Checkpoint:
    """`settings` are all that the result depends on, under the names that a user knows.

    Where they hold a user's code, `try_out` gives a digest of how a little of the work turns out.
    """

    def __init__(
        self, path: PathLike, settings: Mapping[str, Any], try_out: Callable[[], str] = str
    ) -> None:
        self.path, self._try_out = path, try_out
        self.advice = f"The same call goes on from {path}."
        describer = Describer()
        self._settings = {name: describer.digest(each) for name, each in settings.items()}
        self._settings |= {f"your {name}": each for name, each in describer.constants().items()}
        self._given, self._has_code = describer.met, bool(describer.code)
        self._behaviour = self._probe()
        self._next = time.monotonic() + PERIOD_SECONDS

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def read(self) -> Any:
        """The saved state, or None if there is no file yet."""
        if not Path(self.path).exists():
            return None
        manifest, arrays = read_archive(self.path)
        if manifest.get("kind") != "checkpoint":
            raise ModelError(f"{self.path} is not a checkpoint. Choose another path.")
        if manifest["version"] != VERSION:
            raise ModelError(
                f"{self.path} is a checkpoint of an earlier version of Bellmark. Finish the work "
                "and save it with that version, delete the file, or choose another path."
            )
        try:
            saved = manifest["settings"]
            changed = [name for name, own in self._settings.items() if saved.get(name) != own]
            # Code that draws its own random numbers never repeats, so it cannot be checked.
            if not changed and manifest["behaviour"] != self._behaviour == self._probe():
                changed = ["how the first steps turn out"]
            if not changed:
                return Decoder(arrays, self._given).read(manifest)
        except (Unknown, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(self.path, error) from error
        raise ModelError(
            f"{self.path} is a checkpoint of other work, which differs in: {', '.join(changed)}. "
            "Repeat that call, delete the file, or choose another path."
        )

    def write(self, state: Any) -> None:
        began, encoder = time.monotonic(), _StateEncoder(self._given)
        value = encoder.encode(state)
        identity = {"kind": "checkpoint", "settings": self._settings, "behaviour": self._behaviour}
        manifest = {**identity, "objects": encoder.objects, "value": value}
        write_archive(self.path, manifest, encoder.arrays)
        now = time.monotonic()
        self._next = now + max(PERIOD_SECONDS, (now - began) / _SHARE_OF_TIME)

    def _probe(self) -> str | None:
        return self._try_out() if self._has_code else None


class _StateEncoder(Encoder):
    def foreign(self, value: Any, field: str) -> Any:
        # The estimates of a user's own learner only leave gaps in the grading of its curve.
        return None if hasattr(value, "values_at") else super().foreign(value, field)
