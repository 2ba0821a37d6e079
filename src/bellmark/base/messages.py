"""Messages whose remedy is data, so that Python and the command line each word it their own way."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """An argument that a user can give. A `value` of `...` leaves the value to them."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


Wording = Callable[[Setting], str]


class Remedy:
    """What to do about a fault, such as `Remedy("Give {discount}.", discount=0.95)`.

    Each keyword is a `Setting`. Positional `parts` fill `{}`, and are settings or plain text.
    A user's text belongs among them, never in `template`.
    """

    def __init__(self, template: str, /, *parts: Any, **settings: Any) -> None:
        self.template, self.parts = template, parts
        self.settings = {name: Setting(name, value) for name, value in settings.items()}

    def worded(self, wording: Wording) -> str:
        parts = (wording(part) if isinstance(part, Setting) else part for part in self.parts)
        named = {name: wording(setting) for name, setting in self.settings.items()}
        return self.template.format(*parts, **named)

    def __str__(self) -> str:
        return self.worded(str)


class Message(str):
    """Sentences, some of which are remedies. As a string it is in Python's words."""

    sentences: tuple[str | Remedy, ...]

    def __new__(cls, *sentences: "str | Remedy") -> "Message":
        message = super().__new__(cls, " ".join(map(str, sentences)))
        message.sentences = sentences
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.sentences

    def worded(self, wording: Wording) -> str:
        return " ".join(
            each.worded(wording) if isinstance(each, Remedy | Message) else each
            for each in self.sentences
        )
