"""Migrations of problems, labels and policies."""

from bellmark.storage.migrations.records import Record, from_format


@from_format(1, "TablePolicy")
def mark_learned_tables(policy: Record) -> None:
    policy["learned"] = policy.fields.pop("fallback") is not None
