"""Union of Intersections (Bouchard et al. 2017): keep only what survives resampling."""

from hint_adaptive.uoi.columns import UoICSS
from hint_adaptive.uoi.parts import UoINMF
from hint_adaptive.uoi.regression import UoILasso, UoIPoisson

__all__ = ["UoICSS", "UoILasso", "UoINMF", "UoIPoisson"]
