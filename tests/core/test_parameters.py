import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hint_adaptive as ha
from hint_adaptive.study.space import Space
from tests.core.tools import confirmed, explore, seen

parameters = st.one_of(
    st.builds(lambda low, width: ha.Real(low, low + width), st.floats(-1e6, 1e6), st.floats(1e-3, 1e6)),
    st.builds(
        lambda low, ratio: ha.Real(low, low * ratio, log=True), st.floats(1e-9, 1), st.floats(1.1, 1e12)
    ),
    st.builds(
        lambda low, n, log: ha.Integer(low, low + n, log),
        st.integers(1, 9),
        st.integers(1, 999),
        st.booleans(),
    ),
    st.builds(lambda n: ha.Choice(list("uvwxyz")[:n]), st.integers(2, 6)),
)


@given(parameters, st.floats(1e-4, 1))
def test_a_step_stays_inside_and_moves(parameter, step):
    space = Space({"p": parameter, "q": ha.Real(0, 1)})
    lower, upper = space.stencils(np.linspace(0, 1, 41)[:, None].repeat(2, axis=1), step)
    assert lower.min() >= 0 and upper.max() <= 1
    assert (space.axes[0].numbers(upper[:, 0]) > space.axes[0].numbers(lower[:, 0])).all()
    assert np.allclose(space.snap(lower), lower)


@settings(max_examples=25)
@given(
    st.lists(parameters, min_size=2, max_size=7), st.integers(1, 260), st.sampled_from(["adaptive", "paper"])
)
def test_the_budget_is_spent_exactly_and_no_point_leaves_the_bounds(chosen, budget, strategy):
    space, calls = {f"p{k}": parameter for k, parameter in enumerate(chosen)}, []

    def model(**point):
        calls.append(point)
        shares = [
            p.choices.index(point[name]) if p.choices else (point[name] - p.low) / (p.high - p.low)
            for name, p in space.items()
        ]
        return shares[0] * shares[1] + sum(shares)

    report = explore(model, space, budget, strategy=strategy)
    assert report.evaluations == len(calls) <= budget and not report.failures
    assert len(calls) == budget or (report.study.discrete and strategy == "adaptive")
    for name, p in space.items():
        assert all(call[name] in p.choices if p.choices else p.low <= call[name] <= p.high for call in calls)
    assert seen(report) <= {"p0p1"}
    assert np.isfinite(report.map("p0", "p1").magnitude).all()


def test_an_integer_arrives_whole_and_its_pair_is_found():
    kinds = set()

    def model(n, x, z):
        kinds.add(type(n))
        return n * x + z

    report = explore(model, {"n": ha.Integer(1, 5), "x": (0, 1), "z": (0, 1)}, 300)
    assert kinds == {int} and confirmed(report) == {"nx"}
    best = report.ranking()[0]
    assert best.global_score == pytest.approx(4, rel=0.02)
    assert best.peak.stepped["n"] == best.peak.point["n"] + 1


def test_switches_and_named_choices_are_confirmed():
    space = {"on": ha.Choice([False, True]), "drug": ha.Choice(["none", "some"]), "n": ha.Integer(0, 9)}
    report = explore(lambda on, drug, n: on * (drug == "some") + 2 * n, space, 300)
    assert confirmed(report) == seen(report) == {"ondrug"}
    assert report.ranking()[0].regions[0].bounds["drug"] == ("none", "some")


def test_a_log_parameter_steps_in_its_logarithm_and_is_reported_in_natural_units():
    def model(k, a):
        return math.exp(-((math.log10(k) - 2) ** 2) - 100 * (a - 0.5) ** 2)

    best = explore(model, {"k": ha.Real(1e-5, 1e5, log=True), "a": (0, 1)}, 300).ranking()[0]
    low, high = best.regions[0].bounds["k"]
    assert 1 < low < 100 < high < 1e4
    assert best.peak.stepped["k"] / best.peak.point["k"] == pytest.approx(10**0.1)


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({"k": ha.Real(-1, 10, log=True)}, {}, "'k' is on a log scale"),
        ({"k": (2, 1)}, {}, "'k' needs low below high"),
        ({"k": (1, 1)}, {}, "at least two parameters that vary"),
        ({"k": (0, math.inf)}, {}, "'k' needs finite"),
        ({"k": ha.Choice([1, 1])}, {}, "'k' lists a choice twice"),
        ({"kk": (0, 1)}, {}, "kk"),
        ({}, {}, "at least two"),
        ({"k": (0, 1)}, {"budget": 0}, "budget"),
        ({"k": (0, 1)}, {"step": 2}, "step: must be"),
        ({"k": (0, 1)}, {"strategy": "best"}, "'adaptive' or 'paper'"),
    ],
)
def test_bad_input_is_refused_by_name_before_any_evaluation(space, options, words):
    calls = []
    with pytest.raises(ha.HintError, match=words):
        explore(lambda a, k: calls.append(a), {"a": (0, 1)} | space, **{"budget": 50} | options)
    assert not calls


def test_whole_outputs_of_whole_parameters_are_exact():
    report = explore(lambda a, b, c: a * b + 1000 * c, dict.fromkeys("abc", ha.Integer(0, 3)), 300)
    assert confirmed(report) == {"ab"} and report.ranking()[0].global_score == pytest.approx(9, rel=0.02)
