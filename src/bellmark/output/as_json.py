"""Any result as one JSON object, under its own field names."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellmark.model.labels import Labels
from bellmark.output.view import View, has_states, kind, view_of
from bellmark.output.words import described


def dumps(fields: Mapping[str, Any]) -> str:
    """JSON has no NaN or infinity, so they are written as null."""
    return json.dumps(_plain(fields), allow_nan=False)


def fields_of(result: Any) -> dict[str, Any]:
    match kind(result):
        case "MDP":
            return {
                "objective": result.objective,
                "states": result.states,
                "actions": result.choices.actions,
                "transitions": result.to_frame(),
            }
        case "Solution":
            return _named(result, "start_value gain error_bound method") | _exact(result)
        case "Evaluation":
            names = "start_value gain gap exact interval success_rate episodes capped never_ends"
            names += " score step_cap" * hasattr(result, "score")
            return _named(result, names) | (_exact(result) if result.exact else {})
        case "Chain":
            states = result.to_frame()
            spread = " start_std" * ("std" in states.columns)
            return _named(result, f"start_steps{spread}") | {"states": states}
        case "Lookahead":
            worth = [{"action": a, "value": v} for a, v in result.action_values.items()]
            return _named(result, "action value depth") | {"action_values": worth}
        case "Sensitivity":
            return _named(result, "low high breakpoints") | {"changes": result.to_frame()}
        case "Advice":
            names = "verdict changed value logged_value improvement"
            return _named(result, names) | {"states": result.to_frame()}
        case "Run":
            return _run(result)
        case "Study":
            failures = [failure._asdict() for failure in result.failures]
            tables = {"summary": result.summary(), "curves": result.curves(), "failures": failures}
            return _named(result, "measure seeds") | tables
        case "Log":
            sizes = {"steps": len(result), "episodes": result.episodes}
            return {"objective": result.objective, **sizes, "rows": result.to_frame()}
    return {
        "description": repr(result),
        **({"rows": result.to_frame()} if hasattr(result, "to_frame") else {}),
    }


def _named(result: Any, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split()}


def _exact(result: Any) -> dict[str, Any]:
    stages = range(result.mdp.objective.horizon or 1)
    states = [_states(view_of(result, stage), result.gains) for stage in stages]
    fields = {"objective": result.mdp.objective, "states": states[0]}
    if result.stage_values is not None:
        fields["stages"] = states
    if result.trace:
        fields["trace"] = [_named(sweep, "number change values") for sweep in result.trace]
    return fields


def _run(run: Any) -> dict[str, Any]:
    fields = {"learner": described(run.learner), "objective": run.problem.objective}
    fields |= _named(run, "seed steps episodes gain weights unvisited")
    fields |= {
        "gap": run.gap,
        "curve": _named(run.curve, "steps episodes returns reward_per_step gap"),
    }
    if has_states(run):
        fields["states"] = _states(view_of(run))
    if run.trace:
        fields["trace"] = [dataclasses.asdict(each) | {"text": str(each)} for each in run.trace]
    return fields


class _Ready(list[Any]):
    """Rows that hold no NaN or infinity, and so need not be searched for any."""


def _states(view: View, gains: np.ndarray | None = None) -> list[dict[str, Any]]:
    states, values = _labels(view.choices.states), _plain(view.values)
    if view.pairs is None:
        rows = _Ready({"state": s, "value": v} for s, v in zip(states, values, strict=True))
    else:
        actions = map([*_labels(view.choices.actions), None].__getitem__, view.actions.tolist())
        entries = zip(states, actions, values, strict=True)
        rows = _Ready({"state": s, "action": a, "value": v} for s, a, v in entries)
    for row, gain in zip(rows, () if gains is None else _plain(gains), strict=False):
        row["gain"] = gain
    return rows


def _labels(labels: Labels) -> list[Any]:
    if isinstance(labels.items, range | np.ndarray):
        return list(labels)
    return list(map(_plain, labels))


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int | _Ready | None):
        return value
    if isinstance(value, Labels):
        return _labels(value)
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.ma.masked_invalid(value).tolist()
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if hasattr(value, "write_json"):  # Polars writes null for NaN and infinity
        return json.loads(value.write_json())
    if dataclasses.is_dataclass(value) and type(value).__module__.startswith("bellmark."):
        return _plain(dataclasses.asdict(value))  # type: ignore[arg-type]
    return str(value)
