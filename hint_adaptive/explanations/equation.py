"""A sparse equation over main, square and product terms: the local surrogate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from hint_adaptive.explanations.document import Equation, Term
from hint_adaptive.explanations.recorded import LeftOut, Sample, anchored, spread
from hint_adaptive.study.records import Bools, Floats, Ints
from hint_adaptive.study.space import Space
from hint_adaptive.uoi import UoILasso, UoIPoisson

SPREAD_CORES = 40
"""With this many cores outside the slices, or four for each parameter, the equation is over all the parameters."""
_FEWEST_CORES = 16
_CANDIDATES = 24
"""Resampling is offered this many terms, and more if they clearly improve the fit."""
_EXACT = 1e-13
"""The share of the variance that round-off leaves."""
_MOST_LEVELS = 13
_GOOD = 0.75
"""The share of the variance, beyond the noise's, that an equation must explain."""
_LEAST_R2 = 0.1
_NEGLIGIBLE = 0.004
"""The share of the variance that an inexact equation gives up to be shorter."""


class Noise(NamedTuple):
    deviation: float = 0.0
    shared: bool = False
    """Runs with the same seed have the same noise."""


class _Factor(NamedTuple):
    name: str
    axis: int
    of: Callable[[Floats], Floats]
    """From unit coordinates along its axis."""


_Monomial = tuple[_Factor, ...]


def _factors(space: Space, k: int, data: Sample, logs: bool) -> list[_Factor]:
    axis = space.axes[k]
    if axis.choices and any(isinstance(choice, str) for choice in axis.choices):

        def indicator(level: int) -> Callable[[Floats], Floats]:
            return lambda unit: (axis.numbers(unit) == level) * 1.0

        # No choice serves as the base: selection finds the few that the output singles out.
        level = axis.numbers(data.points[:, k]).astype(int)
        unusual = np.bincount(level, np.abs(data.values - np.median(data.values))) / np.bincount(level).clip(
            1
        )
        levels = np.sort(np.argsort(-unusual, kind="stable")[:_MOST_LEVELS]).tolist()
        return [_Factor(f"[{axis.name}={axis.choices[n]}]", k, indicator(n)) for n in levels]
    name = axis.name if axis.name.replace(".", "_").isidentifier() else f"[{axis.name}]"
    if logs and axis.log:
        return [_Factor(f"log10({name})", k, lambda unit: np.log10(axis.numbers(unit)))]
    return [_Factor(name, k, lambda unit: axis.values(unit).astype(float))]


def _design(monomials: Sequence[_Monomial], points: Floats, *, centred: bool = False) -> Floats:
    columns = {factor: factor.of(points[:, factor.axis]) for factor in set().union(*monomials)}
    if centred:
        columns = {factor: column - column.mean() for factor, column in columns.items()}
    return np.column_stack([np.prod([columns[factor] for factor in each], axis=0) for each in monomials])


def _candidates(space: Space, data: Sample, pairs: Ints, logs: bool) -> list[_Monomial]:
    levels = {
        factor: len(np.unique(factor.of(data.points[:, k])))
        for k in range(space.size)
        for factor in _factors(space, k, data, logs)
    }
    varied = [[f for f in levels if f.axis == k and levels[f] > 1] for k in range(space.size)]
    return [
        *(both for i, j in pairs for both in product(varied[i], varied[j])),
        *((factor,) for factor in levels if levels[factor] > 1),
        *((factor, factor) for factor in levels if levels[factor] > 2),
    ]


def _screened(x: Floats, y: Floats, most: int, exact_or_short: bool) -> list[int]:
    """The columns that forward selection takes first, which bounds the cost of resampling.

    Each of many equal terms gains little until most are in, so the path is followed to its end and then cut.
    """
    x, y = x - x.mean(axis=0), y - y.mean()
    x, y = x / (np.linalg.norm(x, axis=0) + 1e-300), y / (np.linalg.norm(y) + 1e-300)
    overlap, size = y @ x, np.einsum("nk,nk->k", x, x)
    directions = np.zeros((min(most, x.shape[1], len(y) // 2), x.shape[1]))
    chosen: list[int] = []
    left = [1.0]
    while len(chosen) < len(directions) and left[-1] > _EXACT:
        gain = overlap**2 / np.where(size > 1e-10, size, np.inf)
        if not gain.any():
            break
        best = int(gain.argmax())
        direction = (x[:, best] @ x - directions[:, best] @ directions) / np.sqrt(size[best])
        overlap = overlap - direction * overlap[best] / np.sqrt(size[best])
        directions[len(chosen)], size = direction, size - direction**2
        chosen.append(best)
        left.append(max(left[-1] - gain[best], _EXACT))
    if left[-1] <= _EXACT:
        return chosen
    # The extended BIC.
    cost = len(y) * np.log(left) + np.arange(len(left)) * np.log(len(y) * x.shape[1] ** 2)
    count = max(int(cost.argmin()), min(_CANDIDATES, len(y) // 3, len(chosen)))
    if exact_or_short:
        count = int(np.argmax(np.array(left) <= 1.2 * left[count] + _NEGLIGIBLE))
    return chosen[:count]


def _contrasts(x: Floats, data: Sample, noise: Noise) -> tuple[Floats, Floats, Ints]:
    """Noise that a seed fixes cancels between its rows, so their differences get more weight."""
    _, first, group = np.unique([data.core, data.seed], axis=1, return_index=True, return_inverse=True)
    table = np.column_stack([x, data.values])
    count = np.bincount(group)
    means = np.column_stack([np.bincount(group, column) / count for column in table.T])
    within = (table - means[group])[count[group] > 1]
    if len(within) < 4 * table.shape[1]:
        return x, data.values, data.core
    residual = within[:, -1] - within[:, :-1] @ np.linalg.lstsq(within[:, :-1], within[:, -1])[0]
    weight = noise.deviation / max(float(residual.std()), 1e-4 * noise.deviation)
    table = np.vstack([means - means.mean(axis=0), weight * within])
    return table[:, :-1], table[:, -1], np.concatenate([data.core[first], data.core[count[group] > 1]])


@dataclass(frozen=True)
class Fit:
    monomials: list[_Monomial]
    coefficients: Floats
    stability: Floats
    intercept: float
    counts: bool

    def __call__(self, points: Floats) -> Floats:
        link = np.full(len(points), self.intercept)
        if self.monomials:
            link += _design(self.monomials, points) @ self.coefficients
        return np.exp(np.minimum(link, 300)) if self.counts else link


def _regress(monomials: list[_Monomial], x: Floats, data: Sample, counts: bool, noise: Noise) -> Fit:
    shared = noise.shared and not counts
    model = (UoIPoisson if counts else UoILasso)(n_resamples=16, n_penalties=24)
    model.fit(*(_contrasts(x, data, noise) if shared else (x, data.values, data.core)))
    intercept = float(np.mean(data.values - x @ model.coef_)) if shared else model.intercept_
    kept = np.flatnonzero(model.support_)
    return Fit([monomials[k] for k in kept], model.coef_[kept], model.stability_[kept], intercept, counts)


def _select(candidates: list[_Monomial], axes: Ints, data: Sample, counts: bool, noise: Noise) -> Fit | None:
    """Selects among centred terms, which are nearly orthogonal where a, a^2 and a*b are nearly collinear."""
    if not candidates:
        return None
    x = _design(candidates, data.points, centred=True)
    own = [k for k, each in enumerate(candidates) if {factor.axis for factor in each} == set(axes)]
    most = _CANDIDATES + 3 * data.points.shape[1]
    screened = _screened(x, np.log(data.values + 0.5) if counts else data.values, most, not noise.deviation)
    columns = sorted({*own[:_MOST_LEVELS], *screened})
    fit = _regress([candidates[k] for k in columns], x[:, columns], data, counts, noise) if columns else None
    return fit if fit and fit.monomials else None


def _expanded(centred: Fit, data: Sample, noise: Noise) -> Fit:
    """In the user's units. A centred product brings its factors along; those that are not needed go again."""
    earlier = dict(zip(centred.monomials, centred.stability, strict=True))
    monomials = list(dict.fromkeys([*earlier, *((factor,) for each in earlier for factor in each)]))
    monomials.sort(key=lambda each: (-len({f.axis for f in each}), [f.axis for f in each]))
    fit = _regress(monomials, _design(monomials, data.points), data, centred.counts, noise)
    stability = np.minimum(fit.stability, [earlier.get(each, 1) for each in fit.monomials])
    return Fit(fit.monomials, fit.coefficients, stability, fit.intercept, fit.counts)


def _shortest(space: Space, centred: Fit, data: Sample, noise: Noise) -> Fit:
    """Where only two choices are met, either one's indicator fits. The one that acts needs fewer terms."""
    fit = _expanded(centred, data, noise)
    for k in sorted({factor.axis for each in centred.monomials for factor in each}):
        met = [f for f in _factors(space, k, data, False) if np.ptp(f.of(data.points[:, k]))]
        if len(met) == 2:
            twins = {met[0].name: met[1], met[1].name: met[0]}
            monomials = [tuple(twins.get(f.name, f) for f in each) for each in centred.monomials]
            swapped = replace(centred, monomials=monomials)
            if len((other := _expanded(swapped, data, noise)).monomials) < len(fit.monomials):
                centred, fit = swapped, other
    return fit


def _representative(space: Space, data: Sample, axes: Ints) -> tuple[Sample, Bools, Bools]:
    """The rows to use, which of them may be held out, and the parameters that they all hold at the anchor.

    A fit that is tested in a slice says nothing about the parameters outside it.
    """
    free, none = spread(data, space.discrete), np.zeros(space.size, bool)
    if data.take(free).cores >= np.clip(4 * space.size, _FEWEST_CORES, SPREAD_CORES):
        used = free | (np.cumsum(~free) <= free.sum())
        return data.take(used), free[used], none
    pinned = anchored(data, space.discrete)
    by_core = np.unique(np.column_stack([data.core, pinned])[~pinned[:, axes].any(axis=1)], axis=0)
    patterns, counts = np.unique(by_core[:, 1:].astype(bool), axis=0, return_counts=True)
    held = patterns[counts.argmax()] if len(counts) else none
    data = data.take((pinned == held).all(axis=1))
    return data, np.ones(len(data.core), bool), held


def _noise_variance(data: Sample, noise: Noise, counts: bool) -> float:
    """The pilot repeats one point, and a count's noise grows with its mean."""
    variance = noise.deviation**2
    return float(np.clip(data.values.mean(), variance, 10 * variance)) if counts else variance


def fit_equation(
    space: Space, data: Sample, axes: Ints, pairs: Ints, counts: bool, noise: Noise
) -> tuple[Equation, Fit]:
    """`axes` are the pair to explain, and `pairs` may have products. Raises `LeftOut` for a poor fit."""
    if counts and noise.shared:
        # One seed's luck runs through all its rows, so a large design must not outvote the other seeds.
        order = np.argsort(data.seed, kind="stable")
        data = data.take(
            order[np.arange(len(order)) - np.searchsorted(data.seed[order], data.seed[order]) < 4]
        )
    data, testable, held = _representative(space, data, axes)
    if data.cores < _FEWEST_CORES:
        raise LeftOut(
            f"the region holds only {data.cores} independent points, and {_FEWEST_CORES} are needed"
        )
    cores = np.unique(data.core[testable])
    out = np.isin(data.core, np.random.default_rng(0).permutation(cores)[::4])
    train, test = data.take(~out), data.take(out & testable)
    if not np.ptp(train.values) or not np.ptp(test.values):
        raise LeftOut("the output is constant at nearly all the region's points")
    weights = 1 / np.bincount(test.core)[test.core]
    best, best_loss, r2 = None, np.inf, 0.0
    scales = (False, True) if any(axis.log for axis in space.axes) else (False,)
    for poisson, logs in product((True, False) if counts else (False,), scales):
        centred = _select(_candidates(space, train, pairs, logs), axes, train, poisson, noise)
        if centred:
            score = r2_score(
                test.values, _expanded(centred, train, noise)(test.points), sample_weight=weights
            )
            # A count keeps its Poisson model unless a plain one is clearly better, as for n*m.
            if (loss := (1 - score) * (0.7 if poisson else 1)) < best_loss:
                best, best_loss, r2 = centred, loss, float(score)
    variance = float(np.cov(test.values, aweights=weights, bias=True))
    explainable = 1 - 1.25 * _noise_variance(test, noise, counts) / variance
    fit = best and _shortest(space, best, data, noise)
    if not fit or not fit.monomials:
        raise LeftOut("no term is selected stably")
    if r2 < max(_GOOD * explainable, _LEAST_R2):
        raise LeftOut(f"main, square and product terms fit the region poorly (held-out R² {r2:.2f})")
    return _written(space, fit, data, r2, held), fit


def _written(space: Space, fit: Fit, data: Sample, r2: float, held: Bools) -> Equation:
    parts = _design(fit.monomials, data.points) * fit.coefficients
    scale = parts.sum(axis=1).std() + 1e-300
    # Far from zero, large terms cancel, and three digits of each would not give their sum.
    cancelling = np.abs(parts).mean(axis=0).max() / scale
    return Equation(
        family="poisson" if fit.counts else "gaussian",
        intercept=round(fit.intercept, 2 - int(np.floor(np.log10(scale)))),
        terms=[
            Term(
                name=f"{each[0].name}^2" if each[1:] == each[:1] else "*".join(f.name for f in each),
                parameters=list(dict.fromkeys(space.names[factor.axis] for factor in each)),
                coefficient=coefficient,
                stability=stability,
            )
            for each, coefficient, stability in zip(
                fit.monomials, fit.coefficients, fit.stability, strict=True
            )
        ],
        digits=int(np.clip(np.ceil(2.5 + np.log10(cancelling)), 3, 16)),
        r2=r2,
        evaluations=len(data.values),
        held={
            axis.name: axis.value(unit)
            for axis, unit, h in zip(space.axes, data.points[0], held, strict=True)
            if h
        },
    )
