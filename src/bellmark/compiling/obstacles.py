"""Telling the user what keeps their code from being compiled."""

import linecache
import logging
from pathlib import Path
from typing import Any

from bellmark.base.errors import ModelError, brief
from bellmark.base.messages import Message, Remedy

LONG_JOB = 3.0
"""After this many seconds of Python, it is worth telling the user why."""

TOO_OFTEN = "often needs Python, as for huge numbers or for states of ever new shapes"


class Unsupported(Exception):
    """The code cannot be compiled. The text completes "it ...", and `place` is the line."""

    place: tuple[str, int] | None = None

    def explained(self) -> str:
        if self.place is None:
            return f"it {self}"
        file, line = self.place
        text = linecache.getline(file, line).strip()
        return f"line {line} of {Path(file).name}{f', {brief(text)},' if text else ''} {self}"

    def as_error(self) -> ModelError:
        remedy = Remedy("Change that, or leave out {compile}.", compile=True)
        return ModelError(f"The code cannot be compiled: {self.explained()}.", remedy)

    def note(self, subject: str = "The code runs", optional: bool = True) -> None:
        cause = f"{subject} as plain Python, which is many times slower: {self.explained()}."
        remedy = Remedy("Change that, or silence this with {compile}.", compile=False)
        logging.getLogger("bellmark").warning(Message(cause, *[remedy.as_command("")] * optional))


def checked_compile(compile: Any) -> bool | None:
    if compile is not None and not isinstance(compile, bool):
        remedy = Remedy("Give {compile} as True or False, or leave it out.", compile=...)
        raise ModelError(f"Whether to compile cannot be {brief(compile)}.", remedy)
    return compile
