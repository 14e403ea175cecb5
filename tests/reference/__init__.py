"""Plain NumPy oracles, written from the definitions. They share no code with the package."""

from . import density
from .distances import distances, labels, neighbors
from .means import exact_means, lloyd

__all__ = ["density", "distances", "exact_means", "labels", "lloyd", "neighbors"]
