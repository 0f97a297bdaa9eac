"""Local detail for a fit: layers of Gaussians, whose variances are learnt from the data (MacKay, 1992)."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from hint_adaptive.analysis import kernel
from hint_adaptive.analysis.layers import SMALL, gaussians, layers
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.surrogate import Surrogate
from hint_adaptive.study.records import Bools, Floats

_KEPT_PER_POINT = (3, 1.2)
"""Gaussians, after the first update and after later ones. Those that the data barely determine only cost time."""
_TRACE_PROBES = 24
_PRICE = 1.5
"""In deviance, for each parameter learnt, where those are many."""


def _resolution(guide: Surrogate) -> Floats:
    """By axis, up to 1. An axis needs resolution if it couples strongly and H varies along it."""
    size = guide.points.shape[1]
    if size == 2:
        return np.ones(2)
    where = np.vstack([np.random.default_rng(0).random((200 // size, size)), guide.points[-200 // size :]])
    where = (0.96 * where * 50).round() / 50
    moved = (where + 0.02 * np.eye(size + 1, size, -1)[:, None]).reshape(-1, size).round(2)
    here, *there = guide.stencils(moved, (moved + 0.02).round(2))[2].reshape(size + 1, len(where), -1)
    coupling = np.zeros((size, size))
    coupling[np.triu_indices(size, 1)] = np.abs(here).mean(axis=0)
    coupling += coupling.T + 1e-300
    change = np.abs(there - here).mean(axis=(1, 2))
    need = (change + 1e-300) / (change.max() + 1e-300) * coupling.max(axis=1) / coupling.max()
    return np.asarray(np.maximum(need / need.max(), 0.07))


def detailed(plain: Surrogate, guide: Surrogate, runs: Runs, learning: Bools) -> tuple[Surrogate, float]:
    """Returns its deviance too, with a price on what was learnt.

    `guide` shapes the layers. They and their variances come from the `learning` points alone, and the weights from all.
    """
    whole, scales = plain.warp(runs.means) - plain.level, _resolution(guide)
    points, target, trends = plain.points[learning], whole[learning], len(plain.priors)
    (count, size), near, noises = points.shape, plain.kernel(plain.points, plain.points), plain.noises
    found = layers(
        points, target / (target.std() or 1), scales, fine=size <= (SMALL if runs.noisiness < 0.1 else 3)
    )
    centres = np.vstack([layer.centres for layer in found])
    sharpness = np.vstack([np.broadcast_to(layer.sharpness, layer.centres.shape) for layer in found])
    basis = np.hstack([*kernel.trends(points), gaussians(points, centres, sharpness)]).T.copy()
    local = [np.full(len(layer.centres), layer.prior * target.var()) for layer in found]
    priors = np.concatenate([np.maximum(plain.priors, 0.1 * target.var()), *local])
    ends = np.cumsum([trends, *map(len, local)])[:-1]
    # A Gaussian learns with its neighbours, so that a ridge is not fitted as a row of spikes.
    neighbours = [layer.neighbours() for layer in found]
    kinds: list[Any] = [near[learning][:, learning], *(kind[learning][:, learning] for kind in runs.noises)]
    # The process and the noise have been standing in for the detail, so they start again from what is measured.
    variances = np.append(
        plain.variance * max(runs.noisiness, 1e-3), np.clip(runs.noise**2, noises * 1e-5, noises)
    )
    probes = np.random.default_rng(0).standard_normal((count, _TRACE_PROBES))
    # Small fits are cheap, and gain the most from learning longer.
    updates = int(np.clip(6e6 / count / len(priors), 3, 8))
    for update in range(updates + 1):
        live = basis[priors > 0]
        scaled = live.T * np.sqrt(priors[priors > 0])
        noise = sum(variance * kind for variance, kind in zip(variances[1:], kinds[1:], strict=True))
        root = kernel.factorise(scaled @ scaled.T + variances[0] * kinds[0] + noise)
        dual = linalg.cho_solve((root, True), target, check_finite=False)
        whitened = linalg.solve_triangular(root, probes, lower=True, trans=1, check_finite=False)
        use = np.zeros(
            (len(priors), 2)
        )  # each weight's squared size beside its prior, and how far it is determined
        use[priors > 0] = np.column_stack([(dual @ scaled) ** 2, ((whitened.T @ scaled) ** 2).mean(axis=0)])
        if update == updates:
            break
        variances *= [
            abs(dual @ (kind @ dual)) * _TRACE_PROBES / abs((whitened * (kind @ whitened)).sum())
            for kind in kinds
        ]
        own, *parts = np.split(use, ends)
        # Among thousands of Gaussians, noise alone favours many, so under noise each needs thrice the evidence.
        pooled = [
            around @ part * [1, 1 + 2 * runs.noisiness]
            for around, part in zip(neighbours, parts, strict=True)
        ]
        gain = np.divide(*(np.vstack([own, *pooled]) + 1e-300).T)
        priors = (priors * gain + 1e-30) * (priors > 0)
        determined = (use[:, 1] * gain)[trends:]
        priors[trends:] *= determined > 1e-3 * bool(update)
        priors[trends + np.argsort(-determined)[int(_KEPT_PER_POINT[update > 0] * count) + 150 :]] = 0
    used, learnt, scale = priors[trends:] > 0, use[trends:, 1].sum(), target @ dual / count
    # A few parameters were picked from many, which costs more for each.
    price = (_PRICE + runs.noisiness) * learnt * max(np.log(count / (learnt + 1)), 1)
    deviance = count * np.log(scale) + 2 * np.log(root.diagonal()).sum() + price
    centres, sharpness, priors = (
        centres[used],
        sharpness[used],
        np.append(priors[:trends], priors[trends:][used]),
    )
    if not learning.all():
        scaled = np.hstack([*kernel.trends(plain.points), gaussians(plain.points, centres, sharpness)])
        noise = sum(variance * kind for variance, kind in zip(variances[1:], runs.noises, strict=True))
        root = kernel.factorise((scaled * priors) @ scaled.T + variances[0] * near + noise)
        dual = linalg.cho_solve((root, True), whole, check_finite=False)
        scale = whole @ dual / len(whole)
    fit = replace(
        plain,
        variance=scale * variances[0],
        centres=centres,
        sharpness=sharpness,
        priors=scale * priors,
        root=np.sqrt(scale) * root,
        noises=scale * variances[1:],
        dual=dual / scale,
        misfit=dual / (linalg.lapack.dtrtri(root, lower=1)[0] ** 2).sum(axis=0),
        scales=scales,
    )
    return fit, deviance
