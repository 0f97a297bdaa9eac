"""Estimates of H from real stencils: one sample for each core and pair, with its noise and its weight."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from hint_adaptive.analysis.differences import Differences, groups
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_GOLDEN = 0.6180339887498949
_PRIOR_FREEDOM = 6
_GARROTE = 2.5
_LATEST = 5000


class Samples(NamedTuple):
    """Sorted by pair. The other parameters of each sample are uniform, whatever chose the pair's own two."""

    pair: Ints
    core: Ints
    derivative: Floats
    variance: Floats
    """Of the derivative, from noise alone."""
    weight: Floats
    position: Floats
    """(samples, 2): the place on the pair's map."""
    quad: Ints
    """-1 for a sample from a factorial design."""

    def take(self, which: Ints | Bools | slice) -> "Samples":
        return Samples(*(column[which] for column in self))  # type: ignore[arg-type]

    def of(self, pair: int) -> "Samples":
        return self.take(slice(*np.searchsorted(self.pair, np.array([pair, pair + 1], self.pair.dtype))))

    def largest(self, pairs: int) -> Floats:
        largest = np.zeros(pairs)
        np.maximum.at(largest, self.pair, np.abs(self.derivative))
        return largest

    def spread_points(self, differences: Differences) -> tuple[Floats, Floats]:
        """The centres of the latest samples, and |H| at each."""
        cores, core = differences.evidence.cores, self.core[-_LATEST:]
        return (cores.base[core] + cores.far[core]) / 2, np.abs(self.derivative[-_LATEST:])


class Means(NamedTuple):
    """By pair, over the uniform distribution."""

    signed: Floats
    signed_error: Floats
    magnitude: Floats
    magnitude_error: Floats
    square: Floats
    number: Floats
    """The effective number of samples."""

    def scores(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The mean magnitude, the signed mean, and the ends of the magnitude's 95% interval."""
        reach = stdtrit(np.maximum(self.number - 1, 1), 0.975) * self.magnitude_error
        few = self.number < 2.5
        # |H| is skewed, and a sample mostly misses its rare large values, so the interval leans upward.
        high = self.magnitude + reach * (1 + np.minimum(reach / (self.magnitude + 1e-300), 1))
        return (
            self.magnitude,
            self.signed,
            np.where(few, 0, np.maximum(self.magnitude - reach, 0)),
            np.where(few, np.inf, high),
        )


def gather(differences: Differences, step: float) -> Samples:
    d, quads = differences, differences.quads
    fair = (quads.weight > 0) | (quads.role == Role.REFINE)
    used = np.flatnonzero(fair & d.known & (quads.pair >= 0) & (d.step == step))
    # Below the floor of a deterministic output there is only noise.
    value = np.where(
        d.noisy & (np.abs(d.value[used]) > d.precision[used] / 4) | d.clear[used], d.value[used], 0
    )
    parts = [(quads.pair[used], d.core[used], value * np.sign(d.area(used)), quads.weight[used], used)]
    shares: list[Floats] = [np.ones(len(used))]
    for part, share in _factorials(d, step):
        parts.append(part)
        shares.append(share)
    pair, core, value, weight, quad = map(np.concatenate, zip(*parts, strict=True))
    share = np.concatenate(shares)
    first, group = groups(pair, core)
    count = np.bincount(group)
    mean = np.bincount(group, value) / count
    variance = np.zeros(len(first))
    if d.noisy:
        scatter = np.bincount(group, (value - mean[group]) ** 2 / share)
        prior = d.noise(step) ** 2
        if (count - 1).sum() >= 3 * _PRIOR_FREEDOM:
            prior = scatter.sum() / (count - 1).sum()
            if d.character.honours_seed:
                # A shared seed leaves a few pairs noisy and the rest nearly exact.
                prior = min(prior, 3 * np.median(scatter[count > 1] / (count - 1)[count > 1]))
        by_pair = (np.bincount(pair[first], scatter) + _PRIOR_FREEDOM * prior) / (
            np.bincount(pair[first], count - 1) + _PRIOR_FREEDOM
        )
        # A sample whose own repeats disagree wildly holds an outlier, and is trusted less.
        own = scatter / np.maximum(count - 1, 1)
        variance = np.maximum(by_pair[pair[first]], own / 3) * share[first] / count
    pair, core = pair[first], core[first]
    axes = d.space.pairs[pair]
    base, far = d.evidence.cores.base[core[:, None], axes], d.evidence.cores.far[core[:, None], axes]
    # A step of a discrete parameter stands for the whole stretch that it spans.
    along = np.where(d.space.discrete[axes], (core[:, None] * _GOLDEN ** np.array([1, 0.5])) % 1, 0.5)
    area = np.abs(far - base).prod(axis=1)
    position = base + along * (far - base)
    return Samples(pair, core, mean / area, variance / area**2, weight[first], position, quad[first])


def _factorials(d: Differences, step: float) -> Iterator[tuple[tuple[Any, ...], Floats]]:
    """Every pair's difference from each two-level design, and its variance beside that of a stencil."""
    evidence, (i, j) = d.evidence, d.space.pairs.T
    rows = np.flatnonzero(evidence.rows.role == Role.FACTORIAL)
    rows = rows[evidence.cores.step[evidence.rows.core[rows]] == step]
    breaks = np.flatnonzero(np.diff(evidence.rows.core[rows]) | np.diff(evidence.rows.seed[rows])) + 1
    for design in np.split(rows, breaks) if len(rows) else ():
        values, levels = d.values[design], 2.0 * evidence.masks(design) - 1
        known = np.isfinite(values)
        if known.all():
            effects = ((levels.T * (values - values.mean())) @ levels)[i, j] / len(design)
            share = np.full(len(i), 4 / len(design))
        elif not evidence.pending[design].any() and d.space.stencil_size <= min(known.sum(), 500):
            terms = np.column_stack([levels[:, i] * levels[:, j], levels, np.ones(len(design))])[known]
            if np.linalg.matrix_rank(terms) < d.space.stencil_size:
                continue
            inverse = np.linalg.inv(terms.T @ terms)[: len(i)]
            effects, share = inverse @ (terms.T @ values[known]), 4 * inverse.diagonal()
        else:
            continue
        effects[np.abs(effects) < 1e-14 * np.abs(values[known]).max()] = 0
        core = evidence.rows.core[design[0]]
        sign = np.sign(evidence.cores.far[core] - evidence.cores.base[core])
        constant = [np.full(len(i), x) for x in (core, evidence.rows.weight[design[0]], -1)]
        yield (np.arange(len(i)), constant[0], 4 * effects * sign[i] * sign[j], *constant[1:]), share


def means(samples: Samples, pairs: int) -> Means:
    def total(values: Floats) -> Floats:
        return np.bincount(samples.pair, values, pairs).astype(float)

    weight = samples.weight / np.maximum(total(samples.weight), 1e-300)[samples.pair]
    share = total(weight**2)
    noise = total(weight**2 * samples.variance)

    def mean_and_error(values: Floats) -> tuple[Floats, Floats]:
        mean = total(weight * values)
        scatter = total((weight * (values - mean[samples.pair])) ** 2) / np.maximum(1 - share, 1e-9)
        return mean, np.sqrt(np.maximum(scatter, noise))

    return Means(
        *mean_and_error(samples.derivative),
        *mean_and_error(np.abs(samples.derivative)),
        square=total(weight * samples.derivative**2),
        number=np.divide(1, share, out=np.zeros(pairs), where=share > 0),
    )


def denoised(samples: Samples, pairs: int) -> Samples:
    """Noise inflates |H|. Each sample becomes its pair's mean, plus what of its departure noise cannot explain."""
    if not samples.variance.any():
        return samples
    raw = means(samples, pairs)
    mean = (raw.signed**3 / (raw.signed**2 + raw.signed_error**2 + 1e-300))[samples.pair]
    departure = samples.derivative - raw.signed[samples.pair]
    ratio = departure**2 / (samples.variance + 1e-300)
    count = np.maximum(np.bincount(samples.pair, minlength=pairs), 1)
    # Capping each ratio keeps a few strong samples from vouching for all the weak ones.
    excess = np.bincount(samples.pair, np.minimum(ratio, 9), pairs) / count - 1 - 4 * np.sqrt(2 / count)
    common = np.sqrt(np.maximum(excess, 0) / (np.maximum(excess, 0) + 1))[samples.pair]
    kept = np.maximum(common, 1 - _GARROTE**2 / (ratio + 1e-300))
    return samples._replace(derivative=mean + kept * departure)
