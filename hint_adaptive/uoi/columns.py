"""Column subset selection: the few time points from which the rest of a trace follows."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted, validate_data

from hint_adaptive.uoi.resampling import Array, Resampler, Seed, check_counts


class UoICSS(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Selects up to `max_rank` columns that have high leverage in every subsample.

    After `fit`, `columns_` holds their indices in increasing order; it is empty if no column varies.
    """

    def __init__(
        self, *, max_rank: int = 4, n_resamples: int = 24, subsample: float = 0.9, random_state: Seed = 0
    ) -> None:
        self.max_rank = max_rank
        self.n_resamples = n_resamples
        self.subsample = subsample
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, groups: ArrayLike | None = None) -> Self:
        """Rows with the same label in `groups` are resampled together."""
        check_counts(max_rank=self.max_rank, n_resamples=self.n_resamples)
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        resampler = Resampler(len(x), groups, self.random_state)
        # One decomposition, with room to spare, makes each subsample's own a small problem.
        left, sizes, right = randomized_svd(
            x - x.mean(axis=0), 2 * self.max_rank + 10, random_state=resampler.random
        )
        ranks = min(self.max_rank, np.sum(sizes > max(1e-6 * sizes[0], 1e-13 * np.linalg.norm(x))))
        scores = [(left * sizes)[resampler.subsample(self.subsample)] for _ in range(self.n_resamples)]
        axes = [np.linalg.eigh((part - part.mean(axis=0)).T @ part)[1].T[::-1] for part in scores]
        bases = np.array([rotation[:ranks] @ right for rotation in axes])
        united = {column for rank in range(ranks) for column in _shared_pivots(bases[:, : rank + 1])}
        # Different ranks choose near neighbours on a smooth trace; one of them is enough.
        candidates = np.array(sorted(united), dtype=np.intp)
        self.columns_ = np.sort(candidates[_shared_pivots(right[None, :ranks, candidates])])
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.columns_)


def _shared_pivots(bases: Array) -> list[int]:
    """Pivoted QR of every subsample's basis, (subsample, rank, column), while all accept the same pivot."""
    pivots: list[int] = []
    for _ in range(min(bases.shape[1:])):
        leverage = np.sum(bases**2, axis=1)
        at_worst = np.min(leverage / np.maximum(leverage.max(axis=1, keepdims=True), 1e-12), axis=0)
        if at_worst.max() < 0.5:
            break
        pivots.append(int(at_worst.argmax()))
        taken = bases[:, :, pivots[-1], None] / np.sqrt(leverage[:, pivots[-1], None, None])
        bases = bases - taken * np.sum(taken * bases, axis=1, keepdims=True)
    return pivots
