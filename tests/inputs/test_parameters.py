import numpy as np
import pytest
from skopt import space

from hint_adaptive.errors import SpecError
from hint_adaptive.inputs import as_parameters, parameters_for
from hint_adaptive.simulators import as_backend
from hint_adaptive.study.spec import Parameter, Real

A, K = Parameter(low=0, high=1), Parameter(low=1, high=100, log=True)
PROBLEM = {"num_vars": 2, "names": ["a", "k"], "bounds": [[0, 1], [1, 100]], "dists": ["unif", "logunif"]}


def test_a_mapping_even_of_parameters_called_names_and_bounds():
    assert as_parameters({"names": (0, 1), "bounds": Real(1, 100, log=True)})["names"] == A


def test_a_salib_problem():
    assert as_parameters(PROBLEM) == {"a": A, "k": K}
    assert as_parameters(PROBLEM | {"bounds": np.array(PROBLEM["bounds"]), "dists": None})["a"] == A
    assert as_parameters(pytest.importorskip("SALib").ProblemSpec(PROBLEM)) == {"a": A, "k": K}


def test_scikit_optimize_dimensions():
    dimensions = [
        space.Real(1, 100, "log-uniform", name="k"),
        space.Integer(1, 5),
        space.Categorical(["x", "y"], name="c"),
    ]
    expected = {"k": K, "x1": Parameter(low=1, high=5, integer=True), "c": Parameter(choices=("x", "y"))}
    assert as_parameters(dimensions) == as_parameters(space.Space(dimensions)) == expected
    weighted = space.Categorical(["x", "y"], prior=[0.75, 0.25], name="c")
    assert as_parameters([*dimensions[:2], weighted])["c"].weights == (0.75, 0.25)


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (PROBLEM | {"dists": ["unif", "truncnorm"]}, "'k': the numbers of a truncnorm distribution"),
        (PROBLEM | {"names": ["a", "a"]}, "'a' is listed twice"),
        (PROBLEM | {"num_vars": 3}, "2 names, but its num_vars"),
        (PROBLEM | {"bounds": [0, 1]}, "list of"),
        ([(0, 1), (0, 1)], "name plain bounds in a mapping"),
        ({"a": "3"}, "a: give .low, high."),
        (7, "must be a mapping"),
        ("absent.csv", "cannot read absent.csv"),
    ],
)
def test_bad_parameters(raw, message):
    with pytest.raises(SpecError, match=message):
        as_parameters(raw)


def test_a_function_gets_a_tables_fixed_values(tmp_path):
    (tmp_path / "p.csv").write_text("name,lower,upper,nominal,estimate\na,0,1,,1\nb,0,1,,1\nc,0,9,7,0\n")
    parameters, backend = parameters_for(tmp_path / "p.csv", as_backend(lambda a, b, c=0: a * b + c))
    assert backend.build(list(parameters)).run({"a": 2, "b": 3}, 1) == 13
