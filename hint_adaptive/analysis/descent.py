"""The descent to a process's parameters of least deviance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize

from hint_adaptive.analysis.kernel import Kernel
from hint_adaptive.analysis.process import deviance, kernel_of, unpacked
from hint_adaptive.analysis.warp import Warp
from hint_adaptive.study.records import Floats

_BREAK_UNITS = np.array([0.3, 1, 0.05])
"""Of the fold, the jump and the place: changes that matter about as much as 1 in the rest."""


class Trial(NamedTuple):
    deviance: float
    flat: Floats
    limits: Floats
    """(2, parameters). Those of a break are equal until it is tried."""


@dataclass(frozen=True)
class Descent:
    points: Floats
    share: Floats
    fixed: Floats
    trials: int

    def parts(self, flat: Floats) -> tuple[Floats, Floats, Floats]:
        return unpacked(flat, self.points.shape[1])

    def deviance(self, flat: Floats) -> tuple[float, Floats]:
        return deviance(flat, self.points, self.share, self.fixed)

    def descend(self, start: Floats, limits: Floats, effort: float = 1) -> Trial:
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
        return Trial(found.fun * len(self.points), flat, limits)

    def model(self, flat: Floats) -> tuple[Kernel, Floats, Floats]:
        """The kernel, the rest of the covariance, and the warped values."""
        table, margins, variances = self.parts(flat)
        target = Warp(0, 1, *np.exp(margins))(self.share)
        return kernel_of(table), np.tensordot(np.exp(variances), self.fixed, 1), target - target.mean()
