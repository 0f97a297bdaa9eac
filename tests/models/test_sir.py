import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import brentq

final_size = runpy.run_path(str(Path(__file__).parents[2] / "examples/sir/model.py"))["final_size"]


def sizes(beta, gamma, seeds=range(100), **others):
    return np.array([final_size(beta, gamma, seed=seed, **others) for seed in seeds])


@pytest.mark.parametrize(("beta", "gamma", "immune"), [(0.6, 0.3, 0), (0.9, 0.3, 0.1)])
def test_large_outbreaks_follow_the_final_size_equation(beta, gamma, immune):
    expected = brentq(lambda z: 0.02 + 0.98 * (1 - immune) * (1 - np.exp(-beta / gamma * z)) - z, 0.1, 1)
    assert sizes(beta, gamma, immune=immune, infected=20).mean() == pytest.approx(expected, abs=0.01)


def test_below_the_threshold_outbreaks_die_out_as_a_branching_process():
    assert sizes(0.25, 0.5, range(500), infected=5).mean() == pytest.approx(0.005 / (1 - 0.5), rel=0.1)


def test_a_shared_seed_couples_nearby_runs():
    base = sizes(0.45, 0.3, infected=20)
    shared = sizes(0.46, 0.3, infected=20) - base
    independent = sizes(0.46, 0.3, range(100, 200), infected=20) - base
    assert shared.min() >= 0
    assert shared.std() < independent.std() / 4
