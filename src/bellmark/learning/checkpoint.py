"""Work in progress, kept in a file that only the same call will take up or replace."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bellmark.learning.estimates import Estimates
from bellmark.learning.learner import Job, Learner, Problem
from bellmark.model.archive import damaged, read_archive, write_archive
from bellmark.model.codec import Decoder, Encoder, Unknown
from bellmark.model.errors import ModelError
from bellmark.model.files import PathLike

PERIOD_SECONDS = 2.0
_SHARE_OF_TIME = 0.05  # the most that saving may take
_PROBE_STEPS = 500


class Checkpoint:
    """`settings` are whatever else the result depends on, under the names that a user knows."""

    def __init__(
        self,
        path: PathLike,
        problem: Problem,
        learners: Sequence[Learner],
        job: Job,
        **settings: Any,
    ) -> None:
        self.path, self._call = path, (problem, learners, job)
        self.advice = f"The same call goes on from {path}."
        describer = _Describer()
        named = {"problem": problem, "learner": list(learners), **vars(job), **settings}
        self._settings = {name: describer.digest(each) for name, each in named.items()}
        self._given, self._has_code = describer.met, describer.has_code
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
        try:
            saved = manifest["settings"]
            changed = [name for name, own in self._settings.items() if saved.get(name) != own]
            # Code that draws its own random numbers never repeats, so it cannot be checked.
            if not changed and manifest["behaviour"] != self._behaviour == self._probe():
                changed = ["behaviour of your functions"]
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
        """A user's function may read anything, so it is known by how the first steps turn out."""
        if not self._has_code:
            return None
        problem, learners, job = self._call
        outcomes: list[Any] = []
        for learner in learners:
            try:
                session = learner.start(problem, job)
                totals = session.advance(min(job.steps, _PROBE_STEPS), job.episodes)
                outcomes.append((tuple(totals), session.snapshot()))
            except Exception as error:  # the run itself will meet this, and report it
                outcomes.append(type(error).__name__)
        return _Describer().digest(outcomes)


class _StateEncoder(Encoder):
    def foreign(self, value: Any, field: str) -> Any:
        # The estimates of a user's own learner only leave gaps in the grading of its curve.
        return None if isinstance(value, Estimates) else super().foreign(value, field)


class _Describer(Encoder):
    """Encodes anything, though not so that it could be read back."""

    has_code = False

    def digest(self, value: Any) -> str:
        objects, arrays = len(self.objects), len(self.arrays)
        digest = hashlib.sha256(json.dumps([self.encode(value), self.objects[objects:]]).encode())
        for array in self.arrays[arrays:]:
            digest.update(f"{array.dtype}{array.shape}".encode())
            for name in array.dtype.names or [...]:  # the padding between fields is arbitrary
                digest.update(np.ascontiguousarray(array[name]).ravel().view(np.uint8).data)
        return digest.hexdigest()

    def foreign(self, value: Any, field: str) -> Any:
        self.has_code = True
        name = getattr(value, "__qualname__", type(value).__qualname__)
        self.remember(value, name)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            return self.object(value, name, fields)
        if code := getattr(value, "__code__", None):
            numbers = [each for each in code.co_consts if isinstance(each, int | float)]
            return [name, code.co_code.hex(), numbers]
        return name
