"""A Gaussian process whose kernel is a sum and a product over the axes, tuned by its marginal likelihood.

The product is the ANOVA kernel (Duvenaud, Nickisch and Rasmussen, 2011), in which each axis takes part in
interactions by a share of its own. The sum lets a main effect be larger than those.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit

from hint_adaptive.analysis.warp import STRAIGHT, Warp, least_margins
from hint_adaptive.study.records import Floats

_PRIOR = np.array(
    [  # mean, spread among the axes, spread of their mean, and limits
        [0, 0.7, 1.5, -4, 3.5],  # log length
        [1, 2, 2, -9, 8],  # logit of the share in interactions
        [-2, 2, 4, -12, 10],  # log variance of the main effect
        [0, 1, 0, -6, 6],  # bend
    ]
)
_STARTS = ((0, 0), (-1.2, 3))
"""The log length and the log margins. From the first, an oscillation looks like noise; the second is tried then."""
_WARP_COST = 0.3
"""In deviance, for each factor of e by which a bound nears the values: the output is warped only for a gain."""
JITTER = 1e-12


def _bent(points: Floats, bends: Floats) -> Floats:
    """The unit interval, stretched at one end: an output often changes fastest where a rate is smallest."""
    bends = np.where(np.abs(bends) < 1e-9, 1e-9, bends)
    return np.asarray(np.expm1(bends * points) / np.expm1(bends))


def bell(gaps: Floats) -> tuple[Floats, Floats]:
    """The rational quadratic kernel (1 + gap² / 8)⁻⁸, and its eighth root. It overwrites `gaps`.

    It is close to exp(-gap²), at a third of the cost.
    """
    gaps *= gaps
    gaps += 8
    root = np.divide(8, gaps, out=gaps)
    near = root * root
    near *= near
    return np.multiply(near, near, out=near), root


def powers(points: Floats) -> Floats:
    """(..., 3): the trend of a main effect."""
    centred = 2 * points - 1
    return np.stack([centred, centred * centred, centred * centred * centred], axis=-1)


def trends(points: Floats) -> tuple[Floats, Floats]:
    """The powers of each axis, and the product of each pair."""
    i, j = np.triu_indices(points.shape[1], 1)
    return powers(points).reshape(len(points), -1), (2 * points[:, i] - 1) * (2 * points[:, j] - 1)


class Kernel(NamedTuple):
    """By axis."""

    lengths: Floats
    shares: Floats
    mains: Floats
    bends: Floats

    def along(self, axis: int, first: Floats, second: Floats) -> Floats:
        left, right = (_bent(places, self.bends[axis]) / self.lengths[axis] for places in (first, second))
        return bell(left[:, None] - right)[0]

    def __call__(self, first: Floats, second: Floats) -> Floats:
        total = np.ones((len(first), len(second)))
        rows = max(20_000 // len(second), 1)  # as many as stay in the processor's cache
        left, right = ((_bent(points, self.bends) / self.lengths).T.copy() for points in (first, second))
        for start in range(0, len(first), rows):
            part = total[start : start + rows]
            product = np.full(part.shape, self.shares.prod())
            for axis, (share, main) in enumerate(zip(self.shares, self.mains, strict=True)):
                near = bell(left[axis, start : start + rows, None] - right[axis])[0]
                part += main * near
                near += 1 / share - 1
                product *= near
            part += product
        return total

    def within(self, groups: Floats) -> Floats:
        """Among the points of each of the (groups, points, axes)."""
        places = _bent(groups, self.bends) / self.lengths
        near = bell(places[:, :, None] - places[:, None])[0]
        return np.asarray(1 + near @ self.mains + (1 - self.shares + self.shares * near).prod(axis=3))


class Tuned(NamedTuple):
    kernel: Kernel
    warp: Warp
    variances: Floats
    """Of the two kinds of trend and of each kind of noise, beside the kernel's."""


def invert(root: Floats) -> tuple[Floats, float]:
    """From a Cholesky factor, the inverse and the logarithm of the determinant."""
    inverse = linalg.lapack.dpotri(root, lower=1)[0]
    return inverse + np.tril(inverse, -1).T, float(2 * np.log(root.diagonal()).sum())


def factorise(covariance: Floats) -> Floats:
    covariance[np.diag_indices(len(covariance))] += JITTER * covariance.diagonal().max()
    return np.asarray(linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False))


def _kernel(table: Floats) -> Kernel:
    return Kernel(np.exp(table[0]), expit(table[1]), np.exp(table[2]), table[3])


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


def _deviance(flat: Floats, points: Floats, share: Floats, fixed: Floats) -> tuple[float, Floats]:
    """Minus twice the log posterior, with the overall variance profiled out (Rasmussen and Williams, 5.9)."""
    size = points.shape[1]
    table, margins, variances = flat[: 4 * size].reshape(4, size), flat[4 * size :][:2], flat[4 * size + 2 :]
    kernel = _kernel(table)
    places, moved = (_bent(points, kernel.bends + nudge).T / kernel.lengths[:, None] for nudge in (0, 1e-5))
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
        place, shift = places[axis], (moved[axis] - places[axis]) / 1e-5
        by_share = (1 - own) * (np.vdot(others, near) - others.sum())
        others += main * pull
        others *= near
        others *= root
        by_place = 4 * (others @ place - place * others.sum(axis=1))
        gradient[:, axis] = -by_place @ place, by_share, main * np.vdot(pull, near), by_place @ shift
    # The axes are alike until the data tell them apart.
    offsets, among, common = table - _PRIOR[:, :1], _PRIOR[:, 1:2] ** 2, _PRIOR[:, 2:3] ** 2
    mean = offsets.mean(axis=1, keepdims=True)
    spring = (offsets - mean) / among + mean / (among + size * common)
    by_variances = np.exp(variances) * np.tensordot(fixed, pull, 2)
    slopes = np.concatenate([(gradient + 2 * spring).ravel(), by_margins, by_variances])
    # The optimiser's first step is the gradient itself, which must not grow with the points.
    return (value + volume + (offsets * spring).sum()) / len(points), slopes / len(points)


def tune(points: Floats, values: Floats, noises: list[Floats], noise: float, trials: int) -> Tuned:
    """`noises` are the correlations of each kind of noise, and `noise` is its measured size."""
    size, low, span = points.shape[1], float(values.min()), float(np.ptp(values))
    fixed = np.array([*(basis @ basis.T / size for basis in trends(points)), *noises])
    limits = np.vstack(
        [
            _PRIOR[:, 3:].repeat(size, axis=0),
            [(least, STRAIGHT) for least in np.log(least_margins(values, noise))],
            [(-25, 12)] * len(fixed),
        ]
    )
    noisy = max(2 * np.log(4 * noise / span + 1e-300), -6)
    start = np.concatenate([_PRIOR[:, 0].repeat(size), [0, 0, -2, -4], np.full(len(noises), noisy)])
    share, found = (values - low) / span, []
    for length, margin in _STARTS:
        start[:size], start[4 * size :][:2] = length, margin
        found.append(
            optimize.minimize(
                _deviance,
                np.clip(start, *limits.T),
                (points, share, fixed),
                jac=True,
                bounds=optimize.Bounds(*limits.T),
                options={"maxfun": trials, "ftol": 1e-5, "gtol": 1e-4, "maxcor": 30},
            )
        )
        unfitted = warped_deviance(found[-1].x[4 * size :][:2], share, np.eye(len(share)))[0] / len(share)
        if found[-1].fun < unfitted - 1 or 3 * noise > values.std():
            break
    best = min(found, key=lambda each: each.fun).x
    below, above, *variances = np.exp(best[4 * size :])
    kernel = _kernel(best[: 4 * size].reshape(4, size))
    return Tuned(
        kernel, Warp(low, span, below, above), np.array(variances) / [size, size, *[1] * len(noises)]
    )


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
