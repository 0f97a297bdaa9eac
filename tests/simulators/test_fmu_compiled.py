import shutil
import subprocess
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import hint_adaptive as ha
from hint_adaptive.cli import main
from hint_adaptive.errors import SimulatorError
from hint_adaptive.inputs import read_study
from hint_adaptive.simulators import as_backend, fmu_variables
from hint_adaptive.study.spec import Parameter

fmpy = pytest.importorskip("fmpy")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
FIXED = 'causality="parameter" variability="fixed"'
DESCRIPTION = f"""<fmiModelDescription fmiVersion="2.0" modelName="m" guid="g" numberOfEventIndicators="1">
{{}}<ModelVariables>
<ScalarVariable name="a" valueReference="0" {FIXED}><Real start="1" min="0.75" max="1.2345"/></ScalarVariable>
<ScalarVariable name="b" valueReference="1" {FIXED}><Real start="0" max="0"/></ScalarVariable>
<ScalarVariable name="x" valueReference="2" initial="exact"><Real start="0"/></ScalarVariable>
<ScalarVariable name="der(x)" valueReference="3"><Real derivative="3"/></ScalarVariable>
<ScalarVariable name="y" valueReference="4" causality="output"><Real/></ScalarVariable>
<ScalarVariable name="v" valueReference="5" initial="approx"><Real start="0"/></ScalarVariable>
<ScalarVariable name="der(v)" valueReference="6"><Real derivative="6"/></ScalarVariable>
<ScalarVariable name="on" valueReference="0" {FIXED}><Boolean start="false"/></ScalarVariable>
</ModelVariables><ModelStructure><Outputs><Unknown index="5"/></Outputs>
<Derivatives><Unknown index="4"/><Unknown index="7"/></Derivatives></ModelStructure></fmiModelDescription>"""
EXCHANGE, COSIMULATION = '<ModelExchange modelIdentifier="m"/>', '<CoSimulation modelIdentifier="m"/>'
SOLE = '<CoSimulation modelIdentifier="m" canBeInstantiatedOnlyOncePerProcess="true"/>'


@pytest.fixture
def unit(tmp_path):
    def unit(mode, interfaces, **keys):
        source, library = Path(__file__).parent / "data" / "tiny.c", tmp_path / "library"
        flags = ["-w", "-std=gnu11", "-shared", "-fPIC", f"-DMODE={mode}"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        with zipfile.ZipFile(tmp_path / "m.fmu", "w") as archive:
            archive.write(library, f"binaries/{fmpy.platform}/m{fmpy.sharedLibraryExtension}")
            archive.writestr("modelDescription.xml", DESCRIPTION.format(interfaces))
        return {"kind": "fmu", "path": str(tmp_path / "m.fmu"), "outputs": ["y"], "end_time": 1} | keys

    return unit


def traces(keys, name, values):
    with closing(as_backend(keys).build([name])) as simulator:
        return np.array([simulator.run({name: value}, 1)["y"] for value in values])


def test_a_model_that_ends_itself_holds_its_value_at_that_moment(unit):
    rates = np.array([0.51, 0.7, 1.5])
    keys = unit(1, EXCHANGE + COSIMULATION, end_time=100, interface="model-exchange")
    np.testing.assert_allclose(traces(keys, "a", rates), np.minimum(np.arange(101), 1 / rates[:, None]) + 1)


def test_global_state_does_not_reach_the_next_run(unit):
    assert traces(unit(3, SOLE), "a", [1.0, 1.0, 2.0])[:, -1] == pytest.approx([1, 1, 2])


def test_a_boolean_takes_no_range(unit):
    keys = unit(0, COSIMULATION)
    assert traces(keys, "on", [False, True, 0, 1])[:, -1] == pytest.approx([1, 2, 1, 2])
    with pytest.raises(SimulatorError, match="'on' is a Boolean in the FMU"):
        ha.explore(keys, {"a": (1, 2), "on": (0, 1)}, budget=100, workers=0, progress=False)


def test_a_fast_oscillator_is_integrated_tightly_however_few_the_samples(unit):
    keys = unit(4, EXCHANGE + '<DefaultExperiment tolerance="1e-6"/>', end_time=10, samples=2)
    assert traces(keys, "a", [20.0])[0, -1] == pytest.approx(np.sin(200) / 20, abs=1e-6)


def test_the_solver_does_not_step_over_a_brief_input(unit):
    assert traces(unit(5, EXCHANGE, end_time=200), "a", [5.0])[0, -1] == pytest.approx(np.pi**0.5)


@pytest.mark.parametrize(
    ("mode", "interface", "message"),
    [(2, COSIMULATION, "discarded its step"), (2, SOLE, "discarded its step"), (6, EXCHANGE, "Derivatives")],
)
def test_a_step_that_the_model_refuses_fails_the_run(unit, mode, interface, message):
    with pytest.raises(SimulatorError, match=message):
        traces(unit(mode, interface), "a", [1.0])


def test_init_keeps_within_the_limits_and_lists_start_values(unit, tmp_path):
    study = str(tmp_path / "study.toml")
    for arguments in (["init", unit(0, COSIMULATION)["path"], "-o", study], ["check", study, "--workers=0"]):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert read_study(study).study.parameters == {
        "a": Parameter(low=0.75, high=1.2345),
        "b": Parameter(low=-1, high=0),
        "x": Parameter(low=0, high=1),
    }


def test_a_co_simulation_of_endless_steps_is_refused_and_init_avoids_it(unit):
    keys = unit(0, EXCHANGE + COSIMULATION + '<DefaultExperiment stopTime="1" stepSize="1e-9"/>')
    with pytest.raises(SimulatorError, match="over 10,000,000 steps of 1e-09"):
        traces(keys, "a", [2.0])
    assert traces(keys | as_backend(keys).outline().keys, "a", [2.0])[0, -1] == pytest.approx(2)


def test_the_types_of_fmi_3(tmp_path):
    (tmp_path / "modelDescription.xml").write_text(
        f"""<fmiModelDescription fmiVersion="3.0" modelName="m" instantiationToken="g">{COSIMULATION}
        <TypeDefinitions><EnumerationType name="E"><Item name="p" value="2"/><Item name="q" value="5"/>
        </EnumerationType></TypeDefinitions><ModelVariables>
        <Binary name="blob" valueReference="0" causality="input"><Start value="666f6f"/></Binary>
        <UInt8 name="n" valueReference="1" {FIXED} start="200"/>
        <Enumeration name="e" valueReference="2" declaredType="E" {FIXED} start="2"/>
        <Float64 name="A" valueReference="3" {FIXED} start="1 2"><Dimension start="1"/><Dimension start="2"/>
        </Float64></ModelVariables><ModelStructure/></fmiModelDescription>"""
    )
    description = fmpy.read_model_description(tmp_path, validate=False)
    outline, known = fmu_variables.outline(description), fmu_variables.scalars(description)
    assert outline.values == {"n": 200, "e": 2, "A[1,1]": 1, "A[1,2]": 2}
    assert (outline.limits["n"], outline.choices) == ((0, 255), {"e": [2, 5]})
    assert fmu_variables.start_values(known, {"A[1,2]": 7.0}) == {"A": [1, 7]}
    for name, value in [("n", 256), ("e", 3)]:
        with pytest.raises(SimulatorError, match=f"'{name}' is"):
            fmu_variables.start_values(known, {name: value})
