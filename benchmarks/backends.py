"""What each kind adds to a direct call of its simulator, and two published models run from their own files.

python -m benchmarks.backends [--runs N] [--petab FOLDER]

FOLDER holds model_NAME.xml and parameters_NAME.tsv of Boehm_JProteomeRes2014 and Borghans_BiophysChem1997,
from the PEtab benchmark collection.
"""

import argparse
import importlib.util
import json
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

import hint_adaptive as ha
from hint_adaptive.inputs import StudyFile, read_study
from hint_adaptive.study.records import Job
from hint_adaptive.workers.evaluator import Evaluator

EXAMPLES = Path(__file__).parents[1] / "examples"
PETAB = {
    "Boehm_JProteomeRes2014": {"end_time": 240, "outputs": ["pApB"]},
    "Borghans_BiophysChem1997": {"end_time": 9, "outputs": ["Z_state"]},
}
Direct = Callable[[dict[str, float]], Any]
Prepared = tuple[StudyFile, Direct]


def program(root: Path, held: ExitStack, study: str = "study.toml") -> Prepared:
    folder = root / "command"
    subprocess.run(["cc", "-O2", "-o", "reactor", "reactor.c", "-lm"], cwd=folder, check=True)

    def direct(point: dict[str, float]) -> Any:
        lines = "".join(f"{value!r} {name}\n" for name, value in point.items())
        (folder / "in").write_text(json.dumps(point) if study == "study.toml" else lines)
        subprocess.run([folder / "reactor", folder / "in", folder / "out"], check=True)
        return (folder / "out").read_text()

    return read_study(folder / study), direct


def server(root: Path, held: ExitStack) -> Prepared:
    import umbridge

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    study = root / "umbridge" / "study.toml"
    study.write_text(study.read_text().replace("4242", str(port)))
    process = subprocess.Popen(
        [sys.executable, "-u", study.with_name("server.py"), str(port)], stdout=subprocess.PIPE
    )
    held.enter_context(process)
    held.callback(process.kill)
    assert process.stdout and process.stdout.readline(), "the server did not start"
    model = umbridge.HTTPModel(f"http://127.0.0.1:{port}", "beam")
    return read_study(study), lambda p: model([[p["load"], p["length"]], [p["sag"]]], {"stiffness": 2000.0})


def network(root: Path, held: ExitStack) -> Prepared:
    import roadrunner

    runner = roadrunner.RoadRunner(str(root / "sbml" / "expression.xml"))
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-10, 1e-14
    runner.timeCourseSelections = ["[protein]"]

    def direct(point: dict[str, float]) -> Any:
        runner.resetAll()
        for name, value in point.items():
            runner[name] = value
        return runner.simulate(0, 5, 101)

    return read_study(root / "sbml" / "study.toml"), direct


def unit(root: Path, held: ExitStack) -> Prepared:
    import fmpy

    folder = root / "fmu"
    subprocess.run([sys.executable, "-m", "pythonfmu", "build", "-f", "tank.py"], cwd=folder, check=True)
    unpacked = fmpy.extract(folder / "Tank.fmu", folder / "unpacked")
    description = fmpy.read_model_description(unpacked)
    instance = fmpy.instantiate_fmu(unpacked, description)
    keys = {
        "model_description": description,
        "fmu_instance": instance,
        "stop_time": 10,
        "output_interval": 0.5,
    }

    def direct(point: dict[str, float]) -> Any:
        instance.reset()
        return fmpy.simulate_fmu(unpacked, start_values=point, **keys)

    return read_study(folder / "study.toml"), direct


def cell(root: Path, held: ExitStack) -> Prepared:
    spec = importlib.util.spec_from_file_location("cell", root / "neuron" / "cell.py")
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model = module.Cell()
    return read_study(root / "neuron" / "study.toml"), lambda point: model(**point)


KINDS: dict[str, Callable[[Path, ExitStack], Prepared]] = {
    "command, JSON": program,
    "command, Dakota": lambda root, held: program(root, held, "dakota.toml"),
    "umbridge": server,
    "sbml": network,
    "fmu": unit,
    "python, NEURON": cell,
}


def overhead(file: StudyFile, direct: Direct, runs: int) -> tuple[float, float]:
    """The median milliseconds of a direct call and of a worker's. They alternate, so load hits both alike."""
    rng = np.random.default_rng(0)
    inputs = {name: rng.uniform(p.low, p.high, runs) for name, p in file.study.parameters.items()}
    job = Job(np.arange(runs), inputs, np.ones(runs, int))
    theirs, ours, outcomes = [], [], []
    with closing(Evaluator(file.backend, list(inputs))) as evaluator:
        for run in range(runs):
            point, one = {name: float(column[run]) for name, column in inputs.items()}, job[run : run + 1]
            start = time.perf_counter()
            direct(point)
            middle = time.perf_counter()
            evaluator.run(one, outcomes.append, 0)
            ours.append(time.perf_counter() - middle)
            theirs.append(middle - start)
    assert all(isinstance(outcome, dict) for outcome in outcomes), outcomes[0]
    return 1e3 * statistics.median(theirs), 1e3 * statistics.median(ours)


def published(folder: Path, budget: int) -> None:
    for name, keys in PETAB.items():
        start = time.process_time()
        simulator = {"kind": "sbml", "path": str(folder / f"model_{name}.xml"), **keys}
        table = folder / f"parameters_{name}.tsv"
        report = ha.explore(simulator, table, budget=budget, workers=0, progress=False)
        document = report.document()
        seconds = time.process_time() - start
        print(f"\n{name}: {report.failures} of {report.evaluations} runs failed, {seconds:.0f} s of CPU")
        for group in document.failure_groups:
            print(f"  {group.count} × {group.message:.50}: {group.where}")
        for entry in report.ranking(by="global")[:3]:
            print(f"  {document.output}: {' × '.join(entry.pair)}, {entry.global_score:.3g}, {entry.verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--petab", type=Path, metavar="FOLDER")
    parser.add_argument("--budget", type=int, default=1000, help="for each PEtab model")
    arguments = parser.parse_args()
    print("| Kind | Direct, ms | Through the backend, ms | Added, ms |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(EXAMPLES, Path(scratch) / "examples")
        for name, prepare in KINDS.items():
            with ExitStack() as held:
                theirs, ours = overhead(*prepare(root, held), arguments.runs)
            print(f"| {name} | {theirs:.2f} | {ours:.2f} | {ours - theirs:.2f} |", flush=True)
    if arguments.petab:
        published(arguments.petab, arguments.budget)


if __name__ == "__main__":
    main()
