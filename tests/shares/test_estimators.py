"""The estimators on known functions, with no fit and no study."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import qmc

from hint_adaptive.analysis import missed
from hint_adaptive.analysis.indices import Index
from hint_adaptive.analysis.sampled import Inputs, Sampled
from hint_adaptive.analysis.tabulated import Tabulated


def sampled(function, size, valid=None, snap=lambda x: x, count=2**12):
    rng, axes = np.random.default_rng(0), np.eye(size, dtype=bool)

    def stencils(base, far):
        none, (i, j) = function(base), np.triu_indices(size, 1)
        singles, both = (
            np.array([function(np.where(mask, far, base)) - none for mask in masks]).T
            for masks in (axes, axes[i] | axes[j])
        )
        return none, singles, both - singles[:, i] - singles[:, j]

    def draw(count):
        return snap(rng.random((count, size)))

    x, z = np.hsplit(snap(qmc.Sobol(2 * size, rng=rng).random(count)), 2)
    if valid:
        pool = draw(60 * count)
        x, z = np.split(pool[valid(pool)][: 2 * count], 2)
    return Sampled(function, stencils, np.column_stack(np.triu_indices(size, 1)), Inputs(x, z, draw, valid))


def agrees(index, truth, within=0.01):
    gap = np.abs(index.value - truth)
    return (gap < within).all() and (gap <= 4 * index.error + 2e-3).all()


def test_a_product_matches_its_closed_form_at_every_order():
    a = np.array([0, 0.5, 2, 9, 99])
    found = sampled(lambda x: ((np.abs(4 * x - 2) + a) / (1 + a)).prod(axis=1), 5)
    own = 1 / 3 / (1 + a) ** 2

    def part(*sets):
        """Of the variance, what involves all the sets, and what involves nothing else."""
        alone = np.prod([np.prod(1 + own[list(each)]) - 1 for each in sets]) / (np.prod(1 + own) - 1)
        return alone * np.prod(1 + np.delete(own, np.hstack(sets))), alone

    groups = [[0, 3], [1, 2], [4]]
    masks, pairs = np.array([np.isin(range(5), each) for each in groups]), list(combinations(range(3), 2))
    for indices, truths in (
        (found.parameters, [part([k]) for k in range(5)]),
        (found.pairs, [part([i], [j]) for i, j in combinations(range(5), 2)]),
        (found.groups(masks), [part(each) for each in groups]),
        (found.group_pairs(masks, np.array(pairs)), [part(groups[i], groups[j]) for i, j in pairs]),
    ):
        whole, alone = np.transpose(truths)
        assert agrees(indices[0], whole) and agrees(indices[1], alone)
    triples, shares = found.triples()
    assert set(map(tuple, triples)) >= set(combinations(range(4), 3))
    assert agrees(shares, [part(*triple[:, None])[0] for triple in triples], 0.002)


def test_a_sum_has_no_shares_even_where_parameters_depend_on_each_other():
    """On the simplex, a is Beta(1, 4), and given the rest it is uniform up to a Beta(2, 3) bound."""
    found = sampled(lambda x: x[:, 0], 4, lambda x: x.sum(axis=1) <= 1)
    total, first = found.parameters
    assert agrees(total, [(1 / 5 / 12) / (2 / 75), 0, 0, 0], 0.04)
    assert agrees(first, [1, 1 / 16, 1 / 16, 1 / 16], 0.04)
    assert np.abs(found.pairs[0].value).max() < 1e-20
    places = np.linspace(0, 1, 21)
    means = found.means(np.array([1]), places[:, None]).value
    assert means[:15] == pytest.approx((1 - places[:15]) / 4, abs=0.04) and np.isnan(means[-1])


@pytest.mark.parametrize("valid", [None, lambda x: x[:, 0] + x[:, 1] <= 1.2])
def test_a_table_and_draws_from_it_agree(valid):
    def function(x):
        return x[:, 0] * x[:, 1] * (1 + 3 * x[:, 2]) + 0.3 * x[:, 3]

    levels = [np.linspace(0, 1, 4)] * 4
    grid = np.stack(np.meshgrid(*levels, indexing="ij"), axis=-1).reshape(-1, 4)
    values = np.where(valid(grid) if valid else True, function(grid), np.nan).reshape([4] * 4)
    table = Tabulated(levels, values, np.ones(values.shape))
    draws = sampled(function, 4, valid, lambda x: np.floor(4 * x) / 3)
    sets, pair = np.array([[1, 0, 1, 0], [0, 1, 0, 1]], bool), np.array([[0, 1]])
    for ask in (
        lambda found: found.parameters,
        lambda found: found.pairs,
        lambda found: found.groups(sets),
        lambda found: found.group_pairs(sets, pair),
    ):
        for exact, estimate in zip(ask(table), ask(draws), strict=True):
            assert agrees(estimate, exact.value, 0.06)


def test_intervals_widen_with_what_is_missed_and_only_where_it_lies():
    index, involved = Index(np.array([0.5, 0.0, 0.0]), np.zeros(3)), np.array([1.0, 1.0, 0.0])
    slight, large, lost = (
        missed.Missed(variance, 0.01, involved).widened(index, involved, involved)
        for variance in (0.001, 0.2, 9)
    )
    assert large[1, 0] < slight[1, 0] < 0.5 < slight[2, 0] < large[2, 0]
    assert large[0, 1] > 0.1 and large[2, 2] == 0
    assert np.isnan(lost[0]).all() and (lost[1:] == [[0], [1]]).all()
