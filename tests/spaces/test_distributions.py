import warnings

import numpy as np
import pytest
from scipy import stats

import hint_adaptive as ha
from hint_adaptive.inputs import as_parameters, read_study
from hint_adaptive.study.space import Space
from hint_adaptive.study.spec import Study
from tests.core.tools import confirmed, explore

LEVELS = np.linspace(0.01, 0.99, 50)


class Ramp(stats.rv_continuous):
    def _cdf(self, x):
        return x**2

    def _ppf(self, q):
        return np.sqrt(q)


def stored(parameters):
    """As a store gives it back."""
    study = Study(parameters=as_parameters(parameters) | {"other": (0, 1)})
    return Space.of(Study.model_validate_json(study.model_dump_json()))


def quantiles(space, name):
    return space.columns(space.snap(space.quantiles(LEVELS[:, None].repeat(space.size, axis=1))))[name]


@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm(2, 3),
        stats.lognorm(1.5, scale=1e-6),
        stats.beta(0.5, 0.5, loc=-1),
        stats.gamma(0.2),
        stats.cauchy(),
        stats.truncnorm(0, np.inf),
        stats.uniform(3, 2),
        stats.loguniform(1, 1e6),
        stats.Normal(mu=5, sigma=0.1),
        stats.rv_histogram(([1, 0, 3], [0, 1, 2, 5]), density=False),
        Ramp(a=0, b=1)(loc=4),
    ],
)
def test_any_continuous_distribution_survives_a_store(frozen):
    space = stored({"x": frozen})
    assert frozen.cdf(quantiles(space, "x")) == pytest.approx(LEVELS, abs=0.003)
    ends = space.quantiles(np.array([[0.6, 0], [0.9, 0]]))
    between = np.linspace(*ends, 4000)
    assert space.density(between).mean() * np.ptp(ends[:, 0]) == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.poisson(3),
        stats.bernoulli(0.1),
        stats.randint(-2, 3),
        stats.hypergeom(20, 7, 12),
        stats.rv_discrete(values=([0.5, 1, 7], [0.25, 0.625, 0.125])),
    ],
)
def test_a_discrete_distribution_gives_its_own_values(frozen):
    space = stored({"x": frozen})
    values, counts = np.unique(
        space.columns(space.sample(4096, np.random.default_rng(0)))["x"], return_counts=True
    )
    assert counts / 4096 == pytest.approx(frozen.pmf(values), abs=0.002)
    axis = space.axes[0]
    levels = axis.values(axis.unit(np.arange(axis.low, axis.high + 1)))
    assert axis.probabilities() == pytest.approx(frozen.pmf(levels), abs=0.002)


def test_the_range_is_the_support_without_unbounded_tails():
    cut = {"distribution": "norm", "low": 0}
    normal, positive, half, log = stored(
        {"a": stats.norm(), "b": stats.expon(), "c": cut, "d": stats.lognorm(1)}
    ).axes[:4]
    assert (normal.low, normal.high) == pytest.approx((-3.0902, 3.0902), abs=1e-4)
    assert (positive.low, half.low, half.high) == pytest.approx((0, 0, stats.halfnorm.ppf(0.999)))
    assert log.log and np.log([log.low, log.high]) == pytest.approx([normal.low, normal.high])


def test_a_salib_problem_has_the_values_that_salib_draws(tmp_path):
    scale_samples = pytest.importorskip("SALib.util").scale_samples
    problem = {
        "num_vars": 7,
        "names": list("abcdefg"),
        "bounds": [[5, 2], [1, 0.5], [3, 0.25], [2, 3], [1, 100], [1, 3, 0.5], [0, 4, 1, 2]],
        "dists": ["norm", "lognorm", "triang", "weibull", "logunif", "triang", "truncnorm"],
        "groups": ["one", "one", "two", "two", "two", "three", "three"],
    }
    with warnings.catch_warnings(action="ignore"):
        expected = scale_samples(LEVELS[:, None].repeat(7, axis=1), dict(problem))
    columns = (problem[key][:5] for key in ("names", "bounds", "groups", "dists"))
    rows = [f"{name},{x},{y},{group},{kind}" for name, (x, y), group, kind in zip(*columns, strict=True)]
    (tmp_path / "p.txt").write_text("\n".join(rows))
    for space in (stored(problem), stored(tmp_path / "p.txt")):
        assert [space.groups[name].tolist() for name in ("one", "two")] == [[0, 1], [2, 3, 4]]
        for name, values in zip(space.names[:-1], expected.T, strict=False):
            assert quantiles(space, name) == pytest.approx(values, abs=0.02 * np.ptp(values))


def test_petab_priors_are_distributions_within_the_bounds(tmp_path):
    rows = {
        "a\tlin\t0\t1000\tnormal\t1;0.1": stats.norm(1, 0.1),
        "b\tlog10\t1e-9\t1e9\tparameterScaleNormal\t-2;0.5": stats.lognorm(0.5 * np.log(10), scale=0.01),
        "c\tlog10\t1\t100\tuniform\t0;50": stats.uniform(1, 49),
        "d\tlog10\t1e-9\t1e9\t\t0;2": stats.loguniform(1, 100),
        "e\tlog\t1e-9\t1e9\tlogLaplace\t1;0.5": stats.loglaplace(2, scale=np.e),
        "f\tlin\t0\t9\tnormal\t0;1": stats.halfnorm(),
    }
    header = (
        "parameterId\tparameterScale\tlowerBound\tupperBound\tobjectivePriorType\tobjectivePriorParameters"
    )
    (tmp_path / "p.tsv").write_text("\n".join([header, *rows]))
    space = stored(tmp_path / "p.tsv")
    for name, frozen in zip(space.names, rows.values(), strict=False):
        assert frozen.cdf(quantiles(space, name)) == pytest.approx(LEVELS, abs=0.003)
    assert [axis.log for axis in space.axes[:3]] == [False, True, True] and space.axes[0].high < 1.4


@pytest.mark.slow
def test_uqtestfuns_runs_as_it_is():
    uqtestfuns = pytest.importorskip("uqtestfuns")
    marginals = [
        uqtestfuns.Marginal(name, numbers, name)
        for name, numbers in {
            "normal": [1, 2],
            "lognormal": [1, 0.5],
            "logitnormal": [0.5, 1],
            "exponential": [4],
            "gumbel": [1, 2],
            "beta": [2, 3, -1, 4],
            "triangular": [1, 5, 2],
            "trunc-normal": [1, 2, 0, np.inf],
            "trunc-gumbel": [1, 2, 0, 9],
        }.items()
    ]
    space = stored(uqtestfuns.ProbInput(marginals))
    for marginal in marginals:
        assert marginal.cdf(quantiles(space, marginal.name)) == pytest.approx(LEVELS, abs=0.003)
    function = uqtestfuns.Ishigami()
    assert confirmed(explore(function, function.prob_input, 150)) == {"X1X3"}


def test_a_study_file_states_all_of_it(tmp_path):
    (tmp_path / "model.py").write_text("def f(a, b, n, c, d, mode): return a * b + n + c * d + len(mode)")
    (tmp_path / "s.toml").write_text(
        'constraints = ["a <= b + c"]\n[simulator]\nkind = "python"\ntarget = "model.py:f"\n[parameters]\n'
        'a = { Distribution = "Normal", Loc = 2, scale = 1, unit = "mV" }\nb = [0, 1]\n'
        'n = { distribution = "hypergeom", M = 20, n = 7, N = 12 }\nc = 2\nd = [3, 3]\nmode = { value = "fast" }\n'
        '[groups]\nSoil = ["a", "b", "c"]\n'
    )
    space = Space.of(read_study(tmp_path / "s.toml").study)
    assert space.held == {"c": 2, "d": 3.0, "mode": "fast"} and list(space.groups) == ["Soil", "n"]
    assert space.coupled.tolist() == [True, True, False] and space.discrete.tolist() == [False, False, True]
    assert (space.axes[0].parameter.unit, space.axes[0].parameter.law()) == ("mV", "Normal(loc=2, scale=1)")


def test_held_values_arrive_in_their_place_and_a_store_knows_its_distributions(tmp_path):
    calls, store = [], tmp_path / "s.hint"

    def model(x):
        calls.append(x.tolist())
        return x[0] * x[2]

    parameters = {"a": stats.norm(2, 1), "n": 3, "b": ha.Real(0, 1), "c": (0.5, 0.5)}
    report = explore(ha.from_array(model), parameters, 60, store=store)
    assert {(call[1], call[3]) for call in calls} == {(3, 0.5)} and len(report.ranking()) == 1
    assert report.ranking()[0].peak.point["n"] == 3 and ha.load(store).document() == report.document()
    labelled = parameters | {"b": ha.Real(0, 1, unit="mV")}
    assert explore(ha.from_array(model), labelled, 60, store=store, groups={"g": ["a"]}).evaluations == 60
    for name, other in (("a", stats.norm(2, 2)), ("n", 4)):
        with pytest.raises(ha.StoreError, match=f"parameter '{name}'"):
            explore(ha.from_array(model), parameters | {name: other}, 60, store=store)


@pytest.mark.parametrize(
    ("x", "groups", "words"),
    [
        (stats.norm, None, "give scipy.stats.norm its arguments"),
        (stats.norm(0, -1), None, "'x' has arguments that scipy.stats.norm does not allow"),
        (stats.norm([0, 1]), None, "'x' has arguments that"),
        (stats.multivariate_normal([0, 0]), None, "x: give .low, high."),
        ({"distribution": "nrom"}, None, "'x' has the distribution 'nrom'.* norm"),
        ({"distribution": "describe"}, None, "which scipy.stats does not have"),
        ({"distribution": "norm", "mean": 1}, None, "takes loc, scale as in scipy.stats, not mean"),
        ({"distribution": "norm", "low": 50}, None, "next to no probability"),
        ({"distribution": "norm", "log": True}, None, "is on a log scale"),
        (stats.zipf(1.1), None, "a tail that is too heavy"),
        (float("nan"), None, "'x' needs finite"),
        ((0, 1), {"g": ["a", "y"]}, "'g' lists 'y', which is not a parameter"),
        ((0, 1), {"g": ["a"], "h": ["a"]}, "'a' is listed in 'g' and again in 'h'"),
        ((0, 1), {"x": ["a", "b"]}, "'x' names both a group and a parameter"),
    ],
)
def test_what_cannot_be_explored_is_refused_by_name(x, groups, words):
    with pytest.raises(ha.SpecError, match=words):
        explore(lambda a, b, x: pytest.fail("run"), {"a": (0, 1), "b": (0, 1), "x": x}, 50, groups=groups)
