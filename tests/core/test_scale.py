"""What an output's offset, scale and odd values, and the parameters' names and order, must not change."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.core.tools import confirmed, explore, seen


def two_pairs(a, b, c, d, **_):
    return 3 * a * b + np.sin(2 * c) * d + a**2


@settings(max_examples=3)
@given(st.integers(-200, 200), st.sampled_from([0, 293.15, -101_325, 1e9]), st.sampled_from([-1, 1]))
@example(-200, 1e9, 1)
@example(200, 0, -1)
def test_shifting_or_scaling_an_output_changes_no_verdict_or_score(exponent, offset, sign):
    scale = sign * 10.0**exponent
    report = explore(lambda **x: scale * (offset + two_pairs(**x)), "abcd", 200, vectorized=True)
    assert confirmed(report) == seen(report) == {"ab", "cd"}
    assert report.interaction("a", "b").global_score / abs(scale) == pytest.approx(3, rel=0.02)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_is_no_obstacle_under_noise(scale):
    rng = np.random.default_rng(0)
    report = explore(lambda a, b, c: scale * (a * b + c + 0.02 * rng.normal()), "abc", 300)
    assert confirmed(report) == {"ab"}
    assert report.interaction("a", "b").global_score / scale == pytest.approx(1, rel=0.15)


@settings(max_examples=3)
@given(st.permutations("abcde"), st.permutations("vwxyz"))
def test_renaming_reordering_and_an_inert_parameter_change_no_verdict(order, names):
    meaning = dict(zip(names, order, strict=True))
    report = explore(lambda **x: two_pairs(**{meaning[k]: x[k] for k in x}), "".join(names), 200)
    assert {"".join(sorted(meaning[k] for k in pair)) for pair in confirmed(report)} == {"ab", "cd"}


@pytest.mark.parametrize("penalty", [1e5, 1e20, -9999])
def test_a_penalty_in_a_thin_region_hides_nothing(penalty):
    report = explore(lambda a, b, c: np.where(c > 0.97, penalty, a * b + c), "abc", 400, vectorized=True)
    entry = report.interaction("a", "b")
    assert entry.verdict == "confirmed" and entry.global_score == pytest.approx(1, rel=0.15)


def test_an_output_that_spans_hundreds_of_decades_finishes():
    report = explore(lambda a, b, c: a * b + c + 10 ** (600 * (a + c - 1.6)), "abc", 400, vectorized=True)
    assert report.evaluations == 400 and "ab" in confirmed(report) and "bc" not in seen(report)
