import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from hint_adaptive.errors import SpecError
from hint_adaptive.uoi import UoICSS, UoILasso, UoINMF, UoIPoisson
from hint_adaptive.uoi.resampling import Resampler


@parametrize_with_checks(
    [
        UoILasso(n_resamples=3, n_penalties=12),
        UoIPoisson(n_resamples=3, n_penalties=12),
        UoICSS(n_resamples=3),
        UoINMF(n_resamples=3, max_rank=2),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("seed", range(5))
def test_resamples_keep_groups_whole(seed):
    groups = np.random.default_rng(seed).choice(list("abcdefghij"), 200)
    resampler = Resampler(200, groups, seed)
    subsample, bootstrap = resampler.subsample(0.8), resampler.bootstrap()
    assert len(set(groups[subsample])) == 8
    for rows in (subsample, bootstrap):
        draws = np.bincount(rows, minlength=200)
        assert all(len(set(draws[groups == label])) == 1 for label in set(groups))


@pytest.mark.parametrize(
    ("estimator", "groups", "message"),
    [
        (UoILasso(), [1, 2], "one label for each of 4 rows"),
        (UoINMF(), [7] * 4, "at least 2 groups"),
        (UoIPoisson(subsample=1), None, "subsample must be"),
        (UoICSS(max_rank=0), None, "max_rank must be"),
    ],
)
def test_bad_arguments_are_named(estimator, groups, message):
    with pytest.raises(SpecError, match=message):
        estimator.fit(np.eye(4), np.arange(4), groups=groups)
