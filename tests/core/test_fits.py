"""The fit of an output, and the means that are taken of it."""

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.analysis import committee
from hint_adaptive.analysis.network import Network
from hint_adaptive.analysis.runs import Runs
from hint_adaptive.analysis.subspace import sobol
from tests.core.tools import confirmed, explore


def fitted(function, count, size):
    x = sobol(size, count, 0)
    return committee.fit(Runs(x, np.arange(count), function(x), np.zeros(count, int), 0.0), planning=False)


def threshold(x):
    return np.maximum(x @ [1, -1, 0.7, -0.5] - 0.1, 0) / 2


def test_networks_take_over_along_an_oblique_kink_and_not_elsewhere():
    fit, x = fitted(threshold, 80, 4), sobol(4, 500, 1)
    together, alone = (np.abs(each.mean(x) - threshold(x)).mean() for each in (fit, fit.process))
    assert together < alone / 2 and np.abs(fit.misfit).mean() > together / 3
    assert (np.abs(fit.draws(x, 20, np.random.default_rng(0)) - fit.mean(x)).mean(axis=0) > 0).all()
    waves = fitted(lambda x: np.sin(7 * x).prod(axis=1), 80, 3)
    assert not any(isinstance(each, Network) for _, each in waves.members)


def test_stencils_and_planes_agree_with_the_mean():
    fit, (base, far) = fitted(threshold, 80, 4), np.random.default_rng(0).random((2, 5, 4))
    for each in (fit, fit.process):
        y = [each.mean(np.where(np.isin(range(4), axes), far, base)) for axes in ([], [0], [2], [0, 2])]
        none, singles, mixed = each.stencils(base, far)
        assert np.allclose([none, singles[:, 2], mixed[:, 1]], [y[0], y[2] - y[0], y[0] - y[1] - y[2] + y[3]])
        planes = each.planes((0, 2), [far[:, 0], far[:, 2]], base)
        assert np.allclose(np.einsum("iii->i", planes), y[3], atol=1e-5)


def test_a_mean_that_a_small_corner_makes_up_is_found():
    report = explore(lambda a, b, c, d: (1 + 6 * (a + b + c + d)) ** -5.0, "abcd", 120, vectorized=True)
    # H is positive, so its mean is a sum of the antiderivative over the corners of the box of cores.
    ends = {1: [(0, 1), (0.01, -1), (0.99, -1), (1, 1)], 0: [(0, 0.5), (0.01, 0.5), (0.99, -0.5), (1, -0.5)]}
    corners = np.array(np.meshgrid(*[range(4)] * 4)).reshape(4, -1)
    table = np.array([np.array(ends[k < 2])[corner] for k, corner in enumerate(corners)])
    true = (
        (table[..., 1].prod(axis=0) / (1 + 6 * table[..., 0].sum(axis=0))).sum() / 24 / 6**4 / 0.99**4 * 1e4
    )
    assert report.analysis().estimate.scores.magnitude.mean() == pytest.approx(true, rel=0.2)


def test_what_breaks_a_constraint_is_in_no_score_and_unknown_on_a_map():
    parameters = {"m": ha.Choice(["a", "b", "c"]), "k": ha.Real(1e-3, 1e3, log=True), "x": (0, 1)}
    report = explore(
        lambda m, k, x: (m == "a") * x + k * x, parameters, 300, constraints=["m != 'a' or k < 1"]
    )
    assert 0.3 < report.interaction("m", "x").global_score <= 2
    report = explore(lambda a, b, c: a * b + c, "abc", 80, constraints=["a + b <= 1", "b + c <= 1"])
    for pair in ("ab", "bc"):
        unknown = np.isnan(report.map(*pair).magnitude)
        assert unknown[60:, 60:].all() and not unknown[:30, :30].any()


def test_three_large_batches_score_and_confirm():
    def model(a, b, c, d):
        return np.exp(a + b) * (1 + c) / (1 + d)

    with ha.Campaign(dict.fromkeys("abcd", (0, 1)), budget=120) as campaign:
        for _ in range(3):
            for run in campaign.ask(40):
                campaign.tell(run.id, model(**run.parameters))
        report = campaign.report()
    assert "ab" in confirmed(report)
    true = (np.e - 1) ** 2 * 1.5 * np.log(2)
    assert report.interaction("a", "b").global_score == pytest.approx(true, rel=0.03)
