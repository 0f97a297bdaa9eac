"""The interaction graph: the pairs that survive resampling, and the triples that act as a group."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from hint_adaptive.analysis.differences import Differences, groups
from hint_adaptive.records import Bools, Floats, Ints

_RESAMPLES = 32
_MOST_STENCILS = 200_000
_NOISE_MARGIN = 2.5
_FEWEST_POINTS, _MOST_POINTS = 24, 800
_LEAST_SHARE = 0.01
"""Of the mean square of H. A fitted surface depends this little on a parameter by error alone."""


def stability(d: Differences, among: Bools) -> Floats:
    """By pair, the share of bootstraps in which some core's difference still clears the noise.

    The units drawn are cores, and under noise their repeats too.
    """
    usable = d.known & (d.quads.pair >= 0) & among[d.quads.pair]
    quads = np.flatnonzero(usable if d.noisy else usable & d.clear)
    if not len(quads):
        return np.zeros(len(among))
    if not d.noisy:
        # A bootstrap misses all of k cores with probability exp(-k).
        first, _ = groups(d.quads.pair[quads], d.core[quads])
        return np.asarray(-np.expm1(-np.bincount(d.quads.pair[quads[first]], minlength=len(among))))
    quads = quads[-_MOST_STENCILS:]
    first, group = groups(d.quads.pair[quads], d.core[quads])
    _, unit = groups(d.core[quads], d.evidence.rows.seed[d.quads.rows[quads, 0]])
    steps, which = np.unique(d.step[quads[first]], return_inverse=True)
    noise = np.maximum(np.array([d.noise(step) for step in steps])[which], d.precision[quads[first]])
    value, pair = d.value[quads] * np.sign(d.area(quads)), d.quads.pair[quads[first]]
    rng, shown = np.random.default_rng(0), np.zeros(len(among))
    for _ in range(_RESAMPLES):
        drawn = rng.poisson(1, unit.max() + 1)[unit]
        clear = np.abs(np.bincount(group, drawn * value)) > _NOISE_MARGIN * noise * np.sqrt(
            np.bincount(group, drawn)
        )
        shown[np.unique(pair[clear])] += 1
    return shown / _RESAMPLES


def modulating(points: Floats, size: Floats, axes: Ints, thirds: Ints) -> Bools | None:
    """Which of the third parameters a pair's |H| depends on; None if the points are too few to tell.

    A triangle of pairs is not enough: a*b + b*c + a*c has one, and no triple.
    """
    if len(size) < _FEWEST_POINTS:
        return None
    rng = np.random.default_rng(0)
    used = rng.permutation(len(size))[:_MOST_POINTS]
    x, y = points[used][:, [*thirds, *axes]], size[used] / (np.sqrt(np.mean(size[used] ** 2)) or 1)
    train = np.arange(len(y)) % 3 > 0
    forest = ExtraTreesRegressor(12, min_samples_leaf=2, random_state=0).fit(x[train], y[train])
    shuffled = np.tile(x[~train], (len(thirds) + 1, 1, 1))
    for k in range(len(thirds)):
        shuffled[k, :, k] = rng.permutation(shuffled[k, :, k])
    errors = (forest.predict(shuffled.reshape(-1, x.shape[1])).reshape(len(shuffled), -1) - y[~train]) ** 2
    harm = errors[:-1] - errors[-1]
    return np.asarray(
        harm.mean(axis=1) > np.maximum(3 * harm.std(axis=1) / np.sqrt(harm.shape[1]), _LEAST_SHARE)
    )
