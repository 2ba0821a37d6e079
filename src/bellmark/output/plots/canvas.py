"""What all the pictures share."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bellmark.base import words
from bellmark.base.errors import is_number
from bellmark.output.colours import INK, SERIES, UNKNOWN, Scale

_MOST_TICKS = 12
_RAMP = mpl.colormaps["viridis"]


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
        _bar(ax, ScalarMappable(Normalize(scale.low, scale.high), colours), name)


def _bar(ax: Axes, shown: ScalarMappable, name: str) -> None:
    ax.figure.colorbar(shown, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=name)


def special_key(ax: Axes, scale: Scale, values: np.ndarray) -> None:
    """A legend under the axes for the colours that are not on the scale."""
    found = np.unique(values[~np.isfinite(values)])
    if len(found):
        names = ["no value" if np.isnan(each) else _infinity(each) for each in found]
        patches = [Patch(color=colour / 255) for colour in scale.rgb(found)]
        ax.legend(
            patches, names, loc="upper right", bbox_to_anchor=(1, -0.07), ncols=3, frameon=False
        )


def mark_infinite(ax: Axes, xs: np.ndarray, heights: np.ndarray, colour: Any = INK) -> None:
    """Triangles on the edge of the axes, which point to the heights beyond it."""
    ax.update_datalim(np.c_[xs, xs], updatey=False)  # it spans the points that have no height
    for height, edge, marker in (-np.inf, 0, "v"), (np.inf, 1, "^"):
        if len(at := xs[heights == height]):
            style: Any = {"transform": ax.get_xaxis_transform(), "color": colour, "clip_on": False}
            ax.plot(at, [edge] * len(at), marker, scaley=False, **style)
            if _infinity(height) not in (each.get_text() for each in ax.texts):
                ax.text(1.01, edge, _infinity(height), va="center", transform=ax.transAxes)
            ax.margins(y=0.1)
    ax.autoscale_view()


def _infinity(value: float) -> str:
    return "−∞" if value < 0 else "+∞"


def distinct_colours(count: int) -> np.ndarray:
    """RGBA rows for `count` kinds of thing: the fixed palette, or else a ramp."""
    if count <= len(SERIES):
        return mpl.colors.to_rgba_array(SERIES[:count])
    return _RAMP(np.linspace(0, 1, count))


def action_colours(actions: Sequence[Any]) -> np.ndarray:
    """Numbers lie along a ramp: evenly if they are few, and else by their size."""
    if len(actions) <= 2 or not _are_numbers(actions):
        return distinct_colours(len(actions))
    places = np.array(actions if len(actions) > _MOST_TICKS else range(len(actions)), float)
    return _RAMP(Normalize()(places))


def action_key(ax: Axes, actions: Sequence[Any], colours: np.ndarray, none: bool = False) -> None:
    """A colour bar for many numbers, or else a legend, of evenly spaced actions if they are many.

    `none` adds the grey of a state that has no action.
    """
    listed = range(len(actions)) if len(actions) <= 2 * _MOST_TICKS else spaced(len(actions))
    keys = [(colours[at], _short(actions[at], 24)) for at in listed]
    title = "action" if len(keys) == len(actions) else f"{len(keys)} of {len(actions):,} actions"
    place: Any = {"title": title, "loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    place["ncols"] = 1 + (len(keys) > _MOST_TICKS)
    if len(actions) > _MOST_TICKS and _are_numbers(actions):
        _bar(ax, ScalarMappable(Normalize(min(actions), max(actions)), _RAMP), "action")
        keys, place = [], {"loc": "upper right", "bbox_to_anchor": (1, -0.07)}
    if keys := keys + [(np.divide(UNKNOWN, 255), "no action")] * none:
        patches, names = [Patch(color=colour) for colour, _ in keys], [name for _, name in keys]
        ax.legend(patches, names, frameon=False, **place)


def scale_axis(axis: Any, labels: Sequence[Any], spread: bool = False) -> np.ndarray:
    """Tick `axis` for the ordered `labels`, and give their places on it.

    Many numbers lie at their own values, under round ticks. So do a few, if `spread`.
    """
    if _are_numbers(labels) and (spread or len(labels) > _MOST_TICKS):
        places = np.array(labels, float)
        whole = not (places % 1).any()
        axis.set_major_locator(MaxNLocator("auto", integer=whole, min_n_ticks=1, steps=[1, 2, 5]))
        return places
    shown = spaced(len(labels))
    names = [_short(labels[at], 18) for at in shown]
    crowded = axis.axis_name == "x" and sum(map(len, names)) > 45
    axis.set_ticks(shown, names, **({"rotation": 35, "ha": "right"} if crowded else {}))
    axis.axes.set(**{f"{axis.axis_name}lim": (-0.5, max(len(labels), 1) - 0.5)})
    return np.arange(len(labels), dtype=float)


def _are_numbers(labels: Sequence[Any]) -> bool:
    return all(is_number(each) and abs(each) < np.inf for each in labels)


def _short(label: Any, longest: int) -> str:
    return words.number(label, 4) if isinstance(label, float) else text(label, longest)


def spaced(count: int) -> range:
    steps = (unit * 10**power for power in range(12) for unit in (1, 2, 5))
    return range(0, count, next(step for step in steps if count <= step * _MOST_TICKS))
