"""The `sbml` kind against the semantic cases of the SBML Test Suite.

    python -m benchmarks.sbml_suite FOLDER [CASE ...]

FOLDER is the suite's `cases/semantic`. Each case is taken at its highest level, and compared twice: as it
is, with the suite's own results; and with values changed, in two orders of runs, with libroadrunner's
fresh load of the edited file.
"""

import argparse
import multiprocessing
import re
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from xml.dom import minidom

import numpy as np
import roadrunner

from hint_adaptive.errors import HintError, SimulatorError
from hint_adaptive.simulators import parse_backend

KEYS = {"parameter": "value", "species": "initialConcentration", "compartment": "size"}
FACTORS = ((1.27, 0.83, 1.61), (0.59, 1.13, 0.71))
"""For each of two points, what multiplies the first parameter, species and compartment."""
SEED, SECONDS = 1, 120


def elements(document, tag):
    """The model's own, without a reaction's local parameters."""
    found = document.getElementsByTagNameNS("*", tag)
    return {e.getAttribute("id"): e for e in found if e.parentNode.parentNode.localName == "model"}


def is_amount(species):
    return species.getAttribute("hasOnlySubstanceUnits") == "true"


def edited(text, point):
    document = minidom.parseString(text)
    for assignment in document.getElementsByTagNameNS("*", "initialAssignment"):
        if assignment.getAttribute("symbol") in point:
            assignment.parentNode.removeChild(assignment)
    for tag, key in KEYS.items():
        for name, element in elements(document, tag).items():
            if name not in point:
                continue
            for old in ("initialAmount", "initialConcentration"):
                if element.hasAttribute(old):
                    element.removeAttribute(old)
            element.setAttribute("initialAmount" if is_amount(element) else key, repr(point[name]))
    return re.sub(r"<listOfInitialAssignments>\s*</listOfInitialAssignments>", "", document.toxml())


def fresh(text, backend, selections):
    runner = roadrunner.RoadRunner(text)
    solver = runner.integrator
    solver.relative_tolerance, solver.absolute_tolerance = (
        backend.step_tolerances()[0],
        backend.absolute_tolerance,
    )
    solver.maximum_time_step, solver.maximum_num_steps = backend.step_limits(
        backend.end_time, backend.samples - 1
    )
    runner.timeCourseSelections = selections
    runner.model.setRandomSeed(SEED)  # It orders events of equal priority.
    try:
        return np.array(runner.simulate(0, backend.end_time, backend.samples)).T
    except RuntimeError:
        return None


def ours(simulator, point):
    try:
        return np.array(list(simulator.run(point, SEED).values()))
    except SimulatorError:
        return None


def agree(first, second, tolerance):
    if first is None or second is None:
        return first is second
    scale = np.max(np.abs(second), where=np.isfinite(second), initial=0)
    return np.allclose(first, second, tolerance, tolerance * scale * 1e-3, equal_nan=True)


def as_published(case, settings, backend, species):
    with closing(backend.build([])) as simulator:
        traces = simulator.run({}, SEED)
    expected = np.genfromtxt(case / f"{case.name}-results.csv", delimiter=",", skip_header=1, ndmin=2)
    for name, column in zip(settings["variables"], expected.T[1:], strict=True):
        trace = traces[name]
        if name in species and (name in settings["amount"]) != is_amount(species[name]):
            volume = traces[species[name].getAttribute("compartment")]
            trace = trace / volume if is_amount(species[name]) else trace * volume
        relative, absolute = float(settings["relative"][0]), float(settings["absolute"][0])
        if not np.allclose(trace, column, relative, absolute, equal_nan=True):
            return False
    return True


def try_case(case):
    """The case's verdict against the published results, then with values changed."""
    lines = (line.partition(":") for line in (case / f"{case.name}-settings.txt").read_text().splitlines())
    settings = {key: value.replace(",", " ").split() for key, _, value in lines}
    if not settings.get("duration"):
        return ["no time course"]
    path = max(case.glob("*-sbml-l[23]v?.xml"))
    keys = {"kind": "sbml", "path": path, "end_time": float(settings["duration"][0])}
    keys |= {"samples": int(settings["steps"][0]) + 1, "outputs": settings["variables"]}
    try:
        inputs = parse_backend(keys, Path()).inputs()
        runner = roadrunner.RoadRunner(str(path))
        text = runner.getSBML()  # With its submodels flattened.
        document = minidom.parseString(text)
        species = elements(document, "species")
        volumes = [species[name].getAttribute("compartment") for name in keys["outputs"] if name in species]
        backend = parse_backend(keys | {"outputs": list(dict.fromkeys(keys["outputs"] + volumes))}, Path())
        same = as_published(case, settings, backend, species)
    except HintError as error:
        cause = re.sub(r"'[^']*'|\d+", "_", str(error).rpartition("as SBML: ")[2])
        return [f"refused: {' '.join(re.split('[.,]', cause)[0].split()):.110}"]
    verdicts = ["as published" if same else "NOT as published"]

    def symbol(name):
        return f"[{name}]" if name in species and not is_amount(species[name]) else name

    selections = list(map(symbol, backend.outputs))
    names = [name for tag in KEYS for name in [n for n in elements(document, tag) if n in inputs][:1]]
    if not names:
        return verdicts
    usual = [value if value and np.isfinite(value) else 1.0 for value in (runner[symbol(n)] for n in names)]
    points = [{n: f * value for n, f, value in zip(names, row, usual, strict=False)} for row in FACTORS]
    with closing(backend.build(names)) as simulator:
        runs = [ours(simulator, point) for point in (*points, *points[::-1])]
    loads = (fresh(edited(text, point), backend, selections) for point in points)
    if not all(agree(*pair, 0) for pair in zip(runs, runs[::-1], strict=True)):
        return [*verdicts, "changed: DEPENDS on the order"]
    same = all(agree(run, load, 1e-6) for run, load in zip(runs, loads, strict=False))
    return [*verdicts, "changed: as a fresh load" if same else "changed: NOT as a fresh load"]


def isolated(case):
    """A crash or a hang in the solver costs one case."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(try_case(case)))
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(SECONDS) else ["TIMED OUT"]
    except EOFError:
        return ["CRASHED"]
    finally:
        child.kill()
        child.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    arguments = parser.parse_args()
    folder = arguments.folder.absolute()
    cases = [folder / name for name in arguments.cases] or sorted(folder.glob("[0-9]" * 5))
    roadrunner.RoadRunner()  # Starts the compiler once, for every child.
    counts, notable = Counter(), defaultdict(list)
    for case in cases:
        for verdict in isolated(case):
            counts[verdict] += 1
            if re.search("[A-Z]{3}|refused", verdict):
                notable[verdict].append(case.name)
    print(f"{len(cases)} cases, libroadrunner {roadrunner.__version__}")
    for verdict, count in sorted(counts.items()):
        print(f"{count:5} {verdict}", *notable[verdict][: 3 if "refused" in verdict else None])


if __name__ == "__main__":
    main()
