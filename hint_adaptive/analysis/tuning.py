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
        if jumps:  # The test takes a jump as equally large everywhere, and so may misplace it.
            limits = self.placed(starts[-1], limits, 3 * breaks.DOUBTED)
        trials = (
            _Trial(len(self.points) * self.deviance(flat)[0], flat, limits)
            for flat in np.clip(starts, *limits)
        )
        return min(trials, key=lambda each: each.deviance)

    def broken(self, before: _Trial, at: breaks.Break) -> tuple[float, _Trial]:
        """With a jump or a kink there, whichever fits better; and its price."""
        found: list[tuple[float, _Trial]] = []
        for jumps in (at.jumps, not at.jumps):
            trial = self.descend(*self.start(before, at.axis, jumps, at.place)[1:], _GLANCE)
            if 0.1 < (before.deviance - trial.deviance) / self.price(jumps) < 2:
                trial = self.descend(trial.flat, self.placed(*trial[1:], breaks.DOUBTED), 2 * _GLANCE)
            found.append((self.price(jumps), trial))
            # A kink is the cheaper, so a clear one has no rival.
            if not 1 / 3 < (before.deviance - trial.deviance) / self.price(jumps) < 2 + 3 * jumps:
                break
        return min(found, key=lambda each: each[1].deviance)

    def with_breaks(self, smooth: _Trial) -> _Trial:
        """Breaks are added one by one. Several may pay where one alone does not, so part of the price goes on."""
        path, paid, misses, tried = [smooth], [0.0], 0, set[tuple[int, bool]]()
        taken = set[int]()
        while misses < 3:
            found = breaks.candidates(self.points, *self.model(path[-1].flat))
            if not (at := next((each for each in found if (each.axis, each.jumps) not in tried), None)):
                break
            (price, trial), misses = self.broken(path[-1], at), misses + 1
            tried.add((at.axis, at.jumps))
            if trial.deviance < path[-1].deviance - price / 3:
                # What failed beside this break's misfit may pay now.
                taken.add(at.axis)
                tried = {(axis, jumps) for axis in taken for jumps in (False, True)}
                path, paid, misses = [*path, trial], [*paid, paid[-1] + price], 0
        best = path[int(np.argmin(np.add(paid, [each.deviance for each in path])))]
        if best is smooth:
            return smooth
        best = self.descend(best.flat, self.placed(best.flat, best.limits, breaks.DOUBTED))
        # The longer search may have gained as much without a jump.
        for axis in np.flatnonzero(kernel_of(self.parts(best.flat)[0]).jumps).tolist():
            without = self.descend(best.flat, self.limited(best.limits, axis, np.zeros((3, 2))), 2 * _GLANCE)
            best = without if without.deviance < best.deviance + self.price(True) else best
        return best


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
