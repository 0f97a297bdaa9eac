import inspect
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from hint_adaptive import models
from hint_adaptive.errors import HintError
from hint_adaptive.models.compiled import exp

SAMPLES = {"nmda": 1001, "bap": 2001, "soma": 10001, "npzd": 1461}


def bounds_of(name):
    study = tomllib.loads((Path(__file__).parents[2] / "examples" / name / "study.toml").read_text("utf-8"))
    assert study["simulator"]["target"] == f"hint_adaptive.models:{name}"
    given = study["parameters"].items()
    return {key: (each["low"], each["high"]) if isinstance(each, dict) else each for key, each in given}


@pytest.mark.parametrize("name", SAMPLES)
def test_numbers_arrays_and_traces_agree_exactly(name):
    rng, model, traced = np.random.default_rng(0), getattr(models, name), getattr(models, f"{name}_trace")
    points = {key: rng.uniform(*bounds, 70) for key, bounds in bounds_of(name).items()}
    assert list(points) == [key for key in inspect.signature(model).parameters if key != "seed"]
    scalars, traces = traced(**points).values()
    assert traces.shape == (70, SAMPLES[name])
    assert np.array_equal(scalars, model(**points))
    for row in (0, 37, 69):
        scalar, trace = traced(**{key: column[row] for key, column in points.items()}).values()
        assert type(scalar) is float
        assert scalar == scalars[row]
        assert np.array_equal(trace, traces[row])


@pytest.mark.parametrize("name", SAMPLES)
def test_corners_of_the_box_give_finite_traces(name):
    rng = np.random.default_rng(0)
    corners = {key: [*bounds, *rng.choice(bounds, 40)] for key, bounds in bounds_of(name).items()}
    assert all(np.isfinite(output).all() for output in getattr(models, f"{name}_trace")(**corners).values())


def test_traces_integrate_to_the_scalar():
    nmda, bap = models.nmda_trace(0.004, 0.0005, 20), models.bap_trace()
    assert np.trapezoid(nmda["voltage"][200:] + 70, dx=0.5) == pytest.approx(nmda["integral"], rel=1e-3)
    assert np.trapezoid(bap["voltage"][1000:] + 90, dx=0.1) == pytest.approx(bap["integral"], rel=1e-3)


def test_arguments_broadcast():
    assert models.nmda([[0.001], [0.004]], 0.0005, [0, 10, 20])[1, 2] == models.nmda(0.004, 0.0005, 20)
    assert models.nmda([], 0, 0).shape == (0,)


def test_inhibition_after_the_run_does_nothing():
    assert models.nmda(0.004, 0.001, 1e300) == models.nmda(0.004, 0, 0)


def test_every_bap_seed_gives_its_own_typical_input():
    integrals = models.bap(seed=[0, 1, 2, 2**31 - 2, 2**31 - 1])
    assert len(set(integrals)) == 5
    assert np.all(np.abs(integrals - 2750) < 350)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.nmda(-1, 0, 0), "g_nmda must be a finite number"),
        (lambda: models.nmda(0, 0, [0, np.nan]), "delay must be a finite number"),
        (lambda: models.nmda([0, 0], [0, 0, 0], 0), "matching shapes"),
        (lambda: models.soma(g_SK="high"), "g_SK must be a number"),
        (lambda: models.bap(seed=2**31), "seed must be"),
        (lambda: models.bap(seed=1.5), "whole number"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(HintError, match=message):
        call()


@pytest.mark.parametrize("name", models.__all__)
def test_models_travel_to_workers_by_name(name):
    assert pickle.loads(pickle.dumps(getattr(models, name))) is getattr(models, name)


def test_exp_matches_numpy():
    x = np.random.default_rng(0).uniform(-700, 700, 2000)
    assert [exp(value) for value in x] == pytest.approx(np.exp(x), rel=2e-13, abs=0)


def test_without_numba_the_error_names_the_extra():
    code = "import sys; sys.modules['numba'] = None; import hint_adaptive.models"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'hint-adaptive[models]'" in result.stderr
