"""Kernels index without checking, so a problem that comes from a file is checked first."""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from bellmark.model.choices import Choices


def is_sound(tag: str, thing: Any) -> bool:
    if tag == "Choices":
        pairs = len(thing.pair_action)
        return _offsets(thing.first_pair, len(thing.states), pairs, 0) and _positions(
            thing.pair_action, pairs, len(thing.actions)
        )
    if tag in ("MDP", "StagedMDP"):
        table, states, pairs = thing.whole_table, *_sizes(thing.choices)
        count, final, offered = len(table.reward), thing.final_values, thing.choices.offered
        stages = thing.objective.horizon if thing.staged else 1
        return (
            _offsets(table.first, stages * pairs, count, 1)
            and _positions(table.next_state, count, states)
            and _sized(count, table.probability, table.reward, table.terminated)
            and table.measures.shape == (count * bool(width := len(thing.measure_names)), width)
            and _sized(states, thing.start, thing.start if final is None else final)
            and (
                (np.shape(offered), thing.idle_values.shape) == ((stages, pairs), (stages, states))
                if thing.staged
                else bool(table.terminated[(thing.choices.counts == 0)[table.next_state]].all())
            )
        )
    if tag == "UnstoredMDP":
        recipe, (states, _), final = thing.recipe, _sizes(thing.choices), thing.final_values
        whole = recipe.codes is None
        return (
            _offsets(recipe.edges, len(recipe.checksums), states, 1)
            and _positions(recipe.stuck, len(recipe.stuck), states)
            and (
                states == recipe.box.size
                if whole
                else _positions(recipe.codes, states, recipe.box.size)
            )
            and _sized(states, thing.start, thing.start if final is None else final)
        )
    if tag == "Log":
        rows, (states, pairs) = len(thing), _sizes(thing.choices)
        return (
            _positions(thing.pair, rows, pairs)
            and _positions(thing.next_state + 1, rows, states + 1)
            and _sized(rows, thing.reward, thing.terminated, thing.truncated)
            and np.shape(thing.amounts) == (rows, width := len(thing.measure_names))[: 2 * width]
            and bool(thing.terminated[-1] or thing.truncated[-1])
        )
    if tag == "Maze":
        read_layout = resolve_name("bellmark.problems.ghost_maze_layouts:read_layout")
        return thing.layout.startswith("%") and read_layout(thing.layout)[0] == thing.layout
    return True


def _sizes(choices: Choices) -> tuple[int, int]:
    return len(choices.states), len(choices.pair_action)


def _sized(count: int, *arrays: np.ndarray) -> bool:
    return all(each.shape == (count,) for each in arrays)


def _positions(array: np.ndarray, count: int, limit: int) -> bool:
    within = not count or 0 <= array.min() <= array.max() < limit
    return _sized(count, array) and array.dtype.kind == "i" and bool(within)


def _offsets(first: np.ndarray, blocks: int, total: int, shortest: int) -> bool:
    spans = _positions(first, blocks + 1, total + 1) and (first[0], first[-1]) == (0, total)
    return spans and bool((np.diff(first) >= shortest).all())
