"""What we compare against. Each takes a problem, a budget and a seed, and returns the problem's score."""

import warnings

import numpy as np
from scipy import interpolate, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from benchmarks.problems import CENTRES
from hint_adaptive.analysis.subspace import sobol

STEP = 0.01
GRID = np.stack(np.meshgrid(CENTRES, CENTRES, indexing="ij"), axis=-1)
_HIDDEN_SAMPLES = 12


def published(problem, budget, seed):
    """The published estimator at its best: unclipped |H|, under linear and under nearest interpolation."""
    size, pairs = problem.size, np.array(problem.pairs)
    count = budget // problem.stencil
    if count < 4:
        return {}
    cores = np.random.default_rng([3, seed]).random((count, size)) * (1 - STEP)
    steps = np.eye(size) * STEP
    offsets = np.vstack([np.zeros(size), steps, steps[pairs].sum(axis=1)])
    y = problem.function((cores[:, None] + offsets).reshape(-1, size)).reshape(count, -1)
    magnitudes = np.abs(y[:, :1] - y[:, 1 + pairs].sum(axis=2) + y[:, 1 + size :]) / STEP**2

    def maps(method):
        return np.array(
            [
                interpolate.griddata(cores[:, pair] + STEP / 2, magnitude, GRID, method, fill_value=0)
                if magnitude.max() > 1e-8
                else np.zeros(GRID.shape[:2])
                for pair, magnitude in zip(pairs[: problem.scored_pairs], magnitudes.T, strict=False)
            ]
        )

    return {method: problem.score(maps(method)) for method in ("linear", "nearest")}


def _hidden(size):
    return stats.qmc.LatinHypercube(size, scramble=False, rng=0).random(_HIDDEN_SAMPLES if size > 2 else 1)


def _process_maps(x, y, pairs):
    """A Gaussian process with one length scale for each parameter, differenced on the grid."""
    size = x.shape[1]
    kernel = kernels.ConstantKernel() * kernels.RBF(np.full(size, 0.3), (0.01, 100)) + kernels.WhiteKernel(
        1e-3, (1e-9, 1)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Tuning on all the points would take minutes in 30 dimensions.
        tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(x[: 4200 // size], y[: 4200 // size])
    process = GaussianProcessRegressor(tuned.kernel_, normalize_y=True, optimizer=None).fit(x, y)
    scales = tuned.kernel_.k1.k2.length_scale
    slopes = np.diff(np.exp(-0.5 * ((np.linspace(0, 1, 101)[:, None, None] - x) / scales) ** 2), axis=0)
    distances = ((_hidden(size)[:, None] - x) / scales) ** 2
    maps = []
    for i, j in pairs:
        weights = process.alpha_ * np.exp(
            -0.5 * (distances.sum(axis=2) - distances[..., i] - distances[..., j])
        )
        maps.append(np.mean([np.abs((slopes[..., i] * w) @ slopes[..., j].T) for w in weights], axis=0))
    return np.array(maps)


def _radial_maps(x, y, pairs, kernel):
    fit = interpolate.RBFInterpolator(x, y, kernel=kernel)
    nodes = np.linspace(0, 1, 101)
    maps = np.zeros((len(pairs), 100, 100))
    for total, (i, j) in zip(maps, pairs, strict=True):
        for hidden in _hidden(x.shape[1]):
            grid = np.tile(hidden, (101, 101, 1))
            grid[..., i], grid[..., j] = nodes[:, None], nodes
            total += np.abs(np.diff(np.diff(fit(grid.reshape(101**2, -1)).reshape(101, 101), axis=0), axis=1))
    return maps


def static_surrogate(problem, budget, seed):
    """A Gaussian process, and radial basis functions, on Sobol points."""
    x = sobol(problem.size, budget, seed)
    y = problem.function(x)
    pairs = problem.pairs[: problem.scored_pairs]
    scores = {"Gaussian process": problem.score(_process_maps(x, y, pairs))}
    # Radial maps cost a second a pair, and in ten dimensions or more they show nothing.
    if len(pairs) <= 10:
        scores["radial basis"] = problem.score(_radial_maps(x, y, pairs, "cubic"))
    return scores


def sobol_indices(problem, budget, seed):
    """SALib's second-order indices."""
    from SALib.analyze import sobol as analysis
    from SALib.sample import sobol as sampling

    space = {"num_vars": problem.size, "names": problem.names, "bounds": [[0, 1]] * problem.size}
    if (count := budget // (2 * problem.size + 2)) < 2:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        y = problem.function(sampling.sample(space, count, seed=seed))
        indices = analysis.analyze(space, y, num_resamples=2, seed=seed)["S2"]
    return {"S2": problem.score(np.nan_to_num(indices[np.triu_indices(problem.size, 1)]))}


def fast(problem, budget, seed):
    """interpret's FAST, on what an additive fit leaves over."""
    from interpret.utils import measure_interactions
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import SplineTransformer

    x = sobol(problem.size, budget, seed)
    y, splines = problem.function(x), SplineTransformer().fit_transform(x)
    additive = RidgeCV(np.logspace(-4, 2, 7)).fit(splines, y).predict(splines)
    strengths = dict(measure_interactions(x, y, init_score=additive))
    return {"FAST": problem.score(np.array([strengths.get(pair, 0) for pair in problem.pairs]))}
