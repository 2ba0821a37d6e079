"""Built-in features, for states that are a few numbers: `Sarsa(features=bm.features.Tiles())`."""

from bellmark.learning.linear.bases import Fourier, Polynomial, Radial, Tiles

__all__ = ["Fourier", "Polynomial", "Radial", "Tiles"]
