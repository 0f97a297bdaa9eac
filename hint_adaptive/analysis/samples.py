"""Estimates of H from real stencils: one sample for each core and pair, with its noise and its weight."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from hint_adaptive.analysis.differences import Differences, groups
from hint_adaptive.analysis.estimate import Scores
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_GOLDEN = 0.6180339887498949
_LATEST = 5000


class Samples(NamedTuple):
    """Sorted by pair. The other parameters of each sample are uniform, whatever chose the pair's own two."""

    pair: Ints
    core: Ints
    derivative: Floats
    floor: Floats
    """The derivative that noise alone could show."""
    weight: Floats
    """Uniform density over sampling density."""
    position: Floats
    """(samples, 2): the place on the pair's map."""

    def take(self, which: Ints | Bools | slice) -> "Samples":
        return Samples(*(column[which] for column in self))  # type: ignore[arg-type]

    def span(self, pair: int) -> slice:
        return slice(*np.searchsorted(self.pair, np.array([pair, pair + 1], self.pair.dtype)))

    def of(self, pair: int) -> "Samples":
        return self.take(self.span(pair))

    def largest(self, pairs: int) -> Floats:
        largest = np.zeros(pairs)
        np.maximum.at(largest, self.pair, np.abs(self.derivative))
        return largest

    def spread_points(self, differences: Differences) -> tuple[Floats, Floats]:
        """The centres of the latest samples, and |H| at each."""
        cores, core = differences.evidence.cores, self.core[-_LATEST:]
        return (cores.base[core] + cores.far[core]) / 2, np.abs(self.derivative[-_LATEST:])


def gather(differences: Differences, step: float) -> Samples:
    d, quads = differences, differences.quads
    fair = (quads.weight > 0) | (quads.role == Role.REFINE)
    used = np.flatnonzero(fair & d.known & (quads.pair >= 0) & (d.step == step))
    used = used[groups(quads.pair[used], d.core[used])[0]]
    pair, core, (_, count, mean) = quads.pair[used], d.core[used], d.repeats
    # Below the floor of a deterministic output there is only noise.
    value = np.where(d.noisy & (np.abs(mean[used]) > d.precision[used] / 4) | d.clear[used], mean[used], 0)
    start, end = d.ends(used)
    # A step of a discrete parameter stands for the whole stretch that it spans.
    discrete = d.space.discrete[d.space.pairs[pair]]
    along = np.where(discrete, (core[:, None] * _GOLDEN ** np.array([1, 0.5])) % 1, 0.5)
    area = (end - start).prod(axis=1)
    floor = d.floor[used] / np.sqrt(count[used]) / np.abs(area)
    return Samples(pair, core, value / area, floor, quads.weight[used], start + along * (end - start))


def around(magnitude: Floats, reach: Floats, closed: Bools) -> tuple[Floats, Floats]:
    """|H| is skewed, and a sample mostly misses its rare large values, so an interval leans upward."""
    high = magnitude + reach * (1 + np.minimum(reach, magnitude) / (magnitude + 1e-300))
    return np.maximum(magnitude - reach, 0), np.where(closed, high, np.inf)


def plain_scores(samples: Samples, pairs: int) -> Scores:
    """The means of uniform samples, with Student's interval."""
    count, unit = np.bincount(samples.pair, minlength=pairs), np.abs(samples.derivative).max(initial=0) or 1
    values = samples.derivative / unit
    magnitude, signed, square = (
        np.bincount(samples.pair, x, pairs) / np.maximum(count, 1)
        for x in (np.abs(values), values, values**2)
    )
    freedom = np.maximum(count - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt(np.maximum(square - magnitude**2, 0) / freedom)
    low, high = around(magnitude, reach, count > 2)
    return Scores(unit * magnitude, unit * signed, unit * low * (count > 2), unit * high)
