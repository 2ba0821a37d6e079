"""What a migration is, and what it works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(eq=False)
class Record:
    """An object as a file holds it. Its fields are values, arrays and other records."""

    tag: str
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.fields[name] = value

    def rename(self, **new_names: str) -> None:
        self.fields = {new_names.get(name, name): value for name, value in self.fields.items()}


Migration = Callable[[Record], Any]
MIGRATIONS: dict[tuple[int, str], list[Migration]] = {}


def from_format(version: int, *tags: str) -> Callable[[Migration], Migration]:
    """Marks a function that takes records with these `tags` from format `version` to the next.

    It edits the record, or returns any value to take its place. The records inside it have been
    migrated already. One that nothing refers to in the end is dropped, and needs no schema.
    """

    def register(migration: Migration) -> Migration:
        for tag in tags:
            MIGRATIONS.setdefault((version, tag), []).append(migration)
        return migration

    return register
