"""The published estimator (Doron, Segev and Shahaf, KDD 2019), on uniform cores with full stencils."""

from functools import cached_property

import numpy as np

from hint_adaptive.analysis import samples
from hint_adaptive.analysis.character import rms
from hint_adaptive.analysis.estimate import Estimate, Scores, Step
from hint_adaptive.analysis.samples import Samples
from hint_adaptive.study.records import Bools, Floats
from hint_adaptive.study.results import CELLS
from hint_adaptive.study.spec import FINEST_STEP

_CLIP = 0.001


def clipping(derivatives: Floats) -> tuple[float, float, float]:
    """The limits to which H is clipped, pooled over the pairs, and its standard deviation after that."""
    if not derivatives.size:
        return 0.0, 0.0, 1.0
    low, high = np.quantile(derivatives, [_CLIP, 1 - _CLIP])
    clipped = np.clip(derivatives, low, high)
    size, deviation = np.abs(clipped).mean(), rms(clipped - clipped.mean())
    # A constant H has only round-off for a deviation.
    return low, high, float(deviation if deviation > 1e-6 * size else size or 1.0)


def interpolate(position: Floats, values: Floats) -> Floats:
    """Linear between the samples and zero outside their hull; their mean if they span no area."""
    from scipy.interpolate import griddata
    from scipy.spatial import QhullError

    centres = (np.arange(CELLS) + 0.5) / CELLS
    try:
        return np.asarray(griddata(position, values, (centres[:, None], centres[None, :]), fill_value=0))
    except (QhullError, ValueError):
        return np.full((CELLS, CELLS), values.mean() if len(values) else 0.0)


class Published(Estimate):
    @cached_property
    def step(self) -> Step:
        if self.study.step == "auto":
            return Step(FINEST_STEP, "it is the published one")
        return Step(self.study.step, "it was asked for")

    @cached_property
    def samples(self) -> Samples:
        return samples.gather(self.differences, self.step.size)

    @cached_property
    def scores(self) -> Scores:
        return samples.plain_scores(self.samples, len(self.space.pairs))

    @cached_property
    def _clipping(self) -> tuple[float, float, float]:
        return clipping(self.samples.derivative)

    @property
    def sd(self) -> float:
        return self._clipping[2]

    @cached_property
    def ceilings(self) -> Floats:
        return self.samples.largest(len(self.space.pairs)).clip(max=max(map(abs, self._clipping[:2])))

    @cached_property
    def seen(self) -> Bools:
        return self.peaks >= 0

    @cached_property
    def confirmed(self) -> Bools:
        """Never: the method measures no noise and tries no second step."""
        return np.zeros(len(self.space.pairs), bool)

    def _draw(self, pair: int) -> Floats:
        own = self.samples.of(pair)
        signed = interpolate(own.position, np.clip(own.derivative, *self._clipping[:2]))
        return np.array([np.abs(signed), signed])

    def spread_points(self, pair: int) -> tuple[Floats, Floats]:
        return self.samples.of(pair).spread_points(self.differences)
