import numpy as np
import pytest

import hint_adaptive as ha
from benchmarks import problems
from hint_adaptive.explanations.attributions import gradient_x_input, integrated_gradients
from hint_adaptive.explanations.recorded import LeftOut
from hint_adaptive.explanations.rules import evened, fit_rules
from hint_adaptive.explanations.search import maximise
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study

CUBE = Space(Study(parameters=dict.fromkeys("abc", (0, 1))).parameters)


@pytest.mark.parametrize("seed", range(10))
def test_attributions_match_the_closed_form_of_a_smooth_model(seed):
    rng = np.random.default_rng(seed)
    slope, (start, end) = rng.normal(size=3), rng.random((2, 3))

    def model(x):
        return np.exp(x @ slope)

    way = slope * (end - start)
    parts = integrated_gradients(model, CUBE, start, end, 16)
    assert parts.sum() == pytest.approx(model(end) - model(start))
    assert parts == pytest.approx(way / way.sum() * (model(end) - model(start)), rel=0.01)
    assert gradient_x_input(model, CUBE, start, end, 1e-4) == pytest.approx(way * model(end), rel=0.001)


def test_attributions_step_through_whole_numbers():
    space = Space(Study(parameters={"n": ha.Integer(1, 5), "x": (0, 1)}).parameters)

    def model(points):
        assert np.allclose(points[:, 0] * 4, np.rint(points[:, 0] * 4))
        return (1 + 4 * points[:, 0]) * points[:, 1]

    start, end = np.zeros(2), np.ones(2)
    assert integrated_gradients(model, space, start, end, 16) == pytest.approx([2, 3], abs=0.15)
    assert gradient_x_input(model, space, start, end, 0.01) == pytest.approx([4, 5])


@pytest.mark.slow
def test_partial_dependence_matches_hookers_closed_form():
    report = problems.hooker().explore(1200, 0)
    found = ha.explain(report, "x0", "x1")
    grid, fine = np.array(found.dependence.first), problems.CENTRES
    means = (np.pi ** np.outer(grid, fine)).mean(axis=1)
    truth = np.pi ** np.outer(grid, grid) - means - means[:, None] + (np.pi ** np.outer(fine, fine)).mean()
    truth *= 2 * np.sqrt(2) / 3
    assert np.abs(found.dependence.values - truth).max() < 0.04 * np.ptp(truth)
    confirmed = [entry.pair for entry in report.ranking("global") if entry.verdict == "confirmed"]
    assert [edge.pair for edge in found.graph.edges] == confirmed


def test_rules_find_a_corner_and_its_true_share_from_crowded_points():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.random((20_000, 3)), rng.uniform([0.7, 0, 0], [1, 0.4, 1], (1400, 3))])
    size = 10.0 * ((points[:, 0] > 0.7) & (points[:, 1] < 0.4) & (points[:, 2] > 0.5))
    axes, magnitude = np.arange(3), np.zeros((100, 100))
    magnitude[70:, :40] = 5
    tree = fit_rules(CUBE, axes, evened(CUBE, axes, 0.01, points, size, magnitude))
    (rule,) = tree.rules
    assert np.allclose([rule.bounds[name] for name in "abc"], [(0.7, 1), (0, 0.4), (0.5, 1)], atol=0.02)
    assert rule.share == pytest.approx(0.06, abs=0.015) and rule.magnitude == pytest.approx(10, rel=0.05)
    with pytest.raises(LeftOut, match="does not tell"):
        fit_rules(CUBE, axes, evened(CUBE, axes, 0.01, points, rng.permutation(size), np.ones((100, 100))))


def test_rules_give_the_mean_sizes_of_a_narrow_ridge_over_the_uniform_box(explore):
    def ridge(a, b, c):
        return np.tanh(12 * (b - a * (0.6 + 0.2 * c)))

    report = explore(ridge, "abc", 700, vectorized=True)
    found, space = ha.explain(report, "a", "b"), report.evidence.space
    step, rng = found.dependence.step, np.random.default_rng(0)
    assert found.rules.rules
    for rule in found.rules.rules:
        low, high = space.box(rule.bounds)
        lower, upper = space.stencils_at(rng.uniform(low, high, (20_000, 3)), step, 0)
        y = [ridge(**space.columns(np.where([i, j, 0], upper, lower))) for i in (0, 1) for j in (0, 1)]
        assert rule.magnitude == pytest.approx(np.abs(y[0] - y[1] - y[2] + y[3]).mean() / step**2, rel=0.25)
        assert rule.share == pytest.approx(np.prod(high - low), rel=0.15)


def test_the_search_climbs_a_peak_beside_failures():
    def objective(x):
        return np.where(x[:, 0] > 0.75, np.nan, -np.abs(x - [0.7, 0.2]).sum(axis=1))

    known = np.random.default_rng(0).random((8, 2)) * [0.5, 1]
    best = maximise(objective, (np.zeros(2), np.ones(2)), (known, objective(known)), 25, noisy=False)
    assert best == pytest.approx([0.7, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("model", "triples"),
    [
        (lambda a, b, c, d: a * b * c + d, [("a", "b", "c")]),
        (lambda a, b, c, d: np.sin(3 * a * b) + b * c + np.exp(a * c) + d, []),
    ],
)
def test_a_triangle_of_pairs_is_a_triple_only_if_it_acts_as_one(explore, model, triples):
    graph = ha.explain(explore(model, "abcd", 500), "a", "b").graph
    assert {edge.pair for edge in graph.edges} == {("a", "b"), ("a", "c"), ("b", "c")}
    assert graph.triples == triples
