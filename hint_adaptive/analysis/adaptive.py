"""The adaptive estimator. Every mean is over the uniform distribution, wherever the samples lie."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis import pooling, samples, slices, steps, verdicts
from hint_adaptive.analysis.differences import Differences
from hint_adaptive.analysis.estimate import Estimate, Scores
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.analysis.samples import Means, Samples
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.analysis.smoothing import smooth
from hint_adaptive.study.records import Bools, Floats, Ints, Role

_SIGNIFICANT = 3.2
_LARGEST_FOR_AUTOMATIC = 3
"""A trace has several automatic readouts, and large fits of each would cost more than the simulator."""
_FEWEST_ROUGH = 7
_AMPLE = 1500
"""With this many uniform stencils for each pair, a large slice's fit costs seconds and adds nothing."""


class Adaptive(Estimate):
    def __init__(self, differences: Differences, *, planning: bool = False) -> None:
        """For `planning`, fits are redone less often and their maps average fewer hidden values."""
        super().__init__(differences)
        self._planning = planning
        self._hidden = 8 if planning else 48

    @cached_property
    def wanted_step(self) -> steps.Step:
        return steps.choose(self.differences)

    @cached_property
    def step(self) -> steps.Step:
        """The wanted step, once enough has been measured there."""
        d, wanted = self.differences, self.wanted_step
        if not d.noisy and not wanted.rough and self.slices:
            return wanted
        rows = d.evidence.rows
        surveyed = np.isin(rows.role, (Role.SCREEN, Role.PROBE, Role.SURVEY, Role.FACTORIAL)) & np.isfinite(
            d.values
        )
        sizes, counts = np.unique(d.evidence.cores.step[rows.core[surveyed]], return_counts=True)
        if not len(sizes) or counts[sizes == wanted.size].sum() > min(counts.max() / 8, 100):
            return wanted
        return steps.Step(float(sizes[counts.argmax()]), f"the budget has not yet paid for {wanted.size}")

    @cached_property
    def _raw_samples(self) -> Samples:
        return samples.gather(self.differences, self.step.size)

    @cached_property
    def samples(self) -> Samples:
        return samples.denoised(self._raw_samples, len(self.space.pairs))

    @cached_property
    def _raw_means(self) -> Means:
        return samples.means(self._raw_samples, len(self.space.pairs))

    @cached_property
    def means(self) -> Means:
        if self.samples is self._raw_samples:
            return self._raw_means
        return samples.means(self.samples, len(self.space.pairs))

    @cached_property
    def rough(self) -> bool:
        """Whether rare jumps make up H in many pairs. Under a shared seed, they are its events coming and going."""
        d = self.differences
        if not d.noisy:
            return self.wanted_step.rough
        enough = np.clip(len(self.space.pairs) / 4, _FEWEST_ROUGH, pooling.FEWEST_PAIRS)
        crowded = np.count_nonzero(self._widest_means.magnitude) >= enough
        return bool(crowded and d.seeds_cancel_noise and d.seeds_move_stencils)

    @cached_property
    def pooled(self) -> Floats:
        """By pair, the mean |H|, with what the other pairs and the main effects tell of it."""
        d, raw = self.differences, self._raw_means
        if d.noisy and not self.rough:
            return self.means.magnitude
        measured = raw.magnitude > 0 if d.noisy else self.seen & (raw.number > 0)
        pooled = pooling.pooled(d, self._raw_samples, raw, measured, rough=self.rough)
        return pooled * pooling.signal_shares(raw, self.means) if d.noisy else pooled

    @cached_property
    def witnesses(self) -> Ints:
        """By pair, its clear stencil of the largest difference; -1 for none. Under noise, one not yet tried."""
        d = self.differences
        among = d.clear.copy()
        if d.noisy:
            sought = d.quads.role == Role.VERDICT
            among[d.quads.parent[sought & (d.quads.parent >= 0)]] = False
            among &= ~sought
        return d.strongest(among, np.abs(d.value) / (d.floor + 1e-300) if d.noisy else np.abs(d.value))

    @cached_property
    def _widest_means(self) -> Means:
        """Of a stochastic output, at the step that shows most through its noise."""
        if (step := steps.widest(self.study)) == self.step.size:
            return self._raw_means
        return samples.means(samples.gather(self.differences, step), len(self.space.pairs))

    @cached_property
    def significance(self) -> Floats:
        """By pair, the mean H at the widest step, in standard errors."""
        means = self._widest_means
        return np.asarray(np.abs(means.signed) / (means.signed_error + 1e-300))

    @cached_property
    def seen(self) -> Bools:
        d = self.differences
        if not d.noisy:
            return self.witnesses >= 0
        seen = (self.witnesses >= 0) | (self.significance > _SIGNIFICANT)
        for pair in verdicts.tried(d):
            seen[pair] |= verdicts.NoisyCase(d, pair).open
        return seen

    @cached_property
    def confirmed(self) -> Bools:
        return verdicts.confirmed(self.differences)

    @cached_property
    def adjacent(self) -> Bools:
        """The graph of the pairs seen to interact."""
        return np.asarray(self.seen[self.space.pair_index] & (self.space.pair_index >= 0))

    @cached_property
    def slices(self) -> list[Slice]:
        d = self.differences
        if d.noisy:
            return []
        surveyed = (d.quads.role == Role.SURVEY) & d.known & (d.step == self.wanted_step.size)
        ample = surveyed.sum() > _AMPLE * self.seen.sum()
        largest = slices.SMALL if self.wanted_step.rough or ample else slices.LARGEST
        if self._planning and d.output and d.output.automatic:
            largest = _LARGEST_FOR_AUTOMATIC
        served = slices.neighbourhoods(self.adjacent, largest)
        return [Slice(d, axes, pairs, self._planning) for axes, pairs in served.items()]

    @cached_property
    def fits(self) -> dict[int, Fitted]:
        """Every pair that has a slice, trusted or not."""
        return {
            pair: Fitted(part, pair, self.step.size, self.samples.of(pair), self._hidden)
            for part in self.slices
            for pair in part.pairs
        }

    @cached_property
    def fitted(self) -> dict[int, Fitted]:
        return {pair: fit for pair, fit in self.fits.items() if fit.trusted}

    @cached_property
    def _scored_by_fit(self) -> dict[int, Fitted]:
        """A fit that is lost still draws the best map, but a few real stencils give a better mean."""
        return {
            pair: fit
            for pair, fit in self.fitted.items()
            if not fit.slice.lost or np.count_nonzero(fit.samples.derivative) < 3
        }

    @cached_property
    def scores(self) -> Scores:
        d = self.differences
        magnitude, signed, low, high = (column.copy() for column in self.means.scores())
        signed *= self.pooled / (magnitude + 1e-300)
        magnitude = self.pooled.copy()
        low, high = np.minimum(low, magnitude), np.maximum(high, 2 * magnitude - self.means.magnitude)
        high = np.maximum(high, magnitude)
        for pair, fit in self._scored_by_fit.items():
            magnitude[pair], signed[pair] = fit.means[:2]
            reach = magnitude[pair] if self._planning else fit.reach
            low[pair], high[pair] = max(magnitude[pair] - reach, 0), magnitude[pair] + reach
        if d.noisy:
            raw = self._raw_means
            low = np.where(self.seen, low, 0)
            high = np.maximum(high, np.abs(raw.signed) + 2 * raw.signed_error)
            if self.rough:
                # Noise may hide how H changes sign, which puts its mean size anywhere up to that of the samples.
                high = np.maximum(high, raw.scores()[3])
        else:
            # One difference is the integral of H over its stencil, so it stands in until a sample meets the feature.
            missed = np.flatnonzero(self.seen & (magnitude == 0))
            witness = self.witnesses[missed]
            magnitude[missed], high[missed] = np.abs(d.value[witness]), np.inf
            signed = np.where(np.isinf(high), magnitude * self._lean(np.isinf(high)), signed)
            high[~self.seen] = self._floor if d.known.any() else np.inf
        if self.step.spans_box:
            # The other parameters sit at their ends too, which matters as much as H varies with them.
            doubt = np.sqrt(np.maximum(self.means.square - self.means.signed**2, 0)) / 2
            low, high = np.maximum(low - doubt, 0), high + doubt
        return Scores(magnitude, signed, low, high)

    def _lean(self, wanted: Bools) -> Floats:
        """By pair, from -1 to 1, how its clear stencils of any step divide by sign."""
        d, count = self.differences, len(wanted)
        quads = np.flatnonzero(d.clear & (d.quads.pair >= 0) & wanted[d.quads.pair])
        pair, derivative = d.quads.pair[quads], d.derivative(quads)
        return np.bincount(pair, derivative, count) / (np.bincount(pair, np.abs(derivative), count) + 1e-300)

    @cached_property
    def _floor(self) -> float:
        """The H that noise alone could show."""
        d = self.differences
        if d.noisy:
            variance = self.samples.variance
            return float(np.sqrt(np.median(variance))) if len(variance) else 0.0
        return float(np.median(d.floor[d.known])) / self.step.size**2 if d.known.any() else 0.0

    @cached_property
    def squares(self) -> Floats:
        """By pair, the mean of H²."""
        square = self.means.square.copy()
        for pair, fit in self._scored_by_fit.items():
            square[pair] = fit.means[2]
        return square

    @cached_property
    def sd(self) -> float:
        d, floor = self.differences, self._floor / 4
        largest = np.abs(d.value[d.known]).max(initial=0)
        tried_wide = (d.known & (d.step >= verdicts.CHECK_STEPS[0])).any()
        if (
            tried_wide
            and largest < verdicts.LARGE * d.character.spread
            and not (d.noisy or self.confirmed.any())
        ):
            # All that has been seen could be a solver's error, which must not be blown up to three SD.
            floor = max(floor, largest / self.step.size**2)
        return max(float(np.sqrt(self.squares.mean())), floor) or 1.0

    @property
    def _mapped(self) -> tuple[Samples, Means]:
        """A rough output's noise is large where its H is, so taking it out of each sample would flatten the map."""
        return (self._raw_samples, self._raw_means) if self.rough else (self.samples, self.means)

    @cached_property
    def ceilings(self) -> Floats:
        ceilings = self._mapped[0].largest(len(self.space.pairs))
        ceilings[list(self.fitted)] = np.inf
        return ceilings

    def _draw(self, pair: int) -> Floats:
        if pair in self.fitted:
            return self.fitted[pair].maps()
        mapped, means = self._mapped
        own, start = mapped.of(pair), np.array([means.magnitude[pair], means.signed[pair]])
        if not own.derivative.any():
            return np.zeros((2, 1, 1))
        maps = start[:, None, None]
        if len(own.pair) >= 4 and not self.step.spans_box:
            maps = smooth(own.position, np.array([np.abs(own.derivative), own.derivative]), start, proof=0.5)
        # Held to the global score, so that one lucky sample of a lesser pair does not draw a region.
        largest = np.abs(own.derivative).max()
        scale = self.pooled[pair] / start[0] if start[0] else 1
        return np.asarray(np.clip(maps * scale, -largest, largest))

    def spread_points(self, pair: int) -> tuple[Floats, Floats]:
        if pair in self.fitted:
            return self.fitted[pair].spread_points()
        return self._mapped[0].of(pair).spread_points(self.differences)
