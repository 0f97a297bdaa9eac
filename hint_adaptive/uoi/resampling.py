"""Resampling by group, and the argument checks that the estimators share."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from hint_adaptive.errors import SpecError

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Seed = int | np.random.RandomState | None


def check_counts(**counts: object) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise SpecError(f"{name} must be a whole number of at least 1, not {count!r}.")


class Resampler:
    """Draws rows so that a group is in or out as a whole. Without groups, each row is its own."""

    def __init__(self, rows: int, groups: ArrayLike | None, seed: Seed) -> None:
        labels = np.arange(rows) if groups is None else np.asarray(groups)
        if labels.shape != (rows,):
            raise SpecError(f"groups must hold one label for each of {rows} rows, not shape {labels.shape}.")
        self.group_of: Indices = np.unique(labels, return_inverse=True)[1]
        self.groups = int(self.group_of.max()) + 1
        if self.groups < 2:
            raise SpecError("Resampling needs at least 2 groups, but every row has the same label.")
        self.random: np.random.RandomState = check_random_state(seed)

    def subsample(self, share: float) -> Indices:
        """The rows of a share of the groups; at least one group is in, and one out."""
        if not isinstance(share, Real) or not 0 < share < 1:
            raise SpecError(f"subsample must be a number between 0 and 1, not {share!r}.")
        kept = np.clip(round(share * self.groups), 1, self.groups - 1)
        return np.flatnonzero((self.random.permutation(self.groups) < kept)[self.group_of])

    def bootstrap(self) -> Indices:
        """The rows of groups drawn with replacement."""
        draws = np.bincount(self.random.randint(self.groups, size=self.groups), minlength=self.groups)
        return np.repeat(np.arange(len(self.group_of)), draws[self.group_of])
