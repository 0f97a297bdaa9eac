"""The petab kind against a problem with a closed form. benchmarks/petab_suite.py has the standard's own cases."""

import importlib.util
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.inputs import read_study
from hint_adaptive.simulators import parse_backend
from hint_adaptive.simulators.conformance import check_backend

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("petab"), reason="petab is not installed")

KEYS = {"kind": "petab", "path": "problem.yaml"}
POINT = {"basal": 0.7, "induction": 1.5, "decay": 0.3, "gain": 2.5}
VERSION_2 = """\
format_version: 2.0.0
model_files: {model: {language: sbml, location: model.xml}}
parameter_files: [parameters.tsv]
condition_files: [conditions.tsv]
experiment_files: [experiments.tsv]
observable_files: [observables.tsv]
measurement_files: [measurements.tsv]
"""


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parents[2] / "examples/petab", tmp_path / "a problem")


def write(folder, **tables):
    for name, rows in tables.items():
        (folder / f"{name}.tsv").write_text("\n".join(rows).replace(" ", "\t") + "\n")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run(folder, point=POINT, **keys):
    return parse_backend(KEYS | keys, folder).build(list(point)).run(point, 0)


def relaxed(start, supply, elapsed, decay=POINT["decay"]):
    return supply / decay + (start - supply / decay) * np.exp(-decay * np.maximum(elapsed, 0))


def test_version_1_with_pre_equilibration_overrides_and_a_steady_state(folder):
    rest = 0.7 / 0.3
    low = 2.5 * relaxed(rest, 0.7 + 1.5 * 0.2, np.array([0, 2, 8]) - 1)
    high, total = relaxed(rest, 0.7 + 1.5, np.array([2, 8]) - 1), 2 * 2.2 / 0.3
    expected = (
        stats.lognorm(0.1 * np.log(10), scale=low).logpdf([3.9, 4.5, 6.8]).sum()
        + stats.lognorm(0.2 * np.log(10), scale=high).logpdf([2.7, 6.1]).sum()
        + stats.laplace(total, 0.1 * total).logpdf(12.9)
    )
    outputs = run(folder)
    assert list(outputs) == ["log_likelihood", "blot[low]", "blot[high]", "total[high].steady_state"]
    assert outputs["log_likelihood"] == pytest.approx(expected, rel=1e-9)
    assert list(outputs["blot[low]"].index) == [0, 2, 8]
    assert list(outputs["blot[low]"]) == pytest.approx(low, rel=1e-9)
    assert list(outputs["blot[high]"]) == pytest.approx(high, rel=1e-9)
    assert outputs["total[high].steady_state"] == pytest.approx(total, rel=1e-9)


def test_an_empty_cell_keeps_a_state_and_restores_a_parameter(folder):
    write(folder, conditions=["conditionId inducer protein", "rest 1 5", "low  ", "high 0 gain"])
    outputs = run(folder, outputs=["blot[low]", "blot[high]"])
    assert outputs["blot[low]"][8.0] == pytest.approx(2.5 * relaxed(2.2 / 0.3, 0.7, 8), rel=1e-9)
    assert outputs["blot[high]"][8.0] == pytest.approx(relaxed(2.5, 0.7, 8), rel=1e-9)


def test_version_2_with_a_late_start_and_changes_on_the_way(folder):
    (folder / "problem.yaml").write_text(VERSION_2)
    write(
        folder,
        parameters=[
            "parameterId lowerBound upperBound nominalValue estimate",
            *(f"{name} 0.01 10 1 true" for name in POINT),
        ],
        conditions=[
            "conditionId targetId targetValue",
            *("begin protein 2*gain", "begin inducer 1", "begin onset 12"),
            *("split cell 1", "split protein protein/2", "split onset 100"),
        ],
        experiments=["experimentId time conditionId", "e 10 begin", "e 14 split"],
        observables=[
            "observableId observableFormula observablePlaceholders noiseFormula noiseDistribution",
            "total scale*protein*cell scale 0.5 log-normal",
        ],
        measurements=[
            "observableId experimentId time measurement observableParameters",
            *(f"total e {time} 4 gain" for time in (10, 13, 14, 16)),
        ],
    )
    at_onset = relaxed(5, 0.7, 2)
    halved = relaxed(at_onset, 2.2, 2) / 2
    expected = 2.5 * np.array([10, 2 * relaxed(at_onset, 2.2, 1), halved, relaxed(halved, 0.7, 2)])
    outputs = run(folder)
    assert list(outputs["total"]) == pytest.approx(expected, rel=1e-9)
    assert outputs["log_likelihood"] == pytest.approx(stats.lognorm(0.5, scale=expected).logpdf(4).sum())


def test_a_late_step_onto_an_absent_species(folder):
    edit(folder / "model.xml", 'id="onset" value="1"', 'id="onset" value="7.5"')
    outputs = run(folder, POINT | {"basal": 0, "induction": 1e4})
    assert list(outputs["blot[high]"]) == pytest.approx([0, relaxed(0, 1e4, 0.5)], rel=1e-9, abs=1e-9)


def test_a_delayed_event_does_not_undo_a_step(folder):
    math = '<math xmlns="http://www.w3.org/1998/Math/MathML">{}</math>'.format
    event = f"""<listOfEvents><event useValuesFromTriggerTime="false">
        <trigger initialValue="true" persistent="true">{math("<apply><gt/><ci>protein</ci><cn>0.1</cn></apply>")}
        </trigger><delay>{math("<cn>3</cn>")}</delay><listOfEventAssignments>
        <eventAssignment variable="protein">{math("<cn>1</cn>")}</eventAssignment>
        </listOfEventAssignments></event></listOfEvents></model>"""
    edit(folder / "model.xml", "</model>", event)
    edit(folder / "measurements.tsv", "\trest\t", "\t\t")
    fired = 3 - np.log(1 - 0.1 * 0.3 / 0.7) / 0.3
    assert run(folder)["blot[high]"][8.0] == pytest.approx(relaxed(1, 2.2, 8 - fired), rel=1e-8)


def test_no_steady_state_fails_that_run_alone(folder):
    simulator = parse_backend(KEYS, folder).build(list(POINT))
    before = simulator.run(POINT, 0)["log_likelihood"]
    with pytest.raises(ha.HintError, match="in 'low', the model reaches no steady state"):
        simulator.run(POINT | {"decay": 0}, 0)
    assert simulator.run(POINT, 0)["log_likelihood"] == before


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("problem.yaml", "format_version: 1", "", "no format_version"),
        ("problem.yaml", "[conditions.tsv]", "[missing.tsv]", "'missing.tsv', which is not a file"),
        ("problem.yaml", "[model.xml]", "[model.xml, model.xml]", "it has 2 models"),
        ("measurements.tsv", "\tlow\t", "\tlo\t", "not specified in the condition table.*lo"),
        ("observables.tsv", "protein*cell", "protien*cell", "protien"),
        ("parameters.tsv", "gain", "gaim", "gain"),
        ("parameters.tsv", "0.1\t0", "\t1", "'sd_blot' has no nominal value"),
    ],
)
def test_a_faulty_problem_is_refused_with_its_cause(folder, file, old, new, message):
    edit(folder / file, old, new)
    with pytest.raises(ha.HintError, match=message):
        run(folder)


def test_an_edited_table_is_another_model(folder):
    before = parse_backend(KEYS, folder)
    edit(folder / "measurements.tsv", "12.9", "13.9")
    with pytest.raises(ha.HintError, match=r"measurements\.tsv has changed"):
        before.build([])


def test_init_proposes_a_factor_of_ten_inside_the_bounds(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert CliRunner().invoke(main, ["init", "problem.yaml"]).exit_code == 0
    file = read_study("study.toml")
    assert {name: (p.low, p.high, p.log) for name, p in file.study.parameters.items()} == {
        "basal": (0.05, 5, True),
        "induction": (0.2, 20, True),
        "decay": (0.1, 4, True),
        "gain": (1, 5, False),
    }
    assert file.backend.outputs[0] == "log_likelihood"


@pytest.mark.slow
def test_it_keeps_the_promises_of_a_kind_and_finds_the_closed_forms_pairs(folder):
    check_backend(KEYS, [POINT, POINT | {"decay": 2}], folder)
    keys = KEYS | {"path": folder / "problem.yaml", "outputs": ["total[high].steady_state"]}
    report = ha.explore(keys, dict.fromkeys(POINT, (0.5, 2)), budget=200, workers=0, progress=False)
    confirmed = {entry.pair for entry in report.ranking() if entry.verdict == "confirmed"}
    assert confirmed == {("basal", "decay"), ("induction", "decay")}
