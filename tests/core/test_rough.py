from functools import partial

import numpy as np
import pytest

from tests.core.tools import explore

NAMES = "abcdefghij"
WEIGHTS = np.array([1, 0.8, 0.4, 0.3, 0.3, 0.2, 0.2, 0.15, 0.1, 0.1])


def cliff(height=1, /, **x):
    """A jump across a plane, on a gentle curve that makes every pair interact."""
    along = WEIGHTS @ (np.array([*x.values()]) - 0.5)
    return height * (along > 0.3) + 0.1 * along**2


def leader(report):
    return "".join(report.evidence.space.pair_names(report.analysis().order("global")[0]))


@pytest.mark.slow
def test_a_jump_on_a_smooth_background_is_noticed_and_ranked():
    report = explore(cliff, NAMES, 600, vectorized=True)
    assert report.analysis().estimate.step.size == 0.1 and leader(report) == "ab"
    assert explore(partial(cliff, 0), NAMES, 300, vectorized=True).analysis().estimate.step.size == 0.01


@pytest.mark.slow
def test_its_scores_converge_on_the_plain_mean():
    rng = np.random.default_rng(0)
    lower, step = rng.random((10, 200_000)) * 0.9, 0.1 * np.eye(10)[:, :, None]
    turned = rng.random(lower.shape) < 0.5

    def truth(i, j):
        base = lower + 0.1 * turned * ~np.isin(range(10), (i, j))[:, None]
        corners = (base, base + step[i], base + step[j], base + step[i] + step[j])
        values = [cliff(**dict(zip(NAMES, corner, strict=True))) for corner in corners]
        return np.abs(values[0] - values[1] - values[2] + values[3]).mean() / 0.01

    report = explore(cliff, NAMES, 60_000, vectorized=True)
    estimate = report.analysis().estimate
    assert estimate.step.size == 0.1
    for i, j in ((0, 1), (0, 2), (1, 3)):
        found, _, low, high = np.array(estimate.scores)[:, estimate.space.pair_index[i, j]]
        # A thousand stencils leave a standard error of a tenth.
        assert found == pytest.approx(truth(i, j), rel=0.25) and low < truth(i, j) < high < np.inf


@pytest.mark.slow
def test_strong_main_effects_do_not_promote_their_pair():
    def model(**x):
        kinks = sum(0.05 * np.abs(x[p] - x[q]) for p in NAMES for q in NAMES if p < q)
        return kinks + np.abs(x["i"] - x["j"]) + 50 * x["a"] + 40 * x["b"] + 30 * x["c"]

    assert leader(explore(model, NAMES, 600, vectorized=True)) == "ij"


@pytest.mark.slow
def test_a_jump_is_noticed_where_many_runs_fail():
    def model(**x):
        return np.where(x["i"] + x["j"] > 1.2, np.nan, cliff(**x))

    assert explore(model, NAMES, 900, vectorized=True).analysis().estimate.step.size == 0.1
