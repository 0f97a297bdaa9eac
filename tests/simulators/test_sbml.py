import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hint_adaptive.errors import SimulatorError, SpecError
from hint_adaptive.inputs import read_study
from hint_adaptive.simulators import parse_backend

TIME = np.linspace(0, 5, 101)


def backend(folder, **keys):
    return parse_backend(
        {"kind": "sbml", "path": "expression.xml", "end_time": 5, "outputs": ["protein"]} | keys, folder
    )


def edited(network, folder, *replacements):
    text = (network / "expression.xml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (folder / "expression.xml").write_text(text)
    return folder


def protein(synthesis=1, efficiency=0.5, maturation=0.3, start=0, precursor=1, protein=None, cell=2):
    start = start if protein is None else protein
    return start + synthesis * efficiency * TIME + precursor * (1 - np.exp(-maturation * TIME))


@pytest.mark.parametrize(
    "names", [("synthesis", "maturation"), ("start", "precursor"), ("protein", "start"), ("cell", "start")]
)
def test_each_run_matches_the_exact_solution(network, names):
    with closing(backend(network).build(names)) as simulator:
        for values in np.random.default_rng(0).uniform(0.1, 3, (5, 2)):
            point = dict(zip(names, values, strict=True))
            np.testing.assert_allclose(simulator.run(point, 1)["protein"], protein(**point), 1e-8, 1e-12)


def test_a_failed_run_leaves_no_trace(network):
    with closing(backend(network).build(["maturation", "start"])) as simulator:
        before = simulator.run({"maturation": 1, "start": 1}, 1)["protein"]
        with pytest.raises(SimulatorError, match="CVODE"):
            simulator.run({"maturation": -1e6, "start": 1e9}, 1)
        assert np.array_equal(simulator.run({"maturation": 1, "start": 1}, 1)["protein"], before)


def test_outputs_may_be_amounts_rates_and_parameters(network, tmp_path):
    amount = ('"1" hasOnlySubstanceUnits="false"', '"1" hasOnlySubstanceUnits="true"')
    keys = {"outputs": ["precursor", "[precursor]", "translate", "start"], "fixed": {"start": 4}}
    with closing(backend(edited(network, tmp_path, amount), **keys).build(["synthesis"])) as simulator:
        assert [trace[0] for trace in simulator.run({"synthesis": 3}, 1).values()] == [2, 1, 3, 4]


def test_a_reactions_own_parameter_is_named_after_it(network, tmp_path):
    math = "<ci>precursor</ci></apply>\n          </math>"
    local = '<listOfLocalParameters><localParameter id="maturation" value="9"/></listOfLocalParameters>'
    with closing(backend(edited(network, tmp_path, (math, math + local))).build(["mature_maturation"])) as s:
        np.testing.assert_allclose(s.run({"mature_maturation": 2}, 1)["protein"], protein(maturation=2), 1e-8)


def test_a_petab_table_fixes_rows_and_names_those_left_out(network, caplog):
    file = read_study(network / "study.toml")
    assert list(file.study.parameters) == ["synthesis", "efficiency", "maturation"]
    assert "left out, as the model does not have them: sd_protein" in caplog.text
    with closing(file.backend.build(list(file.study.parameters))) as simulator:
        assert simulator.run(dict.fromkeys(file.study.parameters, 1.0), 1)["protein"][0] == 2


def test_the_fingerprint_follows_the_keys(network):
    changes = [{}, {"end_time": 6}, {"fixed": {"start": 1}}, {"outputs": ["precursor"]}]
    assert len({str(backend(network, **keys).fingerprint()) for keys in changes}) == len(changes)
    assert backend(network, cpus=2).fingerprint() == backend(network).fingerprint()


@pytest.mark.parametrize(
    ("keys", "names", "message"),
    [
        ({}, ["synthesys"], "Did you mean 'synthesis'"),
        ({"outputs": ["Protein"]}, [], "Did you mean 'protein'"),
        ({"fixed": {"start": 1}}, ["start"], "both a parameter and fixed"),
        ({"path": "study.toml"}, [], "cannot be loaded as SBML"),
    ],
)
def test_a_mismatch_is_refused_at_build(network, keys, names, message):
    with pytest.raises(SimulatorError, match=message):
        backend(network, **keys).build(names)


def test_a_ruled_parameter_is_refused(network, tmp_path):
    rule = (
        '<listOfRules><assignmentRule variable="efficiency"><math xmlns="http://www.w3.org/1998/Math/MathML">'
        "<cn>1</cn></math></assignmentRule></listOfRules><listOfReactions>"
    )
    folder = edited(
        network, tmp_path, ("<listOfReactions>", rule), ('5" constant="true', '5" constant="false')
    )
    with pytest.raises(SimulatorError, match=r"a rule in expression\.xml sets 'efficiency'"):
        backend(folder).build(["efficiency"])


@pytest.mark.parametrize(("kind", "module"), [("sbml", "roadrunner"), ("fmu", "fmpy")])
def test_a_missing_file_and_a_missing_extra(tmp_path, monkeypatch, kind, module):
    with pytest.raises(SpecError, match=r"expression\.xml does not exist"):
        backend(tmp_path, kind=kind)
    (tmp_path / "expression.xml").touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SimulatorError, match=rf'pip install "hint-adaptive\[{kind}\]"'):
        backend(tmp_path, kind=kind).build([])


def test_a_species_of_an_early_sbml_level_can_be_varied(tmp_path):
    pytest.importorskip("roadrunner")
    (tmp_path / "expression.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<sbml xmlns="http://www.sbml.org/sbml/level2" level="2" version="1"><model id="old">'
        '<listOfCompartments><compartment id="cell" size="2"/></listOfCompartments><listOfSpecies>'
        '<species id="protein" compartment="cell" initialConcentration="1"/></listOfSpecies></model></sbml>'
    )
    with closing(backend(tmp_path).build(["protein"])) as simulator:
        assert simulator.run({"protein": 3}, 1)["protein"][-1] == 3


def test_runs_that_change_a_volume_do_not_depend_on_their_order():
    path = Path(pytest.importorskip("roadrunner").__file__).parent / "tests" / "feedback.xml"
    if not path.exists():
        pytest.skip("this libroadrunner ships no models")
    volumes = np.random.default_rng(0).uniform(0.5, 1.5, 20)
    with closing(backend(Path(), path=path, outputs=["S1"]).build(["compartment"])) as simulator:
        traces = [simulator.run({"compartment": volume}, 1)["S1"] for volume in (*volumes, *volumes[::-1])]
    assert np.array_equal(traces, traces[::-1])


def test_a_file_edited_after_it_was_attached_is_refused(network, tmp_path):
    stored = backend(edited(network, tmp_path)).model_dump(mode="json")
    edited(network, tmp_path, ('size="2"', 'size="3"'))
    with pytest.raises(SimulatorError, match=r"expression\.xml has changed"):
        parse_backend(stored, tmp_path).build([])


def finals(name, output, points, **keys):
    pytest.importorskip("roadrunner")
    model = backend(Path(__file__).parent / "data", path=name, outputs=[output], **keys)
    with closing(model.build(list(points[0]))) as simulator:
        return [simulator.run(point, 1)[output][-1] for point in points]


def test_a_delayed_event_sets_off_no_trigger_that_was_true_at_the_start():
    assert finals("early_window.xml", "late", [{"lag": 1.5}]) == [1]
    assert finals("early_window.xml", "spurious", [{"lag": 1.5}]) == [0]


def test_a_delayed_event_happens_once_and_in_its_own_run():
    points = [{"dose": dose, "lag": lag} for dose, lag in [(1, 5), (3, 50), (1, 5), (2, 0), (4, 9)]]
    assert finals("lagged_dose.xml", "y", points + points[::-1], end_time=10) == [
        1,
        0,
        1,
        2,
        4,
        4,
        2,
        1,
        0,
        1,
    ]


def test_a_stoichiometry_follows_its_initial_assignment():
    points = [{"burst": burst} for burst in (1, 3, 5)]
    assert finals("stoichiometry.xml", "B", points, end_time=40) == pytest.approx([1, 3, 5])


@pytest.mark.parametrize("keys", [{"end_time": 100, "samples": 2}, {"end_time": 1e5, "max_step": 1}])
def test_the_solver_does_not_step_over_a_brief_input(keys):
    points = [{"a": 2, "k": k} for k in (1e-6, 1e-3, 1)]
    assert finals("brief_dose.xml", "y", points, **keys) == pytest.approx([np.pi**0.5] * 3)


def test_an_id_called_time_is_not_the_clock(tmp_path):
    text = (Path(__file__).parent / "data" / "stoichiometry.xml").read_text()
    (tmp_path / "m.xml").write_text(text.replace("burst", "time"))
    for output in ("time", "B"):
        assert finals(tmp_path / "m.xml", output, [{"time": 3}], end_time=40) == pytest.approx([3])


def test_a_submodels_file_is_found_and_is_part_of_the_model(tmp_path):
    inner = tmp_path / "inner.xml"
    inner.write_text((Path(__file__).parent / "data" / "stoichiometry.xml").read_text())
    (tmp_path / "outer.xml").write_text(
        """<sbml xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"
        xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true">
        <model id="outer"><comp:listOfSubmodels><comp:submodel comp:id="cell" comp:modelRef="inner"/>
        </comp:listOfSubmodels></model><comp:listOfExternalModelDefinitions>
        <comp:externalModelDefinition comp:id="inner" comp:source="inner.xml"/>
        </comp:listOfExternalModelDefinitions></sbml>"""
    )
    assert finals(tmp_path / "outer.xml", "cell__B", [{"cell__burst": 3}], end_time=40) == pytest.approx([3])
    model = backend(tmp_path, path="outer.xml", outputs=["cell__B"])
    inner.write_text(inner.read_text() + " ")
    with pytest.raises(SimulatorError, match=r"inner\.xml has changed"):
        model.build([])


def test_short_steps_do_not_add_up_to_more_than_the_tolerance(network):
    rates = np.geomspace(0.01, 1, 30)
    found = finals(network / "expression.xml", "protein", [{"maturation": k} for k in rates], end_time=5)
    np.testing.assert_allclose(found, 3.5 - np.exp(-5 * rates), rtol=1e-10)


def test_a_late_step_onto_an_absent_species():
    folder, keys = Path(__file__).parents[2] / "examples/petab", {"end_time": 8, "fixed": {"basal": 0}}
    point = {"onset": 7.5, "inducer": 1e4}
    assert finals(folder / "model.xml", "protein", [point], **keys) == pytest.approx(
        [1e4 * (1 - np.exp(-0.5))]
    )
