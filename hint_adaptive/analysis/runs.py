"""The runs that one fit takes."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b

import numpy as np
from scipy import sparse

from hint_adaptive.analysis.differences import distinct, groups
from hint_adaptive.study.records import Floats, Ints

_NOISY = 0.01
"""As a share of the values' range, the noise from which a fit is at its most cautious."""


@dataclass(frozen=True, eq=False)
class Runs:
    """Equal when their numbers are, so that a fit never depends on what was asked before."""

    points: Floats
    """Distinct, in the order of their first runs."""
    point: Ints
    values: Floats
    """At most 1 in size."""
    seeds: Ints
    """Zero where the seed does not matter."""
    noise: float

    @property
    def noisiness(self) -> float:
        """From 0 for an exact output to 1."""
        return min(self.noise / _NOISY, 1)

    @cached_property
    def _key(self) -> bytes:
        arrays = self.points, self.point, self.values, self.seeds, np.array(self.noise)
        return blake2b(b"".join(array.tobytes() for array in arrays)).digest()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Runs) and self._key == other._key

    def first(self, count: int) -> "Runs":
        point = self.point[:count]
        return Runs(
            self.points[: point.max() + 1], point, self.values[:count], self.seeds[:count], self.noise
        )

    @cached_property
    def means(self) -> Floats:
        return np.asarray(np.bincount(self.point, self.values) / np.bincount(self.point))

    @cached_property
    def noises(self) -> list[sparse.csr_array]:
        """Among the means, each kind: what repeats leave, a run's own, and a seed's mean and main effects."""
        counts = np.bincount(self.point)
        kinds = [sparse.eye_array(len(counts), format="csr")]
        if counts.max() > 1:
            kinds.append(sparse.diags_array(1 / counts, format="csr"))
        if self.seeds.any():
            seed = distinct(self.seeds[:, None])[1]
            kinds.append(self._sharing(seed))
            levels = (groups(seed, distinct(column[:, None])[1][self.point])[1] for column in self.points.T)
            kinds.append(
                sum(map(self._sharing, levels), sparse.csr_array(kinds[0].shape)) / self.points.shape[1]
            )
        return kinds

    def _sharing(self, group: Ints) -> sparse.csr_array:
        """The covariance of the means, if the runs of each group share one draw."""
        shares = sparse.csr_array((1 / np.bincount(self.point)[self.point], (self.point, group)))
        return shares @ shares.T
