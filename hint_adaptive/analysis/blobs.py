"""A few Gaussians whose centres and widths are free, fitted to what main effects and plain products leave over.

A feature that is confined in four parameters would need hundreds of fixed Gaussians and as many points. One
that can move and stretch takes its shape from a few dozen.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy import linalg, optimize

from hint_adaptive.study.records import Floats

_MOST = 5
_MOST_POINTS = 500
_GAIN = 0.6
"""A blob must leave less than this share of the squared residual."""
_START_WIDTHS = (0.08, 0.2)
_SHARPEST = 40


def _shapes(points: Floats, blobs: Floats) -> tuple[Floats, Floats, Floats]:
    """Each blob is a row: its height, its centre, and one over its width on each axis."""
    centres, roots = np.split(blobs[:, 1:], 2, axis=1)
    offsets = points[:, None] - centres
    return np.exp(-np.minimum(((offsets * roots) ** 2).sum(axis=2), 60)), offsets, roots


def find(points: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The centres of the blobs that earn their place, and one over their squared widths."""
    points, values = (x[:: -(-len(x) // _MOST_POINTS)] for x in (points, values))
    count, size = points.shape
    first, second = (points[:, axes] - 0.5 for axes in np.triu_indices(size, 1))
    powers = [(points - 0.5) ** power for power in range(5 if count > 20 * size else 4)]
    main = linalg.orth(np.hstack([*powers, first * second]))

    def beyond_main(columns: Floats) -> Floats:
        return np.asarray(columns - main @ (main.T @ columns))

    blobs, left = np.empty((0, 1 + 2 * size)), beyond_main(values)
    subsets = np.unique(
        [
            np.isin(range(size), axes)
            for k in (1, 2, 3, size - 1, size)
            for axes in combinations(range(size), k)
        ],
        axis=0,
    )
    while (
        len(blobs) < _MOST and 2 * (blobs.size + blobs.shape[1]) < count - main.shape[1] and left.std() > 1e-9
    ):
        starts = np.array(
            [
                [1, *points[k], *(axes / width + 0.3)]
                for k in np.argsort(-np.abs(left))[:3]
                for axes in subsets
                for width in _START_WIDTHS
            ]
        )
        shapes = beyond_main(_shapes(points, starts)[0])
        energy = (shapes**2).sum(axis=0) + 1e-12
        starts[:, 0] = left @ shapes / energy
        trial = np.vstack([blobs, starts[(starts[:, 0] ** 2 * energy).argmax()]])
        trial = _polish(points, values, trial, beyond_main, left.std() / 10)
        rest = beyond_main(values - _shapes(points, trial)[0] @ trial[:, 0])
        if rest @ rest > (_GAIN if len(blobs) else 0.8) * (left @ left):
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
