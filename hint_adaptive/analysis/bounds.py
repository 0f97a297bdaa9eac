"""Where in the box something happens."""

import re
from collections import defaultdict

import numpy as np
from scipy.special import betaln

from hint_adaptive.store.evidence import Evidence
from hint_adaptive.study.records import Bools, Failure, Floats, Ints
from hint_adaptive.study.results import Bounds, FailureGroup, in_words
from hint_adaptive.study.space import Space

_CHANCE = 0.002
_MOST_GROUPS = 10
_MOST_CORES = 5000
_FEWEST_CORES = 8
_MOST_ROWS = 100_000


def confining(space: Space, points: Floats, hit: Bools) -> Bounds:
    """The parameters over whose range the hits keep to a part, by more than chance, and those parts."""
    if hit.sum() < 4:
        return {}
    low, high = points[hit].min(axis=0), points[hit].max(axis=0)
    total, count, inside = len(hit), hit.sum(), ((points >= low) & (points <= high)).sum(axis=0)
    # The chance that so many of the points, drawn at random, lie within as few consecutive ranks.
    chance = np.exp(betaln(total - count + 1, count) - betaln(inside - count + 1, count))
    chance *= 1 + (total - inside) * count / inside
    # Where most points are hits, a wide part still tells, if it leaves out most of the others.
    telling = (inside < 0.85 * total) | (inside - count < (total - count) / 2)
    narrow = telling & (chance < _CHANCE / space.size)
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
    others = np.flatnonzero(among.reshape(-1, evidence.study.copies).all(axis=1))
    others = others[~np.isin(others, rows)]
    found, rest = (evidence.points(_one_per_core(evidence, r)) for r in (rows, others))
    points, hit = np.vstack([found, rest]), np.arange(len(found) + len(rest)) < len(found)
    every = evidence.points(_some(rows))
    bounds = {
        name: space.bounds(k, every[:, k].min(), every[:, k].max())
        for name in confining(space, points, hit)
        for k in [space.index(name)]
    }
    parameters = evidence.study.parameters
    if where := _comparison(space, points, hit) or in_words(bounds, parameters):
        return bounds, where
    if not len(rest) and len(found) >= _FEWEST_CORES:
        return bounds, "everywhere"
    if min(len(found), len(rest)) > 1 and (apart := _apart(space, every, evidence.points(_some(others)))):
        return bounds, f"so far all and only for {in_words(apart, parameters)}, which may be chance"
    few = min(len(found), len(rest)) < _FEWEST_CORES
    return bounds, "too few runs to place them" if few else "no parameter's range sets them apart"


def _some(rows: Ints) -> Ints:
    return rows[:: 1 + len(rows) // _MOST_ROWS]


def _apart(space: Space, hits: Floats, others: Floats) -> Bounds:
    """The range that holds all the hits and none of the others, if just one parameter has such a range."""
    low, high = hits.min(axis=0), hits.max(axis=0)
    clean = np.flatnonzero(((others < low) | (others > high)).all(axis=0)).tolist()
    return {space.names[k]: space.bounds(k, low[k], high[k]) for k in clean if len(clean) == 1}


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
