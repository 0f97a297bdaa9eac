"""The search for a process's parameters, and for its breaks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from hint_adaptive.analysis import breaks
from hint_adaptive.analysis.kernel import Kernel, trends
from hint_adaptive.analysis.process import PRIOR, deviance, kernel_of, unpacked, warped_deviance
from hint_adaptive.analysis.warp import STRAIGHT, Warp, least_margins
from hint_adaptive.study.records import Floats

_BREAK_UNITS = np.array([0.3, 1, 0.05])
"""Of the fold, the jump and the place: changes that matter about as much as 1 in the rest."""
_JUMPS = (0.01, 30)
_TRIED_ON = 120
"""Points, at most, on which breaks are tried."""
_MISSES = 3
_GLANCE = 0.2
"""Of a whole search, the part in which a break must show its worth."""
_BREAK_PRICE, _BREAK_PRICE_PER_POINT = 22, 0.1
"""In deviance. A break mends some of any misfit, and so gains more with more points."""
_STARTS = ((0, 0), (-1.2, 3))
"""The log length and the log margins. From the first, an oscillation looks like noise; the second is tried then."""


class Tuned(NamedTuple):
    kernel: Kernel
    warp: Warp
    variances: Floats
    """Of the two kinds of trend and of each kind of noise, beside the kernel's."""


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
        return unpacked(flat, self.points.shape[1])

    def deviance(self, flat: Floats) -> tuple[float, Floats]:
        return deviance(flat, self.points, self.share, self.fixed)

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
        return kernel_of(table), np.tensordot(np.exp(variances), self.fixed, 1), target - target.mean()

    def price(self, jumps: bool) -> float:
        """A false jump does more harm than a false kink."""
        return (_BREAK_PRICE + _BREAK_PRICE_PER_POINT * len(self.points)) * (1 + jumps)

    def limited(self, limits: Floats, axis: int, own: ArrayLike) -> Floats:
        """With other limits, (3, 2), for the fold, the jump and the place of an axis's break."""
        limits = limits.copy()
        for ends, values in zip(limits, np.transpose(own), strict=True):
            self.parts(ends)[0][4:, axis] = values
        return limits

    def placed(self, flat: Floats, limits: Floats, doubted: float) -> Floats:
        """The limits, with each jump held where it fits best."""
        kernel = breaks.placed(self.points, *self.model(np.clip(flat, *limits)), doubted)[0]
        for axis in np.flatnonzero(kernel.jumps).tolist():
            limits = self.limited(limits, axis, [(0, 0), _JUMPS, (kernel.breaks[axis],) * 2])
        return limits

    def start(self, before: _Trial, axis: int, jumps: bool, place: float) -> _Trial:
        """The best of a few guesses at a break."""
        own = [(0, 0), _JUMPS, (place, place)] if jumps else [(-2, 2), (0, 0), (0.02, 0.98)]
        limits, starts = self.limited(before.limits, axis, own), []
        for shape in ((0, 0.3), (0, 2)) if jumps else ((-np.pi / 4, 0), (np.pi / 4, 0), (np.pi / 2, 0)):
            kept, fresh = before.flat.copy(), before.flat.copy()
            for start in (kept, fresh):
                self.parts(start)[0][4:, axis] = *shape, place
            # A short length and a bend may have been standing in for the break.
            column = self.parts(fresh)[0][:, axis]
            column[[0, 3]] = max(column[0], 0), 0
            starts += [kept, fresh]
        # The test takes a jump as equally large everywhere, and so may misplace it.
        choices = [(flat, limits) for flat in starts]
        if jumps:
            choices.append((starts[-1], self.placed(starts[-1], limits, 3 * breaks.DOUBTED)))
        clipped = [(np.clip(flat, *own), own) for flat, own in choices]
        return min(
            (_Trial(len(self.points) * self.deviance(x)[0], x, own) for x, own in clipped),
            key=lambda each: each.deviance,
        )

    def broken(self, before: _Trial, at: breaks.Break) -> tuple[float, _Trial]:
        """With a jump or a kink there, whichever fits better; and its price."""
        found: list[tuple[float, _Trial]] = []
        starts = [
            (self.price(jumps), self.start(before, at.axis, jumps, at.place)) for jumps in (False, True)
        ]
        for price, start in sorted(starts, key=lambda each: each[1].deviance):
            trial = self.descend(*start[1:], _GLANCE)
            if 0.1 < (before.deviance - trial.deviance) / price < 2:
                trial = self.descend(trial.flat, self.placed(*trial[1:], breaks.DOUBTED), 2 * _GLANCE)
            found.append((price, trial))
            # One that fails or is clear has no rival.
            if not 0.1 < (before.deviance - trial.deviance) / price < 2:
                break
        return min(found, key=lambda each: each[1].deviance)

    def thinned(self) -> "_Search":
        used = np.sort(np.random.default_rng(0).permutation(len(self.points))[:_TRIED_ON])
        return _Search(self.points[used], self.share[used], self.fixed[:, used][..., used], self.trials)

    def path(self, smooth: _Trial) -> list[tuple[float, _Trial]]:
        """Breaks, added one by one, with their total price. Several may pay where one alone does not, so a third
        of the price is enough to go on."""
        few, misses, taken = self.thinned(), 0, set[int]()
        path, found = [(0.0, smooth)], breaks.candidates(self.points, *self.model(smooth.flat))
        if found and len(few.points) < len(self.points):
            path = [(0.0, few.descend(*smooth[1:], _GLANCE))]
        while misses < _MISSES and (found := [each for each in found if each.axis not in taken]):
            (paid, last), at = path[-1], found[0]
            price, trial = few.broken(last, at)
            if trial.deviance < last.deviance - price / 3:
                # What failed beside this break's misfit may pay now.
                path, misses, taken = [*path, (paid + price, trial)], 0, taken | {at.axis}
                found = breaks.candidates(self.points, *self.model(trial.flat))
            else:
                misses += 1
                found = [each for each in found if each.axis != at.axis or abs(each.place - at.place) > 0.1]
        return path

    def with_breaks(self, smooth: _Trial) -> _Trial:
        paid, best = min(self.path(smooth), key=lambda each: each[0] + each[1].deviance)
        if not paid:
            return smooth
        best = self.descend(best.flat, self.placed(*best[1:], breaks.DOUBTED))
        # The longer search may have gained as much without a jump.
        for axis in np.flatnonzero(kernel_of(self.parts(best.flat)[0]).jumps).tolist():
            without = self.descend(best.flat, self.limited(best.limits, axis, np.zeros((3, 2))), _GLANCE)
            best = without if without.deviance < best.deviance + self.price(True) else best
        return min(best, smooth, key=lambda each: each.deviance)


def tune(points: Floats, values: Floats, noises: list[Floats], noise: float, trials: int) -> Tuned:
    """`noises` are the correlations of each kind of noise, and `noise` is its measured size."""
    (count, size), low, span = points.shape, float(values.min()), float(np.ptp(values))
    fixed = np.array([*(basis @ basis.T / size for basis in trends(points)), *noises])
    limits = np.vstack(
        [
            PRIOR[:, 3:].repeat(size, axis=0),
            np.zeros((3 * size, 2)),
            [(least, STRAIGHT) for least in np.log(least_margins(values, noise))],
            [(-25, 12)] * len(fixed),
        ]
    ).T
    search, start, found = (
        _Search(points, (values - low) / span, fixed, trials),
        np.zeros(limits.shape[1]),
        [],
    )
    table, margins, variances = search.parts(start)
    table[:4], variances[:2] = PRIOR[:, :1], (-2, -4)
    variances[2:] = max(2 * np.log(4 * noise / span + 1e-300), -6)
    for table[0], margins[:] in _STARTS:
        found.append(search.descend(start, limits))
        unfitted = warped_deviance(search.parts(found[-1].flat)[1], search.share, np.eye(count))[0]
        if found[-1].deviance < unfitted - count or 3 * noise > values.std():
            break
    table, margins, variances = search.parts(
        search.with_breaks(min(found, key=lambda each: each.deviance)).flat
    )
    return Tuned(
        kernel_of(table),
        Warp(low, span, *np.exp(margins)),
        np.exp(variances) / [size, size, *[1] * len(noises)],
    )
