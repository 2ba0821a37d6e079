"""Migrations of runs, learners and studies."""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields

from bellmark.storage.migrations.records import Record, from_format

_NEW_NAMES = {
    ".explorer.hopes": ".explorer.u",
    "rule.inner": "rule",
    ".memory": ".counts",
    ".agenda": ".queue",
}
_GONE = ("agent.explorer.mail", "rule.useful", "agent.explorer.weights")
_HOPES = ("rule.queue", "rule.outlook", "agent.explorer.at_start")
_LINK = np.dtype(
    [("count", "i8")]
    + [(name, "f8") for name in ("reward", "scatter", "discount", "duration")]
    + [(name, "i4") for name in ("pair", "next_state", "sibling", "cousin")]
    + [("terminated", "?")],
    align=True,
)


@from_format(1, "TableEstimates")
def mark_partial_tables(estimates: Record) -> None:
    estimates["partial"] = estimates.fields.pop("fallback") is not None


@from_format(1, "ListedEncoding", "NumericEncoding")
def call_encodings_inputs(inputs: Record) -> None:
    inputs.tag = inputs.tag.replace("Encoding", "Inputs")
    inputs.rename(choices="available")
    for name in "words", "vector":
        inputs.fields.pop(name, None)


@from_format(1, "NetworkPolicy")
def name_the_inputs(policy: Record) -> None:
    policy.rename(encoding="inputs")


@from_format(1, "Run")
def move_to_one_environment(run: Record) -> None:
    """Each kind of learner kept the state of its problem in a form of its own."""
    snapshot = run["snapshot"] or {}
    if "validator" in snapshot and "venue" in snapshot:
        inputs = run["estimates"]["network"]["inputs"]
        snapshot["inputs"] = inputs if inputs.tag == "ListedInputs" else None
        snapshot["cap"], snapshot["design"] = [], [1, False]  # images were read flat
        snapshot["adapter"] = {"actions": snapshot.pop("venue").get("actions", []), "copies": []}
        for players in snapshot["players"], snapshot["validator"]["players"]:
            del players["places"]
    elif "space" in snapshot and "arrays" in snapshot:
        space = snapshot["space"]
        arrays = snapshot["arrays"] = {
            _renamed(name): array for name, array in snapshot["arrays"].items() if name not in _GONE
        }
        if (mood := arrays.pop("agent.explorer.mood", None)) is not None:
            arrays["agent.explorer.at_start"] = mood[mood.dtype.names[0]].copy()
        for name in [name for name in arrays if name.endswith(".links")]:
            arrays[name] = require_fields(arrays[name], _LINK)
            arrays[name]["duration"] = 1.0
        if (heap := arrays.get("rule.queue.heap")) is not None:
            arrays["rule.queue.heap"] = heap.astype([("priority", "f8"), ("pair", "i8")])
        if run["learner"].tag == "ModelBased":  # its hopes are planned afresh from its counts
            for name in [name for name in arrays if name.startswith(_HOPES)]:
                del arrays[name]
        if "venue" in space:
            if run["estimates"].tag == "SetEstimates":
                space["encoding"] = {"features": run["estimates"]["features"], "coverage": []}
            snapshot["space"] = _features(space, arrays)
        elif "player" in space:
            snapshot["space"] = _table(space, arrays, len(run["estimates"]["table"]))
        else:
            snapshot["space"] = {"adapter": space, "layout": {}}


def _renamed(name: str) -> str:
    for old, new in _NEW_NAMES.items():
        name = name.replace(old, new)
    return name


def _copies(player: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    under_way = arrays["agent.clock"]["state"][0] >= 0
    return [player if under_way else {"draw": player["draw"]}]


def _table(space: dict[str, Any], arrays: dict[str, np.ndarray], stages: int) -> dict[str, Any]:
    """Every state had a number at every stage, side by side."""
    count, actions = len(space["states"]), list(dict.fromkeys(space["pair_actions"]))
    positions = np.array(
        list(map({a: n for n, a in enumerate(actions)}.get, space["pair_actions"]))
    )
    place, stage = np.divmod(np.arange(count * stages), stages)
    sizes = np.diff(space["first_pair"][: count + 1])[place]
    first_pair = np.append(0, sizes.cumsum())
    pairs = np.arange(first_pair[-1]) + np.repeat(
        space["first_pair"][place] - first_pair[:-1], sizes
    )
    layout = {"states": Record("Labels", {"items": tuple(space["states"])}), "actions": actions}
    layout |= {"place": place, "stage": stage, "first_pair": first_pair, "taken": [-1]}
    adapter = {"actions": actions, "copies": _copies(space["player"], arrays)}
    return {"adapter": adapter, "layout": layout | {"pair_action": positions[pairs]}}


def _features(space: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """The pairs of all slots were numbered in one run."""
    adapter, clock, slots = space["venue"], arrays["agent.clock"], "agent.values.slots"
    rows = arrays[f"{slots}.rows"].reshape(len(arrays[f"{slots}.heads"]), -1)
    arrays[f"{slots}.rows"], shown = rows, adapter.get("states", [])
    clock["promised"][clock["promised"] >= 0] %= rows.shape[1]
    if "rule.waiting" in arrays:
        arrays["rule.waiting"]["pair"] %= rows.shape[1]
    if "player" in adapter:
        adapter = {"actions": adapter["actions"], "copies": _copies(adapter["player"], arrays)}
    elif not adapter:  # a model needs nothing, and compiled dynamics had their state in a slot
        state = tuple(arrays[f"{slots}.vectors"][clock["state"][0]].tolist())
        unused = np.random.PCG64(0).state
        adapter = {"copies": _copies({"draw": unused, "state": state}, arrays)}
    shown = [(slot, (state, 0)) for slot, state in shown]
    return {"adapter": adapter, "features": space["encoding"], "shown": shown}
