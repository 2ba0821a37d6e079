"""Migrations of advice from logs."""

import numpy as np

from bellmark.storage.migrations.records import Record, from_format


@from_format(1, "Advice")
def list_the_cases(advice: Record) -> None:
    """Format 1 had, for each stage, the pair to change to in every state."""
    log, stages = advice["log"], advice.fields.pop("stages")
    first, actions = log["choices"]["first_pair"], log["choices"]["pair_action"]
    live, rows = np.flatnonzero(np.diff(first)), np.bincount(log["pair"])
    owner = np.repeat(np.arange(len(first) - 1), np.diff(first))
    usual = np.lexsort((-rows, owner))[first[live]]
    pair, advantage, evidence = (
        np.concatenate([stage[name][live] for stage in stages])
        for name in ("pair", "advantage", "evidence")
    )
    fixed = {"state": live, "visits": np.add.reduceat(rows, first[live])}
    fixed |= {"usual": actions[usual], "usual_visits": rows[usual]}
    advice["cases"] = cases = Record(
        "AdvisedCases", {name: np.tile(each, len(stages)) for name, each in fixed.items()}
    )
    cases["action"] = np.where(pair < 0, -1, actions[pair])
    cases["advantage"], cases["evidence"] = advantage, evidence
    cases["stage"] = np.repeat(np.arange(len(stages)), len(live)) if len(stages) > 1 else None
