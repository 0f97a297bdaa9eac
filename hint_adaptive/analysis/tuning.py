"""A process's parameters, from its points."""

from typing import NamedTuple

import numpy as np

from hint_adaptive.analysis.breaking import Breaking
from hint_adaptive.analysis.kernel import Kernel, trends
from hint_adaptive.analysis.process import PRIOR, kernel_of, warped_deviance
from hint_adaptive.analysis.warp import STRAIGHT, Warp, least_margins
from hint_adaptive.study.records import Floats

_STARTS = ((0, 0), (-1.2, 3))
"""The log length and the log margins. From the first, an oscillation looks like noise; the second is tried then."""


class Tuned(NamedTuple):
    kernel: Kernel
    warp: Warp
    variances: Floats
    """Of the two kinds of trend and of each kind of noise, beside the kernel's."""


def tune(points: Floats, values: Floats, noises: list[Floats], noise: float, trials: int) -> list[Tuned]:
    """Without breaks, and then with them if they pay.

    `noises` are the correlations of each kind of noise, and `noise` is its measured size.
    """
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
    search = Breaking(points, (values - low) / span, fixed, trials)
    start, found = np.zeros(limits.shape[1]), []
    table, margins, variances = search.parts(start)
    table[:4], variances[:2] = PRIOR[:, :1], (-2, -4)
    variances[2:] = max(2 * np.log(4 * noise / span + 1e-300), -6)
    for table[0], margins[:] in _STARTS:
        found.append(search.descend(start, limits))
        unfitted = warped_deviance(search.parts(found[-1].flat)[1], search.share, np.eye(count))[0]
        if found[-1].deviance < unfitted - count or 3 * noise > values.std():
            break
    smooth = min(found, key=lambda each: each.deviance)
    broken = search.with_breaks(smooth)
    tuned = []
    for each in [smooth] if broken is smooth else [smooth, broken]:
        table, margins, variances = search.parts(each.flat)
        variances = np.exp(variances) / [size, size, *[1] * len(noises)]
        tuned.append(Tuned(kernel_of(table), Warp(low, span, *np.exp(margins)), variances))
    return tuned
