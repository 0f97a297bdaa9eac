"""The adaptive estimator. Every mean is over the uniform distribution, wherever the samples lie."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis import coverage, fitted_maps, samples, slices, verdicts
from hint_adaptive.analysis.character import rms
from hint_adaptive.analysis.differences import LARGE, WIDE, Differences
from hint_adaptive.analysis.estimate import Estimate, Scores, Step
from hint_adaptive.analysis.fitted import Fitted
from hint_adaptive.analysis.layers import SMALL
from hint_adaptive.analysis.samples import Samples
from hint_adaptive.analysis.scoring import Scoring
from hint_adaptive.analysis.slices import Slice
from hint_adaptive.analysis.smoothing import cells, smooth
from hint_adaptive.study.records import Bools, Floats, Ints, Role
from hint_adaptive.study.spec import FINEST_STEP

LADDER = (FINEST_STEP, 0.03, 0.1, 0.3)
_ROUGH_STEP = 0.1
_SIGNIFICANT = 4
"""In posterior standard deviations."""
REFUTATIONS = 3
FAINT_SIGN = 0.1
"""As a share of a pair's score, a sign that is not worth seeking."""
_CHECKS_TO_REFUTE = 8


def _held(size: Floats, most: float) -> Floats:
    """A fit overshoots beside a jump, so a map grows only logarithmically past the strongest real stencil."""
    excess = np.maximum(size / (1.3 * most), 1)
    return np.asarray(size * (1 + 0.3 * np.log(excess)) / excess)


class Adaptive(Estimate):
    def __init__(self, differences: Differences, *, planning: bool = False) -> None:
        """For `planning`, fits are redone less often and their means are coarser."""
        super().__init__(differences)
        self._planning = planning

    @cached_property
    def witnesses(self) -> Ints:
        """By pair, its clear stencil of the largest difference; -1 for none. Under noise, one not yet tried."""
        d = self.differences
        among = d.clear.copy()
        if d.noisy:
            sought = d.quads.role == Role.VERDICT
            among[d.quads.parent[sought & (d.quads.parent >= 0)]] = False
            among &= ~sought
        return d.strongest(among, np.abs(d.value))

    @cached_property
    def shown(self) -> Bools:
        """By pair, whether real stencils show it to interact."""
        d, shown = self.differences, self.witnesses >= 0
        for pair in verdicts.tried(d) if d.noisy else ():
            shown[pair] |= verdicts.NoisyCase(d, pair).open
        return shown

    @cached_property
    def suspected(self) -> Bools:
        """By pair, whether it is shown, or the first tests leave it open: a group that holds it was not quiet,
        and has not been halved. Under enough noise, no test is quiet."""
        d = self.differences
        unscreened = np.isfinite(d.values).any() and not d.known[d.screening].any()
        if (d.blurred or unscreened) and self.space.size <= slices.LARGEST:
            return np.ones(len(self.space.pairs), bool)
        loud = d.screening & d.clear & (d.quads.pair < 0)
        loud[d.quads.parent[(d.quads.role == Role.SPLIT) & ~d.pending]] = False
        _, first, second = d.evidence.sides(np.flatnonzero(loud))
        across = first.T @ second
        untested = ~np.isin(np.arange(len(self.shown)), d.quads.pair[d.screening & d.known])
        return np.asarray(self.shown | (across | across.T)[*self.space.pairs.T] & untested)

    def graph(self, pairs: Bools) -> Bools:
        return np.asarray(pairs[self.space.pair_index] & (self.space.pair_index >= 0))

    @cached_property
    def slices(self) -> list[Slice]:
        return slices.serving(self.differences, self.graph(self.suspected), planning=self._planning)

    @cached_property
    def step(self) -> Step:
        if self.study.step != "auto":
            return Step(self.study.step, "it was asked for")
        d, ready = self.differences, [part for part in self.slices if part.ready]
        wide = np.abs(d.value[d.clear] / d.step[d.clear] ** 2)
        typical = np.quantile(wide, 0.75) if len(wide) else 0.0
        for step in LADDER if len(wide) or d.blurred else ():
            peaks = (part.unit * np.abs(Fitted(part, step).quadrature.derivative).max() for part in ready)
            floor = 2 * d.usual_floor(step) / step**2
            if step == LADDER[-1] or typical > floor or any(peak > floor for peak in peaks):
                break
        else:
            return Step(FINEST_STEP, "no difference at any step has yet asked for a wider one")
        if step < _ROUGH_STEP and self._rough(step):
            return Step(_ROUGH_STEP, "the output is rough: narrow stencils mostly miss what wide ones show")
        if step == FINEST_STEP:
            return Step(step, "its differences clear the noise floor")
        return Step(
            step, f"at smaller steps the differences drown in a noise floor of {d.usual_floor(step):.2g}"
        )

    def _rough(self, step: float) -> bool:
        """Planning decides, and the checks that it then makes keep the decision."""
        d, large = self.differences, [part for part in self.slices if part.ready and len(part.axes) > SMALL]
        if not large or not len((fine := samples.gather(d, step)).pair):
            return False
        if len(samples.gather(d, _ROUGH_STEP).pair):
            return True
        fine = fine.take(np.isin(fine.core, np.unique(fine.core)[:400]))
        return self._planning and any(self._score(part, step, fine).concentrated for part in large)

    @cached_property
    def samples(self) -> Samples:
        return samples.gather(self.differences, self.step.size)

    def _score(self, part: Slice, step: float, known: Samples) -> Scoring:
        return Scoring(part.pairs, known, Fitted(part, step), self.differences.blurred)

    @cached_property
    def _guesses(self) -> Floats:
        """By pair, the mean H inside its witness. One difference is the integral of H over its stencil."""
        d, guesses = self.differences, np.zeros(len(self.space.pairs))
        quads = self.witnesses[self.witnesses >= 0]
        area = d.area(quads)
        guesses[self.witnesses >= 0] = d.value[quads] / np.copysign(np.maximum(np.abs(area), WIDE**2), area)
        return guesses

    def _refuted(self, scoring: Scoring) -> bool:
        """Whether a fit is lost and stencils can stand in for it; or those at its peaks all fall short even of its
        mean, as beside a jump in a main effect. If wider ones show more, they have only missed a jump in the pair."""
        d = self.differences
        if scoring.lost:
            return bool(np.isin(self.samples.pair, scoring.pairs).sum() >= 2 * len(scoring.pairs))
        if len(np.unique(scoring.samples.core)) < _CHECKS_TO_REFUTE:
            return False
        quads = np.flatnonzero(d.known & np.isin(d.quads.pair, scoring.pairs))
        size, narrow = np.abs(d.derivative(quads)), np.abs(scoring.samples.derivative).max()
        return bool(size.max() < min(scoring.unit * scoring.fitted_size.max() / 2, 2 * narrow))

    @cached_property
    def scorings(self) -> list[Scoring]:
        """One for each fit, and one for the pairs that have none."""
        found = [self._score(part, self.step.size, self.samples) for part in self.slices if part.ready]
        found, rest = [each for each in found if not self._refuted(each)], self.suspected.copy()
        for scoring in found:
            rest[scoring.pairs] = False
        if rest.any():
            found.append(Scoring(np.flatnonzero(rest), self.samples, self._guesses[rest], False))
        return found

    @cached_property
    def scored_by(self) -> dict[int, tuple[Scoring, int]]:
        """By pair, its scoring and its place there."""
        return {pair: (each, k) for each in self.scorings for k, pair in enumerate(each.pairs.tolist())}

    @cached_property
    def significance(self) -> Floats:
        """By pair, its fit's largest difference, in posterior standard deviations."""
        found = np.zeros(len(self.space.pairs))
        for each in self.scorings:
            if each.fitted:
                found[each.pairs] = each.fitted.wide[2] / (each.fitted.wide[3] + 1e-300)
        return found

    @cached_property
    def seen(self) -> Bools:
        """A fit takes rounding for signal, since that is not random. There, only real stencils count."""
        return self.shown if self.differences.blurred and not self.differences.noisy else self.promising

    @cached_property
    def promising(self) -> Bools:
        """A fit speaks for a pair only until real stencils have: a difference that it predicts must be found."""
        d, unshown = self.differences, self.suspected & ~self.shown
        if not unshown.any():
            return self.shown
        sought = np.flatnonzero((d.quads.role == Role.VERDICT) & d.known)
        sought = sought[np.unique(d.core[sought] * len(unshown) + d.quads.pair[sought], return_index=True)[1]]
        failures = np.bincount(d.quads.pair[sought], minlength=len(unshown))
        return np.asarray(self.shown | unshown & (self.significance > _SIGNIFICANT * 1.5**failures))

    @cached_property
    def confirmed(self) -> Bools:
        return verdicts.confirmed(self.differences)

    @cached_property
    def scores(self) -> Scores:
        d, table = self.differences, np.zeros((4, len(self.space.pairs)))
        table[3] = self._floor if d.known.any() else np.inf
        for each in self.scorings:
            table[:, each.pairs] = each.scores
            if not each.fitted:
                unsampled = each.pairs[~np.isin(each.pairs, each.samples.pair[each.samples.derivative != 0])]
                table[0, unsampled] = np.abs(self._guesses[unsampled])
                table[1, unsampled] = self._guesses[unsampled]
        table[2, ~self.seen] = 0
        if (quiet := ~self.suspected).any() and self.seen.any():
            # Where no test has looked, a quiet pair may be as strong as the strongest.
            looks = coverage.looks(d, d.known)[quiet]
            table[3, quiet] += table[3, self.seen].max() * coverage.hidden_odds(looks)
        return Scores(*table)

    @cached_property
    def _floor(self) -> float:
        """The H that noise alone could show in a wide stencil."""
        return self.differences.usual_floor(WIDE) / WIDE**2

    @cached_property
    def sd(self) -> float:
        d, roots = self.differences, np.zeros(len(self.space.pairs))
        for each in self.scorings:
            roots[each.pairs] = each.roots
        largest, floor = np.abs(d.value[d.known]).max(initial=0), 0.0
        if not self.confirmed.any() and (d.blurred or largest < LARGE * d.character.spread):
            # All that has been seen could be noise or a solver's error, which must not be blown up to three SD.
            floor = (
                min(largest, LARGE * d.character.spread + d.usual_floor(WIDE)) / max(self.step.size, 0.1) ** 2
            )
        return max(rms(roots), floor) or 1.0

    @cached_property
    def ceilings(self) -> Floats:
        ceilings = self.samples.largest(len(self.space.pairs))
        for each in self.scorings:
            if each.fitted:
                top = np.abs(each.fitted.quadrature.derivative).max(axis=0) * each.unit
                ceilings[each.pairs] = np.inf if len(each.fitted.slice.axes) <= SMALL else 1.5 * top
        return np.maximum(ceilings, self.scores.magnitude)

    def refutations(self, pair: int) -> Ints:
        """For each sign that no real stencil has shown, how many lie where the fit is sure to find it."""
        d, (scoring, which) = self.differences, self.scored_by[pair]
        quads = d.stencils(pair)
        quads = quads[d.known[quads] & np.isin(d.quads.role[quads], (Role.PEAK, Role.REFINE))][:40]
        if not scoring.fitted or not len(quads) or self.signs[pair].sum() != 1 or d.blurred:
            return np.zeros(2, int)
        predicted = scoring.fitted.at_cores(d.core[quads])[:, which]
        least = np.abs(scoring.fitted.quadrature.derivative[:, which]) @ scoring.fitted.quadrature.weight / 4
        return np.where(self.signs[pair], 0, [(predicted < -least).sum(), (predicted > least).sum()])

    def one_signed(self, pair: int) -> bool:
        return pair in self.scored_by and bool((self.refutations(pair) >= REFUTATIONS).any())

    def _strongest(self, pair: int) -> float:
        """The largest real |H|, once stencils on the fit's peaks have had two chances to find a larger."""
        d, quads = self.differences, self.differences.stencils(pair)
        if (d.known[quads] & (d.quads.role[quads] == Role.PEAK)).sum() < 2 or not d.clear[quads].any():
            return np.inf
        largest = float(np.abs(d.derivative(quads[d.clear[quads]])).max())
        # Below the mean, they have plainly not met the peak.
        return largest if largest > self.scores.magnitude[pair] else np.inf

    def unknown(self, pair: int) -> Bools:
        scoring, which = self.scored_by.get(pair, (None, 0))
        if scoring and scoring.fitted and scoring.fitted.slice.has_gaps:
            return np.asarray(np.isnan(scoring.fitted.maps(which)[0]))
        return super().unknown(pair)

    def _draw(self, pair: int) -> Floats:
        """The fit's map, plus what real stencils add to it, held to the global score."""
        if pair not in self.scored_by:
            return np.zeros((2, 1, 1))
        (scoring, which), scores = self.scored_by[pair], self.scores
        flat = np.array([scores.magnitude[pair], scores.signed[pair]])[:, None, None]
        maps, span = np.zeros((2, 1, 1)), scoring.samples.span(pair)
        own, residuals = scoring.samples.take(span), scoring.residuals[:2, span]
        if self.step.spans_box or not (scoring.fitted or len(own.pair) >= 4):
            return flat
        if scoring.fitted:
            parts = scoring.fitted.maps(which)
            # A fit rings beside a kink. A faint sign is drawn if a real stencil shows it, or the fit is sure.
            sizes = np.nan_to_num(parts).mean(axis=(1, 2))
            faint = (sizes < min(FAINT_SIGN * sizes.sum(), scoring.doubt[which])) & ~self.signs[pair]
            parts = parts * ((self.refutations(pair) < REFUTATIONS) & ~faint)[:, None, None]
            parts = _held(parts, self._strongest(pair) / scoring.unit)
            maps = np.nan_to_num([parts[1] + parts[0], parts[1] - parts[0]]).astype(float)
            plain = np.array([np.abs(own.derivative), own.derivative]) / scoring.unit
            residuals = np.where(
                scoring.predicted[span], residuals, plain - maps.reshape(2, -1)[:, cells(own.position)]
            )
        added = smooth(own.position, residuals, np.zeros(2), proof=2.5 if scoring.fitted else 0.5)
        maps = maps + added * len(own.pair) / (len(own.pair) + scoring.worth)
        magnitude, known = np.maximum(maps[0], 0), ~self.unknown(pair)
        if not (mean := (magnitude * known).sum() / max(known.sum(), 1)):
            return flat
        maps = np.array([magnitude, np.clip(maps[1], -magnitude, magnitude)]) * known
        # Beyond the error of summing, the map follows the score, as far as real stencils are behind that.
        factor = scores.magnitude[pair] / scoring.unit / mean
        maps *= min(factor / np.clip(factor, 0.95, 1.05), 1.5 + 0.5 * np.count_nonzero(own.derivative))
        return np.asarray(maps * scoring.unit)

    def spread_points(self, pair: int) -> tuple[Floats, Floats]:
        scoring, which = self.scored_by.get(pair, (None, 0))
        if scoring and scoring.fitted:
            points, size = fitted_maps.spread_points(
                scoring.fitted.slice, self.step.size, which, self.maps(pair)[0]
            )
            return points, size * scoring.unit
        return self.samples.of(pair).spread_points(self.differences)
