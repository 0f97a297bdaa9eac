import numpy as np
import pytest
from scipy import stats

import hint_adaptive as ha
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study
from tests.core.tools import confirmed, explore, seen

MIXED = {
    "a": (-1, 1),
    "lambda": (0, 2),
    "tank area": (0, 1),
    "n": ha.Integer(0, 3),
    "on": ha.Choice([False, True]),
    "mode": ha.Choice(["fast", "slow"]),
    "cap": 0.5,
}


def watched(model, rule, calls):
    def run(**point):
        calls.append(point)
        assert rule(**point), "an invalid run"
        return model(**point)

    return run


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("a + lambda <= 1", lambda p: p["a"] + p["lambda"] <= 1),
        ("-a^2 < a - 2*-cap - 1 ≤ 1e-1", lambda p: -(p["a"] ** 2) < p["a"] <= 0.1),
        ("2**-n / `tank area` > 1", lambda p: 2 ** -p["n"] / p["tank area"] > 1),
        ("n < 2 or n % 3 == 0 and not on", lambda p: p["n"] < 2 or (p["n"] == 3 and not p["on"])),
        ("mode != 'fast' or (a > 0) + on >= 2", lambda p: p["mode"] == "slow" or (p["a"] > 0 and p["on"])),
        ("log(a) < max(-1, -2, -n)", lambda p: p["a"] > 0 and np.log(p["a"]) < max(-1, -p["n"])),
    ],
)
def test_a_constraint_means_what_it_says(text, rule):
    space = Space.of(Study(parameters=MIXED, constraints=text))
    points = space.snap(np.random.default_rng(0).random((300, space.size)))
    expected = [bool(rule(point)) for point in space.points(points)]
    assert space.valid(points).tolist() == expected and 0 < sum(expected) < 300


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["__import__('os').getcwd() > a"], "cannot be read"),
        (["open('file') > a"], "there is no function 'open'"),
        (["a.real > 0"], "there is no parameter 'a.real'"),
        (["lamda > 0"], "did you mean 'lambda'"),
        (["a = 1"], "cannot be read from '= 1'"),
        (["a <"], "ends too soon"),
        (["a + n"], "compares nothing"),
        (["1 < 2"], "names no parameter"),
        (["mode == 'quick'"], "is one of .'fast', 'slow'."),
        (["mode > 1"], "can only be compared"),
        (["-" * 999 + "a < 1"], "nested too deeply"),
        (["a" * 5000], "at most 4000"),
        ([lambda a: a < 1], "valid string"),
        (["a > 9**9**9"], "found no values"),
        (["a > 0.5", "n < 9", "a < 0"], "satisfy 'a > 0.5' and 'a < 0'"),
        (["cap > 1"], "found no values"),
        (["a + lambda == 1"], "for an equality, drop one parameter"),
    ],
)
def test_one_that_cannot_be_read_or_met_is_refused_before_anything_is_made(texts, words, tmp_path):
    with pytest.raises(ha.SpecError, match=words):
        explore(lambda **point: pytest.fail("run"), MIXED, 50, constraints=texts, store=tmp_path / "s.hint")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [3, 6, pytest.param(10, marks=pytest.mark.slow)])
def test_samples_are_uniform_in_a_small_region_and_cores_fit_in_it(size):
    names, rng = "abcdefghij"[:size], np.random.default_rng(0)
    space = Space.of(Study(parameters=dict.fromkeys(names, (0, 1)), constraints=" + ".join(names) + " <= 1"))
    points = space.sample(2000, rng)
    assert space.valid(points).all() and len(np.unique(points, axis=0)) > 1900
    assert stats.kstest(points.sum(axis=1), stats.beta(size, 1).cdf).statistic < 0.06
    assert stats.kstest(points[:, 0], stats.beta(1, size).cdf).statistic < 0.08
    for step, pair in ((0.01, None), (0.5, None), (0.3, 0)):
        lower, upper = space.cores(40, step, rng, pair)
        assert (upper.sum(axis=1) <= 1).all() and (lower >= 0).all()
        assert ((upper > lower) == (np.arange(size) < (size if pair is None else 2))).all()
        assert np.median((upper - lower)[:, 0]) > min(step, 1 / size) / 6


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_four_fractions_with_one_product(seed):
    calls = []
    model = watched(lambda a, b, c, d: a * b + c - 2 * d, lambda a, b, c, d: a + b + c + d <= 1, calls)
    report = explore(model, "abcd", 400, constraints=["a + b + c + d <= 1"], seed=seed)
    assert (len(calls), report.evaluations, report.failures) == (400, 400, 0)
    assert confirmed(report) == seen(report) == {"ab"}


@pytest.mark.parametrize(
    ("text", "rule", "strategy"),
    [
        ("abs(a - c) <= 0.0005", lambda a, b, c: abs(a - c) <= 0.0005, "adaptive"),
        ("a + b + c <= 0.18", lambda a, b, c: a + b + c <= 0.18, "adaptive"),
        ("a + b + c <= 0.18", lambda a, b, c: a + b + c <= 0.18, "paper"),
    ],
)
@pytest.mark.slow
def test_a_thousandth_of_the_box(text, rule, strategy):
    model = watched(lambda a, b, c: a * b + np.sin(3 * c), rule, [])
    report = explore(model, "abc", 400, constraints=[text], strategy=strategy)
    assert (report.evaluations, report.failures, seen(report)) == (400, 0, {"ab"})
    assert strategy == "paper" or confirmed(report) == {"ab"}


@pytest.mark.slow
def test_a_store_keeps_its_constraints(tmp_path):
    def run(text, budget):
        return explore(lambda a, b: a * b, "ab", budget, constraints=[text], store=tmp_path / "s.hint")

    assert run("a < b", 40).document() == ha.load(tmp_path / "s.hint").document()
    assert run("a<b", 50).evaluations == 50
    with pytest.raises(ha.StoreError, match="the constraint list"):
        run("a > b", 60)


@pytest.mark.slow
def test_an_explanation_keeps_to_the_constraints_and_the_held_values(tmp_path):
    model = watched(lambda k, a, b, c: k * a * b + c, lambda k, a, b, c: a + b + c <= 0.5, [])
    parameters = {"k": 3, "a": (0, 1), "b": (0, 1), "c": stats.expon()}
    report = explore(model, parameters, 120, constraints=["a + b + c <= 0.5"], store=tmp_path / "s.hint")
    with pytest.raises(ha.SpecError, match="the baseline breaks a constraint"):
        ha.explain(report, "a", "b", baseline={"a": 0.9})
    start = {"k": 3, "a": 0, "b": 0, "c": 0}
    explanation = ha.explain(report, "a", "b", model=model, budget=40, baseline=start, workers=0)
    assert explanation.formula == "y = 3*a*b + 1*c" and explanation.new_evaluations > 0
