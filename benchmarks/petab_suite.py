"""The petab kind against the PEtab test suite, and against published log-likelihoods.

    python -m benchmarks.petab_suite cases FOLDER            # a copy of PEtab-dev/petab_test_suite
    python -m benchmarks.petab_suite collection FOLDER FILE [PROBLEM ...]

The second FOLDER is a copy of Benchmarking-Initiative/Benchmark-Models-PEtab, and FILE is AMICI's
tests/benchmark_models/benchmark_models.yaml, which holds the log-likelihoods at the nominal values.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from hint_adaptive import HintError
from hint_adaptive.simulators import parse_backend

AGREEMENT = 1e-3
"""In the log-likelihood, as in the test suite."""


def simulate(path):
    """The simulated measurements and the log-likelihood at the nominal values, and a run's CPU seconds."""
    simulator = parse_backend({"kind": "petab", "path": path}, Path.cwd()).build([])
    first = simulator.simulate({}, 0)
    start = time.process_time()
    again = simulator.simulate({}, 0)
    seconds = time.process_time() - start
    assert np.array_equal(first[0], again[0], equal_nan=True), (
        f"{path}: the second run differs from the first"
    )
    return *first, seconds


def case(folder):
    solution = yaml.safe_load((folder / f"_{folder.name}_solution.yaml").read_text())
    expected = pd.concat(pd.read_csv(folder / name, sep="\t") for name in solution["simulation_files"])
    try:
        simulated, log_likelihood, _ = simulate(folder / f"_{folder.name}.yaml")
    except HintError as error:
        return f"refused: {error}"
    if not np.allclose(simulated, expected["simulation"], rtol=0, atol=solution["tol_simulations"]):
        return f"differs: simulated {simulated}, expected {expected['simulation'].to_numpy()}"
    if not abs(log_likelihood - solution["llh"]) <= solution["tol_llh"]:
        return f"differs: log-likelihood {log_likelihood}, expected {solution['llh']}"
    return "agrees"


def cases(arguments):
    for version in sorted(arguments.folder.glob("petabtests/cases/v*/sbml")):
        outcomes = {folder.name: case(folder) for folder in sorted(version.glob("[0-9]*/"))}
        print(version.parent.name, dict(Counter(outcome.split(":")[0] for outcome in outcomes.values())))
        for name, outcome in outcomes.items():
            if outcome != "agrees":
                print(" ", name, outcome, flush=True)


def collection(arguments):
    published, agreed = yaml.safe_load(arguments.file.read_text()), 0
    names = arguments.problems or sorted(published)
    for name in names:
        expected = published[name]["llh"]
        try:
            _, found, seconds = simulate(arguments.folder / "Benchmark-Models" / name / f"{name}.yaml")
        except HintError as error:
            print(f"{name:<28} {expected:>15.5f} fails: {error}", flush=True)
            continue
        agreed += abs(found - expected) <= AGREEMENT
        print(
            f"{name:<28} {expected:>15.5f} {found:>15.5f} {found - expected:>+9.1e} {seconds:8.3f} s",
            flush=True,
        )
    print(f"{agreed} of {len(names)} are within {AGREEMENT:g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for function in (cases, collection):
        command = commands.add_parser(function.__name__)
        command.set_defaults(function=function)
        command.add_argument("folder", type=Path)
    command.add_argument("file", type=Path)
    command.add_argument("problems", nargs="*")
    parsed = parser.parse_args()
    parsed.function(parsed)
