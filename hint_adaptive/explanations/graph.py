"""Which triples of the interaction graph act as a group."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from hint_adaptive.study.records import Bools, Floats, Ints

_FEWEST_POINTS, _MOST_POINTS = 24, 800
_LEAST_SHARE = 0.01
"""Of the mean square of H. A fitted surface depends this little on a parameter by error alone."""


def modulating(points: Floats, size: Floats, axes: Ints, partners: Ints) -> Bools | None:
    """Which of the third parameters a pair's |H| depends on; None if the points are too few to tell.

    A triangle of pairs is not enough: a*b + b*c + a*c has one, and no triple.
    """
    if len(size) < _FEWEST_POINTS:
        return None
    rng = np.random.default_rng(0)
    used = rng.permutation(len(size))[:_MOST_POINTS]
    x, y = points[used][:, [*partners, *axes]], size[used] / (np.sqrt(np.mean(size[used] ** 2)) or 1)
    train = np.arange(len(y)) % 3 > 0
    forest = ExtraTreesRegressor(12, min_samples_leaf=2, random_state=0).fit(x[train], y[train])
    shuffled = np.tile(x[~train], (len(partners) + 1, 1, 1))
    for k in range(len(partners)):
        shuffled[k, :, k] = rng.permutation(shuffled[k, :, k])
    errors = (forest.predict(shuffled.reshape(-1, x.shape[1])).reshape(len(shuffled), -1) - y[~train]) ** 2
    harm = errors[:-1] - errors[-1]
    return np.asarray(
        harm.mean(axis=1) > np.maximum(3 * harm.std(axis=1) / np.sqrt(harm.shape[1]), _LEAST_SHARE)
    )
