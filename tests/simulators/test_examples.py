"""Each kind, with its real counterpart, finds the interaction that is in its example."""

import importlib.util
import itertools
import subprocess
import sys
import tomllib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

import hint_adaptive as ha
from hint_adaptive.inputs import read_study


def explore(path, workers=0, budget=400):
    file = read_study(path)
    return ha.explore(file.backend, file.study.parameters, budget=budget, workers=workers, progress=False)


def assert_finds_only(report, *pair):
    assert report.failures == 0
    assert [entry.pair for entry in report.ranking() if entry.verdict == "confirmed"] == [pair]
    assert report.ranking()[0].pair == report.ranking(by="global")[0].pair == pair


@pytest.mark.parametrize(("study", "workers"), [("study.toml", 0), ("dakota.toml", 1)])
def test_a_c_program(reactor, study, workers):
    assert_finds_only(explore(reactor / study, workers), "temperature", "catalyst")


def test_the_reference_umbridge_server(example, umbridge_url):
    study = example("umbridge") / "study.toml"
    study.write_text(study.read_text().replace("http://127.0.0.1:4242", umbridge_url))
    assert_finds_only(explore(study), "load", "length")


def test_an_sbml_model_with_a_petab_table(network, monkeypatch):
    monkeypatch.chdir(network)
    simulator = tomllib.loads((network / "study.toml").read_text())["simulator"]
    report = ha.explore(simulator, "parameters.tsv", budget=400, workers=0, progress=False)
    assert_finds_only(report, "synthesis", "efficiency")
    assert "final" in report.outputs[0]
    assert "mean" in report.outputs[1]


def test_an_fmu(tank):
    assert_finds_only(explore(tank / "study.toml"), "pressure", "opening")


def test_a_plugin(plugin, monkeypatch):
    monkeypatch.syspath_prepend(plugin / "site")
    assert_finds_only(explore(plugin / "study.toml"), "a", "c")


@pytest.mark.slow
def test_a_neuron_cell_ranks_as_brute_force_does(example):
    # Other tests import roadrunner themselves, and after NEURON that would crash it.
    with suppress(ImportError):
        importlib.import_module("roadrunner")
    pytest.importorskip("neuron")
    file = read_study(path := example("neuron") / "study.toml")
    names = list(file.study.parameters)
    axes = [np.linspace(p.low, p.high, 11) for p in file.study.parameters.values()]
    with closing(file.backend.build(names)) as cell:
        points = (dict(zip(names, values, strict=True)) for values in itertools.product(*axes))
        grid = np.reshape([cell.run(point, 1)["depolarization"] for point in points], (11, 11, 11))
    truth = {
        (names[i], names[j]): 100 * np.abs(np.diff(np.diff(grid, axis=i), axis=j)).mean()
        for i, j in itertools.combinations(range(3), 2)
    }
    ranking = explore(path, budget=600).ranking(by="global")
    assert ranking[0].pair == max(truth, key=truth.get)
    assert {entry.pair: entry.global_score for entry in ranking} == pytest.approx(truth, rel=0.4)


def test_a_program_that_hangs_in_one_corner_is_timed_out(tmp_path):
    script = 'grep -q \'"a": 0.9[5-9]\' "$1" && exec sleep 300; echo 1 > "$2"'
    simulator = {"kind": "command", "command": ["sh", "-c", script, "sh"]}
    parameters = {"a": (0, 1), "b": (0, 1)}
    report = ha.explore(simulator, parameters, budget=100, workers=0, timeout=0.5, progress=False)
    (group,) = report.document().failure_groups
    assert (group.kind, report.evaluations) == ("timeout", 100)
    assert group.point["a"] >= 0.95


def test_a_program_that_crashes_now_and_then_is_retried(tmp_path):
    calls = tmp_path / "calls"
    script = f'echo >> "{calls}"; [ $(($(wc -l < "{calls}") % 50)) = 0 ] && kill -SEGV $$; echo 1 > "$2"'
    simulator = {"kind": "command", "command": ["sh", "-c", script, "sh"]}
    report = ha.explore(simulator, {"a": (0, 1), "b": (0, 1)}, budget=120, workers=0, progress=False)
    assert [group.kind for group in report.document().failure_groups] == ["crash"]
    assert report.evaluations == 120 and report.failures == 2
    # One more run, which is not charged, shows that the first crash was no outage.
    assert len(calls.read_text()) == 121


@pytest.mark.slow
def test_other_solvers_work_in_a_process_that_has_loaded_neuron():
    for module in ("neuron", "roadrunner", "fmpy"):
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")
    tests = [str(Path(__file__).with_name(f"test_{kind}.py")) for kind in ("sbml", "fmu")]
    arguments = [*tests, "-k", "exact_solution or model_exchange", "-p", "no:cacheprovider"]
    subprocess.run(
        [sys.executable, "-c", f"import neuron, pytest; exit(pytest.main({arguments}))"], check=True
    )
