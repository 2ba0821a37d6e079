"""Pictures, with Matplotlib. Each draws on `ax`, or on a new figure, and returns the axes."""

from bellmark.output.plots.figures import figure, save
from bellmark.output.plots.graphs import graph
from bellmark.output.plots.lines import curves, settings
from bellmark.output.plots.maps import q_values
from bellmark.output.plots.rows import evidence, sensitivity
from bellmark.output.plots.states import policy, values

__all__ = [
    "curves",
    "evidence",
    "figure",
    "graph",
    "policy",
    "q_values",
    "save",
    "sensitivity",
    "settings",
    "values",
]
