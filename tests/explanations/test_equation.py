import re

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.explanations.equation import Noise, fit_equation
from hint_adaptive.explanations.recorded import LeftOut, Sample
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study

TEN = "abcdefghij"


def coefficients(equation):
    return {term.name: term.coefficient for term in equation.terms}


def fitted(function, parameters, points=None, cores=None, counts=False, noise=0.0):
    space = Space(Study(parameters=parameters).parameters)
    points = space.snap(np.random.default_rng(0).random((300, space.size))) if points is None else points
    cores = np.arange(len(points)) if cores is None else cores
    data = Sample(points, np.asarray(function(**space.columns(points)), float), cores, cores)
    return fit_equation(space, data, space.pairs[0], space.pairs, counts, Noise(noise))[0]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
def test_a_noisy_product_among_ten_parameters_gives_exactly_its_terms(explore, seed):
    rng = np.random.default_rng(seed)
    report = explore(lambda a, b, c, **_: 3 * a * b + 2 * c + rng.normal(0, 0.3), TEN, 2000, seed=seed)
    found = ha.explain(report, "b", "a")
    assert coefficients(found.equation) == pytest.approx({"a*b": 3, "c": 2}, rel=0.05)
    assert min(term.stability for term in found.equation.terms) > 0.9
    assert re.search(r"y = [\d.]+\*a\*b \+ [\d.]+\*c", found.text)


@pytest.mark.slow
def test_noise_that_a_seed_fixes_cancels_from_the_coefficients(explore):
    def model(a, b, c, seed, **_):
        return 3 * a * b + 2 * c + np.random.default_rng(seed).normal(0, 0.5)

    equation = ha.explain(explore(model, TEN, 1000), "a", "b").equation
    assert coefficients(equation) == pytest.approx({"a*b": 3, "c": 2}, rel=0.005)


@pytest.mark.slow
def test_a_count_gets_a_poisson_equation(explore):
    rng = np.random.default_rng(0)
    report = explore(lambda a, b, c, **_: rng.poisson(np.exp(2 + 2 * a * b + c)), TEN, 2000)
    found = ha.explain(report, "a", "b")
    assert coefficients(found.equation) == pytest.approx({"a*b": 2, "c": 1}, rel=0.05)
    assert found.formula.startswith("y = exp(")


@pytest.mark.parametrize("draw", ["normal", "poisson"])
def test_pure_noise_gives_no_equation(explore, draw):
    rng = np.random.default_rng(0)
    found = ha.explain(explore(lambda **_: getattr(rng, draw)(5), TEN, 1000), "a", "b")
    assert found.equation is found.formula is None
    assert "No equation" in found.text and not found.graph.edges


def test_a_poor_fit_is_said_and_not_printed():
    with pytest.raises(LeftOut, match=r"poorly \(held-out R² 0\.\d"):
        fitted(lambda a, b: a + 0.4 * np.sin(40 * a * b), dict.fromkeys("ab", (0, 1)))


def test_a_fit_that_only_noise_limits_is_printed():
    rng = np.random.default_rng(0)
    equation = fitted(
        lambda a, b: 3 * a * b + rng.normal(0, 0.7, len(a)), dict.fromkeys("ab", (0, 1)), noise=0.7
    )
    assert list(coefficients(equation)) == ["a*b"] and equation.r2 < 0.6


def test_repeated_rows_are_held_out_together():
    rng = np.random.default_rng(0)
    cores = np.arange(24).repeat(20)
    luck = rng.normal(size=24)[cores]
    with pytest.raises(LeftOut):
        fitted(lambda **_: luck, dict.fromkeys(TEN, (0, 1)), rng.random((24, 10))[cores], cores)


def test_an_equation_from_a_slice_names_what_it_held():
    points = np.random.default_rng(0).random((200, 3))
    points[5:, 2] = 0.3
    equation = fitted(lambda a, b, c: a * b + 5 * c, dict.fromkeys("abc", (0, 1)), points)
    assert equation.held == {"c": 0.3} and equation.intercept == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("function", "parameters", "terms"),
    [
        (lambda a, k: 2 * a * np.log10(k), {"k": ha.Real(1e-3, 1e3, log=True)}, {"a*log10(k)": 2}),
        (lambda a, k: 2 * a * k, {"k": ha.Real(1e-3, 1e3, log=True)}, {"a*k": 2}),
        (lambda a, k: 4e9 * a * k - a**2, {"k": (0, 1e-9)}, {"a*k": 4e9, "a^2": -1}),
        (lambda a, k: a * k, {"k": ha.Choice([1, 10, 3])}, {"a*k": 1}),
        (lambda a, k: 2 * a * (k == "on"), {"k": ha.Choice(["off", "on", "idle"])}, {"a*[k=on]": 2}),
    ],
)
def test_terms_are_in_the_users_names_and_units(function, parameters, terms):
    assert coefficients(fitted(function, {"a": (1, 2), **parameters})) == pytest.approx(terms, rel=1e-4)


def test_a_product_of_whole_numbers_is_no_poisson_model():
    equation = fitted(lambda n, m: n * m, dict.fromkeys("nm", ha.Integer(1, 6)), counts=True)
    assert equation.family == "gaussian" and coefficients(equation) == pytest.approx({"n*m": 1})


@pytest.mark.parametrize("low", [0, -7, 100, 3000])
def test_the_printed_equation_reproduces_the_model_far_from_zero(explore, low):
    def model(a, b):
        return 1.2345 * (a - low - 0.3) * (b - low - 0.6)

    formula = ha.explain(explore(model, dict.fromkeys("ab", (low, low + 1)), 150), "a", "b").formula
    point = dict(zip("ab", low + np.random.default_rng(0).random((2, 50)), strict=True))
    assert eval(formula.removeprefix("y = ").replace("^", "**"), {}, point) == pytest.approx(
        model(**point), abs=0.01
    )


def test_under_a_prior_the_equation_names_what_it_is_of(explore):
    report = explore(lambda a, b: np.exp(2 * a * b), "ab", 150, prior="multiply")
    assert ha.explain(report, "a", "b").formula == "log|y| = 2*a*b"


def test_a_long_sum_is_given_whole(explore):
    slopes = {f"x{k}": 1 + k / 10 for k in range(40)}

    def model(**x):
        products = 3 * x["x0"] * x["x1"] + 2 * x["x5"] * x["x9"] - x["x20"] * x["x30"]
        return products + sum(slopes[name] * x[name] for name in x)

    equation = ha.explain(explore(model, dict.fromkeys(slopes, (0, 1)), 1000), "x0", "x1").equation
    assert coefficients(equation) == pytest.approx(slopes | {"x0*x1": 3, "x5*x9": 2, "x20*x30": -1})


@pytest.mark.parametrize("place", range(4))
def test_an_interaction_is_given_to_its_own_choice_wherever_that_is_listed(explore, place):
    solvers = ["rk4", "euler", "radau"]
    solvers.insert(place, "bdf")
    parameters = {"solver": ha.Choice(solvers), "gain": (0, 1), "c": (0, 1)}
    report = explore(lambda solver, gain, c: (solver == "bdf") * 2 * gain + c, parameters)
    found = ha.explain(report, "solver", "gain")
    assert found.formula == "y = 2*[solver=bdf]*gain + 1*c" and "trend only" not in found.text
    [rule] = found.rules.rules
    assert rule.bounds == {"solver": (solvers[max(place - 1, 0)], solvers[min(place + 1, 3)])}
    assert (rule.magnitude, found.rules.elsewhere) == pytest.approx((6, 0), abs=0.05)
    assert re.search(r"both \(solver (bdf to \w+|\w+ to bdf)\)", found.text)


def test_any_of_many_choices_can_have_a_term_and_so_can_all_of_a_few():
    many = {"a": (1, 2), "k": ha.Choice([f"s{n}" for n in range(20)])}
    assert coefficients(fitted(lambda a, k: 2 * a * (k == "s17"), many)) == pytest.approx({"a*[k=s17]": 2})
    few = {"a": (1, 2), "k": ha.Choice(["x", "y", "z"])}
    equation = fitted(lambda a, k: a * (1 + (k == "y") + 4 * (k == "z")), few)
    assert len(equation.terms) == 3 and equation.r2 == pytest.approx(1)
