import numpy as np
import pytest
from sklearn.linear_model import LassoCV, PoissonRegressor
from sklearn.preprocessing import PolynomialFeatures

from hint_adaptive.errors import SpecError
from hint_adaptive.uoi import UoILasso, UoIPoisson


def selected(model):
    return np.flatnonzero(model.coef_).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_lasso_finds_exactly_the_true_terms_where_cross_validation_does_not(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1000, 100))
    y = x[:, :10].sum(axis=1) + rng.normal(0, np.sqrt(2.5), 1000)
    model = UoILasso().fit(x, y)
    assert selected(model) == list(range(10))
    assert model.stability_[:10].min() == 1
    assert model.stability_[10:].max() < 0.5
    assert len(selected(LassoCV().fit(x, y))) > 12


@pytest.mark.parametrize("noise", [0, 0.1])
def test_lasso_separates_a_product_from_its_correlated_factors(noise):
    rng = np.random.default_rng(0)
    x, terms = rng.random((600, 10)), PolynomialFeatures(include_bias=False)
    y = 5 + 3 * x[:, 0] * x[:, 1] + 2 * x[:, 2] + noise * rng.normal(size=600)
    model = UoILasso().fit(terms.fit_transform(x), y)
    equation = dict(
        zip(terms.get_feature_names_out()[model.support_], model.coef_[model.support_], strict=True)
    )
    assert equation == pytest.approx({"x2": 2, "x0 x1": 3}, rel=0.05)
    assert model.intercept_ == pytest.approx(5, rel=0.01)


def test_lasso_answers_in_the_units_of_the_data():
    rng = np.random.default_rng(0)
    x, units = rng.normal(size=(100, 5)), np.array([1e-9, 1, 1e9, 1, 0])
    y = x[:, 0] - x[:, 2] + 0.1 * rng.normal(size=100)
    plain, scaled = UoILasso().fit(x, y), UoILasso().fit((x + 3) * units, 1e-12 * (y + 1e6))
    assert selected(scaled) == [0, 2]
    assert scaled.coef_ * units * 1e12 == pytest.approx(plain.coef_, rel=1e-6)


def test_lasso_copes_with_more_terms_than_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 100))
    assert selected(UoILasso(n_resamples=8).fit(x, x[:, 3] - x[:, 7] + 0.2 * rng.normal(size=60))) == [3, 7]


def test_poisson_recovers_a_planted_model():
    rng = np.random.default_rng(0)
    x = rng.random((1500, 20))
    y = rng.poisson(np.exp(1 + 2 * x[:, 3] - x[:, 11]))
    model = UoIPoisson().fit(x, y)
    assert selected(model) == [3, 11]
    reference = PoissonRegressor(alpha=0, tol=1e-8).fit(x[:, [3, 11]], y)
    assert model.coef_[[3, 11]] == pytest.approx(reference.coef_, rel=0.02)
    assert model.predict(x) == pytest.approx(reference.predict(x[:, [3, 11]]), rel=0.02)
    assert model.stability_[[3, 11]].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("estimator", "draw"),
    [
        (UoILasso, lambda rng: rng.normal(size=500)),
        (UoILasso, lambda rng: np.full(500, 0.1)),
        (UoIPoisson, lambda rng: rng.poisson(3, 500)),
        (UoIPoisson, lambda rng: rng.poisson(0.1, 500)),
        (UoIPoisson, lambda rng: rng.negative_binomial(2, 0.05, 500)),
        (UoIPoisson, lambda rng: np.zeros(500)),
    ],
)
def test_noise_and_constants_select_nothing(estimator, draw):
    for rng in map(np.random.default_rng, range(2)):
        x, y = rng.normal(size=(500, 50)), draw(rng)
        model = estimator(n_resamples=12).fit(x, y)
        assert selected(model) == []
        assert model.predict(x) == pytest.approx(y.mean())


@pytest.mark.parametrize("estimator", [UoILasso, UoIPoisson])
def test_near_duplicate_rows_count_once_when_grouped(estimator):
    rng = np.random.default_rng(0)
    cores, groups = rng.normal(size=(100, 20)), np.repeat(np.arange(100), 15)
    x = cores[groups] + 0.01 * rng.normal(size=(1500, 20))
    y = rng.poisson(np.exp(2 + 0.3 * cores[:, 0]))[groups]
    assert selected(estimator(n_resamples=8).fit(x, y, groups=groups)) == [0]
    assert len(selected(estimator(n_resamples=8).fit(x, y))) > 3


def test_groups_cost_no_power_when_their_rows_are_independent():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 10))
    y = 0.25 * x[:, 4] + rng.normal(size=1000)
    assert selected(UoILasso().fit(x, y, groups=np.arange(1000) // 25)) == [4]


def test_poisson_refuses_negative_counts():
    with pytest.raises(SpecError, match="at least 0"):
        UoIPoisson().fit(np.eye(3), [1, -1, 2])
