"""What all the pictures share."""

import contextlib
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from bellmark.base import words
from bellmark.output.colours import SERIES, Scale

_MOST_TICKS = 12


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    return ax


def text(label: Any, longest: int = 40) -> str:
    """A user's label, in which a dollar sign starts no formula."""
    return words.label(label, longest).replace("$", r"\$")


def tidy(ax: Axes, x: str, y: str) -> None:
    ax.set(xlabel=text(x, 80), ylabel=text(y, 80))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)


def colour_bar(ax: Axes, scale: Scale, name: str) -> None:
    if scale.low < scale.high:
        colours = ListedColormap(scale.rgb(np.linspace(scale.low, scale.high, 256)) / 255)
        shown = ScalarMappable(Normalize(scale.low, scale.high), colours)
        ax.figure.colorbar(shown, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=name)


def distinct_colours(count: int, ordered: bool = False) -> np.ndarray:
    """RGBA rows for `count` kinds of thing: the fixed palette, or else a ramp."""
    if count <= len(SERIES) and not ordered:
        return mpl.colors.to_rgba_array(SERIES[:count])
    return mpl.colormaps["viridis"](np.linspace(0, 1, count))


def action_key(ax: Axes, actions: Sequence[Any], colours: np.ndarray) -> None:
    """A legend beside the axes, of evenly spaced actions where there are too many for all."""
    shown = spaced(len(actions))
    ax.legend(
        [Patch(color=colours[at]) for at in shown],
        [text(actions[at], 24) for at in shown],
        title="action",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
    )


def label_ticks(axis: Any, labels: Sequence[Any]) -> None:
    shown = spaced(len(labels))
    names = [text(labels[at], 18) for at in shown]
    crowded = axis.axis_name == "x" and sum(map(len, names)) > 45
    axis.set_ticks(shown, names, **({"rotation": 35, "ha": "right"} if crowded else {}))


def spaced(count: int) -> range:
    steps = (unit * 10**power for power in range(12) for unit in (1, 2, 5))
    return range(0, count, next(step for step in steps if count <= step * _MOST_TICKS))


def in_order(labels: Sequence[Any]) -> list[Any]:
    """The distinct labels: numbers rising, bins by their edges, and others as they first appear."""
    distinct = list(dict.fromkeys(labels))
    if all(map(words.is_number, distinct)):
        return sorted(distinct)
    with contextlib.suppress(ValueError):
        return sorted(distinct, key=lambda bin: float(str(bin).removeprefix("[").split(",")[0]))
    return distinct
