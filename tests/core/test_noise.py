import itertools

import numpy as np
import pytest

from benchmarks import nulls, problems
from hint_adaptive.study.records import Role
from tests.core.tools import bump, confirmed, explore, holds, seen


@pytest.mark.parametrize("kind", nulls.KINDS)
def test_noise_confirms_nothing_however_often_it_is_polled_and_a_planted_pair_is_confirmed(kind):
    budget = 300 if kind == "loose solver" else 1000 if kind == "heavy-tailed" else 800
    assert nulls.ever_confirmed(nulls.model(kind, 0), budget, 0) == set()
    assert nulls.ever_confirmed(nulls.model(kind, 0, planted=True), budget, 0) == {nulls.PLANTED}


def test_a_small_budget_goes_to_the_fit_unless_a_verdict_is_within_reach():
    def model(a, b, c, seed, size):
        return (
            size * a * b
            + c
            + np.random.default_rng([seed, *(int(1e9 * x) for x in (a, b, c))]).normal(0, 0.2)
        )

    faint, strong = (
        explore(lambda a, b, c, seed, size=size: model(a, b, c, seed, size), "abc", 120) for size in (0.4, 4)
    )
    assert np.isin(faint.evidence.rows.role, (Role.PROBE, Role.VERDICT)).sum() <= 16 and not confirmed(faint)
    assert confirmed(strong) == {"ab"}


def test_noise_that_the_pilot_does_not_meet_confirms_nothing():
    rng = np.random.default_rng(0)
    report = explore(lambda a, b, c: a + b + c + (a > 0.85) * rng.normal(), "abc", 2000)
    assert not confirmed(report) and report.document().pilot.stochastic


@pytest.mark.slow
def test_noise_that_is_a_function_of_the_point_confirms_nothing():
    report = explore(lambda a, b, c: a + b + c + 0.1 * np.sin(1e9 * a * b * c), "abc", 800, vectorized=True)
    pilot = report.document().pilot
    assert not confirmed(report) and not pilot.stochastic and 0.02 < pilot.noise < 0.2


def test_a_small_but_smooth_interaction_is_confirmed():
    assert confirmed(explore(lambda a, b, c: (a * b) ** 2 + 1e4 * c, "abc", 1000)) == {"ab"}
    assert confirmed(explore(lambda a, b: (a * b) ** 2 + 1e4 * b, "ab", 600)) == {"ab"}


def test_the_pilot_tells_a_seed_honoured_from_one_ignored_and_from_state():
    rng, calls = np.random.default_rng(0), itertools.count()

    def pilot(model):
        found = explore(model, "ab", 100).document().pilot
        return found.stochastic, found.honours_seed, found.carries_state, " ".join(found.remarks)

    assert pilot(lambda a, b, seed: a * b) == (False, None, False, "")
    assert pilot(lambda a, b, seed: a + np.random.default_rng(seed).normal())[:3] == (True, True, False)
    *ignored, remark = pilot(lambda a, b, seed: a + rng.normal())
    assert ignored == [True, False, False] and "ignores it" in remark
    *drifting, remark = pilot(lambda a, b: a + 0.01 * next(calls))
    assert drifting == [True, False, True] and "carry state" in remark


@pytest.mark.slow
def test_a_stencils_corners_share_a_seed_which_cancels_the_noise():
    def model(a, b, c, seed):
        return 0.05 * a * b + c + np.random.default_rng(seed).normal()

    rng = np.random.default_rng(0)
    shared = explore(model, "abc", 1500)
    assert confirmed(shared) == {"ab"} and shared.ranking()[0].global_score == pytest.approx(0.05, rel=0.05)
    assert not confirmed(explore(lambda a, b, c: model(a, b, c, rng), "abc", 1500))


def test_the_step_widens_for_a_coarse_output_and_the_report_says_why():
    document = explore(lambda a, b, c: round(a * b + c, 3), "abc", 800).document()
    assert document.step >= 0.1 and "noise floor" in document.step_reason
    assert document.interactions[0].global_score == pytest.approx(1, rel=0.15)
    assert explore(lambda a, b, c: a * b + c, "abc", 200).document().step == 0.01


@pytest.mark.slow
def test_noise_does_not_inflate_the_scores():
    rng = np.random.default_rng(1)

    def model(a, b, c, d):
        return a * b + c + d + 0.3 * rng.standard_normal(len(a))

    first, *rest = explore(model, "abcd", 6000, vectorized=True).ranking(by="global")
    assert first.pair == ("a", "b") and first.global_interval[0] < 1 < first.global_interval[1] < 1.3
    assert all(e.global_score < 0.1 and e.global_interval[0] == 0 and e.local_score == 0 for e in rest)
    paper = explore(model, "abcd", 6000, vectorized=True, strategy="paper", step=0.5).ranking(by="global")
    assert paper[-1].global_score > 1


@pytest.mark.slow
def test_weak_pairs_are_ranked_under_noise():
    problem = problems.gaussians(10, 25, 1, noise_share=0.05)
    assert problem.judge(problem.explore(14_000, 0)) > 0.95


@pytest.mark.slow
def test_a_bump_in_ten_dimensions_is_located_under_noise():
    rng = np.random.default_rng(2)

    def model(**x):
        return bump(x["c"] - 0.3, x["h"] - 0.65) + sum(x.values()) + 0.02 * rng.standard_normal(len(x["c"]))

    report = explore(model, "abcdefghij", 2000, vectorized=True)
    region = report.ranking()[0].regions[0]
    assert confirmed(report) == {"ch"} and holds(region, c=0.3, h=0.65)
    assert all(region.bounds[name][1] - region.bounds[name][0] < 0.7 for name in "ch")


def test_fixed_repeats_average_each_point_over_new_seeds():
    calls = []

    def model(a, b, seed):
        calls.append((a, b, seed))
        return a * b

    report = explore(model, "ab", 120, repeats=5, strategy="paper")
    assert len(set(calls)) == 120 and len({call[:2] for call in calls}) == 24 and seen(report) == {"ab"}


@pytest.mark.slow
def test_a_pair_that_is_noisy_at_a_fixed_step_is_proven_at_a_wide_one():
    def model(a, b, c, d, seed):
        events = np.random.default_rng(seed).random((2, 60))
        return (events[0] < a).sum() * (events[1] < b).sum() / 3600 + 1e-3 * c * d

    best = explore(model, "abcd", 2000, step=0.02).ranking(by="global")[0]
    assert (best.pair, best.verdict) == (("a", "b"), "confirmed")


@pytest.mark.slow
def test_pairs_that_a_shared_seeds_events_make_rough_are_ranked_from_the_first_stencils():
    def model(seed, **x):
        a, b, *rest = x.values()
        events = np.random.default_rng(seed).random((2, 200))
        drive = (events[0] < a).mean() + 0.7 * (events[1] < b).mean() + 0.05 * sum(rest)
        return np.tanh(4 * (drive - 1))

    for budget, settings in ((150, {"step": 0.1}), (1000, {})):
        best = explore(model, "abcdefg", budget, **settings).ranking(by="global")[0]
        assert best.pair == ("a", "b") and (best.verdict == "confirmed" or budget == 150)


@pytest.mark.slow
def test_noise_whose_size_depends_on_many_pairs_confirms_none_of_them():
    def model(seed, **x):
        return sum(x.values()) + 0.05 * sum(x.values()) ** 2 * np.random.default_rng(seed).normal()

    assert not confirmed(explore(model, "abcdefg", 1000))
    planted = explore(lambda seed, **x: model(seed, **x) + 0.2 * x["c"] * x["f"], "abcdefg", 2000)
    best = planted.ranking()[0]
    assert confirmed(planted) == {"cf"} and best.pair == ("c", "f")
    assert best.global_interval[0] <= 0.2 <= best.global_interval[1]


def test_a_step_that_spans_the_box_places_no_region():
    def model(a, b, c, seed):
        return (
            np.exp(2 * c) * a * b
            + 1.5 * np.random.default_rng([seed, int(1e9 * (a + 2 * b + 3 * c))]).normal()
        )

    report = explore(model, "abc", 1500, step=0.95)
    assert np.ptp(report.map("a", "b").magnitude) == 0
    assert [region.bounds for region in report.interaction("a", "b").regions] == [{"a": (0, 1), "b": (0, 1)}]
