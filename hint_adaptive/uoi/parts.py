"""Non-negative parts of a trace that recur across bootstraps."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.cluster import DBSCAN
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from hint_adaptive.uoi.resampling import Array, Resampler, Seed, check_counts

BINS = 256  # longer traces are factorised in this many bins, and their parts then drawn in full
NEIGHBOURS = 0.02  # the cosine distance within which two bases are one part
TIE = 0.003  # ranks whose disagreements differ by less agree equally well


class UoINMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Finds up to `max_rank` non-negative parts of the traces' rise above their pointwise minimum.

    After `fit`, `components_` has one part of unit length a row, ordered by the time of its peak, and
    none if no column varies. `transform(X)` is `X @ projection_`: linear, so it invents no interaction.
    """

    def __init__(self, *, max_rank: int = 4, n_resamples: int = 12, random_state: Seed = 0) -> None:
        self.max_rank = max_rank
        self.n_resamples = n_resamples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, groups: ArrayLike | None = None) -> Self:
        """Rows with the same label in `groups` are resampled together."""
        check_counts(max_rank=self.max_rank, n_resamples=self.n_resamples)
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        resampler, rise = Resampler(len(x), groups, self.random_state), x - x.min(axis=0)
        parts = np.empty((0, x.shape[1]))
        if rise.max() > 1e-13 * np.abs(x).max():
            parts = self._stable_parts(rise / rise.max(), resampler)
        self.components_ = parts[np.argsort(parts.argmax(axis=1))]
        self.projection_ = np.linalg.pinv(self.components_)
        self.n_components_ = self._n_features_out = len(parts)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Least-squares scores of the parts, which may be negative."""
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float64, reset=False) @ self.projection_)

    def _stable_parts(self, x: Array, resampler: Resampler) -> Array:
        binned = np.add.reduceat(x, np.arange(0, x.shape[1], -(-x.shape[1] // BINS)), axis=1)
        # Noise lifts every trace off the minimum. That lift is stable but no part, so the rank stops at
        # the directions of variation that stand out: noise alone stays under 3 times their median size.
        sizes = np.linalg.svdvals(binned - binned.mean(axis=0))
        noise = np.median(sizes) if len(sizes) > 2 * self.max_rank else 0.0
        found = []
        for rank in range(2, np.count_nonzero(sizes[: self.max_rank] > max(3 * noise, 1e-6 * sizes[0])) + 1):
            bases = np.vstack([_bases(x, binned, rank, resampler) for _ in range(self.n_resamples)])
            clusters = DBSCAN(NEIGHBOURS, min_samples=self.n_resamples // 2 + 1, metric="cosine")
            labels = clusters.fit_predict(bases)
            if labels.max() + 1 == rank:
                parts = normalize([bases[labels == label].mean(axis=0) for label in range(rank)])
                found.append((1 - np.mean(np.max(bases @ parts.T, axis=1)), parts))
        if not found:  # a single part always agrees with itself, so it is the last resort
            return np.asarray(normalize(x.mean(axis=0, keepdims=True)))
        least = min(disagreement for disagreement, _ in found)
        return np.asarray([parts for disagreement, parts in found if disagreement <= least + TIE][-1])


def _bases(x: Array, binned: Array, rank: int, resampler: Resampler) -> Array:
    """The unit-length parts of one bootstrap."""
    rows = resampler.bootstrap()
    if len(rows) < rank or not binned[rows].any():
        return np.zeros((rank, x.shape[1]))
    with warnings.catch_warnings():  # a fit that has not settled disagrees with the others, and loses
        warnings.simplefilter("ignore", ConvergenceWarning)
        scores = NMF(rank, init="nndsvdar", random_state=resampler.random).fit_transform(binned[rows])
    return np.asarray(normalize(np.maximum(np.linalg.pinv(scores) @ x[rows], 0)))
