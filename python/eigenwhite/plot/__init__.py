"""Figures, on matplotlib, from the `plot` extra.

A function that draws on one Axes takes it as `ax`, and one that draws on several takes `axes`.
Each makes a new figure if given none, and returns what it drew on.
"""

from .pictures import components, images, patches, reconstructions
from .statistics import covariance, histogram, scatter, spectrum

__all__ = [
    "components",
    "covariance",
    "histogram",
    "images",
    "patches",
    "reconstructions",
    "scatter",
    "spectrum",
]
