import numpy as np
import pytest

from hint_adaptive.uoi import UoICSS, UoINMF


def bumps(count, length=200, noise=0.01, seed=0):
    """Traces mixed from bumps of different widths on a negative baseline, and those bumps."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, length)
    shapes = [(0.15, 0.02), (0.45, 0.06), (0.8, 0.1)][:count]
    parts = np.array([np.exp(-(((t - centre) / width) ** 2)) for centre, width in shapes])
    return rng.random((150, count)) @ parts - 70 + noise * rng.normal(size=(150, length)), parts


@pytest.mark.parametrize("count", [1, 2, 3])
def test_css_takes_one_column_from_each_bump(count):
    x, parts = bumps(count, noise=0)
    model = UoICSS().fit(x)
    assert len(model.columns_) == count
    assert np.diag(parts[:, model.columns_]).min() > 0.9
    assert np.array_equal(model.transform(x), x[:, model.columns_])


def test_css_covers_every_bump_in_noise():
    x, parts = bumps(3, noise=0.05)
    assert parts[:, UoICSS().fit(x).columns_].max(axis=1).min() > 0.8


def test_css_drops_a_column_that_varies_in_one_group_only():
    x, _ = bumps(2, noise=0)
    x[:10, 190] += 0.5
    assert 190 in UoICSS().fit(x).columns_
    assert 190 not in UoICSS(subsample=0.7).fit(x, groups=np.arange(150) // 10).columns_


@pytest.mark.parametrize(
    ("count", "length", "noise"), [(1, 200, 0), (2, 200, 0.01), (3, 200, 0), (3, 3000, 0.01)]
)
def test_nmf_finds_the_planted_parts(count, length, noise):
    x, parts = bumps(count, length, noise)
    components = UoINMF().fit(x).components_
    assert components.shape == parts.shape
    assert components.min() >= 0
    assert np.min(np.sum(components * parts, axis=1) / np.linalg.norm(parts, axis=1)) > 0.95


def test_nmf_scores_are_linear_in_the_trace():
    model = UoINMF(n_resamples=4).fit(bumps(3)[0])
    a, b = np.random.default_rng(0).normal(size=(2, 5, 200))
    assert model.transform(2 * a - 3 * b) == pytest.approx(2 * model.transform(a) - 3 * model.transform(b))
    assert model.transform(model.components_) == pytest.approx(np.eye(3))


def test_nmf_finds_no_structure_in_noise():
    assert UoINMF().fit(np.random.default_rng(0).normal(size=(100, 50))).n_components_ == 1


def test_identical_traces_give_no_readout():
    x = np.tile(np.linspace(0.1, 3, 30), (21, 1))
    assert UoICSS().fit(x).columns_.size == 0
    assert UoINMF().fit_transform(x).shape == (21, 0)
