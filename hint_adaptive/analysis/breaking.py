"""The search for the breaks that are worth their price."""

import numpy as np
from numpy.typing import ArrayLike

from hint_adaptive.analysis import breaks
from hint_adaptive.analysis.descent import Descent, Trial
from hint_adaptive.analysis.process import kernel_of
from hint_adaptive.study.records import Floats

_JUMPS = (0.01, 30)
_TRIED_ON = 120
"""Points, at most, on which breaks are tried."""
_MISSES = 3
_GLANCE = 0.2
"""Of a whole search, the part in which a break must show its worth."""


class Breaking(Descent):
    def price(self, jumps: bool) -> float:
        return breaks.price(len(self.points), jumps)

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

    def start(self, before: Trial, axis: int, jumps: bool, place: float) -> Trial:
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
            (Trial(len(self.points) * self.deviance(x)[0], x, own) for x, own in clipped),
            key=lambda each: each.deviance,
        )

    def broken(self, before: Trial, at: breaks.Break) -> tuple[float, Trial]:
        """With a jump or a kink there, whichever fits better; and its price."""
        found: list[tuple[float, Trial]] = []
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

    def thinned(self) -> "Breaking":
        """The extremes stay, so that the values still differ."""
        luck = np.random.default_rng(0).random(len(self.share))
        luck[[self.share.argmin(), self.share.argmax()]] = -1
        used = np.sort(np.argsort(luck)[:_TRIED_ON])
        return Breaking(self.points[used], self.share[used], self.fixed[:, used][..., used], self.trials)

    def path(self, smooth: Trial) -> list[tuple[float, Trial]]:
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

    def with_breaks(self, smooth: Trial) -> Trial:
        paid, best = min(self.path(smooth), key=lambda each: each[0] + each[1].deviance)
        if not paid:
            return smooth
        best = self.descend(best.flat, self.placed(*best[1:], breaks.DOUBTED))
        for axis in np.flatnonzero(kernel_of(self.parts(best.flat)[0]).jumps).tolist():
            # The longer search may have gained as much without a jump.
            without = self.descend(best.flat, self.limited(best.limits, axis, np.zeros((3, 2))), _GLANCE)
            if without.deviance < best.deviance + self.price(True):
                best = without
            elif not breaks.is_sharp(self.points, *self.model(best.flat), axis):
                kinked = self.descend(
                    *self.start(without, axis, False, self.parts(best.flat)[0][-1, axis])[1:]
                )
                best = kinked if kinked.deviance < without.deviance - self.price(False) else without
        return min(best, smooth, key=lambda each: each.deviance)
