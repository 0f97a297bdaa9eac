"""The filter: the mean magnitude in square windows of a map."""

import numpy as np
from scipy import ndimage

from hint_adaptive.study.records import Bools, Floats

_REACH = 4
"""Hot cells this near each other are one region: the lobes of a bump are split by lines where H is zero."""
_MOST_REGIONS = 12


def is_flat(magnitude: Floats) -> bool:
    return not any(magnitude.strides) or bool(magnitude.min() == magnitude.max())


def activations(magnitude: Floats, floor: float = 0.0) -> Floats:
    """The largest window mean at each side from 1 up; 0 for the sides that cannot reach `floor`."""
    size = len(magnitude)
    if is_flat(magnitude):
        return np.full(size, magnitude[0, 0])
    table = np.zeros((size + 1, size + 1))
    table[1:, 1:] = magnitude.cumsum(axis=0).cumsum(axis=1)
    best = np.zeros(size)
    for side in range(1, size + 1):
        if side**2 * floor > table[-1, -1]:
            break
        strips = table[side:] - table[:-side]
        best[side - 1] = (strips[:, side:] - strips[:, :-side]).max() / side**2
    return best


def local_score(activation: Floats, threshold: float) -> int:
    """The largest side that passes. Activation is not monotone in the side, so all are looked at."""
    passing = np.flatnonzero(activation > threshold)
    return int(passing[-1]) + 1 if len(passing) else 0


def hot_spots(magnitude: Floats, threshold: float, step: float) -> list[Bools]:
    """The cells over the threshold, in groups that are at least a step apart, strongest first."""
    hot = magnitude > threshold
    labels, count = ndimage.label(ndimage.maximum_filter(hot, max(2 * _REACH + 1, int(step * len(hot)))))
    mass = np.bincount(labels[hot], magnitude[hot], count + 1)
    kept = [k for k in np.argsort(-mass)[:_MOST_REGIONS] if mass[k] > 0.02 * mass.max()]
    return sorted((hot & (labels == k) for k in kept), key=lambda spot: -magnitude[spot].max())
