"""A pair's map and scores from its slice's fit, held to what real stencils have shown."""

import weakref
from collections import deque
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from hint_adaptive.analysis.samples import Samples
from hint_adaptive.analysis.slices import SMALL, Slice
from hint_adaptive.analysis.smoothing import cells, smooth
from hint_adaptive.analysis.surrogate import Surrogate
from hint_adaptive.study.records import Floats, Ints, Role

_EXACT_RESIDUALS = 1500
_CHECKS_TO_DISTRUST = 6
_MOST_KEPT = 800
"""Summaries, over all the fits in the process: 200 MB."""
_kept: deque[tuple[weakref.ref[Surrogate], Hashable]] = deque()


class Fitted:
    def __init__(self, part: Slice, pair: int, step: float, samples: Samples, hidden: int) -> None:
        self.slice, self.pair, self.step, self.hidden = part, pair, step, hidden
        self.samples = samples
        """Real stencils, which the fit has not seen."""

    def _summary(self, fit: Surrogate) -> Floats:
        """The means of |H|, H and H² over the hidden parameters; NaN where the simulator only fails."""
        key = (self.pair, self.step, self.hidden, int(self.slice.failed.sum()))
        if (summary := fit.drawn.get(key)) is None:
            fit.drawn[key] = summary = self.slice.moments(self.pair, self.step, fit, self.hidden)
            _kept.append((weakref.ref(fit), key))
            if len(_kept) > _MOST_KEPT:
                owner, oldest = _kept.popleft()
                if alive := owner():
                    alive.drawn.pop(oldest, None)
        return summary

    @cached_property
    def checks(self) -> Ints:
        """Real stencils, each placed where the fit of its day was strongest."""
        d = self.slice.differences
        quads = d.stencils(self.pair)
        return np.extract(d.quads.role[quads] == Role.PEAK, quads)

    @cached_property
    def shown(self) -> float:
        """The largest |H| of a real stencil."""
        d = self.slice.differences
        quads = d.stencils(self.pair)
        return float(np.abs(d.derivative(quads[d.clear[quads]])).max(initial=0))

    @property
    def claimed(self) -> float:
        """The top of the fit's map."""
        return float(np.nan_to_num(self._summary(self.slice.fit)[0]).max())

    @property
    def trusted(self) -> bool:
        """False when stencils on the fit's peaks fall short even of its average, as beside a rough main effect."""
        if not self.slice.ready or np.isnan(square := self._summary(self.slice.fit)[2]).all():
            return False
        answered = self.slice.differences.known[self.checks].sum()
        return bool(answered < _CHECKS_TO_DISTRUST or self.shown > 0.6 * np.sqrt(np.nanmean(square)))

    def _held(self, size: Floats) -> Floats:
        """The factor that lets a magnitude grow only logarithmically past the strongest real stencil."""
        excess = np.maximum(size / (self.shown * (1.3 if len(self.checks) else 3) + 1e-300), 1)
        return np.asarray((1 + 0.3 * np.log(excess)) / excess)

    def _layers(self, fit: Surrogate) -> Floats:
        summary = self._summary(fit)
        factor = self._held(summary[0])
        return np.asarray(summary * np.array([factor, factor, factor**2]))

    @cached_property
    def layers(self) -> Floats:
        return self._layers(self.slice.fit)

    @cached_property
    def residuals(self) -> Floats:
        """Real minus fitted |H|, H and H², for each sample."""
        real = self.samples.derivative
        if len(real) > _EXACT_RESIDUALS:
            fitted = np.nan_to_num(self.layers).reshape(3, -1)[:, cells(self.samples.position)]
        else:
            evidence = self.slice.differences.evidence
            start, end = (evidence.points(evidence.quads.rows[self.samples.quad, k]) for k in (0, 3))
            axes = self.slice.axes
            value = self.slice.fit.at_stencils(self.slice.pairs[self.pair], start[:, axes], end[:, axes])
            value *= self._held(np.abs(value))
            fitted = np.array([np.abs(value), value, value**2])
        return np.asarray(np.array([np.abs(real), real, real**2]) - fitted)

    @cached_property
    def _corrections(self) -> tuple[Floats, Floats]:
        """What real stencils add to each of the three means, as far as it exceeds its error, and that error."""
        weight = self.samples.weight / max(self.samples.weight.sum(), 1e-300)
        share = (weight**2).sum()
        if not 0 < share < 0.4:
            return np.zeros(3), np.full(3, np.inf)
        mean = self.residuals @ weight
        # Stencils that all missed a narrow feature agree with each other, and say nothing about it.
        unseen = 0.3 * np.nanstd(self.layers, axis=(1, 2))
        variance = ((self.residuals - mean[:, None]) ** 2) @ weight**2 / (1 - share) + unseen**2 * share
        return mean * mean**2 / (mean**2 + 2 * variance + 1e-300), np.sqrt(variance)

    @cached_property
    def means(self) -> Floats:
        plain = np.nanmean(self.layers, axis=(1, 2))
        corrected = plain + self._corrections[0]
        return np.array([max(corrected[0], plain[0] / 20), corrected[1], max(corrected[2], plain[2] / 400)])

    @cached_property
    def reach(self) -> float:
        """Half the width of the global score's interval."""
        reach = 2.5 * self._corrections[1][0]
        # Drawing every pair of a large slice twice is slow, and real stencils have measured the error.
        if len(self.slice.axes) <= SMALL or np.isinf(reach):
            drift = np.abs(self.layers[0] - self._layers(self.slice.earlier_fit)[0])
            reach = min(reach, np.nanmean(drift) + abs(self._corrections[0][0]))
        return float(reach + 0.02 * self.means[0])

    def maps(self) -> Floats:
        residual = smooth(self.samples.position, self.residuals[:2], np.zeros(2), proof=2.5)
        magnitude, signed = np.nan_to_num(self.layers[:2] + residual)
        magnitude = np.maximum(magnitude, 0)
        return np.array([magnitude, np.clip(signed, -magnitude, magnitude)])

    def spread_points(self) -> tuple[Floats, Floats]:
        rng = np.random.default_rng(0)
        magnitude = np.nan_to_num(self.layers[0]).ravel() ** 2 + 1e-300
        chosen = rng.choice(magnitude.size, 2000, p=magnitude / magnitude.sum())
        draws = rng.random((len(chosen), len(self.slice.axes)))
        axes = list(self.slice.pairs[self.pair])
        draws[:, axes] = (
            np.column_stack(np.unravel_index(chosen, self.layers[0].shape)) + draws[:, axes]
        ) / len(self.layers[0])
        points = rng.random((len(chosen), len(self.slice.mask)))
        points[:, self.slice.axes] = draws
        return points, self.magnitude_at(points, self.step)

    def magnitude_at(self, centres: Floats, step: float) -> Floats:
        """The fit's |H| for stencils around points of the whole box; 0 where the simulator fails."""
        part = self.slice
        start, end = (x[:, part.axes] for x in part.differences.space.stencils_at(centres, step, self.pair))
        return np.abs(part.fit.at_stencils(part.pairs[self.pair], start, end)) * part.works(
            centres[:, part.axes]
        )
