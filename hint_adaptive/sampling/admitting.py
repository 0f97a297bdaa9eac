"""What every planned row passes: no run breaks a constraint, and none repeats a deterministic point."""

import numpy as np

from hint_adaptive.analysis.character import characterise
from hint_adaptive.analysis.differences import distinct
from hint_adaptive.store.evidence import Design, Evidence
from hint_adaptive.study.records import INVALID, OWN, Bools, Cores, Floats, Ints, Role, Round
from hint_adaptive.study.space import Space

_CHECKS = (Role.PILOT, Role.CONTROL)
"""Their rows may repeat a point on purpose, as may an echo's."""
_IN_PLACE = (Role.LINE, Role.EXPLAIN, Role.ENUMERATED)
"""Their rows are of no use anywhere else."""
_OPEN_ENDED = (Role.SCREEN, Role.SCOUT)
"""Any corner of their cores may be wanted later."""
_PULLS = 60


def admit(evidence: Evidence, planned: Round) -> Round:
    """The round with its cores moved into the valid region, and with each row's source."""
    if not len(planned.rows.core):
        return planned
    source = np.full(len(planned.rows.core), OWN, planned.rows.source.dtype)
    if evidence.space.regions:
        planned = _repaired(evidence, planned)
        source[~evidence.space.valid(_points(evidence, planned))] = INVALID
    if evidence.study.strategy == "adaptive":
        twins = _twins(evidence, planned)
        again = (twins >= 0) & (source == OWN) & ~_checks(evidence, planned)
        if again.any() and deterministic(evidence):
            source[again] = twins[again]
    return planned._replace(rows=planned.rows._replace(source=source))


def deterministic(evidence: Evidence) -> bool:
    """Whether points have been repeated, and no output has ever differed."""
    found = [
        characterise(evidence, evidence.by_row(each.values)).stochastic for each in evidence.outputs.values()
    ]
    return False in found and True not in found


def _points(evidence: Evidence, planned: Round) -> Floats:
    """Of its rows, some of which may belong to earlier cores."""
    core, before = planned.rows.core, len(evidence.cores.step)
    old, place = np.unique(core[core < before], return_inverse=True)
    cores = Cores(*(np.concatenate([x[old], y]) for x, y in zip(evidence.cores, planned.cores, strict=True)))
    local = core - before + len(old)
    local[core < before] = place
    design = Design(evidence.study, evidence.space, cores, planned.rows._replace(core=local), planned.quads)
    return design.points(np.arange(len(core)))


def _checks(evidence: Evidence, planned: Round) -> Bools:
    quads, checks = planned.quads, np.isin(planned.rows.role, _CHECKS)
    echoes = quads.rows[(quads.role == Role.VERDICT) & (quads.parent >= 0)] - len(evidence.rows.core)
    checks[echoes[echoes >= 0]] = True
    return checks


def _twins(evidence: Evidence, planned: Round) -> Ints:
    """By row, the first earlier one that is run at its point; -1 for none."""
    points, rows, cores = _points(evidence, planned), evidence.rows, evidence.cores
    # An explanation waits for none of the study's runs, and its own runs move no score.
    explaining = Role.EXPLAIN in planned.rows.role
    usable = (rows.source == OWN) & (~evidence.pending if explaining else rows.role != Role.EXPLAIN)
    for output in evidence.outputs.values() if evidence.imported else ():
        usable &= (rows.role != Role.IMPORTED) | np.isfinite(evidence.by_row(output.values))
    # Most cores share no coordinate with the round, which spares comparing their rows.
    near = np.arange(len(cores.step))
    for k in np.argsort(evidence.space.discrete, kind="stable")[:3]:
        values = np.append(np.unique(points[:, k]), np.inf)
        ends = np.array([cores.base[near, k], cores.far[near, k]])
        near = near[(values[np.searchsorted(values, ends)] == ends).any(axis=0)]
    old = np.flatnonzero(usable & np.isin(rows.core, near))
    numbers = np.concatenate([old, len(rows.core) + np.arange(len(points))])
    twins = numbers[_firsts(np.vstack([evidence.points(old), points]))][len(old) :]
    return np.where(twins < numbers[len(old) :], twins, -1)


def _firsts(points: Floats) -> Ints:
    """By point, the first that equals it. Only those that share a hash are compared."""
    points = points + 0.0  # The sum has no negative zero.
    _, group, count = np.unique(
        (points * np.sqrt(2 + np.arange(points.shape[1]))).sum(axis=1),
        return_inverse=True,
        return_counts=True,
    )
    firsts, shared = np.arange(len(points)), np.flatnonzero(count[group] > 1)
    first, twin = distinct(points[shared])
    firsts[shared] = shared[first[twin]]
    return firsts


def _repaired(evidence: Evidence, planned: Round) -> Round:
    """Moves the new cores that lack a corner which their rows need."""
    space, rows, quads = evidence.space, planned.rows, planned.quads
    rng = np.random.default_rng([evidence.study.seed, evidence.rounds, 1])
    base, far, step = (column.copy() for column in planned.cores)
    core = rows.core - len(evidence.cores.step)

    def having(chosen: Bools) -> Bools:
        return np.isin(np.arange(len(step)), core[chosen])

    whole = having(np.isin(rows.role, _OPEN_ENDED))
    broken = having(~space.valid(_points(evidence, planned)))
    broken[whole] |= ~space.holds(base[whole], far[whole])
    broken &= ~having(np.isin(rows.role, _IN_PLACE))

    # By core and axis, whether some row steps it, and whether some row does not.
    masks = np.unpackbits(rows.mask[core >= 0].view(np.uint8), axis=1, count=space.size).view(np.bool_)
    stepped, unstepped = np.zeros((2, *base.shape), bool) | whole[:, None]
    np.logical_or.at(stepped, core[core >= 0], masks)
    np.logical_or.at(unstepped, core[core >= 0], ~masks)
    pulled = broken & (step == 0) & (base != far).any(axis=1)
    far[pulled] = _pulled(space, base[pulled], far[pulled], rng)
    broken &= ~pulled

    # A weight undoes the density that a core was drawn with. Redrawn as the study's own, it needs none.
    owner = quads.rows[:, 0] - len(evidence.rows.core)
    weighted = np.flatnonzero((quads.weight > 0) & (owner >= 0))
    redrawn = broken & np.isin(np.arange(len(step)), core[owner[weighted]]) & ~space.valid((base + far) / 2)
    weight = quads.weight.copy()
    weight[weighted[np.isin(core[owner[weighted]], np.flatnonzero(redrawn))]] = 1
    for size in np.unique(step[redrawn]):
        own = redrawn & (step == size)
        lower, upper = space.stencils(space.draws(int(own.sum()), rng), size)
        turned = base[own] > far[own]
        base[own], far[own] = np.where(turned, upper, lower), np.where(turned, lower, upper)

    near, away = np.where(unstepped, base, far)[broken], np.where(stepped, far, base)[broken]
    near, away = space.fit(near, away, rng)
    flat = (base == far)[broken]
    base[broken] = np.where(unstepped[broken] | flat, near, base[broken])
    far[broken] = np.where(stepped[broken] | flat, away, far[broken])
    return Round(Cores(base, far, step), rows, quads._replace(weight=weight))


def _pulled(space: Space, anchors: Floats, points: Floats, rng: np.random.Generator) -> Floats:
    """Toward their anchors until they are valid, so that each stays in its slice."""
    points, share = points.copy(), np.ones((len(points), 1))
    offsets, left = (points - anchors) * space.coupled, np.arange(len(points))
    for _ in range(_PULLS):
        share *= rng.uniform(0.6, 1, share.shape)
        moved = space.snap(anchors[left] + share[left] * offsets[left])
        points[left] = np.where(offsets[left] != 0, moved, points[left])
        if not len(left := left[~space.valid(points[left])]):
            break
    return points
