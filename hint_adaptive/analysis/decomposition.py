"""The variance of a known function, split among its parameters."""

from abc import ABC, abstractmethod

from hint_adaptive.analysis.indices import Index
from hint_adaptive.study.records import Bools, Floats, Ints

MOST_TRIPLES = 20
SMALLEST_TRIPLE = 1e-4


class Decomposition(ABC):
    """A set of parameters is a mask over the axes. Each method gives a whole share, then its own part."""

    mean: float
    variance: float
    dependent: bool

    @property
    @abstractmethod
    def parameters(self) -> tuple[Index, Index]:
        """Total and first-order indices."""

    @property
    @abstractmethod
    def pairs(self) -> tuple[Index, Index]:
        """Shares and second-order indices."""

    @abstractmethod
    def groups(self, sets: Bools) -> tuple[Index, Index]:
        """Total and first-order indices of the (groups, axes)."""

    @abstractmethod
    def group_pairs(self, sets: Bools, pairs: Ints) -> tuple[Index, Index]:
        """Shares and second-order indices of the (pairs, 2) among the sets."""

    @abstractmethod
    def triples(self) -> tuple[Ints, Index]:
        """The axes of triples among which the largest are, and their shares."""

    @abstractmethod
    def means(self, axes: Ints, places: Floats) -> Index:
        """The function's mean at each of the (places, axes), over the other parameters. The places are a full grid."""
