"""All that explanations take from the analysis of an output. No other file here reads an `Estimate`."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis.adaptive import Adaptive
from hint_adaptive.analysis.differences import groups
from hint_adaptive.analysis.estimate import Estimate
from hint_adaptive.study.records import Bools, Floats

_RESAMPLES = 32
_MOST_STENCILS = 200_000
_NOISE_MARGIN = 2.5


class Estimates:
    """Sizes are in output units, and arrays are by pair."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._differences = estimate.differences
        character = self._differences.character
        self.noisy: bool = self._differences.noisy
        self.deterministic: bool = character.stochastic is False
        """Known to be, which takes more than not being noisy."""
        self.scatter: float = character.scatter
        """The standard deviation of one point's runs."""
        self.honours_seed = bool(character.honours_seed)
        self.tolerance: float = 1e-3 * character.spread + 12 * character.roughness
        """How far two runs of a deterministic model at one point may differ."""
        self.step: float = estimate.step.size
        self.step_spans_box: bool = estimate.step.spans_box
        self.scores: Floats = estimate.scores.magnitude
        self.seen: Bools = estimate.seen
        self.confirmed: Bools = estimate.confirmed

    def maps(self, pair: int) -> Floats:
        """The mean size of H and the mean of H over the other parameters, (2, cells, cells); NaN is unknown."""
        estimate = self._estimate
        return np.where(estimate.unknown(pair), np.nan, estimate.maps(pair) * estimate.sd)

    def sizes(self, pair: int) -> tuple[Floats, Floats]:
        """Points, and |H| at each. They may crowd in the pair's plane, and are uniform in the rest.

        None lies where the simulator fails, since a size of zero there would pass for a finding.
        """
        estimate = self._estimate
        points, size = estimate.spread_points(pair)
        for part in estimate.slices if isinstance(estimate, Adaptive) else ():
            if pair in part.pairs and part.ready:
                works = part.works(points[:, part.axes])
                points, size = points[works], size[works]
        return points, size

    def noise(self, step: float) -> float:
        """The standard deviation of one stencil's difference."""
        return self._differences.noise(step) if self.noisy else 0.0

    @cached_property
    def floor(self) -> float:
        """A deterministic output's differences up to this are round-off."""
        d = self._differences
        return float(np.median(d.floor[d.known])) if d.known.any() and not self.noisy else 0.0

    def stability(self, among: Bools) -> Floats:
        """By pair, the share of bootstraps in which some core's difference still clears the noise.

        The units drawn are cores, and under noise their repeats too.
        """
        d = self._differences
        usable = d.known & (d.quads.pair >= 0) & among[d.quads.pair]
        quads = np.flatnonzero(usable if d.noisy else usable & d.clear)
        if not len(quads):
            return np.zeros(len(among))
        if not d.noisy:
            # A bootstrap misses all of k cores with probability exp(-k).
            first, _ = groups(d.quads.pair[quads], d.core[quads])
            return np.asarray(-np.expm1(-np.bincount(d.quads.pair[quads[first]], minlength=len(among))))
        quads = quads[-_MOST_STENCILS:]
        first, group = groups(d.quads.pair[quads], d.core[quads])
        _, unit = groups(d.core[quads], d.evidence.rows.seed[d.quads.rows[quads, 0]])
        steps, which = np.unique(d.step[quads[first]], return_inverse=True)
        noise = np.maximum(np.array([d.noise(step) for step in steps])[which], d.precision[quads[first]])
        value, pair = d.value[quads] * np.sign(d.area(quads)), d.quads.pair[quads[first]]
        rng, shown = np.random.default_rng(0), np.zeros(len(among))
        for _ in range(_RESAMPLES):
            drawn = rng.poisson(1, unit.max() + 1)[unit]
            clear = np.abs(np.bincount(group, drawn * value)) > _NOISE_MARGIN * noise * np.sqrt(
                np.bincount(group, drawn)
            )
            shown[np.unique(pair[clear])] += 1
        return shown / _RESAMPLES
