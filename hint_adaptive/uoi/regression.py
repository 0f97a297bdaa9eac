"""Sparse regression: intersect lasso supports over subsamples, then take the median of the best refits."""

import math
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted, validate_data

from hint_adaptive.errors import SpecError
from hint_adaptive.uoi.likelihoods import Gaussian, Poisson
from hint_adaptive.uoi.resampling import Array, Indices, Resampler, Seed, check_counts

Likelihood = Gaussian | Poisson

_FEW_TERMS = 50


class _SparseRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self, *, n_resamples: int = 24, n_penalties: int = 48, subsample: float = 0.9, random_state: Seed = 0
    ) -> None:
        self.n_resamples = n_resamples
        self.n_penalties = n_penalties
        self.subsample = subsample
        self.random_state = random_state

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        check_counts(n_resamples=self.n_resamples, n_penalties=self.n_penalties)
        x, response = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return x, response.astype(float)

    def _fit_terms(self, family: type[Likelihood], x: Array, y: Array, groups: ArrayLike | None) -> None:
        resampler, scaler = Resampler(len(y), groups, self.random_state), StandardScaler().fit(x)
        design = np.column_stack([np.ones(len(y)), scaler.transform(x)])
        whole = family(design, y)
        supports = self._stable_supports(whole, resampler)
        duplication = _duplication(whole, supports, resampler)
        coefs = np.zeros((self.n_resamples, design.shape[1]))
        for coef in coefs:
            rows = resampler.subsample(self.subsample)
            part = family(design[rows], y[rows])
            columns = _best_support(part, supports, duplication)
            coef[columns] = part.fit(columns)[0]
        self.stability_: Array = np.mean(coefs[:, 1:] != 0, axis=0)
        self.coef_: Array = (
            np.where(self.stability_ > 0.5, np.median(coefs[:, 1:], axis=0), 0) / scaler.scale_
        )
        self.support_ = self.coef_ != 0

    def _stable_supports(self, whole: Likelihood, resampler: Resampler) -> list[Indices]:
        """For each penalty, the design's columns that the lasso keeps in every subsample; smallest first."""
        response, weights = whole.as_least_squares()
        data = np.column_stack([whole.design[:, 1:], response])

        def centred(rows: Indices | slice) -> tuple[Array, Array]:
            part = data[rows] - np.average(data[rows], axis=0, weights=weights[rows])
            part *= np.sqrt(weights[rows, None])
            return np.asfortranarray(part[:, :-1]), part[:, -1].copy()

        x, y = centred(slice(None))
        penalties = max(np.abs(y @ x).max() / len(y), 1e-12) * np.geomspace(1, 1e-3, self.n_penalties)
        kept = np.ones((data.shape[1], self.n_penalties), dtype=bool)
        with warnings.catch_warnings():  # a path only proposes supports, which are then fitted exactly
            warnings.simplefilter("ignore", ConvergenceWarning)
            for _ in range(self.n_resamples):
                x, y = centred(resampler.subsample(self.subsample))
                gram = {"precompute": x.T @ x, "Xy": y @ x}
                kept[1:] &= lasso_path(x, y, alphas=penalties, check_input=False, **gram)[1] != 0
        supports = [np.array([0]), *(np.flatnonzero(mask) for mask in np.unique(kept.T, axis=0))]
        # Among nearly collinear terms, the path can end before it has reached one that an exact fit needs.
        if not kept.all(axis=0).any() and len(kept) <= _FEW_TERMS:
            supports.append(np.arange(len(kept)))
        return sorted(supports, key=len)

    def _linear_predictor(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return np.asarray(
            validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ + self.intercept_
        )


def _best_support(data: Likelihood, supports: list[Indices], duplication: float) -> Indices:
    """The best by extended BIC, less any term that only came along on the lasso's path.

    Plain BIC admits about one term in a hundred from pure noise; the extension charges for the search.
    """
    rows, terms = len(data.y), len(data.design.T) - 1
    independent: float = max(rows / duplication, 2)

    def loss(columns: Indices) -> float:
        deviance: float = data.fit(columns)[1]
        dispersion = max(deviance / rows, data.least_dispersion)
        return (max(deviance, 0) / dispersion + rows * math.log(dispersion)) / duplication

    def cost(size: int) -> float:
        # The number of ways to choose falls again past half the terms; the charge must not.
        return size * math.log(independent) + 2 * math.log(math.comb(terms, min(size, terms // 2)))

    def improved(
        candidates: Iterable[Indices], best: Indices, score: float, bound: float
    ) -> tuple[Indices, float]:
        for columns in candidates:
            charge = cost(len(columns) - 1)
            if bound + charge < score and (reached := loss(columns) + charge) < score:
                best, score = columns, reached
        return best, score

    # Near one term a row any support fits perfectly. No support fits better than the union of them all.
    supports = [columns for columns in supports if len(columns) - 1 <= independent / 2]
    best, score = improved(supports, supports[0], math.inf, loss(np.unique(np.concatenate(supports))))
    while True:
        smaller, score = improved((np.delete(best, k) for k in range(1, len(best))), best, score, -math.inf)
        if smaller is best:
            return best
        best = smaller


def _duplication(whole: Likelihood, supports: list[Indices], resampler: Resampler) -> float:
    """How many rows carry one row's worth of evidence, judged by how residuals agree within groups."""
    group_size = float(np.mean(np.bincount(resampler.group_of)[resampler.group_of]))
    if group_size == 1:
        return 1.0
    residuals = whole.residuals(_best_support(whole, supports, group_size))
    shared = float(np.sum(np.bincount(resampler.group_of, residuals) ** 2))
    return float(np.clip(shared / max(float(residuals @ residuals), 1e-300), 1, group_size))


class UoILasso(_SparseRegressor):
    """Sparse linear regression with few false terms and unshrunk coefficients.

    After `fit`: `coef_` and `intercept_`, in the data's units; `support_`, a mask of the selected terms;
    `stability_`, the share of subsamples whose best model holds each term.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same label in `groups` are resampled together."""
        x, y = self._validated(X, y)
        scaler = StandardScaler()
        self._fit_terms(Gaussian, x, scaler.fit_transform(y[:, None])[:, 0], groups)
        self.coef_ = self.coef_ * scaler.scale_
        self.intercept_ = float(np.mean(y - x @ self.coef_))
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._linear_predictor(X)


class UoIPoisson(_SparseRegressor):
    """Sparse regression of counts: the mean is exp(`intercept_` + X @ `coef_`). Attributes as `UoILasso`."""

    def __init__(
        self, *, n_resamples: int = 24, n_penalties: int = 48, subsample: float = 0.8, random_state: Seed = 0
    ) -> None:
        super().__init__(
            n_resamples=n_resamples, n_penalties=n_penalties, subsample=subsample, random_state=random_state
        )

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same label in `groups` are resampled together."""
        x, y = self._validated(X, y)
        if y.min() < 0:
            raise SpecError(f"UoIPoisson needs counts of at least 0, but y holds {y.min()}.")
        self._fit_terms(Poisson, x, y, groups)
        self.intercept_ = float(np.log(max(y.sum(), 1e-300)) - logsumexp(x @ self.coef_))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The expected count."""
        return np.exp(self._linear_predictor(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
