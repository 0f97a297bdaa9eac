"""The `fmu` kind against the Modelica Association's Reference FMUs.

    python -m benchmarks.reference_fmus FOLDER

FOLDER holds the .fmu files, in any subfolders. For each interface of each, every number that `init` lists is
changed in turn, in two orders of runs, beside FMPy's own run of a fresh load. Then `init` and `check` are tried.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import fmpy
import numpy as np
from click.testing import CliRunner

from hint_adaptive import cli
from hint_adaptive.errors import HintError
from hint_adaptive.simulators import as_backend

INTERFACES = {"co-simulation": "coSimulation", "model-exchange": "modelExchange"}
MOST_STEPS = 10_000


def element(description, name):
    """A name's variable, and its index if that is an array."""
    base, _, index = name.rstrip("]").partition("[")
    variable = next(variable for variable in description.modelVariables if variable.name == base)
    return variable, tuple(int(i) - 1 for i in index.split(",") if i)


def fresh(backend, description, name, value):
    """Each output at the sample times. Once the model has ended, its last value holds."""
    starts = {}
    if name:
        variable, index = element(description, name)
        starts[variable.name] = value
        if index:
            array = np.array(variable.start.split(), float).reshape(variable.shape)
            array[index] = value
            starts[variable.name] = list(array.flat)
    cosimulation = backend.interface == "co-simulation"
    step = cosimulation and description.coSimulation.fixedInternalStepSize
    start = float(description.defaultExperiment.startTime or 0)
    times, interval = np.linspace(start, backend.end_time, backend.samples, retstep=True)
    result = fmpy.simulate_fmu(
        backend.path,
        validate=False,
        fmi_type="CoSimulation" if cosimulation else "ModelExchange",
        stop_time=backend.end_time,
        output_interval=float(step) if step else interval / 10,
        relative_tolerance=backend.tolerance,
        start_values=starts,
    )
    places = [element(description, output) for output in backend.outputs]
    traces = []
    for variable, index in places:
        values = result[variable.name][:, *index].astype(float)
        held = values[np.searchsorted(result["time"], times + 1e-9 * interval) - 1]
        traces.append(
            np.interp(times, result["time"], values) if variable.variability == "continuous" else held
        )
    return np.array(traces)


def changed(outline, name):
    usual, (least, most) = outline.values[name], outline.limits[name]
    if isinstance(usual, bool) or name in outline.choices:
        return outline.choices.get(name, [True, False])
    values = (usual + 1, usual + 2) if isinstance(usual, int) else ((usual or 1) * 1.1, (usual or 1) * 0.8)
    return [min(max(value, least), most) for value in values]


def compare(path, description, interface):
    keys = {"kind": "fmu", "path": path, "interface": interface, "end_time": 1, "outputs": ["time"]}
    outline = as_backend(keys).outline()
    backend = as_backend(keys | outline.keys | {"interface": interface})
    if interface == "co-simulation":
        end_time = min(backend.end_time, MOST_STEPS * backend.communication_step(description))
        backend = backend.model_copy(update={"end_time": end_time})
    for name in (None, *outline.values):
        values = changed(outline, name) if name else [None]
        try:
            with closing(backend.build([name] if name else [])) as simulator:
                points = [{name: value} if name else {} for value in (*values, *values[::-1])]
                runs = np.array([list(simulator.run(point, 1).values()) for point in points])
        except HintError as error:
            yield name, f"FAILED: {error}"
            continue
        if not np.array_equal(runs, runs[::-1], equal_nan=True):
            yield name, "DEPENDS on the order"
            continue
        try:
            loads = np.array([fresh(backend, description, name, value) for value in values])
        except Exception as error:
            yield name, f"runs where FMPy FAILS: {error}"
            continue
        traces = runs[: len(values)]
        off = ~np.isclose(traces, loads, 1e-6, 1e-6, equal_nan=True)
        yield name, f"DIFFERS: {traces[off][:3]} against {loads[off][:3]}" if off.any() else "as a fresh load"


def init_and_check(path):
    with tempfile.TemporaryDirectory() as folder:
        study = f"{folder}/study.toml"
        for arguments in (["init", str(path), "-o", study], ["check", study, "--workers=0"]):
            result = CliRunner().invoke(cli.main, arguments, catch_exceptions=False)
            if result.exit_code:
                return f"{arguments[0]} refuses: {result.output.strip()}"
    return " ".join(result.output[result.output.index("Failures") :].split("Expected")[0].split())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    total = Counter()
    for path in sorted(parser.parse_args().folder.absolute().rglob("*.fmu")):
        description = fmpy.read_model_description(path, validate=False)
        print(f"{path.stem}, FMI {description.fmiVersion}. init and check: {init_and_check(path)}")
        for interface, attribute in INTERFACES.items():
            if getattr(description, attribute):
                total["interfaces"] += 1
                for name, verdict in compare(path, description, interface):
                    total[verdict.partition(":")[0]] += 1
                    if verdict != "as a fresh load":
                        print(f"  {interface}, {name or 'unchanged'}: {verdict}")
    print(f"FMPy {fmpy.__version__}:", dict(total))


if __name__ == "__main__":
    main()
