"""Global scores: a fit's means, corrected by real stencils as far as those outweigh it.

The fit is a control variate (as in prediction-powered inference; Angelopoulos and others, 2023), and its posterior
is the prior for the correction. Without a fit, the prediction is zero.
"""

from functools import cached_property

import numpy as np
from scipy.special import erf

from hint_adaptive.analysis import samples
from hint_adaptive.analysis.fitted import Fitted, Probes
from hint_adaptive.analysis.samples import Samples
from hint_adaptive.study.records import Bools, Floats, Ints

EXACT_CORES = 1500
"""Later ones are not compared with the fit one by one, which would cost more than a fast simulator."""
_WORTH = 16.0
"""In samples: a fit's mean |H| errs by about a quarter of its standard deviation at a point."""
_CALIBRATION = 12
"""In cores, the worth of the belief that a fit errs as much as it says."""
_FOLDED = 0.5
_HITS = 6
"""Stencils of like size that close an interval."""
_RESOLVED = 0.02
_JUMP = 2.0
"""The largest missed jump over the worst left-out error. On the tuning models, none needed more than 1.8."""
_OPEN = 4
"""An interval is open above if this many times the score may be unseen."""
_TINY = 1e-150


def folded(mean: Floats, deviation: Floats) -> Floats:
    """What a normal variable's mean size exceeds the size of its mean by."""
    ratio = np.minimum(np.abs(mean) / (deviation + _TINY) / np.sqrt(2), 20)
    return np.asarray(deviation * np.sqrt(2 / np.pi) * np.exp(-(ratio**2)) - np.abs(mean) * (1 - erf(ratio)))


class Scoring:
    """For some pairs, in a `unit` near their size. Arrays are by pair, or else by sample."""

    def __init__(self, pairs: Ints, every: Samples, source: Fitted | Floats, blurred: bool) -> None:
        """`source` is their fit, or else a guess at each one's mean H."""
        self.pairs, self._blurred = pairs, blurred
        own = every.take(np.isin(every.pair, pairs))
        if isinstance(source, Fitted):
            self.fitted: Fitted | None = source
            self.unit, self._probes, self.worth = source.slice.unit, source.probes, _WORTH
            _, _, self._weight, self._field = source.quadrature
        else:
            self.fitted = None
            self.unit = max(np.abs(source).max(), np.abs(own.derivative).max(initial=0)) or 1.0
            guess, ones = np.abs(source) / self.unit, np.ones(len(pairs))
            self._probes, self.worth = Probes(np.arange(len(pairs)), ones, 0 * ones, 1.25 * guess), 0.1
            self._weight, self._field = np.ones(1), np.zeros((1, len(pairs)))
        self.doubt = self._by_probe(self._probes.doubt)
        self.fitted_size = self._weight @ np.abs(self._field)
        # A stencil whose noise is above all that is in question tells nothing.
        telling = (
            own.floor / self.unit < 2 * (self.doubt + self.fitted_size)[np.searchsorted(pairs, own.pair)]
        )
        self.samples = own.take(telling | (self.fitted is None))
        self._which = np.searchsorted(pairs, self.samples.pair)

    @property
    def lost(self) -> bool:
        return self.fitted is not None and self.fitted.slice.lost

    def _by_probe(self, values: Floats) -> Floats:
        return np.bincount(self._probes.which, self._probes.weight * values, len(self.pairs)).astype(float)

    def _by_sample(self, values: Floats | Bools) -> Floats:
        return np.bincount(self._which, values, len(self.pairs)).astype(float)

    @cached_property
    def _compared(self) -> tuple[Floats, Floats, Bools]:
        """The real H, less what noise could have added; the predicted one; and whether there is a prediction."""
        real, predicted = self.samples.derivative / self.unit, np.zeros(len(self._which))
        cores, core = np.unique(self.samples.core, return_inverse=True)
        exact = (core < EXACT_CORES) | (self.fitted is None)
        if self.fitted and len(cores):
            predicted[exact] = self.fitted.at_cores(cores[:EXACT_CORES])[core[exact], self._which[exact]]
        # The non-negative garrote (Breiman, 1995), at half the floor.
        miss = np.clip(real - predicted, -1e100, 1e100)
        kept = np.maximum(
            1 - np.minimum(self.samples.floor / self.unit / 2 / (np.abs(miss) + _TINY), 1) ** 2, 0
        )
        return predicted + kept * miss, predicted, exact

    @property
    def predicted(self) -> Bools:
        return self._compared[2]

    @cached_property
    def calibration(self) -> float:
        """How far real stencils are from the fit, beside what it expects: pooled, and drawn toward 1."""
        real, predicted, exact = self._compared
        if not self.fitted or not exact.any():
            return 1.0
        weight, count = self.samples.weight * exact, len(np.unique(self.samples.core[exact]))
        ratio = float(weight @ np.abs(real - predicted) / (0.8 * weight @ self.doubt[self._which] + _TINY))
        belief = _CALIBRATION / min(max(ratio / 2, 1), 1e6) ** 2  # chance could double it, but hardly more
        return (count * ratio + belief) / (count + belief)

    @property
    def _smoothed_away(self) -> Floats:
        """What mean |H| exceeds the fit's by: as the posterior expects, and as all the pairs' samples surely add."""
        expected = self._by_probe(folded(self._probes.derivative, _FOLDED * self._probes.doubt))
        if not self.fitted or not self.predicted.any():
            return expected
        weight = self.samples.weight * self.predicted
        share = self.doubt + self.fitted_size * self.doubt.sum() / (self.fitted_size.sum() + _TINY) + _TINY
        by_core = np.bincount(self.samples.core, weight * (self.residuals[0] - expected[self._which]))
        # Samples that fall short have more often missed a jump than caught the fit out, so they only add.
        # One core alone adds nothing here: it counts for its own pairs (James and Stein, 1961).
        sure = max(1 - 1.5 * (by_core @ by_core) / (by_core.sum() ** 2 + _TINY**2), 0)
        cores = np.count_nonzero(by_core)
        sure *= cores / (cores + _CALIBRATION / max(self.calibration, 1) ** 2)
        return np.asarray(
            expected + sure * max(by_core.sum(), 0) * share / (weight @ share[self._which] + _TINY)
        )

    @cached_property
    def concentrated(self) -> bool:
        """Whether a typical stencil shows little of what is there, as when rare jumps make up H."""
        real, predicted, exact = self._compared
        weight, scale = (
            self.samples.weight[exact],
            (self.doubt + self.fitted_size + _TINY)[self._which[exact]],
        )
        shown, there = (
            weight * np.abs(x[exact]) / scale for x in (real, np.maximum(abs(real), abs(predicted)))
        )
        return len(np.unique(self.samples.core)) > _HITS / 2 and bool(np.median(shown) < 0.1 * there.mean())

    @cached_property
    def residuals(self) -> Floats:
        """Real minus predicted |H|, H and H², for each sample; beyond the exact cores, minus their means."""
        real, predicted, exact = self._compared
        own = np.where(exact, _moments(predicted), self._means[:, self._which])
        return np.asarray(_moments(real) - own)

    @cached_property
    def _means(self) -> Floats:
        return np.asarray(self._weight @ _moments(self._field))

    @cached_property
    def _corrected(self) -> tuple[Floats, Floats]:
        """The means of |H|, H and H², and half the width of the first one's interval."""
        doubt, exact = self.calibration * self.doubt + _TINY, self.predicted
        terms = self.samples.weight * self.residuals
        # Heavy tails make every sample worth less. Few show them, so they are pooled over the pairs.
        relative = np.abs(terms[0] / (doubt + doubt.mean())[self._which])[exact]
        skew = (relative @ relative + 2) * (len(relative) + 2) / (relative.sum() + 2) ** 2
        # A sample without a prediction counts for less, by as much as predictions lessen the scatter.
        plain = np.abs(self._compared[0]) - self.fitted_size[self._which]
        scale = (self.samples.weight / (self.fitted_size + doubt)[self._which]) ** 2 * exact
        credit = np.where(exact, 1, min((scale @ self.residuals[0] ** 2 + 1) / (scale @ plain**2 + 1), 1))
        count = self._by_sample(credit * self.samples.weight)
        worth, prior = self.worth * skew, np.zeros_like(self._means)
        prior[0] = self._smoothed_away
        prior[2] = prior[0] * (prior[0] + 2 * self.fitted_size)
        sums = np.array([self._by_sample(credit * term) for term in terms])
        means = self._means + (sums + worth * prior) / (count + worth)
        departures = credit * (terms[0] - self.samples.weight * (means[0] - self.fitted_size)[self._which])
        sampling = self._by_sample(departures**2) / (count + worth) ** 2
        posterior = (
            np.maximum(doubt, self.doubt) ** 2 * skew / (count + worth) * (worth + 1) / (count + worth + 1)
        )
        # A smooth fit's errors mostly cancel over the box, but those that noise causes do not.
        together = 1 if self._blurred else 0.5
        summing = self._weight**2 @ (np.abs(self._field) - self.fitted_size) ** 2
        reach = 2.2 * np.sqrt(sampling + _WORTH * together**2 * posterior + summing + (0.005 * means[0]) ** 2)
        magnitude = np.maximum(means[0], self.fitted_size / (count + 1))
        return np.array(
            [magnitude, means[1].clip(-magnitude, magnitude), np.maximum(means[2], magnitude**2)]
        ), reach

    @cached_property
    def _borne_out(self) -> float:
        """From 0 to 1, how far real stencils have met, many times over, what the fit sees."""
        assert self.fitted
        (real, predicted, exact), fit = self._compared, self.fitted.fit
        scale = self.samples.weight / (self.fitted_size + self.doubt + _TINY)[self._which]
        shown, seen = scale * np.abs(real), scale * np.abs(predicted)
        hits = shown.sum() ** 2 / (shown @ shown + _TINY)
        close = np.abs(shown - seen)[exact].sum() < 0.1 * shown[exact].sum()
        # The more of the output a fit leaves unexplained, the rarer the places that may hold its H.
        unexplained = min(np.abs(fit.misfit).mean() / fit.process.values.std() / _RESOLVED, 6)
        needed = _HITS * (1 / (1 + close) + unexplained)
        return float(min(hits / needed, 1) * (shown[exact].sum() > 0.6 * seen.sum()))

    @cached_property
    def _unseen(self) -> Floats:
        """What a jump that the fit has missed could add to a score. It is about as large as the worst left-out
        error, and adds that over the step. Noise leaves nothing finer than the step to see."""
        if not self.fitted:
            shown = self.samples.weight * np.abs(self._compared[0])
            return np.where(self._by_sample(shown) ** 2 > _HITS / 2 * self._by_sample(shown**2), 0, np.inf)
        jump = _JUMP * np.abs(self.fitted.fit.misfit).max() * (not self._blurred)
        return np.full(len(self.pairs), jump / self.fitted.step * (1 - self._borne_out))

    @property
    def closed(self) -> Bools:
        """Whether more stencils would hardly narrow what may be unseen."""
        return np.asarray(self._unseen <= 0.2 * self.fitted_size)

    @property
    def scores(self) -> Floats:
        """The magnitude, the signed mean and the interval's ends, in output units."""
        (magnitude, signed, _), reach = self._corrected
        unseen = self._unseen / (magnitude + _TINY)
        low, high = samples.around(magnitude, reach, unseen < _OPEN)
        # A fit that may have missed a jump may also be ringing beside it.
        return self.unit * np.array([magnitude, signed, low / (1 + unseen.clip(max=1)), high + self._unseen])

    @property
    def roots(self) -> Floats:
        """The root mean square of H, in output units."""
        return np.asarray(self.unit * np.sqrt(self._corrected[0][2]))


def _moments(derivative: Floats) -> Floats:
    return np.array([np.abs(derivative), derivative, derivative**2])
