"""Refinement toward the threshold: how much a place is wanted, given its activation."""

import numpy as np

from hint_adaptive.study.records import Floats

_BASE = 0.05
_STRADDLE = 1.0
_WIDTH = 0.35
"""The relative uncertainty of an activation that is still being refined."""


def interest(activation: Floats, threshold: float) -> Floats:
    """Greatest where the activation could be on either side of the threshold; high above it, low far below."""
    ratio = np.maximum(activation / threshold, 1e-9)
    return np.asarray(_BASE + np.minimum(ratio, 1) + _STRADDLE * np.exp(-0.5 * (np.log(ratio) / _WIDTH) ** 2))
