"""The fit of an output, and the means that are taken of it."""

import numpy as np
import pytest
from scipy import optimize

import hint_adaptive as ha
from hint_adaptive.analysis import committee, polynomial, process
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
    waves = fitted(lambda x: np.sin(5 * x).prod(axis=1), 80, 3)
    assert not any(isinstance(each, Network) for _, each in waves.members)


def gentle(x):
    return np.sin(x[:, 0] + 2 * x[:, 1]) * np.exp(x[:, 2]) / 4 + x[:, 3] / 4


def switched(x):
    return gentle(x) + (x[:, 2] > 0.37) * (0.3 + 0.2 * x[:, 0])


def hinged(x):
    return gentle(x * [1, 0, 1, 1]) + np.maximum(x[:, 1] - 0.6, 0) * (1 + x[:, 3])


def quartic(x):
    return (x[:, 0] ** 2 - x[:, 2]) ** 2 / 2 + x[:, 1] ** 3 * x[:, 3] * x[:, 0] / 4 + x[:, 3] ** 7 / 4


def test_a_jump_and_a_kink_along_an_axis_are_placed_and_a_smooth_output_has_neither():
    jump, kink, neither = (fitted(each, 70, 4).process for each in (switched, hinged, gentle))
    assert np.flatnonzero(jump.kernel.jumps).tolist() == [2]
    assert abs(jump.kernel.breaks[2] - 0.37) < jump.gaps[2] < 0.05
    assert kink.kernel.breaks[1] == pytest.approx(0.6, abs=0.03)
    assert np.abs(kink.mean(x := sobol(4, 200, 1)) - hinged(x)).mean() < 0.002
    assert not neither.kernel.jumps.any() and not neither.kernel.folds.any()


def test_the_gradient_of_the_deviance_is_right():
    rng, x = np.random.default_rng(0), sobol(3, 20, 0)
    flat = np.append(rng.uniform(0.2, 0.8, 7 * 3), [0, 1, -3])
    arguments = x, np.linspace(0, 1, 20), np.eye(20)[None]
    slopes = optimize.approx_fprime(flat, lambda at: process.deviance(at, *arguments)[0], 1e-7)
    assert process.deviance(flat, *arguments)[1] == pytest.approx(slopes, abs=1e-3)


def test_a_polynomial_is_taken_only_if_it_is_exact():
    x = sobol(4, 300, 1)
    assert np.abs(fitted(quartic, 50, 4).mean(x) - quartic(x)).max() < 1e-8
    points = sobol(4, 50, 0)
    assert not polynomial.find(points, quartic(points) + 1e-6 * np.sin(40 * points[:, 0]))
    # Every additive output is a straight line on the corners of one core.
    corners = 0.2 + 0.5 * np.indices([2] * 4).reshape(4, -1).T
    assert not polynomial.find(corners, np.sin(9 * corners).sum(axis=1))


def test_local_detail_does_not_flatter_itself():
    def front(x):
        return np.tanh(30 * (x[:, 0] - x[:, 1])) * (x[:, 2] + 0.3) / 3 + np.exp(-30 * (x - 0.5) ** 2).prod(
            axis=1
        )

    fit, x = fitted(front, 70, 3), sobol(3, 500, 1)
    own, fair, true = (np.abs(e).mean() for e in (fit.process.left_out, fit.misfit, fit.mean(x) - front(x)))
    assert own < np.abs(fit.process.mean(x) - front(x)).mean() / 2 and fair > true / 2


def test_the_corners_of_one_core_get_no_fit_and_a_few_more_runs_do():
    def model(**x):
        return np.exp(3 * sum(x.values()) / 6)

    alone, spread = (explore(model, "abcdefghi", budget).analysis().estimate for budget in (46, 52))
    assert np.isinf(alone.scores.high).all() and not any(part.ready for part in alone.slices)
    assert spread.slices[0].ready


def test_the_scores_of_an_output_with_two_switches():
    report = explore(lambda a, b, c: np.exp(c) * (a < 0.6) * (b < 0.7), "abc", 100, vectorized=True)
    # The differences at a switch add up to the output's jump there, whatever the step.
    true = np.array([1, 0.7, 0.6]) * (np.e - 1) / 0.99**2
    assert report.analysis().estimate.scores.magnitude == pytest.approx(true, rel=0.15)


@pytest.mark.slow
def test_a_pair_that_tested_quiet_is_tried_where_the_fit_expects_it():
    for seed in range(2):
        report = explore(lambda a, b, c, d: min(a * b, c / 2) + d * (a + 1), "abcd", 100, seed=seed)
        found = {"".join(each.pair): each for each in report.ranking()}
        assert {pair for pair in found if found[pair].verdict != "not_seen"} == {"ab", "ac", "bc", "ad"}
        low, high = found["cd"].global_interval
        assert low == 0 and (high is None or high > 1e-3)


@pytest.mark.parametrize("function", [threshold, switched, quartic])
def test_stencils_and_planes_agree_with_the_mean(function):
    fit, (base, far) = (
        fitted(function, 80 if function is threshold else 70, 4),
        np.random.default_rng(0).random((2, 5, 4)),
    )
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
    parameters = {"m": ha.Choice(["a", "b", "c"]), "k": ha.Real(1e-2, 1e2, log=True), "x": (0, 1)}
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
