"""Messages whose remedy is data, so that Python and the command line each word it their own way."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Made(NamedTuple):
    """A value that is one of Bellmark's own with its defaults, such as `Made("features.Tiles")`."""

    name: str

    def __repr__(self) -> str:
        return f"bm.{self.name}()"


class Setting(NamedTuple):
    """An argument that a user can give. A `value` of `...`, in a dict too, is left to them."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        if isinstance(self.value, dict):
            pairs = (f"{key!r}: {'NAME' if v is ... else repr(v)}" for key, v in self.value.items())
            return f"{self.name}={{{', '.join(pairs)}}}"
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


Wording = Callable[[Setting], str]
"""`str` is Python's. Any other is a command line's."""


class Remedy:
    """What to do about a fault, such as `Remedy("Give {discount}.", discount=0.95)`.

    Each keyword is a `Setting`. Positional `parts` fill `{}`, and are settings or plain text.
    A user's text belongs among them, never in `template`.
    """

    def __init__(self, template: str, /, *parts: Any, **settings: Any) -> None:
        self.template, self.command_template, self.parts = template, template, parts
        self.settings = {name: Setting(name, value) for name, value in settings.items()}

    def as_command(self, template: str) -> "Remedy":
        """For a remedy that is Python code: what a command line says instead, if anything."""
        self.command_template = template
        return self

    def worded(self, wording: Wording) -> str:
        parts = (wording(part) if isinstance(part, Setting) else part for part in self.parts)
        named = {name: wording(setting) for name, setting in self.settings.items()}
        return (self.template if wording is str else self.command_template).format(*parts, **named)

    def __str__(self) -> str:
        return self.worded(str)


class Message(str):
    """Sentences, some of which are remedies. As a string it is in Python's words.

    A sentence that is only `"\\n"` starts a new line.
    """

    sentences: tuple[str | Remedy, ...]

    def __new__(cls, *sentences: "str | Remedy") -> "Message":
        message = super().__new__(cls, _joined(sentences, str))
        message.sentences = sentences
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.sentences

    def worded(self, wording: Wording) -> str:
        return _joined(self.sentences, wording)


def worded(said: Any, wording: Wording) -> str:
    """Any note, remedy or error's message, in the words of one interface."""
    return said.worded(wording) if isinstance(said, Remedy | Message) else str(said)


def _joined(sentences: tuple[str | Remedy, ...], wording: Wording) -> str:
    texts = (worded(each, wording) for each in sentences)
    return " ".join(filter(None, texts)).replace(" \n ", "\n")
