"""Work in progress, kept in a file that only the same call will take up or replace."""

import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bellmark.base.errors import ModelError
from bellmark.base.files import PathLike
from bellmark.storage.archive import VERSION, damaged, read_archive, write_archive
from bellmark.storage.codec import Decoder, Encoder, Unknown, Unstorable
from bellmark.storage.identity import FIRST_STEPS, Identity

PERIOD_SECONDS = 2.0
_SHARE_OF_TIME = 0.05  # the most that saving may take
_ELSEWHERE = "Choose another path for the checkpoint, or delete the file."


class Checkpoint:
    """The file at `path`, for the work whose `Identity` has these `settings` and `try_out`."""

    def __init__(
        self, path: PathLike, settings: Mapping[str, Any], try_out: Callable[[], str] = str
    ) -> None:
        self.path, self._identity = path, Identity(settings, try_out)
        self.advice = f"The same call goes on from {path}."
        self._next = time.monotonic() + PERIOD_SECONDS
        self._begun = self._warned = False

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def read(self) -> Any:
        """The saved state, or None if the work must start from the beginning."""
        if not Path(self.path).exists():
            return None
        manifest, arrays = read_archive(self.path, _ELSEWHERE)
        if manifest.get("kind") != "checkpoint":
            raise ModelError(f"{self.path} is not a checkpoint. Choose another path.")
        if manifest["version"] != VERSION:
            raise ModelError(
                f"{self.path} is a checkpoint of an earlier version of Bellmark. Finish the work "
                "and save it with that version, delete the file, or choose another path."
            )
        try:
            changed = self._identity.differences(manifest)
            if changed and (changed != [FIRST_STEPS] or self._identity.repeats()):
                raise ModelError(
                    f"{self.path} is a checkpoint of other work, which differs in: "
                    f"{', '.join(changed)}. Repeat that call, delete the file, or choose another "
                    "path."
                )
            if manifest["finished"] and self._identity.code:
                logging.getLogger("bellmark").warning(
                    f"The work in {self.path} was finished, but your code may read something that "
                    "has changed since, so it starts again. To keep a result, save it."
                )
                return None
            self._begun = True
            return Decoder(arrays, self._identity.parts).read(manifest)
        except (Unknown, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise damaged(self.path, error, _ELSEWHERE) from error

    def write(self, state: Any, finished: bool = False, otherwise: Any = None) -> None:
        """Keep `state`, or `otherwise` if a file cannot hold that.

        A failure is an error only at the first try, while there is no work to lose by it.
        """
        began = time.monotonic()
        try:
            try:
                self._write(state, finished)
            except Unstorable:
                if otherwise is None:
                    raise
                self._write(otherwise, finished)
        except (ModelError, MemoryError) as error:
            if not self._begun:
                raise
            if not self._warned:
                logging.getLogger("bellmark").warning(
                    f"The work goes on, but its checkpoint is out of date. {error}"
                )
            self._warned = True
        self._begun, now = True, time.monotonic()
        self._next = now + max(PERIOD_SECONDS, (now - began) / _SHARE_OF_TIME)

    def _write(self, state: Any, finished: bool) -> None:
        encoder = _StateEncoder(self._identity.parts)
        manifest = {"kind": "checkpoint", "finished": finished, **self._identity.record()}
        manifest |= {"value": encoder.encode(state), "objects": encoder.objects}
        write_archive(self.path, manifest, encoder.arrays)


class _StateEncoder(Encoder):
    def foreign(self, value: Any, field: str) -> Any:
        # The estimates of a user's own learner only leave gaps in the grading of its curve.
        return None if hasattr(value, "values_at") else super().foreign(value, field)
