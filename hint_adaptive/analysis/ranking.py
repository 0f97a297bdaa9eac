"""From an estimate to the entries of a ranking."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis import coverage, importance, windows
from hint_adaptive.analysis.adaptive import Adaptive
from hint_adaptive.analysis.bounds import confining
from hint_adaptive.analysis.differences import LARGE, SIGNS, WIDE
from hint_adaptive.analysis.estimate import Estimate
from hint_adaptive.analysis.exact import Exact
from hint_adaptive.analysis.shares import Shares
from hint_adaptive.analysis.smoothing import cells
from hint_adaptive.study.importance import NEGLIGIBLE, Importance
from hint_adaptive.study.records import Floats, Ints
from hint_adaptive.study.results import CELLS, Effect, Interaction, Order, Peak, Pilot, Region

_LEADERS = 5
_FIRM = 0.2
"""A score that is known to within this share of itself is firm, even in a tie."""
SETTLED_HIDDEN_SHARE = 0.02


class Ranking:
    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.space = estimate.space
        self.threshold = estimate.study.threshold

    def _effect(self, pair: int, signed: float, magnitude: float) -> Effect | None:
        """A fit rings beside a kink, so `mixed` needs real stencils of both signs, and a sign must not go
        against the only one that they show."""
        if not magnitude:
            return None
        negative, positive = self.estimate.signs[pair]
        if abs(signed) < 0.6 * magnitude:
            if not self.estimate.one_signed(pair):
                return "mixed" if negative and positive else None
            signed = 1 if positive else -1
        if signed > 0:
            return "synergy" if positive or not negative else None
        return "antagonism" if negative or not positive else None

    @cached_property
    def local_scores(self) -> Ints:
        """(pairs, 3): the score, and what it would be at either end of the global score's interval."""
        estimate, scores = self.estimate, self.estimate.scores
        local = np.zeros((len(self.space.pairs), 3), int)
        size = scores.magnitude + 1e-300
        doubt = np.maximum(np.minimum((scores.high - scores.low) / 2, size) / size, 0.03)
        for pair in np.flatnonzero(
            estimate.seen & (estimate.ceilings > self.threshold * estimate.sd)
        ).tolist():
            thresholds = self.threshold * (1 + doubt[pair]) ** np.array([0, 1, -1])
            activation = windows.activations(estimate.maps(pair)[0], thresholds[-1])
            local[pair] = [windows.local_score(activation, threshold) for threshold in thresholds]
        local[estimate.seen & np.isinf(scores.high), 1:] = 0, CELLS
        return local

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.estimate)

    @cached_property
    def importance(self) -> Importance:
        return importance.document(self.shares)

    @cached_property
    def _pair_shares(self) -> tuple[Floats, Floats]:
        """A fit gives every pair a little. Real tests decide whether that is more than nothing."""
        (whole, part), estimate = np.array(self.shares.pairs), self.estimate
        if not self.shares.exact:
            quiet = ~estimate.seen & (estimate.scores.magnitude == 0) & (self._looks > 0)
            quiet &= whole[1] < NEGLIGIBLE
            whole[1, ~estimate.seen] = 0
            whole[0, quiet] = part[0, quiet] = 0 * whole[0, quiet]  # An unknown share stays NaN.
        return whole, part[0]

    def order(self, by: Order) -> Ints:
        estimate = self.estimate
        if by == "share":
            return np.lexsort((-estimate.scores.magnitude, -self._pair_shares[0][0]))
        # Until it is confirmed, whatever a stochastic output shows may be noise.
        proven = estimate.confirmed & estimate.differences.noisy
        if by == "global":
            return np.argsort(-estimate.scores.magnitude, kind="stable")
        verdict = estimate.seen.astype(int) + estimate.confirmed
        return np.lexsort((-estimate.scores.magnitude, -verdict, -self.local_scores[:, 0], ~proven))

    @cached_property
    def interactions(self) -> list[Interaction]:
        """In the order of the pairs."""
        estimate, scores = self.estimate, self.estimate.scores
        columns = (*scores, self.local_scores, estimate.seen, estimate.confirmed)
        peaks, (whole, part) = self._peaks(), self._pair_shares
        shares, seconds = importance.entries(whole), importance.known(part)
        return [
            Interaction(
                pair=self.space.pair_names(pair),
                global_score=magnitude,
                global_interval=(low, high if high < np.inf else None),
                local_score=local[0],
                local_interval=(local[1], local[2]),
                verdict="confirmed" if confirmed else "undecided" if seen else "not_seen",
                effect=self._effect(pair, signed, magnitude) if seen else None,
                regions=self._regions(pair) if local[0] else [self._everywhere(pair)] if confirmed else [],
                peak=peaks.get(pair),
                share=shares[pair][0],
                share_interval=shares[pair][1],
                second_order=seconds[pair],
                negligible=confirmed and shares[pair][1][1] < NEGLIGIBLE,
            )
            for pair, (magnitude, signed, low, high, local, seen, confirmed) in enumerate(
                zip(*(column.tolist() for column in columns), strict=True)
            )
        ]

    def _peaks(self) -> dict[int, Peak]:
        d = self.estimate.differences
        pairs = np.flatnonzero(self.estimate.seen & (self.estimate.peaks >= 0))
        quads = self.estimate.peaks[pairs]
        start, end = d.ends(quads)
        # Reorder the corners so that both steps go upward.
        upright = np.arange(4) ^ ((start > end) @ [1, 2])[:, None]
        rows = np.take_along_axis(d.quads.rows[quads], upright, axis=1)
        # Many peaks share their lowest corner, and validating its every parameter would outlast the analysis.
        corners, corner = np.unique(rows[:, 0], return_inverse=True)
        points = self.space.points(d.evidence.points(corners))
        stepped = self.space.values(self.space.pairs[pairs], np.maximum(start, end))
        outputs, (group, count, _) = d.values[rows], d.repeats
        for k in np.flatnonzero(count[quads] > 1):
            reruns = d.quads.rows[(group == group[quads[k]]) & d.known]
            outputs[k] = d.values[reruns].mean(axis=0)[upright[k]]
        area = np.abs(d.area(quads))
        errors = np.array([d.noise(step) if d.noisy else 0.0 for step in d.step[quads]]) / np.sqrt(
            count[quads]
        )
        columns = (pairs, corner, stepped, outputs, outputs @ SIGNS / area, rows, errors, count[quads])
        return {
            pair: Peak.model_construct(
                point=points[k].copy(),
                stepped=dict(zip(self.space.pair_names(pair), high, strict=True)),
                outputs=tuple(y),
                additive=y[1] + y[2] - y[0],
                derivative=derivative,
                rows=tuple(own),
                error=error,
                repeats=repeats,
            )
            for pair, k, high, y, derivative, own, error, repeats in zip(
                *(x.tolist() for x in columns), strict=True
            )
        }

    def _everywhere(self, pair: int) -> Region:
        scores = self.estimate.scores
        return Region(
            bounds={self.space.names[k]: self.space.axes[k].ends for k in self.space.pairs[pair]},
            strength=scores.magnitude[pair] / self.estimate.sd,
            effect=self._effect(pair, scores.signed[pair], scores.magnitude[pair]),
        )

    def _regions(self, pair: int) -> list[Region]:
        magnitude, signed = self.estimate.maps(pair)
        if windows.is_flat(magnitude):
            return [self._everywhere(pair)]
        axes = self.space.pairs[pair]
        points, size = self.estimate.spread_points(pair)
        regions = []
        for spot in windows.hot_spots(magnitude, self.threshold, self.estimate.step.size):
            bounds = {
                self.space.names[k]: self.space.bounds(k, along.min() / CELLS, (along.max() + 1) / CELLS)
                for k, along in zip(axes, np.nonzero(spot), strict=True)
            }
            inside = spot.ravel()[cells(points[:, axes])]
            if inside.any():
                hot = size[inside] > 0.1 * np.quantile(size[inside], 0.98)
                bounds = bounds | confining(self.space, points[inside], hot) | bounds
            effect = self._effect(pair, signed[spot].sum(), magnitude[spot].sum())
            regions.append(Region(bounds=bounds, strength=magnitude[spot].max(), effect=effect))
        return regions

    @cached_property
    def _looks(self) -> Floats:
        return coverage.looks(self.estimate.differences, self.estimate.differences.known)

    @cached_property
    def hidden_share(self) -> float:
        """For the least scouted pair."""
        if isinstance(self.estimate, Exact):
            return 0.0
        looks = self._looks.copy()
        for part in self.estimate.slices if isinstance(self.estimate, Adaptive) else ():
            looks[part.pairs] += coverage.spread_looks(part.points[part.works_at], part)
        return coverage.hidden_share(looks.min())

    @property
    def hidden_effect(self) -> float:
        """The largest departure from additivity that noise hides from one look."""
        return self.estimate.differences.usual_floor(WIDE)

    @cached_property
    def settled(self) -> float:
        """The share of the leading pairs that are confirmed, with a firm global score or a firm place."""
        estimate, scores = self.estimate, self.estimate.scores
        order = self.order("global")
        leaders = order[estimate.seen[order]][:_LEADERS]
        if not len(leaders):
            d = estimate.differences
            sharp = LARGE * d.character.spread / self.hidden_effect if d.blurred else float(d.known.any())
            return SETTLED_HIDDEN_SHARE / max(self.hidden_share, SETTLED_HIDDEN_SHARE) * sharp
        low, high = scores.low[leaders], scores.high[leaders]
        rivals = ((scores.high >= low[:, None]) & (scores.low <= high[:, None])).sum(axis=1) - 1
        firm = np.isfinite(high) & ((high - low <= 2 * _FIRM * scores.magnitude[leaders]) | (rivals == 0))
        return float((firm & estimate.confirmed[leaders]).mean())

    def pilot(self) -> Pilot:
        found = self.estimate.differences.character
        remarks = []
        if found.carries_state:
            remarks.append(
                "The simulator seems to carry state from one run to the next: repeats of one point follow "
                "their order. That is treated as noise; reset the state in each run for a sharper answer."
            )
        elif found.honours_seed is False:
            remarks.append(
                "The same inputs and seed give different outputs: the simulator takes no `seed`, ignores it or "
                "keeps state between runs. One that honours its seed needs fewer evaluations."
            )
        elif found.honours_seed:
            remarks.append(
                "The output is stochastic and honours its seed, which each stencil's corners share."
            )
        return Pilot(
            stochastic=found.stochastic,
            honours_seed=found.honours_seed,
            carries_state=found.carries_state,
            noise=found.noise,
            remarks=remarks,
        )
