"""How an output behaves when nothing interesting happens: its randomness, its state and its noise floor."""

import math
from dataclasses import dataclass

import numpy as np

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Floats, Ints, Role

LINE_POINTS = 12
"""Two parallel lines of half as many."""
_LINE_ORDER = 3
_NEGLIGIBLE = 1e-6
"""Repeats that differ by less than this share of the output's spread are round-off, as from threaded sums."""


@dataclass(frozen=True)
class Character:
    stochastic: bool | None
    honours_seed: bool | None
    carries_state: bool | None
    scatter: float
    """The standard deviation between repeats of a point."""
    roughness: float
    """That of the deterministic noise, such as a solver's, between very close points."""
    lines: int
    spread: float


def characterise(evidence: Evidence, values: Floats) -> Character:
    finite = values[np.isfinite(values)]
    spread = float(finite.std()) if len(finite) else 0.0
    tolerance = max(_NEGLIGIBLE * spread, 1e-13 * float(np.abs(finite).max(initial=0)))
    points = _repeats(evidence, values)
    same_seed = [
        values[rows[evidence.rows.seed[rows] == seed]]
        for rows in points
        for seed in np.unique(evidence.rows.seed[rows])
    ]
    same_seed = [repeat for repeat in same_seed if len(repeat) > 1]
    stochastic = any(np.ptp(values[rows]) > tolerance for rows in points) if points else None
    unruly = [repeat for repeat in same_seed if np.ptp(repeat) > tolerance]
    roughness = _line_noise(values[evidence.rows.role == Role.LINE])
    return Character(
        stochastic=stochastic,
        honours_seed=not unruly if stochastic and same_seed else None,
        carries_state=any(map(_remembers, unruly)) if same_seed else None,
        scatter=math.sqrt(np.mean([values[rows].var(ddof=1) for rows in points])) if points else 0.0,
        # One line may cross a real jump, so noise is what most lines show.
        roughness=float(np.median(roughness)) if len(roughness) else 0.0,
        lines=len(roughness),
        spread=spread,
    )


def _repeats(evidence: Evidence, values: Floats) -> list[Ints]:
    """The rows with a value, for each point that was repeated on purpose."""
    rows = evidence.rows
    candidates = np.flatnonzero(np.isin(rows.core, rows.core[rows.role == Role.PILOT]) & np.isfinite(values))
    points: dict[tuple[int, bytes], list[int]] = {
        (rows.core[row], rows.mask[row].tobytes()): []
        for row in candidates[rows.role[candidates] == Role.PILOT]
    }
    for row in candidates.tolist():
        points.get((rows.core[row], rows.mask[row].tobytes()), []).append(row)
    return [np.array(group) for group in points.values() if len(group) > 1]


def _remembers(repeat: Floats) -> bool:
    """Whether repeats follow their order, as noise does not: they drift one way, or settle after the first."""
    if len(repeat) < 10:
        return False
    changes = np.diff(repeat[1:])
    # Two workers each drift by themselves, which shows as one drift with a break or two in it.
    drifts = max((changes > 0).sum(), (changes < 0).sum()) >= len(changes) - 2
    return bool(drifts or (not changes.any() and repeat[0] != round(repeat[0])))


def _line_noise(values: Floats) -> Floats:
    """A high difference along a very short line removes the signal and leaves noise (Moré and Wild, 2011).

    Taking it of the gap between two lines also removes the stairs of single parameters, which cancel in H.
    """
    lines = values[: len(values) // LINE_POINTS * LINE_POINTS].reshape(-1, LINE_POINTS)
    first, second = np.split(lines[np.isfinite(lines).all(axis=1)], 2, axis=1)
    differences = np.diff(second - first, _LINE_ORDER) / np.sqrt(2)
    return np.asarray(np.sqrt((differences**2).mean(axis=1) / math.comb(2 * _LINE_ORDER, _LINE_ORDER)))
