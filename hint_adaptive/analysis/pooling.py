"""Mean |H| where many pairs interact and rare jumps make it up.

A core that straddles a jump shows it in most of its pairs at once. So a plain mean mostly tells which pairs were
measured at the lucky cores, and pairs are better compared with each other within each core. Every correction here
fades as samples accumulate.
"""

import numpy as np

from hint_adaptive.analysis.differences import Differences, groups
from hint_adaptive.analysis.samples import Means, Samples
from hint_adaptive.study.records import Bools, Floats, Ints

FEWEST_PAIRS = 15
_EVEN_SKEW = 2
_MOST_WORTH = 30
"""In samples."""
_CAP = 0.4
"""A core counts half at this many times the median activity, times the root of the number of cores."""
_MANY_CORES = 150
"""Past this the cap lifts quickly, however far the jumps stand above the median."""
_SHARE_WORTH = 20
"""In samples, for each unit of a pair's skew."""
_LEAST_SHARE = 0.01
_TINY = 1e-300


def skew(means: Means, among: Bools | Ints) -> float:
    """The mean square of |H| over its squared mean, for the median pair: 1 if it is constant."""
    return float(np.median(means.square[among] / (means.magnitude[among] ** 2 + _TINY)))


def pooled(d: Differences, samples: Samples, means: Means, measured: Bools, *, rough: bool) -> Floats:
    """By pair. It is the plain mean unless |H| is skewed, or must be, in a `rough` output."""
    if measured.sum() < FEWEST_PAIRS:
        return means.magnitude
    # Few samples cannot show how skewed they are.
    need = max((skew(means, measured) - _EVEN_SKEW) / 5, rough * 20 / (20 + means.number.max()))
    if need <= 0:
        return means.magnitude
    own = samples.take((samples.weight == 1) & measured[samples.pair] & (samples.quad >= 0))
    if not own.derivative.any():
        return means.magnitude
    compared, exposure = _compared(own.core, own.pair, np.abs(own.derivative), len(measured))
    forecast, credit = _tested(_forecast(d, own), compared)
    forecast *= compared @ exposure / (forecast @ exposure + _TINY)
    worth = _MOST_WORTH * credit
    blend = measured * (compared * exposure + worth * forecast) / (exposure + worth + _TINY)
    blend *= means.magnitude @ means.number / (blend @ means.number + _TINY)
    return np.asarray(means.magnitude + min(2 * need, 1) * (blend - means.magnitude))


def signal_shares(raw: Means, denoised: Means) -> Floats:
    """By pair, the share of a stochastic output's |H| that is no noise. It starts at the share of all the pairs."""
    own = np.minimum(denoised.magnitude / (raw.magnitude + _TINY), 1)
    common = max(own @ raw.magnitude / (raw.magnitude.sum() + _TINY), _LEAST_SHARE)
    worth = _SHARE_WORTH * raw.square / (raw.magnitude**2 + _TINY)
    return np.asarray(common + (own - common) * raw.number / (raw.number + worth + _TINY))


def _compared(core: Ints, member: Ints, size: Floats, members: int) -> tuple[Floats, Floats]:
    """Each member's relative mean size, with the wildest cores tamed, and how many average cores it has seen."""
    core = np.unique(core, return_inverse=True)[1]
    activity = np.bincount(core, size) / (
        np.bincount(core, _levels(core, member, size, members)[0][member]) + _TINY
    )
    if len(active := activity[activity > 0]):
        count = len(activity)
        cap = _CAP * np.sqrt(count) * np.median(active) + (count / _MANY_CORES) ** 2 * active.mean()
        size = size / (1 + activity / cap)[core]
    return _levels(core, member, size, members)


def _levels(core: Ints, member: Ints, size: Floats, members: int) -> tuple[Floats, Floats]:
    """Fits size = the core's activity x the member's level, by turns."""
    by_member, by_core = np.bincount(member, size, members), np.bincount(core, size)
    exposure = np.bincount(member, minlength=members).astype(float)
    for _ in range(3):
        activity = by_core / (np.bincount(core, (by_member / (exposure + _TINY))[member]) + _TINY)
        exposure = np.bincount(member, (activity / (activity.mean() + _TINY))[core], members).astype(float)
    return by_member / (exposure + _TINY), exposure


def _forecast(d: Differences, own: Samples) -> Floats:
    """From the main effects, which are measured far more often. Across a jump, the weaker of two limits H."""
    corners = d.values[d.quads.rows[own.quad]]
    core, axis = own.core.repeat(2), d.space.pairs[own.pair].ravel()
    first, _ = groups(core, axis)
    steps = np.abs(corners[:, 1:3] - corners[:, :1]).ravel()
    effects = _compared(core[first], axis[first], steps[first], d.space.size)[0][d.space.pairs]
    effects /= effects.max() + _TINY
    return np.asarray(effects.min(axis=1) * effects.max(axis=1) ** 0.6)


def _tested(forecast: Floats, found: Floats) -> tuple[Floats, float]:
    """The forecast, flattened to the slope that the pairs bear out, and its credit from 0 to 1.

    Main effects may have nothing to do with H.
    """
    both = (forecast > 0) & (found > 0)
    if both.sum() < FEWEST_PAIRS // 2:
        return forecast, 0.0
    spread = np.asarray(np.cov(np.log([forecast[both], found[both]])))
    slope, agreement = spread[0, 1] / (np.array([spread[0, 0], np.sqrt(spread[0, 0] * spread[1, 1])]) + _TINY)
    return forecast ** np.clip(slope, 0.01, 1), float(np.clip((agreement - 0.3) / 0.4, 0, 1))
