import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import hint_adaptive as ha
from benchmarks import problems
from hint_adaptive.analysis import slices, windows
from hint_adaptive.workers.inline import InlineRunner
from tests.core.tools import bump, confirmed, explore, holds, points, seen


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
@pytest.mark.parametrize("problem", [problems.hooker(), problems.gaussians(10, 25, 3)])
def test_one_full_stencil_finds_every_true_pair(problem, strategy):
    assert problem.judge(problem.explore(56, 0, step=0.01, strategy=strategy)) == pytest.approx(1)


def test_group_tests_find_sparse_pairs_among_a_hundred_parameters():
    problem = problems.gaussians(100, 20, 3)
    assert problem.judge(problem.explore(1000, 0)) == pytest.approx(1)
    assert problem.judge(problem.explore(1000, 0, strategy="paper")) < 0.5


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
@pytest.mark.parametrize("model", [lambda a, b, c: 7, lambda a, b, c: np.exp(a) + b**3 - abs(c - 0.3) + 1e9])
def test_an_additive_model_shows_nothing(model, strategy):
    report = explore(model, "abc", 500, strategy=strategy)
    assert all(
        (e.verdict, e.global_score, e.local_score, e.regions, e.peak) == ("not_seen", 0, 0, [], None)
        for e in report.ranking()
    )
    assert not report.map("a", "b").magnitude.any()


def test_an_entry_tells_how_strongly_which_way_and_at_what_stencil():
    report = explore(lambda a, b, c: c - 3 * a * b, {"a": (0, 2), "b": (1, 6), "c": (0, 1)}, 300)
    best = report.ranking()[0]
    assert (best.pair, best.verdict, best.effect, best.local_score) == (
        ("a", "b"),
        "confirmed",
        "antagonism",
        0,
    )
    assert best.global_interval[0] <= 30 <= best.global_interval[1] < 33
    assert best.regions[0].bounds == {"a": (0, 2), "b": (1, 6)}
    peak = best.peak
    assert peak.outputs[3] == pytest.approx(peak.point["c"] - 3 * peak.stepped["a"] * peak.stepped["b"])
    assert peak.outputs[3] - peak.additive == pytest.approx(-30e-4) and peak.derivative == pytest.approx(-30)
    assert np.allclose(report.map("b", "a").signed, -np.sqrt(3), rtol=0.05)
    assert "a × b" in repr(report) and "antagonism" in repr(report)


@pytest.mark.parametrize("budget", [600, 20_000])
@pytest.mark.slow
def test_refinement_does_not_move_the_global_scores(budget):
    def model(a, b, c, d):
        return bump(a - 0.3, b - 0.6) + 2 * c * d

    report = explore(model, "abcd", budget, vectorized=True)
    scores = {"".join(e.pair): e.global_score for e in report.ranking()}
    # Each factor of the bump rises by one and falls by one.
    assert scores["ab"] == pytest.approx(4, rel=0.1) and scores["cd"] == pytest.approx(2, rel=0.1)
    assert holds(report.ranking()[0].regions[0], a=0.3, b=0.6)
    assert np.array_equal(report.map("a", "b").magnitude, report.map("b", "a").magnitude.T)


def test_scores_are_unbiased_where_no_slice_can_be_fitted(monkeypatch):
    monkeypatch.setattr(slices, "LARGEST", 12)

    def model(**x):
        return bump(x["a"] - 0.3, x["b"] - 0.6) + 0.01 * sum(x.values()) ** 2

    report = explore(model, "abcdefghijklmn", 40_000, vectorized=True, step=0.01)
    best = report.ranking()[0]
    assert not report.analysis().estimate.slices and best.pair == ("a", "b")
    assert best.global_score == pytest.approx(4, rel=0.15) and holds(best.regions[0], a=0.3, b=0.6)


def _density_near(report, threshold, function):
    """Evaluations where the true activation is within 25% of the threshold, beside uniform sampling."""
    true = problems.converged_map(function, 2, (0, 1), 1)
    near = np.abs(ndimage.uniform_filter(true, 3) / np.sqrt((true**2).mean()) / threshold - 1) < 0.25
    return near[tuple(np.minimum(points(report) * 100, 99).astype(int).T)].mean() / near.mean()


@pytest.mark.parametrize("budget", [500, 6000])
@pytest.mark.slow
def test_evaluations_gather_where_activation_nears_the_threshold(budget):
    problem = problems.Problem(2, lambda x: bump(*(x - 0.45).T, sharpness=8), None)
    low, high = (problem.explore(budget, 0, threshold=threshold) for threshold in (1.5, 4))
    uniform = problem.explore(6000, 0, strategy="paper")

    def density(report, threshold):
        return _density_near(report, threshold, problem.function)

    assert density(low, 1.5) > 2 and density(high, 4) > 2
    assert density(low, 1.5) / density(low, 4) > 1.1 * density(high, 1.5) / density(high, 4)
    assert 0.7 < density(uniform, 1.5) < 1.3


def test_adaptive_beats_the_paper_at_equal_budget():
    problem = problems.bumps(2, 5, compact=True)
    ours, paper = (problem.judge(problem.explore(400, 0, strategy=s)) for s in ("adaptive", "paper"))
    assert ours > 0.95 > 0.85 > paper


def test_a_three_way_bump_is_bounded_in_all_three():
    def model(a, b, c, d, e, f, g, h):
        return bump(b - 0.3, e - 0.7, g - 0.45) + a**2 + np.sin(c) + d + f - h

    report = explore(model, "abcdefgh", 1200, vectorized=True)
    assert confirmed(report) == seen(report) == {"be", "bg", "eg"}
    region = report.ranking()[0].regions[0]
    assert set(region.bounds) == set("beg") and holds(region, b=0.3, e=0.7, g=0.45)
    assert all(high - low < 0.5 for low, high in region.bounds.values())


def test_a_rough_main_effect_makes_no_region():
    report = explore(lambda a, b: 5 * np.floor(7 * a) + 20 * abs(b - 0.4) + a * b, "ab", 800, vectorized=True)
    best = report.ranking()[0]
    assert best.local_score == 0 and best.global_score == pytest.approx(1, rel=0.15)


@pytest.mark.slow
def test_scouting_goes_on_to_the_end_and_the_hidden_share_shrinks():
    def model(a, b, c, d, e, f):
        return bump(a - 0.5, b - 0.5) + c + d + e + f

    short, long = (explore(model, "abcdef", budget, vectorized=True) for budget in (500, 5000))
    assert long.document().hidden_share < short.document().hidden_share / 3 < 0.03
    assert "could still be hidden" in long.document().hidden
    late = points(long)[-400:]
    assert (np.abs(late[:, :2] - 0.5).max(axis=1) > 0.3).sum() > 40 and late[:, 2:].std(axis=0).min() > 0.2


def test_a_study_may_stop_once_it_is_settled():
    report = explore(lambda a, b, c: a * b + c, "abc", 50_000, stop_when_settled=True, vectorized=True)
    assert report.evaluations < 3000 and report.document().settled == 1 and confirmed(report) == {"ab"}
    assert explore(lambda a, b, c: a * b + c, "abc", 10).document().settled == 0


def test_outputs_are_ranked_from_the_same_runs_and_a_gap_stays_in_its_own():
    def model(a, b, c):
        return {"rate": a * b, "latency": None if a < 0.3 else b * c, "sum": a + b + c}

    report = explore(model, "abc", 600)
    assert report.outputs == ["rate", "latency", "sum"] and report.failures == 0
    assert [confirmed(report, output) for output in report.outputs] == [{"ab"}, {"bc"}, set()]
    assert report.ranking(output="latency")[0].global_score == pytest.approx(1, rel=0.05)
    with pytest.raises(ha.HintError, match="the outputs are rate, latency, sum"):
        report.ranking(output="speed")


@given(st.integers(0, 1000), st.floats(0.2, 3))
def test_the_local_score_is_the_largest_passing_window(seed, threshold):
    magnitude = np.random.default_rng(seed).exponential(size=(9, 9))
    passing = [
        side
        for side in range(1, 10)
        if np.lib.stride_tricks.sliding_window_view(magnitude, (side, side)).mean(axis=(2, 3)).max()
        > threshold
    ]
    assert windows.local_score(windows.activations(magnitude, threshold), threshold) == max(
        passing, default=0
    )


@pytest.mark.slow
def test_planning_while_runs_are_out_costs_no_accuracy(monkeypatch):
    monkeypatch.setattr(InlineRunner, "width", 2)  # as on two workers, where rounds overlap
    sparse, bumps = problems.gaussians(100, 20, 1), problems.bumps(2, 5, compact=True)
    assert sparse.judge(sparse.explore(1000, 0)) == pytest.approx(1)
    assert bumps.judge(bumps.explore(400, 0)) > 0.95
