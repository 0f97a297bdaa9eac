"""Where in the box something happens."""

import re
from collections import defaultdict

import numpy as np

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Failure, Floats, Ints
from hint_adaptive.study.results import Bounds, FailureGroup, in_words
from hint_adaptive.study.space import Space

_CHANCE = 0.002
_MOST_GROUPS = 10
_MOST_CORES = 5000


def confining(space: Space, points: Floats, hit: Bools) -> Bounds:
    """The parameters over whose range the hits keep to a part, by more than chance, and those parts."""
    if hit.sum() < 4:
        return {}
    low, high = points[hit].min(axis=0), points[hit].max(axis=0)
    inside = ((points >= low) & (points <= high)).mean(axis=0)
    count = hit.sum()
    narrow = (inside < 0.85) & (count * inside ** (count - 1) < _CHANCE / space.size)
    return {space.names[k]: space.bounds(k, low[k], high[k]) for k in np.flatnonzero(narrow).tolist()}


def failure_groups(evidence: Evidence) -> list[FailureGroup]:
    """Failures by cause, the commonest first. Messages that differ only in their numbers are one cause."""
    causes: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    wording: dict[str, str] = {}
    for failure in evidence.failures:
        if failure.message not in wording:
            wording[failure.message] = re.sub(r"[-+]?\d[\d.e+-]*", "#", failure.message)[:60]
        causes[failure.kind, wording[failure.message]].append(failure)
    common = sorted(causes.values(), key=lambda failures: (-len(failures), min(failures)))
    return [_group(evidence, sorted(failures)) for failures in common[:_MOST_GROUPS]]


def _one_per_core(evidence: Evidence, rows: Ints) -> Ints:
    """Rows of one core lie close together, so they are one observation."""
    rows = rows[np.unique(evidence.rows.core[rows], return_index=True)[1]]
    return rows[:: 1 + len(rows) // _MOST_CORES]


def _group(evidence: Evidence, failures: list[Failure]) -> FailureGroup:
    runs = np.array([failure.run for failure in failures])
    bounds, where = locate(evidence, runs, evidence.ran)
    return FailureGroup(
        kind=failures[0].kind,
        count=len(failures),
        message=failures[0].message,
        point=evidence.space.point(evidence.points(runs[:1] // evidence.study.copies)[0]),
        bounds=bounds,
        where=where,
    )


def locate(evidence: Evidence, runs: Ints, among: Bools) -> tuple[Bounds, str]:
    """What sets some runs apart from the others of `among`: as bounds, and in words."""
    space, rows = evidence.space, runs // evidence.study.copies
    others = np.asarray(among.reshape(-1, evidence.study.copies).all(axis=1))
    others[rows] = False
    found, rest = (evidence.points(_one_per_core(evidence, r)) for r in (rows, np.flatnonzero(others)))
    points, hit = np.vstack([found, rest]), np.arange(len(found) + len(rest)) < len(found)
    every = evidence.points(rows[:: 1 + len(rows) // 100_000])
    bounds = {
        name: space.bounds(k, every[:, k].min(), every[:, k].max())
        for name in confining(space, points, hit)
        for k in [space.index(name)]
    }
    where = _comparison(space, points, hit) or in_words(
        bounds, {axis.name: axis.parameter for axis in space.axes}
    )
    if not len(rest) and len(found) >= 8:
        where = "everywhere"
    return bounds, where or ("too few to place" if len(found) < 8 else "in no one part of the box")


def _comparison(space: Space, points: Floats, hit: Bools) -> str | None:
    """A rule such as `a > b` that parts the hits from the rest, which no box could."""
    if min(hit.sum(), (~hit).sum()) < 20:
        return None
    numbers = np.column_stack([axis.numbers(points[:, k]) for k, axis in enumerate(space.axes)])
    for k, name in enumerate(space.names):
        above = numbers[:, [k]] > numbers
        for other in np.flatnonzero(above[hit].all(axis=0) & (above[~hit].mean(axis=0) < 0.02)):
            return f"{name} > {space.names[other]}"
    return None
