"""Bayesian search for a maximum. All that uses scikit-optimize is here."""

import warnings
from collections.abc import Callable
from itertools import cycle

import numpy as np

from hint_adaptive.study.records import Floats

_NEAREST, _BEST = 45, 15
"""The points in one fit, whose cost is cubic."""
_RADII = (0.03, 0.3, 0.1, 0.01, 0.1)
_CANDIDATES = 400
_MOST_FITS = 60


def maximise(
    objective: Callable[[Floats], Floats],
    box: tuple[Floats, Floats],
    known: tuple[Floats, Floats],
    evaluations: int,
    noisy: bool,
) -> Floats:
    """The best of the known points and that many new ones. The objective gives NaN where it fails.

    Each round fits a Gaussian process around the best point and takes the largest expected improvement.
    Rounds look near and far in turn, since no one length scale suits both a narrow ridge and a broad slope.
    """
    from sklearn.exceptions import ConvergenceWarning
    from skopt.acquisition import gaussian_ei
    from skopt.learning import GaussianProcessRegressor
    from skopt.learning.gaussian_process.kernels import ConstantKernel, Matern

    (low, high), (points, values) = box, known
    rng = np.random.default_rng(0)
    best = points[values.argmax()]
    batches = np.array_split(np.arange(evaluations), min(evaluations, _MOST_FITS)) if evaluations else []
    for batch, radius in zip(batches, cycle(_RADII), strict=False):
        nearest = np.argsort(np.linalg.norm(points - best, axis=1))[:_NEAREST]
        used = np.union1d(nearest, np.argsort(-values)[:_BEST])
        # scikit-optimize minimises.
        loss = (values[used].mean() - values[used]) / (values[used].std() or 1)
        kernel = ConstantKernel(1, (0.1, 100)) * Matern(np.full(len(low), 0.3), (0.003, 10), nu=2.5)
        process = GaussianProcessRegressor(kernel, noise="gaussian" if noisy else None, alpha=1e-6)
        with warnings.catch_warnings():  # a length scale at its bound is only a poor proposal
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "Predicted variances")
            process.fit(points[used], loss)
            believed = process.predict(points[used]) if noisy else loss
            best = points[used[believed.argmin()]]
            # The reach along an axis follows how slowly the objective varies there.
            scales = next(
                v for name, v in process.kernel_.get_params().items() if name.endswith("length_scale")
            )
            reach = radius * np.clip(scales / np.exp(np.log(scales).mean()), 0.3, 3)
            candidates = np.clip(best + reach * rng.standard_normal((_CANDIDATES, len(low))), low, high)
            candidates = np.unique(candidates, axis=0)
            gain = gaussian_ei(candidates, process, believed.min(), xi=0)
        chosen = candidates[np.argsort(-gain)[: len(batch)]]
        # One NaN would break every later fit, so a failure counts as the worst value yet.
        found = np.nan_to_num(objective(chosen), nan=values.min())
        points, values = np.vstack([points, chosen]), np.concatenate([values, found])
        best = best if noisy else points[values.argmax()]
    return np.asarray(best)
