"""A Gaussian process, tuned by its marginal likelihood."""

from typing import NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit

from hint_adaptive.analysis import breaks
from hint_adaptive.analysis.kernel import Kernel, bell, factorise, invert, trends
from hint_adaptive.analysis.warp import STRAIGHT, Warp, least_margins
from hint_adaptive.study.records import Floats

_PRIOR = np.array(
    [  # mean, spread among the axes, spread of their mean, and limits
        [0, 0.7, 1.5, -4, 3.5],  # log length
        [1, 2, 2, -9, 8],  # logit of the share in interactions
        [-2, 2, 4, -12, 10],  # log variance of the main effect
        [0, 1, 0, -6, 6],  # bend
    ]
)
_ROWS = len(Kernel._fields)
_BREAK_UNITS = np.array([0.3, 1, 0.05])
"""Of the fold, the jump and the place: changes that matter about as much as 1 in the rest."""
_BREAK_PRICE, _BREAK_PRICE_PER_POINT = 22, 0.1
"""In deviance. A break mends some of any misfit, and so gains more with more points."""
_STARTS = ((0, 0), (-1.2, 3))
"""The log length and the log margins. From the first, an oscillation looks like noise; the second is tried then."""
_WARP_COST = 0.3
"""In deviance, for each factor of e by which a bound nears the values: the output is warped only for a gain."""


class Tuned(NamedTuple):
    kernel: Kernel
    warp: Warp
    variances: Floats
    """Of the two kinds of trend and of each kind of noise, beside the kernel's."""


def _kernel(table: Floats) -> Kernel:
    return Kernel(np.exp(table[0]), expit(table[1]), np.exp(table[2]), *table[3:])


def warped_deviance(logs: Floats, share: Floats, inverse: Floats) -> tuple[float, Floats, Floats]:
    """The terms that depend on the warp's two log margins, their gradient, and the scaled dual weights."""
    below, above = margins = np.exp(logs)
    warp, slopes = Warp(0, 1, below, above), np.array([1 / (share + below), -1 / (1 - share + above)])
    target, jacobian = warp(share), slopes[0] - slopes[1]
    dual = inverse @ (target - target.mean())
    variance = (target - target.mean()) @ dual / len(share)
    value = len(share) * np.log(variance) - 2 * np.log(jacobian / warp.width).sum() - _WARP_COST * logs.sum()
    gradient = slopes @ (dual - dual.mean()) / variance / warp.width + (slopes**2 / jacobian).sum(axis=1)
    return value, 2 * margins * gradient - _WARP_COST, dual / np.sqrt(variance)


def _unpacked(flat: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The kernel's table by axis, the warp's log margins, and the log variances."""
    table, margins, variances = np.split(flat, [_ROWS * size, _ROWS * size + 2])
    return table.reshape(_ROWS, size), margins, variances


def _deviance(flat: Floats, points: Floats, share: Floats, fixed: Floats) -> tuple[float, Floats]:
    """Minus twice the log posterior, with the overall variance profiled out (Rasmussen and Williams, 5.9)."""
    size = points.shape[1]
    table, margins, variances = _unpacked(flat, size)
    kernel = _kernel(table)
    places = kernel.places(points).T
    nudged = (_kernel(table + 1e-5 * (np.arange(_ROWS) == row)[:, None]) for row in range(3, _ROWS - 1))
    shifts = [(each.places(points).T - places) / 1e-5 for each in nudged]
    shifts.append((np.sin(kernel.folds) * np.sign(kernel.breaks - points) / kernel.lengths).T)
    bells = [bell(place[:, None] - place) for place in places]
    covariance, product = np.tensordot(np.exp(variances), fixed, 1) + 1, np.ones(fixed.shape[1:])
    for (near, _), own, main in zip(bells, kernel.shares, kernel.mains, strict=True):
        covariance += main * near
        product *= 1 - own + own * near
    inverse, volume = invert(factorise(covariance + product))
    value, by_margins, dual = warped_deviance(margins, share, inverse)
    pull = inverse - np.outer(dual, dual)
    product *= pull
    gradient = np.empty_like(table)
    for axis, ((near, root), own, main) in enumerate(zip(bells, kernel.shares, kernel.mains, strict=True)):
        others = product / (1 / own - 1 + near)
        place = places[axis]
        by_share = (1 - own) * (np.vdot(others, near) - others.sum())
        others += main * pull
        others *= near
        others *= root
        by_place = 4 * (others @ place - place * others.sum(axis=1))
        gradient[:3, axis] = -by_place @ place, by_share, main * np.vdot(pull, near)
        gradient[3:, axis] = [by_place @ shift[axis] for shift in shifts]
    # The axes are alike until the data tell them apart.
    offsets, among, common = table[:4] - _PRIOR[:, :1], _PRIOR[:, 1:2] ** 2, _PRIOR[:, 2:3] ** 2
    mean = offsets.mean(axis=1, keepdims=True)
    spring = (offsets - mean) / among + mean / (among + size * common)
    by_variances = np.exp(variances) * np.tensordot(fixed, pull, 2)
    gradient[:4] += 2 * spring
    slopes = np.concatenate([gradient.ravel(), by_margins, by_variances])
    # The optimiser's first step is the gradient itself, which must not grow with the points.
    return (value + volume + (offsets * spring).sum()) / len(points), slopes / len(points)


class _Trial(NamedTuple):
    deviance: float
    flat: Floats
    limits: Floats
    """(2, parameters). Those of a break are equal until it is tried."""


class _Search(NamedTuple):
    points: Floats
    share: Floats
    fixed: Floats
    trials: int

    def parts(self, flat: Floats) -> tuple[Floats, Floats, Floats]:
        return _unpacked(flat, self.points.shape[1])

    def deviance(self, flat: Floats) -> tuple[float, Floats]:
        return _deviance(flat, self.points, self.share, self.fixed)

    def descend(self, start: Floats, limits: Floats, effort: float = 1) -> _Trial:
        free, flat, units = limits[0] < limits[1], np.clip(start, *limits), np.ones(len(start))
        self.parts(units)[0][4:] = _BREAK_UNITS[:, None]
        units = units[free]

        def objective(values: Floats) -> tuple[float, Floats]:
            flat[free] = values * units
            value, slopes = self.deviance(flat)
            return value, slopes[free] * units

        found = optimize.minimize(
            objective,
            flat[free] / units,
            jac=True,
            bounds=optimize.Bounds(*limits[:, free] / units),
            options={"maxfun": int(effort * self.trials), "ftol": 1e-5, "gtol": 1e-4, "maxcor": 30},
        )
        flat[free] = found.x * units
        return _Trial(found.fun * len(self.points), flat, limits)

    def model(self, flat: Floats) -> tuple[Kernel, Floats, Floats]:
        """The kernel, the rest of the covariance, and the warped values."""
        table, margins, variances = self.parts(flat)
        target = Warp(0, 1, *np.exp(margins))(self.share)
        return _kernel(table), np.tensordot(np.exp(variances), self.fixed, 1), target - target.mean()

    def price(self, at: breaks.Break) -> float:
        return (_BREAK_PRICE + _BREAK_PRICE_PER_POINT * len(self.points)) * (1 + at.jumps)

    def broken(self, before: _Trial, at: breaks.Break) -> _Trial:
        limits, starts = before.limits.copy(), []
        own = [(0, 0), (0, 30), (at.place, at.place)] if at.jumps else [(-2, 2), (0, 0), (0.02, 0.98)]
        for ends, values in zip(limits, np.transpose(own), strict=True):
            self.parts(ends)[0][4:, at.axis] = values
        for shape in ((0, 0.3), (0, 2)) if at.jumps else ((-np.pi / 4, 0), (np.pi / 4, 0), (np.pi / 2, 0)):
            kept, fresh = before.flat.copy(), before.flat.copy()
            for start in (kept, fresh):
                self.parts(start)[0][4:, at.axis] = *shape, at.place
            # A short length and a bend may have been standing in for the break.
            column = self.parts(fresh)[0][:, at.axis]
            column[[0, 3]] = max(column[0], 0), 0
            starts += [kept, fresh]
        found = self.descend(min(starts, key=lambda start: self.deviance(start)[0]), limits, 0.2)
        if found.deviance > before.deviance - self.price(at) / 10:
            return found
        found = self.descend(found.flat, limits)
        placed, widths = breaks.placed(self.points, *self.model(found.flat))
        if not (np.abs(placed.breaks - self.parts(found.flat)[0][-1]) > 1e-9).any():
            return found
        moved = limits.copy()
        for ends in moved:
            self.parts(ends)[0][-1, widths > 0] = placed.breaks[widths > 0]
        return min(found, self.descend(found.flat, moved), key=lambda each: each.deviance)

    def with_breaks(self, smooth: _Trial) -> _Trial:
        """Breaks are added one by one. Several may pay where one alone does not, so part of the price goes on."""
        best, last, paid, misses, tried = (smooth.deviance, smooth), smooth, 0.0, 0, set[tuple[int, bool]]()
        while misses < 3:
            found = breaks.candidates(self.points, *self.model(last.flat))
            if not (at := next((each for each in found if (each.axis, each.jumps) not in tried), None)):
                break
            trial, misses = self.broken(last, at), misses + 1
            if LOG: print(f'  {at.axis}{"J" if at.jumps else "K"}@{at.place:.2f} ev{at.evidence:.0f} g{last.deviance-trial.deviance:.0f}', end='')
            tried.add((at.axis, at.jumps))
            if trial.deviance < last.deviance - self.price(at) / 3:
                # The longer search may have gained as much without it.
                last = min(last, self.descend(trial.flat, last.limits, 0.5), key=lambda each: each.deviance)
                best = min(best, (last.deviance + paid, last), key=lambda each: each[0])
            if trial.deviance < last.deviance - self.price(at) / 3:
                tried.add((at.axis, not at.jumps))
                last, paid, misses = trial, paid + self.price(at), 0
                best = min(best, (last.deviance + paid, last), key=lambda each: each[0])
        return best[1]

import os
LOG = os.environ.get('BL')

def tune(points: Floats, values: Floats, noises: list[Floats], noise: float, trials: int) -> Tuned:
    """`noises` are the correlations of each kind of noise, and `noise` is its measured size."""
    (count, size), low, span = points.shape, float(values.min()), float(np.ptp(values))
    fixed = np.array([*(basis @ basis.T / size for basis in trends(points)), *noises])
    limits = np.vstack(
        [
            _PRIOR[:, 3:].repeat(size, axis=0),
            np.zeros((3 * size, 2)),
            [(least, STRAIGHT) for least in np.log(least_margins(values, noise))],
            [(-25, 12)] * len(fixed),
        ]
    ).T
    search, start, found = _Search(points, (values - low) / span, fixed, trials), np.zeros(limits.shape[1]), []
    table, margins, variances = search.parts(start)
    table[:4], variances[:2] = _PRIOR[:, :1], (-2, -4)
    variances[2:] = max(2 * np.log(4 * noise / span + 1e-300), -6)
    for table[0], margins[:] in _STARTS:
        found.append(search.descend(start, limits))
        unfitted = warped_deviance(search.parts(found[-1].flat)[1], search.share, np.eye(count))[0]
        if found[-1].deviance < unfitted - count or 3 * noise > values.std():
            break
    table, margins, variances = search.parts(search.with_breaks(min(found, key=lambda each: each.deviance)).flat)
    return Tuned(
        _kernel(table), Warp(low, span, *np.exp(margins)), np.exp(variances) / [size, size, *[1] * len(noises)]
    )


def rewarp(warp: Warp, values: Floats, inverse: Floats, noise: float) -> Warp:
    """The best warp of more values than it was tuned on, for a covariance that stays as it is."""
    low, span, least = float(values.min()), float(np.ptp(values)), least_margins(values, noise)
    kept = np.array(
        [low - warp.low + warp.below * warp.span, warp.low + warp.span * (1 + warp.above) - low - span]
    )

    def objective(logs: Floats) -> tuple[float, Floats]:
        return warped_deviance(logs, (values - low) / span, inverse)[:2]

    best = optimize.minimize(
        objective,
        np.asarray(np.log(np.clip(kept / span, least, np.exp(STRAIGHT))), float),
        jac=True,
        bounds=[(limit, STRAIGHT) for limit in np.log(least)],
        options={"maxfun": 20, "ftol": 1e-5},
    ).x
    return Warp(low, span, *np.exp(best))
