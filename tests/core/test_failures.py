import os
import signal
import time

import numpy as np
import psutil
import pytest

import hint_adaptive as ha
from tests.core.tools import bump, confirmed, explore, seen


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
def test_failures_drop_only_their_own_differences_and_are_placed(strategy):
    def model(a, b, c):
        if a > b:
            raise ValueError(f"{a} is too large")
        return 100 + b * c + a

    report = explore(model, "abc", 1500, strategy=strategy)
    assert seen(report) == {"bc"} and report.ranking()[0].global_score == pytest.approx(1, rel=0.05)
    (group,) = report.failure_groups
    assert (group.kind, group.count, group.where) == ("exception", report.failures, "a > b")
    assert "too large" in group.message and group.point["a"] > group.point["b"]


@pytest.mark.parametrize("budget", [700, 8000])
@pytest.mark.slow
def test_refinement_stays_out_of_a_failing_corner_beside_the_hot_spot(budget):
    def model(a, b, c):
        return np.where((a > 0.7) & (b > 0.7), np.nan, bump(a - 0.68, b - 0.68) + c)

    report = explore(model, "abc", budget, vectorized=True)
    assert 0 < report.failures < 3 * 0.09 * budget and confirmed(report) == {"ab"}
    assert all(low > 0.7 for low, _ in map(report.failure_groups[0].bounds.get, "ab"))
    assert np.isnan(report.map("a", "b").magnitude[80:, 80:]).all()


@pytest.mark.parametrize("strategy", ["adaptive", "paper"])
def test_a_model_that_always_fails_stops_early_with_its_first_error(strategy):
    calls = []

    def model(**point):
        calls.append(point)
        raise RuntimeError("no licence")

    with pytest.raises(ha.SimulatorError, match="no licence") as caught:
        explore(model, "abcdefghijkl", 5000, strategy=strategy)
    assert len(calls) < 80 and f"a={calls[0]['a']!r}" in str(caught.value)


def test_a_model_that_fails_at_the_centre_is_still_mapped():
    def model(a, b, c):
        return np.where(abs(c - 0.5) < 0.2, np.nan, a * b + c)

    report = explore(model, "abc", 600, vectorized=True)
    assert confirmed(report) == {"ab"} and report.document().pilot.stochastic is False


def test_every_kind_of_fault_at_once_on_ray():
    def model(a, b, c, d):
        if c < 0.08 and d < 0.2:
            raise ValueError("corner")
        if c > 0.92 and d < 0.2:
            return float("nan")
        if c < 0.08 and d > 0.9:
            time.sleep(600)
        if c > 0.92 and d > 0.8:
            os.kill(os.getpid(), signal.SIGSEGV)
        return float(np.exp(-144 * ((a - 0.3) ** 2 + (b - 0.6) ** 2)) + c + d)

    report = explore(model, "abcd", 1500, workers=2, timeout=0.5)
    assert report.evaluations == 1500 and confirmed(report) == seen(report) == {"ab"}
    assert {group.kind for group in report.failure_groups} == {"exception", "no_value", "timeout", "crash"}
    ours = len(psutil.Process().children(recursive=True))
    explore(model, "abcd", 300, workers=2, timeout=0.5)
    assert len(psutil.Process().children(recursive=True)) <= ours + 2


def test_a_crash_is_retried_once_so_a_chance_one_loses_no_point():
    def model(a, b, calls=[]):  # noqa: B006
        calls.append(a)
        if len(calls) == 50:
            os.kill(os.getpid(), signal.SIGSEGV)
        return a * b

    report = explore(model, "ab", 400, timeout=30, strategy="paper")
    values = report.evidence.outputs["y"].values[report.evidence.finished]
    assert report.evaluations == 400 and 6 <= report.failures <= 8 and np.isfinite(values).all()


def test_an_output_that_exists_in_a_small_part_of_the_box_is_still_ranked():
    report = explore(lambda a, b, c: {"sum": a + b, "latency": b * c if a > 0.8 else None}, "abc", 1000)
    assert confirmed(report, "latency") == {"bc"} and not seen(report, "sum")
    assert report.ranking(output="latency")[0].global_score == pytest.approx(1, rel=0.05)


def test_the_repeats_of_one_failing_point_do_not_end_the_study():
    report = explore(lambda a, b, c: a * b + c if a < c else None, "abc", 3000, repeats=30)
    assert report.evaluations == 3000 and seen(report) == {"ab"}
