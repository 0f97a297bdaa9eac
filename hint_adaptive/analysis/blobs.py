"""A few Gaussians whose centres and widths are free, fitted to what main effects and plain products leave over.

A feature that is confined in four parameters would need hundreds of fixed Gaussians and as many points. One
that can move and stretch takes its shape from a few dozen.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import linalg, optimize

from hint_adaptive.study.records import Floats, Ints

_MOST = 5
_MOST_POINTS = 1000
_MOST_AXES = 6
_START_WIDTHS = (0.08, 0.2)
_SHARPEST = 40


def _shapes(points: Floats, blobs: Floats) -> tuple[Floats, Floats, Floats]:
    """Each blob is a row: its height, its centre, and one over its width on each axis."""
    centres, roots = np.split(blobs[:, 1:], 2, axis=1)
    offsets = points[:, None] - centres
    return np.exp(-np.minimum(((offsets * roots) ** 2).sum(axis=2), 60)), offsets, roots


def find(points: Floats, values: Floats, axes: Ints) -> tuple[Floats, Floats]:
    """The centres of the blobs that earn their place, and one over their squared widths. `axes` has the
    likeliest first."""
    points, values = (x[:: -(-len(x) // _MOST_POINTS)] for x in (points, values))
    count, size = points.shape
    first, second = (points[:, side] - 0.5 for side in np.triu_indices(size, 1))
    powers = [(points - 0.5) ** power for power in range(5 if count > 20 * size else 4)]
    main = linalg.orth(np.hstack([*powers, first * second]))

    def beyond_main(columns: Floats) -> Floats:
        return np.asarray(columns - main @ (main.T @ columns))

    blobs, left = np.empty((0, 1 + 2 * size)), beyond_main(values)
    axes = axes[:_MOST_AXES]
    subsets = [np.isin(range(size), held) for k in range(len(axes)) for held in combinations(axes, k + 1)]
    if size > _MOST_AXES:
        subsets += [np.isin(range(size), held) for held in combinations(range(size), 2)]
    while (
        len(blobs) < _MOST and 2 * (blobs.size + blobs.shape[1]) < count - main.shape[1] and left.std() > 1e-9
    ):
        centres, widths = points[np.argsort(-np.abs(left))[:3]], np.array(_START_WIDTHS)[:, None, None]
        roots = (np.array(subsets) / widths + 0.3 * (size <= _MOST_AXES)).reshape(-1, size)
        starts = np.array([[1, *centre, *root] for centre in centres for root in roots])
        squares = np.hstack([(points - centre) ** 2 @ roots.T**2 for centre in centres])
        shapes = beyond_main(np.exp(-np.minimum(squares, 60)))
        energy = (shapes**2).sum(axis=0) + 1e-12
        starts[:, 0] = left @ shapes / energy
        trial = np.vstack([blobs, starts[(starts[:, 0] ** 2 * energy).argmax()]])
        trial = _polish(points, values, trial, beyond_main, left.std() / 10)
        rest = beyond_main(values - _shapes(points, trial)[0] @ trial[:, 0])
        # The Bayesian information criterion. What the first blob leaves is no noise, so later ones need more.
        needed = max(blobs.shape[1] * np.log(count) / count, 0.5 * bool(len(blobs)))
        if rest @ rest > np.exp(-needed) * (left @ left):
            break
        blobs, left = trial, rest
    centres, roots = np.split(blobs[:, 1:], 2, axis=1)
    return centres, np.minimum(np.abs(roots), _SHARPEST) ** 2


def _polish(
    points: Floats, values: Floats, blobs: Floats, beyond_main: Callable[[Floats], Floats], noise: float
) -> Floats:
    """Least squares, held near the start wherever the points say nothing."""
    size = points.shape[1]
    stiffness = noise / np.tile([np.abs(blobs[:, 0]).max() + 1e-12, *[0.1] * size, *[5] * size], len(blobs))

    def residuals(flat: Floats) -> Floats:
        trial = flat.reshape(blobs.shape)
        misfit = beyond_main(_shapes(points, trial)[0] @ trial[:, 0] - values)
        return np.concatenate([misfit, stiffness * (flat - blobs.ravel())])

    def jacobian(flat: Floats) -> Floats:
        trial = flat.reshape(blobs.shape)
        shapes, offsets, roots = _shapes(points, trial)
        pull = 2 * (shapes * trial[:, 0])[..., None] * offsets * roots
        slopes = np.concatenate([shapes[..., None], pull * roots, -pull * offsets], axis=2)
        return np.vstack([beyond_main(slopes.reshape(len(points), -1)), np.diag(stiffness)])

    best = optimize.leastsq(residuals, blobs.ravel(), Dfun=jacobian, ftol=1e-3, maxfev=20, full_output=True)[
        0
    ]
    return np.asarray(best.reshape(blobs.shape))
