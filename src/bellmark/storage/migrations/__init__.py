"""Bringing the files of earlier formats up to the schema, one format at a time.

A migration sees a `Record` of plain data, never a class, so it needs no upkeep once it is right.
"""

from typing import Any

import numpy as np

from bellmark.storage.archive import VERSION
from bellmark.storage.codec import Decoder, Encoder
from bellmark.storage.migrations import advice, learning, models, planning  # noqa: F401
from bellmark.storage.migrations.records import MIGRATIONS, Record

Contents = tuple[dict[str, Any], list[np.ndarray]]


def up_to_date(manifest: dict[str, Any], arrays: list[np.ndarray]) -> Contents:
    for version in range(manifest["version"], VERSION):
        value, encoder = _Migrator(arrays, version).read(manifest), _RecordEncoder()
        manifest = {"value": encoder.encode(value), "objects": encoder.objects}
        arrays = encoder.arrays
    return manifest, arrays


class _Migrator(Decoder):
    def __init__(self, arrays: list[np.ndarray], version: int) -> None:
        super().__init__(arrays)
        self.version = version

    def build(self, tag: str, fields: dict[str, Any]) -> Any:
        record = Record(tag, fields)
        for migrate in MIGRATIONS.get((self.version, tag), ()):
            if (replacement := migrate(record)) is not None:
                return replacement
        return record


class _RecordEncoder(Encoder):
    def foreign(self, value: Any, field: str) -> Any:
        if isinstance(value, Record):
            return self.object(value, value.tag, value.fields)
        return super().foreign(value, field)
