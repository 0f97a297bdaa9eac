"""How coarsely numbers were written: as counts, with few digits, or as float32."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hint_adaptive.study.records import Bools, Floats

_FEWEST_LEVELS = 8
"""An output with fewer distinct values is a switch, whose jumps are its signal."""


def _decade(numbers: Floats) -> Floats:
    return np.asarray(10.0 ** np.floor(np.log10(np.maximum(np.abs(numbers), 1e-290))))


def _multiples(numbers: Floats, gap: Floats | float, slack: float = 1e-4) -> Bools:
    """By row; NaN passes."""
    return np.asarray(~(np.abs(numbers / gap - np.rint(numbers / gap)) > slack).any(axis=-1))


def _graded(levels: Floats, gap: Floats | float) -> bool:
    """Levels that all crowd round one or two multiples show nothing of a lattice."""
    return bool(_multiples(levels, gap)) and len(np.unique(np.rint(levels / gap) * gap)) >= _FEWEST_LEVELS


def _single(numbers: Floats) -> Bools:
    with np.errstate(over="ignore"):
        return np.asarray(((numbers.astype(np.float32) == numbers) | np.isnan(numbers)).all(axis=-1))


@dataclass(frozen=True)
class Rounding:
    """Each field is 0 if the numbers show no sign of it."""

    single: float = 0
    """The typical size of numbers that are float32."""
    lattice: float = 0
    origin: float = 0
    last_digit: float = 0
    """What the last significant digit is worth, as a share of the first."""

    @classmethod
    def of(cls, values: Floats, whole_is_exact: bool = False) -> Self:
        finite = values[np.isfinite(values)]
        levels = np.unique(finite[:: max(1, len(finite) // 2000)])
        if len(levels) < _FEWEST_LEVELS or (whole_is_exact and (levels == np.rint(levels)).all()):
            return cls()
        decades, shares = _decade(levels), 10.0 ** -np.arange(10)
        lattices = [
            gap for gap in (np.diff(levels).min(), *decades.max() * shares) if np.ptp(levels) < 1e10 * gap
        ]
        return cls(
            single=float(np.median(np.abs(levels))) if _single(levels) else 0,
            lattice=max((gap for gap in lattices if _graded(levels - levels[0], gap)), default=0),
            origin=levels[0],
            last_digit=next((share for share in shares if _graded(levels, decades * share)), 0),
        )

    def gaps(self, values: Floats, relative: bool = False) -> Floats:
        """The distance to the next number that could have been written. A row that is finer has none.

        A small float32 may be a sum of typical ones, and as coarse; if `relative`, it is a product.
        """
        gaps = np.zeros(values.shape)
        if self.single:
            near = 2.0**-22 * np.fmax(np.abs(values), 2.0**-126 if relative else self.single)
            gaps = np.where(_single(values)[..., None], near, 0)
        if self.lattice:
            fits = _multiples(values - self.origin, self.lattice, 1e-2)
            gaps = np.maximum(gaps, self.lattice * fits[..., None])
        if self.last_digit:
            digit = _decade(values) * self.last_digit
            gaps = np.fmax(gaps, digit * _multiples(values, digit, 1e-2)[..., None])
        return gaps
