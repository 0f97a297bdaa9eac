"""How an output behaves when nothing interesting happens: its randomness, its state and its noise floor."""

import math
from dataclasses import dataclass

import numpy as np

from hint_adaptive.store.evidence import UNIFORM_ROLES, Evidence
from hint_adaptive.study.records import Bools, Floats, Ints, Role

LINE_POINTS = 4
"""Enough for one third difference."""
_FEWEST_LEVELS = 8
_FAR = 50
EVEN_ROLES = (*UNIFORM_ROLES, Role.SCREEN, Role.PILOT)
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

    @property
    def noise(self) -> float:
        """The standard deviation of every kind together."""
        return max(self.scatter, self.roughness)


def rms(values: Floats) -> float:
    """The root mean square, at any scale that floats can hold; 0 of nothing."""
    largest = float(np.abs(values).max(initial=0))
    return largest * math.sqrt(np.mean((values / largest) ** 2)) if largest else 0.0


def sentinels(values: Floats) -> Bools:
    """Which values are one number that recurs far from all the others, as a penalty or an error code does."""
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    usual = levels[counts < max(counts.max(initial=0), 2)]
    if len(usual) < _FEWEST_LEVELS:
        return np.zeros(len(values), bool)
    return np.asarray(
        (values == levels[counts.argmax()]) & (np.abs(values - usual[0]) > _FAR * np.ptp(usual))
    )


def _spread(evidence: Evidence, values: Floats) -> float:
    """The standard deviation, unless a few extreme values make it up."""
    even = np.isin(evidence.rows.role, EVEN_ROLES) & np.isfinite(values)
    values = values[even if even.sum() >= _FEWEST_LEVELS and np.ptp(values[even]) else np.isfinite(values)]
    values = values[:: 1 + len(values) // 5000]
    if not len(values := values[~sentinels(values)]):
        return 0.0
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return min(rms(values - middle - (values - middle).mean()), 2 * float(high - low) or np.inf)


def characterise(evidence: Evidence, values: Floats) -> Character:
    spread = _spread(evidence, values)
    points = _repeats(evidence, values)

    def differ(repeat: Floats) -> bool:
        return bool(np.ptp(repeat) > max(_NEGLIGIBLE * spread, 1e-13 * np.abs(repeat).max()))

    same_seed = [
        values[rows[evidence.rows.seed[rows] == seed]]
        for rows in points
        for seed in np.unique(evidence.rows.seed[rows])
    ]
    same_seed = [repeat for repeat in same_seed if len(repeat) > 1]
    stochastic = any(differ(values[rows]) for rows in points) if points else None
    unruly = [repeat for repeat in same_seed if differ(repeat)]
    roughness = _line_noise(evidence, values)
    departures = [(values[rows] - values[rows].mean()) / math.sqrt(1 - 1 / len(rows)) for rows in points]
    return Character(
        stochastic=stochastic,
        honours_seed=not unruly if stochastic and same_seed else None,
        carries_state=any(map(_remembers, unruly)) if same_seed or stochastic is False else None,
        scatter=rms(np.concatenate(departures)) if points else 0.0,
        # One line may cross a real jump, so noise is what most lines show. A normal's SD is 1.5 medians.
        roughness=1.5 * float(np.median(roughness)) if len(roughness) else 0.0,
        lines=len(roughness),
        spread=spread,
    )


def _repeats(evidence: Evidence, values: Floats) -> list[Ints]:
    """The rows with a value, for each point that was repeated on purpose."""
    rows = evidence.rows
    repeated = np.isin(rows.role, (Role.PILOT, Role.PROBE))
    candidates = np.flatnonzero(np.isin(rows.core, rows.core[repeated]) & np.isfinite(values))
    points: dict[tuple[int, bytes], list[int]] = {
        (rows.core[row], rows.mask[row].tobytes()): [] for row in candidates[repeated[candidates]]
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


def _line_noise(evidence: Evidence, values: Floats) -> Floats:
    """A third difference along a very short line removes the signal and leaves noise (Moré and Wild, 2011)."""
    rows = np.flatnonzero(np.isin(evidence.rows.role, (Role.PILOT, Role.LINE)))
    moves = np.diff(evidence.points(rows), axis=0)
    straight = (np.abs(np.diff(moves, axis=0)).max(axis=1) < 1e-12) & moves[1:].any(axis=1)
    differences = np.diff(values[rows], 3)[straight[1:] & straight[:-1]]
    return np.asarray(np.abs(differences[np.isfinite(differences)]) / math.sqrt(math.comb(6, 3)))
