"""Whether what a result states is true: scores, intervals, signs, regions and what could be hidden."""

import numpy as np
import pytest

from benchmarks import problems, suite, surrogates, truth
from hint_adaptive.analysis.subspace import sobol
from tests.core.tools import confirmed, explore, holds


def true_scores(function, size, step):
    return truth.scores(function, size, step, 2**15, np.inf)[0]


def covered(report, true):
    _, _, low, high = report.analysis().estimate.scores
    return ((low <= true) & (true <= high))[np.argsort(-true)[:5]]


def saturating(x):
    """A drug's effect, in which every pair interacts."""
    dose, clearance, volume, affinity, hill, top = (2 ** (2 * x - 1)).T
    level = (dose / volume * np.exp(-clearance / volume) / affinity) ** (1 + hill / 2)
    return top * level / (0.3 + level)


def test_a_dense_model_is_scored_better_than_by_a_plain_process_and_its_intervals_are_tight():
    report, true = problems.Problem(6, saturating, None).explore(500, 0), true_scores(saturating, 6, 0.01)
    magnitude, _, low, high = report.analysis().estimate.scores
    x = sobol(6, 500, 0)
    plain = truth.scores(surrogates.Process(x, saturating(x)), 6, 0.01, 512, np.inf)[0]
    assert np.abs(magnitude - true).sum() < min(0.04 * true.sum(), np.abs(plain - true).sum())
    assert covered(report, true).all() and (high < 2 * low)[np.argsort(-true)[:5]].all()
    assert not covered(report, 2 * true).any()


@pytest.mark.parametrize(
    ("size", "function"), [(3, suite.bouncing_ball().function), problems.RIDGES["jump"]], ids=["ball", "jump"]
)
def test_an_interval_stays_open_until_stencils_have_met_a_jump(size, function):
    report = problems.Problem(size, function, None).explore(400, 0)
    true = true_scores(function, size, report.analysis().estimate.step.size)
    assert covered(report, true)[: np.count_nonzero(true > 1e-6)].all()


@pytest.mark.slow
def test_a_pair_whose_derivative_is_never_negative_is_not_mixed():
    def model(a, b, c):
        return 5 * np.maximum(0, a - 12) * np.maximum(0, b - 0.5) * (c > 300)

    report = explore(model, {"a": (10, 20), "b": (0, 1), "c": (0, 500)}, 800, vectorized=True)
    entry, signed = report.interaction("a", "b"), report.map("a", "b").signed * report.document().sd
    assert entry.effect == "synergy" and entry.global_interval[0] < 8
    # Over c, the mean is 0 or 20.
    assert signed.min() > -4 and np.median(signed[30:, 60:]) == pytest.approx(20, rel=0.3)
    wave = explore(lambda a, b: np.sin(6 * a) * b, "ab", 200).interaction("a", "b")
    assert wave.effect == "mixed"


def test_a_trace_of_noise_leaves_the_map():
    problem, rng = problems.ridge("kink"), np.random.default_rng(0)
    noisy = problems.Problem(3, lambda x: problem.function(x) + 4e-6 * rng.standard_normal(len(x)), None)
    assert problem.judge(noisy.explore(500, 0)) > 0.75


@pytest.mark.slow
def test_a_bump_under_heavy_noise_is_placed_and_what_noise_hides_is_not_called_settled():
    def model(height):
        rng = np.random.default_rng(0)
        bump = lambda a, b: height * np.exp(-50 * ((a - 0.5) ** 2 + (b - 0.5) ** 2))  # noqa: E731
        return lambda a, b, c, d: a + b**2 + c + bump(a, b) + 0.3 * rng.standard_normal(len(a))

    report = explore(model(1), "abcd", 1500, vectorized=True)
    region = report.ranking()[0].regions[0]
    assert confirmed(report) == {"ab"} and holds(region, a=0.5, b=0.5) and not holds(region, a=0.05)
    flat = explore(model(0), "abcd", 600, vectorized=True)
    assert not confirmed(flat) and flat.document().settled < 0.1


def test_a_noisy_peak_is_a_mean_with_its_error():
    rng = np.random.default_rng(0)
    peak = explore(lambda a, b, c: a * b + c + 0.3 * rng.normal(), "abc", 1000).interaction("a", "b").peak
    true = (peak.stepped["a"] - peak.point["a"]) * (peak.stepped["b"] - peak.point["b"])
    assert peak.repeats > 5 and abs(peak.outputs[3] - peak.additive - true) < 3 * peak.error < true


@pytest.mark.slow
def test_every_one_of_many_outputs_gets_its_verdict():
    names = "abcdefgh"
    pairs = [(first, second) for k, first in enumerate(names) for second in names[k + 1 :]]

    def model(**x):
        return {first + second: x[first] * x[second] + x["a"] ** 2 for first, second in pairs}

    report = explore(model, names, 1000, vectorized=True)
    for output in report.outputs:
        found = report.analysis(output).estimate
        assert ["".join(found.space.pair_names(k)) for k in np.flatnonzero(found.confirmed)] == [output]
