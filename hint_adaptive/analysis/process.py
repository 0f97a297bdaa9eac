"""The marginal likelihood of a warped Gaussian process, and its gradient."""

import numpy as np
from scipy import optimize
from scipy.special import expit

from hint_adaptive.analysis.kernel import Kernel, bell, factorise, invert
from hint_adaptive.analysis.warp import STRAIGHT, Warp, least_margins
from hint_adaptive.study.records import Floats

PRIOR = np.array(
    [  # mean, spread among the axes, spread of their mean, and limits
        [0, 0.7, 1.5, -4, 3.5],  # log length
        [1, 2, 2, -9, 8],  # logit of the share in interactions
        [-2, 2, 4, -12, 10],  # log variance of the main effect
        [0, 1, 0, -6, 6],  # bend
    ]
)
_ROWS = len(Kernel._fields)
_WARP_COST = 0.3
"""In deviance, for each factor of e by which a bound nears the values: the output is warped only for a gain."""


def kernel_of(table: Floats) -> Kernel:
    return Kernel(np.exp(table[0]), expit(table[1]), np.exp(table[2]), *table[3:])


def warped_deviance(logs: Floats, share: Floats, inverse: Floats) -> tuple[float, Floats, Floats]:
    """The terms that depend on the warp's two log margins, their gradient, and the scaled dual weights."""
    below, above = margins = np.exp(logs)
    warp, slopes = Warp(0, 1, below, above), np.array([1 / (share + below), -1 / (1 - share + above)])
    target, jacobian = warp(share), slopes[0] - slopes[1]
    dual = inverse @ (target - target.mean())
    variance = (target - target.mean()) @ dual / len(share)
    value = len(share) * np.log(variance) - 2 * np.log(jacobian / warp.width).sum() - _WARP_COST * logs.sum()
    gradient = slopes @ (dual - dual.mean()) / variance / warp.width + (slopes**2 / jacobian).sum(axis=1)
    return value, 2 * margins * gradient - _WARP_COST, dual / np.sqrt(variance)


def unpacked(flat: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The kernel's table by axis, the warp's log margins, and the log variances."""
    table, margins, variances = np.split(flat, [_ROWS * size, _ROWS * size + 2])
    return table.reshape(_ROWS, size), margins, variances


def deviance(flat: Floats, points: Floats, share: Floats, fixed: Floats) -> tuple[float, Floats]:
    """Minus twice the log posterior, with the overall variance profiled out (Rasmussen and Williams, 5.9)."""
    size = points.shape[1]
    table, margins, variances = unpacked(flat, size)
    kernel = kernel_of(table)
    places = kernel.places(points).T
    nudged = (kernel_of(table + 1e-5 * (np.arange(_ROWS) == row)[:, None]) for row in range(3, _ROWS - 1))
    shifts = [(each.places(points).T - places) / 1e-5 for each in nudged]
    shifts.append((np.sin(kernel.folds) * np.sign(kernel.breaks - points) / kernel.lengths).T)
    bells = [bell(place[:, None] - place) for place in places]
    covariance, product = np.tensordot(np.exp(variances), fixed, 1) + 1, np.ones(fixed.shape[1:])
    for (near, _), own, main in zip(bells, kernel.shares, kernel.mains, strict=True):
        covariance += main * near
        product *= 1 - own + own * near
    inverse, volume = invert(factorise(covariance + product))
    value, by_margins, dual = warped_deviance(margins, share, inverse)
    pull = inverse - np.outer(dual, dual)
    product *= pull
    gradient = np.empty_like(table)
    for axis, ((near, root), own, main) in enumerate(zip(bells, kernel.shares, kernel.mains, strict=True)):
        others = product / (1 / own - 1 + near)
        place = places[axis]
        by_share = (1 - own) * (np.vdot(others, near) - others.sum())
        others += main * pull
        others *= near
        others *= root
        by_place = 4 * (others @ place - place * others.sum(axis=1))
        gradient[:3, axis] = -by_place @ place, by_share, main * np.vdot(pull, near)
        gradient[3:, axis] = [by_place @ shift[axis] for shift in shifts]
    # The axes are alike until the data tell them apart.
    offsets, among, common = table[:4] - PRIOR[:, :1], PRIOR[:, 1:2] ** 2, PRIOR[:, 2:3] ** 2
    mean = offsets.mean(axis=1, keepdims=True)
    spring = (offsets - mean) / among + mean / (among + size * common)
    by_variances = np.exp(variances) * np.tensordot(fixed, pull, 2)
    gradient[:4] += 2 * spring
    slopes = np.concatenate([gradient.ravel(), by_margins, by_variances])
    # The optimiser's first step is the gradient itself, which must not grow with the points.
    return (value + volume + (offsets * spring).sum()) / len(points), slopes / len(points)


def rewarp(warp: Warp, values: Floats, inverse: Floats, noise: float) -> Warp:
    """The best warp of more values than it was tuned on, for a covariance that stays as it is."""
    low, span, least = float(values.min()), float(np.ptp(values)), least_margins(values, noise)
    kept = np.array(
        [low - warp.low + warp.below * warp.span, warp.low + warp.span * (1 + warp.above) - low - span]
    )

    def objective(logs: Floats) -> tuple[float, Floats]:
        return warped_deviance(logs, (values - low) / span, inverse)[:2]

    best = optimize.minimize(
        objective,
        np.asarray(np.log(np.clip(kept / span, least, np.exp(STRAIGHT))), float),
        jac=True,
        bounds=[(limit, STRAIGHT) for limit in np.log(least)],
        options={"maxfun": 20, "ftol": 1e-5},
    ).x
    return Warp(low, span, *np.exp(best))
