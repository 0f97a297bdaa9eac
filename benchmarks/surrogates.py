"""What a user would fit to Sobol points. Each takes points and values, and returns a function of points."""

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

_MOST_TUNED = 600
_MOST_TERMS = 500


def _correlation(squares, matern):
    """The kernel at squared distances, and minus twice its derivative by them."""
    if not matern:
        return (np.exp(-squares / 2),) * 2
    r = np.sqrt(5 * squares)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay


def _deviance(logs, x, y, matern):
    scaled, nugget = x / np.exp(logs[:-1]), np.exp(logs[-1])
    kernel, slope = _correlation(cdist(scaled, scaled, "sqeuclidean"), matern)
    root = linalg.cholesky(kernel + nugget * np.eye(len(x)), lower=True)
    inverse = np.tril(linalg.lapack.dpotri(root, lower=1)[0])
    inverse += np.tril(inverse, -1).T
    dual = inverse @ y
    weights = inverse - np.outer(dual, dual) * len(y) / (y @ dual)
    slope = slope * weights
    gradient = 2 * (slope.sum(axis=1) @ scaled**2 - (scaled * (slope @ scaled)).sum(axis=0))
    value = len(y) * np.log(y @ dual) + 2 * np.log(root.diagonal()).sum()
    return value, np.append(gradient, nugget * weights.trace())


class Process:
    """A Gaussian process with a length for each axis: squared-exponential or Matérn 5/2, by likelihood."""

    def __init__(self, x, y):
        self.mean, y = y.mean(), y - y.mean()
        bounds = [np.log([0.02, 200])] * x.shape[1] + [np.log([1e-10, 10])]
        tuned = x[:_MOST_TUNED], y[:_MOST_TUNED] / y.std()
        trials = [
            (
                optimize.minimize(
                    _deviance,
                    np.log([*[length] * x.shape[1], 1e-3]),
                    (*tuned, matern),
                    jac=True,
                    bounds=bounds,
                    options={"maxfun": 60, "ftol": 1e-6},
                ),
                matern,
            )
            for matern, length in ((False, 0.5), (False, 2), (True, 1))
        ]
        best, self.matern = min(trials, key=lambda trial: trial[0].fun)
        self.lengths = np.exp(best.x[:-1])
        self.points = x / self.lengths
        self.dual = linalg.solve(self._kernel(x) + np.exp(best.x[-1]) * np.eye(len(x)), y, assume_a="sym")

    def _kernel(self, x):
        return _correlation(cdist(x / self.lengths, self.points, "sqeuclidean"), self.matern)[0]

    def __call__(self, x):
        parts = np.array_split(x, 1 + len(x) // 100)
        return self.mean + np.concatenate([self._kernel(part) @ self.dual for part in parts])


class Chaos:
    """OpenTURNS's sparse polynomial chaos: LARS on a hyperbolic basis, whose degree rises while that helps."""

    def __init__(self, x, y):
        import openturns as ot

        ot.TBB.Disable()
        size, best, misses = x.shape[1], np.inf, 0
        inputs = ot.JointDistribution([ot.Uniform(0, 1)] * size)
        order = ot.HyperbolicAnisotropicEnumerateFunction(size, 0.75)
        basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * size, order)
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        for terms in (size * (size + 5) // 2 + 1) * 3 ** np.arange(5):
            terms = int(min(terms, _MOST_TERMS))
            fit = ot.FunctionalChaosAlgorithm(
                x, y[:, None], inputs, ot.FixedStrategy(basis, terms), ot.LeastSquaresStrategy(selection)
            )
            fit.run()
            error = min(fit.getResult().getErrorHistory())
            if error < best:
                best, result = error, fit.getResult()
            else:
                misses += 1
            if misses == 2 or terms == _MOST_TERMS or best < 1e-12:
                break
        self.degrees = np.array([order(k) for k in result.getIndices()])
        self.weights = np.array(result.getCoefficients())[:, 0] * np.sqrt(2 * self.degrees + 1).prod(axis=1)

    def __call__(self, x):
        terms = np.ones((len(self.degrees), len(x)))
        for column, degrees in zip(x.T, self.degrees.T, strict=True):
            table = np.polynomial.legendre.legvander(2 * column - 1, degrees.max()).T
            terms[degrees > 0] *= table[degrees[degrees > 0]]
        return self.weights @ terms
